"""What a stream's plain readings tell beside its detector: gross spikes, and slow drift."""

from dataclasses import dataclass

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.drift import Drift
from fedgrav.pipeline.extremes import Extremes
from fedgrav.pipeline.incidents import Incident, Ledger
from fedgrav.pipeline.rows import Arrival, Sample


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
        values = _values(history, names)
        extremes, drift = Extremes.empty(len(names)), Drift.around(np.arcsinh(values[0]))
        extremes.follow(values, np.zeros(len(values), bool))
        drift.follow(np.arcsinh(values), names)
        drift.is_adrift = False
        return cls(device, f"drift/{monitor}/{device}", names, extremes, drift)

    def spikes(self, encoded: Array, is_suspect: Array) -> Array:
        """Which of the suspect rows lie far outside all that came before."""
        return self.extremes.follow(np.sinh(encoded[:, : len(self.names)]), is_suspect)

    def follow(
        self, arrival: Arrival, rows: Array, encoded: Array, is_faulty: Array, ledger: Ledger
    ) -> None:
        """Open and close the drift notice. A fault is neither drift nor its yardstick."""
        values = np.where(is_faulty[:, None], np.nan, encoded[:, : len(self.names)])
        for position, reasons in self.drift.follow(values, self.names):
            row = rows.item(position)
            if reasons:
                notice = Incident.at("drift", self.device, arrival, row, reasons)
                ledger.begin(self.key, notice, arrival.first_row + row)
            else:
                ledger.open[self.key].reach(arrival, row)
                ledger.finish(self.key, arrival.first_row + row)
        if self.drift.is_adrift:
            ledger.open[self.key].reach(arrival, rows.item(-1))

    def accept(self, incident: Incident, ledger: Ledger) -> None:
        for sample in incident.samples:
            values = _values(sample, self.names)
            self.extremes.follow(values, np.zeros(len(values), bool))
            self.drift.accept(np.arcsinh(values))
        if ledger.open.get(self.key) is incident:
            self.drift.start_afresh()
            ledger.finish(self.key, 0)


def _values(sample: Sample, names: tuple[str, ...]) -> Array:
    numbers = Sample(sample.numeric, sample.numbers).frame(names)
    return numbers.to_numpy(float).copy(order="C")
