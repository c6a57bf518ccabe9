"""Follows an excursion to its end: back to the old level, or to a new one that stays."""

from typing import Any

import numpy as np

from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.streams.state import SPANS, STUCK
from fedgrav.streams.timeline import ALARMED, LEFT_OUT
from fedgrav.units import DAY

LASTING = RECURRENCES * DAY  # after so long, a new level is routine


@kernel
def standing_ratio(
    f: Any, t: Any, origin: float, ratio: float, time: float, accepted: Array, k: int
) -> float:
    """The ratio that stands. A return to the old level is no alarm, nor is what was accepted.

    After a day of alarms, the signal is expected at its new level.
    """
    residual = f.seen - f.usual
    if f.aspect != STUCK and has_returned(t, residual, time):
        return 0.0
    side = 0.0 if f.aspect == STUCK else np.sign(residual)
    is_normal = is_accepted(t.last + origin, side, accepted, k)
    is_normal |= is_accepted(f.seen + origin, side, accepted, k)  # a mean outlasts its readings
    if not t.n_rows or np.isnan(t.began):
        t.n_rows, t.began, t.residuals, t.n_residuals = max(t.n_rows, 1), time, 0, 0
    elif time - t.began > DAY and t.n_residuals > SPANS[-1] and side and not t.is_barred:
        _move(t, t.step + t.residuals / t.n_residuals, time)
        t.home = t.step + t.offset if is_normal else t.home
    return 0.0 if is_normal else ratio


@inlined
def go_on(t: Any, window: float, longest_learnt: float) -> int:
    """One more row of an excursion, which lasts while it alarms or has a step. Gives its flag."""
    t.n_rows, t.calm = t.n_rows + 1, t.calm + 1
    flag = LEFT_OUT if t.is_barred or t.n_rows > longest_learnt else ALARMED
    if t.calm > window:
        t.began, t.n_rows = np.nan, t.n_rows * (t.step != 0)
    return flag


@kernel
def has_returned(t: Any, residual: float, time: float) -> bool:
    """Expect a signal that had moved at its old level again, if it is now nearer to that."""
    away = t.step + t.offset - t.home
    is_back: bool = abs(residual + away) < abs(away) / 2
    if is_back:
        _move(t, t.home - t.offset, time)
        t.home = t.step + t.offset
    return is_back


@inlined
def is_accepted(x: float, side: float, accepted: Array, k: int) -> bool:
    """Whether a value has been accepted as too high (1), too low (-1), stuck (0) or any (NaN)."""
    is_among = False
    for j in range(len(accepted)):
        is_like = accepted[j, 0] == k and (accepted[j, 1] == side or np.isnan(side))
        is_among |= is_like and accepted[j, 2] <= x <= accepted[j, 3]
    return is_among


@inlined
def _move(t: Any, step: float, time: float) -> None:
    t.step, t.moved_at, t.began = step, time, np.nan
    t.slow = t.residual = t.cusum = t.total = t.expected = t.count = 0
    t.means[:] = 0
