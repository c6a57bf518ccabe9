"""What a stream's plain readings tell beside its detector: gross spikes, and slow drift."""

from dataclasses import dataclass

import numpy as np

from fedgrav.features.profile import Columns
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import records
from fedgrav.pipeline.drift import Drift
from fedgrav.pipeline.extremes import Extremes
from fedgrav.pipeline.incidents import Incident, IncidentKey, IncidentLog, Owner
from fedgrav.pipeline.rows import BatchView, Sample
from fedgrav.storage.codec import stored_as


@stored_as(records.LevelsRecord)
@dataclass
class Levels:
    """`names` are the numeric columns, with which encoded rows begin, and `key` is the log's."""

    key: IncidentKey
    names: tuple[str, ...]
    extremes: Extremes
    drift: Drift

    @classmethod
    def of(cls, device: str, owner: Owner, names: tuple[str, ...], history: Sample) -> "Levels":
        values, none = _encoded(history, names), np.zeros(len(history), bool)
        extremes, drift = Extremes.empty(len(names)), Drift.around(values[0])
        extremes.follow(values, none)
        drift.compare(values, none)
        return cls(IncidentKey("drift", device, owner), names, extremes, drift)

    def follow(
        self, view: BatchView, rows: Array, encoded: Array, is_faulty: Array, log: IncidentLog
    ) -> None:
        """Open and close the drift notice. A fault is neither drift nor its yardstick."""
        for position, reasons in self.drift.follow(encoded, is_faulty, self.names):
            row = rows.item(position)
            if reasons:
                notice = Incident.at("drift", self.key.device, view, row, reasons)
                log.begin(self.key, notice, view.first_row + row)
            else:
                log.open[self.key].reach(view, row)
                log.finish(self.key, view.first_row + row)
        if self.drift.is_adrift:
            log.open[self.key].reach(view, rows.item(-1))

    def accept(self, incident: Incident, log: IncidentLog) -> None:
        for sample in incident.samples:
            values = _encoded(sample, self.names)
            self.extremes.follow(values, np.zeros(len(values), bool))
            self.drift.accept(values)
        if log.open.get(self.key) is incident:
            self.drift.start_afresh()
            log.finish(self.key, 0)


def _encoded(sample: Sample, names: tuple[str, ...]) -> Array:
    return Sample(sample.numeric, sample.numbers).table(Columns(names)).encode()
