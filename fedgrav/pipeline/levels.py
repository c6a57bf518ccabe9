"""What a stream's plain readings tell beside its detector: gross spikes, and slow drift."""

from dataclasses import dataclass

import numpy as np

from fedgrav.features.profile import Columns
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.drift import Drift
from fedgrav.pipeline.extremes import Extremes
from fedgrav.pipeline.incidents import Incident, IncidentLog
from fedgrav.pipeline.rows import BatchView, Sample


@dataclass
class Levels:
    """`names` are the numeric columns, with which encoded rows begin, and `key` is the ledger's."""

    device: str
    key: str
    names: tuple[str, ...]
    extremes: Extremes
    drift: Drift

    @classmethod
    def of(cls, device: str, monitor: str, names: tuple[str, ...], history: Sample) -> "Levels":
        values, none = _encoded(history, names), np.zeros(len(history), bool)
        extremes, drift = Extremes.empty(len(names)), Drift.around(values[0])
        extremes.follow(values, none)
        drift.compare(values, none)
        return cls(device, f"drift/{monitor}/{device}", names, extremes, drift)

    def follow(
        self, arrival: BatchView, rows: Array, encoded: Array, is_faulty: Array, ledger: IncidentLog
    ) -> None:
        """Open and close the drift notice. A fault is neither drift nor its yardstick."""
        for position, reasons in self.drift.follow(encoded, is_faulty, self.names):
            row = rows.item(position)
            if reasons:
                notice = Incident.at("drift", self.device, arrival, row, reasons)
                ledger.begin(self.key, notice, arrival.first_row + row)
            else:
                ledger.open[self.key].reach(arrival, row)
                ledger.finish(self.key, arrival.first_row + row)
        if self.drift.is_adrift:
            ledger.open[self.key].reach(arrival, rows.item(-1))

    def accept(self, incident: Incident, ledger: IncidentLog) -> None:
        for sample in incident.samples:
            values = _encoded(sample, self.names)
            self.extremes.follow(values, np.zeros(len(values), bool))
            self.drift.accept(values)
        if ledger.open.get(self.key) is incident:
            self.drift.start_afresh()
            ledger.finish(self.key, 0)


def _encoded(sample: Sample, names: tuple[str, ...]) -> Array:
    return Sample(sample.numeric, sample.numbers).encode(Columns(names))
