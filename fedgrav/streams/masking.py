"""Which readings the field and the relations are not asked about, and why.

Those two are refitted less often than the bounds, and learn no alarms. So a reading can be in
bounds, as a routine is, and still be unlike all that they know.
"""

from typing import Any

import numpy as np

from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.streams.levels import is_accepted
from fedgrav.streams.schedule import ABOVE, BELOW, BOTTOM, EXPECTED, SPREAD, TOP
from fedgrav.streams.state import (
    HIGHEST,
    LEARNT_HIGH,
    LEARNT_LOW,
    LOWEST,
    RELATED_CHANGE,
    RELATED_HIGH,
    RELATED_LOW,
)

SHOWN = 0
NEW = 1  # in bounds, but a little new to them: their alarm stands, and opens no incident
EXCUSED = 2  # known to be normal, and far from what they have learnt: it raises no alarm
HIDDEN = 3  # out of bounds: that explains their alarm

NEAR, FAR = 0.1, 0.5  # beyond the ends of a range, as shares of it
SWITCH = 4.0  # times the largest change that they have learnt
USUAL_REACH = 1.5  # times as far from its expected value as a reading has recurrently been


@inlined
def mask_calm(t: Any, k: int, now: Array, bounds: tuple, rules: tuple, span: float) -> None:
    """Mask the latest reading of channel `k`, which is in bounds, if they would misjudge it.

    A mask lasts for the `span` of rows in whose window features the reading shows.
    """
    (floors, jump, ranges), (accepted, origin) = bounds, rules
    x, (low, high) = t.last - t.step, _known(ranges, k)
    as_shown = x - t.offset  # they see a signal at its first level
    is_known = low <= as_shown <= high
    if not is_known:
        _mask_unknown(t, x, now[k], ranges[k], (low, high), floors[k, 0], span)
    if t.step:
        t.excused = span
    elif len(accepted) and is_accepted(t.last + origin[k], np.nan, accepted, k):
        usual = min(2 * USUAL_REACH * now[k, SPREAD], max(now[k, BELOW], now[k, ABOVE]))
        is_rare = as_shown < ranges[k, RELATED_LOW] or as_shown > ranges[k, RELATED_HIGH]
        if is_rare or not is_known or abs(x - now[k, EXPECTED]) > usual:
            t.excused = span
    if SWITCH * ranges[k, RELATED_CHANGE] < t.change < jump < np.inf:  # it has switched so before
        t.new = span


@inlined
def count_down(t: Any) -> None:
    t.new, t.excused, t.hidden = max(t.new - 1, 0), max(t.excused - 1, 0), max(t.hidden - 1, 0)


@inlined
def mask_of(t: Any) -> int:
    return EXCUSED if t.excused else HIDDEN if t.hidden else NEW if t.new else SHOWN


@inlined
def _known(ranges: Array, k: int) -> tuple[float, float]:
    """The values that the field has learnt, and that are not far from those of the relations."""
    low, high = ranges[k, LEARNT_LOW], ranges[k, LEARNT_HIGH]
    margin = FAR * (ranges[k, RELATED_HIGH] - ranges[k, RELATED_LOW])
    if not margin > 0:
        return low, high
    return max(low, ranges[k, RELATED_LOW] - margin), min(high, ranges[k, RELATED_HIGH] + margin)


@kernel
def _mask_unknown(
    t: Any, x: float, now: Array, ranges: Array, known: tuple, least: float, span: float
) -> None:
    """For a reading beyond the `known` values. `least` is the least residual that counts."""
    (low, high), as_shown = known, x - t.offset
    beyond = max(low - as_shown, as_shown - high)
    is_far = beyond > FAR * (high - low) + least or low > high
    is_next_step = high - low < least / 5 < beyond <= least  # of a signal that has never varied
    is_unexpected = (
        now[BOTTOM] - x > USUAL_REACH * now[BELOW] or x - now[TOP] > USUAL_REACH * now[ABOVE]
    )
    is_learnt = ranges[LEARNT_LOW] <= as_shown <= ranges[LEARNT_HIGH]
    past_recurred = 0.0 if is_learnt else max(ranges[LOWEST] - x, x - ranges[HIGHEST])
    is_unlike_routines = past_recurred > NEAR * (ranges[HIGHEST] - ranges[LOWEST])
    if is_next_step or (is_far and not is_unexpected and not is_unlike_routines):
        t.excused = span
    elif not past_recurred > 0:
        t.new = span
    else:
        t.new, t.excused = 0, t.excused * (not is_unexpected)
