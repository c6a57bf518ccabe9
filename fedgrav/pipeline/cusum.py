"""The settings of the CUSUM that opens an incident, and of the calm that closes it."""

import math
from typing import Any, NamedTuple

from fedgrav.numerics.levels import alarm_level, review_level
from fedgrav.units import DAY, HOUR

SLIGHT = 0.5  # what an odd row counts for if it is no alarm
SURE_ROWS = 3  # are enough: of a known attack, or of a usual value at an unusual time
CLOSE_BY = 2  # the most rows between two such, if the second is to carry an incident on


class Cusum(NamedTuple):
    """The first six are in units of surprise."""

    alarm: float
    odd: float  # a row counts from here on,
    floor: float  # for its surprise above this
    leak: float  # what each calm row takes away
    enough: float
    gross: float  # a surprise that is enough by itself
    patience: int  # calm rows
    together: float = 0.0  # seconds, within which alarms that begin are one fault
    fewest: float = 1.0  # alarms that are enough, however surprising

    @classmethod
    def for_rows(cls, false_alarm_rate: float) -> "Cusum":
        """For independent rows, of which those in review count too.

        A few outliers in the history can put the threshold above a whole attack. Rows in review are
        one in a hundred, so dozens together give it away all the same.
        """
        alarm, review = alarm_level(false_alarm_rate), review_level(false_alarm_rate)
        return cls(alarm, review, alarm - 2, 0.25, enough=12, gross=alarm + 8, patience=100)

    @classmethod
    def for_stream(
        cls, false_alarm_rate: float, window: int, period: float, n_learnt: int
    ) -> "Cusum":
        """For a model that was fitted after `n_learnt` rows, which came every `period` seconds.

        One odd reading shows in the rows of over a window, so that much is never enough. A
        device that reports seldom has fewer chances in a week to be odd by luck, and needs less
        evidence once its model has seen a whole daily cycle.
        """
        alarm = alarm_level(false_alarm_rate)
        slowness = max(period, 1) if n_learnt * period >= DAY else 1
        enough = window * max(5 / slowness**0.28, 1)
        patience = int(min(max(2 * HOUR / period, 8), 4 * window))
        fewest = min(2 * window, max(6 * HOUR / period, 6))
        leak, together = min(1.5, enough / fewest / 2), patience / 2 * period
        return cls(alarm, alarm, alarm, leak, enough, math.inf, patience, together, fewest)

    def bearable(self, alarms: int) -> int:
        """How many calm rows in a row end an incident. A long fault may falter for longer."""
        return min(max(self.patience, alarms // 4), 16 * self.patience)

    def gain(self, surprise: float) -> float:
        return surprise - self.floor if surprise > self.alarm else SLIGHT

    def score(self, surprise: Any) -> Any:
        """As a detector gives it: from 0 to 1, and above 0.5 for an alarm."""
        return surprise / (surprise + self.alarm)


def verdict_cuts(false_alarm_rate: float) -> tuple[float, float]:
    """The scores above which a row is in review, and an anomaly."""
    review = review_level(false_alarm_rate)
    return review / (review + alarm_level(false_alarm_rate)), 0.5
