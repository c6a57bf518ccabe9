"""The offset from UTC of times that a wall clock wrote, also across a change of the clocks."""

import math
from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np

from fedgrav.sources.batch import Floats

_QUARTER_HOUR = 900  # clocks change only at a multiple of this
_JITTER = 60  # seconds by which readings may overtake each other


class WallClock:
    """The clock of a zone, or of this machine if that is None.

    When clocks go back an hour comes twice, and a series is in its second pass once its times
    step back. A time in the hour that is skipped is of a clock that has not been changed yet.
    """

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._latest: dict[Hashable, float] = {}  # of each series in a repeated hour

    def offset(self, wall: float, series: Hashable) -> float:
        """The offset in seconds of the next time of a series, such as a device's."""
        first, second = _passes(wall // _QUARTER_HOUR, self._zone)
        if not first > second:
            return first
        latest = self._latest.get(series, -math.inf)
        if latest == wall - first and wall % 3600 == 0:
            return second  # a series of one reading an hour repeats its time with no step back
        offset = second if wall - first < latest - _JITTER else first
        self._latest[series] = wall - offset
        return offset

    def offsets(self, walls: Floats, series: Sequence[np.ndarray]) -> Floats:
        """The offsets of consecutive rows. Together, the arrays in `series` name each one's."""
        quarters, rows = np.unique(walls // _QUARTER_HOUR, return_inverse=True)
        passes = [_passes(quarter, self._zone) for quarter in quarters.tolist()]
        first, second = np.array(passes).reshape(-1, 2)[rows].T
        repeated = np.flatnonzero(first > second)
        steps = np.diff(walls)
        is_newest_first = (steps < 0).sum() > (steps > 0).sum()
        for row in repeated[:: -1 if is_newest_first else 1].tolist():
            first[row] = self.offset(walls[row], tuple(part[row] for part in series))
        return first


@lru_cache(maxsize=256)
def _passes(quarter: float, zone: tzinfo | None) -> tuple[float, float]:
    """The offsets of a quarter of an hour before and after a change of the clocks; mostly equal."""
    seconds = quarter * _QUARTER_HOUR
    try:
        wall = (datetime(1970, 1, 1) + timedelta(seconds=seconds)).replace(tzinfo=zone)
        return seconds - wall.timestamp(), seconds - wall.replace(fold=1).timestamp()
    except (ValueError, OverflowError, OSError):
        return math.nan, math.nan
