"""Which readings the field and the relations are not asked about, and why.

A reading is masked for as long as it shows in window features.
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

# A reading is shown; or is in bounds but new to them, and so opens no incident; or is known to be
# normal though new to them, and so raises no alarm; or is out of bounds, and explains their alarm.
SHOWN, NEW, EXCUSED, HIDDEN = range(4)
FAR = 0.5  # of the range that they have learnt, beyond its ends
SWITCH = 4.0  # times the largest change that they have learnt
ROUTINE = 0.15  # of the range that has recurred, by which a routine may pass it
EXPECTABLE = 1.5  # times as far as readings have recurrently strayed


@inlined
def mask_calm(t: Any, k: int, now: Array, bounds: tuple, rules: tuple, span: float) -> None:
    """Mask the latest reading of channel `k`, which is in bounds, if they would misjudge it."""
    (floors, jump, ranges), (accepted, origin) = bounds, rules
    x = t.last - t.step
    low, high = _known(ranges, k)
    is_known = low <= x - t.offset <= high
    if not is_known:
        _mask_unknown(t, x, now[k], ranges[k], (low, high), floors[k, 0], span)
    usual = min(3 * now[k, SPREAD], max(now[k, BELOW], now[k, ABOVE]))
    is_odd = not is_known or abs(x - now[k, EXPECTED]) > usual
    is_odd |= x - t.offset < ranges[k, RELATED_LOW] or x - t.offset > ranges[k, RELATED_HIGH]
    if t.step or (is_odd and is_accepted(t.last + origin[k], np.nan, accepted, k)):
        t.excused = span
    has_switched_so_before = t.change < jump < np.inf
    if has_switched_so_before and t.change > SWITCH * ranges[k, RELATED_CHANGE]:
        t.new = span


@inlined
def count_down(t: Any) -> None:
    t.new, t.excused, t.hidden = max(t.new - 1, 0), max(t.excused - 1, 0), max(t.hidden - 1, 0)


@inlined
def mask_of(t: Any) -> int:
    return EXCUSED if t.excused else HIDDEN if t.hidden else NEW if t.new else SHOWN


@inlined
def _known(ranges: Array, k: int) -> tuple[float, float]:
    """The values that the field has learnt, and for which the relations hold."""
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
    low, high = known
    beyond = max(low - (x - t.offset), x - t.offset - high)
    is_far = beyond > FAR * (high - low) + least or low > high
    is_odd = now[BOTTOM] - x > EXPECTABLE * now[BELOW] or x - now[TOP] > EXPECTABLE * now[ABOVE]
    is_next_step = high - low < least / 5 < beyond <= least  # of a signal that has never varied
    lowest, highest = ranges[LOWEST], ranges[HIGHEST]
    is_learnt = ranges[LEARNT_LOW] <= x - t.offset <= ranges[LEARNT_HIGH]
    past = 0.0 if is_learnt else max(lowest - x, x - highest)  # beyond what has recurred
    if is_next_step or (is_far and not is_odd and not past > ROUTINE * (highest - lowest)):
        t.excused = span
    elif not past > 0:
        t.new = span
    else:
        t.new, t.excused = 0, t.excused * (not is_odd)
