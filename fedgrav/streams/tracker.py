"""The state that a stream carries from row to row, and what it finds of the rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fedgrav.features.clock import LINE
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import stored_as
from fedgrav.streams import regression
from fedgrav.streams.records import TrackerRecord
from fedgrav.streams.relations import Disagreement
from fedgrav.streams.state import STUCK, TRACK, blank
from fedgrav.streams.tracking import SHIFTED_AT


class Judged(NamedTuple):
    """Consecutive rows against what was expected. Most arrays are (n_rows, n_channels)."""

    stamps: Array  # (n_rows, 3): as in features/clock.py, with nothing left unknown
    signals: Array
    ratios: Array  # above 1 is an alarm
    findings: Array  # FINDING, where a ratio is notable; values count from the stream's origin
    flags: Array
    hidden: Array  # as in masking.py
    moves: Array  # (3, n_rows, n_channels)
    disagreement: Disagreement | None  # among all signals, once their relations are known,
    unexplained: Disagreement | None  # and among those that are not masked

    def sides(self) -> list[tuple[int, float]]:
        """Each channel that alarmed, with 1 if it was high, -1 if low, or 0 if it was stuck."""
        rows, channels = np.nonzero(self.ratios > 1)
        found = self.findings[rows, channels]
        sides = np.sign(found["seen"] - found["usual"]) * (found["aspect"] != STUCK)
        return sorted(set(zip(channels.tolist(), sides.tolist(), strict=True)))


@stored_as(TrackerRecord)
@dataclass
class Tracker:
    """All that changes from one row to the next."""

    channels: Array  # CHANNEL
    tracks: Array  # TRACK
    energies: Array  # two states of the relations: of all signals, and with the hidden ones masked
    bucket: Array = field(default_factory=lambda: np.zeros(SHIFTED_AT + 1))  # see tracking.py
    last_stamp: Array = field(default_factory=lambda: np.zeros(LINE + 1))

    @classmethod
    def of(cls, channels: Array) -> "Tracker":
        energies = np.stack([regression.fresh_state(len(channels))] * 2)
        return cls(channels, blank(TRACK, len(channels)), energies)

    def copy(self) -> "Tracker":
        return Tracker(*(part.copy() for part in vars(self).values()))
