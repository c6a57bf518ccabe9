"""What a false alarm rate means for thresholds, and for the history that is needed."""

import math
from numbers import Real

import numpy as np

MIN_ROWS = 30
REVIEW_FACTOR = 10
USUAL_ALARM = -math.log(0.001)  # the alarm level at the default false alarm rate
UNUSUAL = math.log(20)  # the surprise that one normal row in twenty has
VERDICTS = np.array(["normal", "review", "anomaly"])
_NUMBERS = float, Real  # the quick test first, since it is made for every row


def alarm_level(false_alarm_rate: float) -> float:
    """The surprise above which a row is an anomaly."""
    if not (isinstance(false_alarm_rate, _NUMBERS) and 0 < false_alarm_rate <= 0.5):
        raise ValueError(f"false_alarm_rate must lie in (0, 0.5], not {false_alarm_rate!r}")
    return -math.log(false_alarm_rate)


def review_level(false_alarm_rate: float) -> float:
    """The surprise above which a row is not yet trusted."""
    alarm = alarm_level(false_alarm_rate)
    return max(alarm - math.log(REVIEW_FACTOR), alarm / 2)


def fewest_rows(false_alarm_rate: float) -> int:
    """The history that a fit needs. A high rate can be read off fewer rows."""
    return int(np.clip(round(math.exp(alarm_level(false_alarm_rate))), 10, MIN_ROWS))
