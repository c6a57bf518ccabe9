"""How a signal changes from row to row: its resolution, its jumps, and its standstills."""

from typing import Any

import numpy as np

from fedgrav.numerics.compiled import Array, inlined
from fedgrav.streams.state import CEILING, FROZEN, IDLE, STILL, ZERO


@inlined
def note_change(t: Any, x: float, jump: float) -> None:
    """Move the track `t` on to the value `x`. A change beyond `jump` is one."""
    step = x - t.last
    change = t.change = abs(step)
    # Only a standstill is a sign that it has come to be rounded more coarsely.
    coarsest = max(2 * t.resolution, t.usual_change) if t.still else t.resolution
    t.still, t.last = (t.still + 1) * (x == t.last), x
    if 0 < change < np.inf:
        t.largest_change = max(t.largest_change, change)
        t.jumped += step * (change > jump)
        t.resolution = min(change, coarsest) if coarsest else change
        usual = t.usual_change or change
        t.usual_change = usual * (1.01 if change > usual else 0.99)  # tends to the median


@inlined
def stand_still(t: Any, x: float, frozen: float, limits: Array, k: int, is_old: bool) -> float:
    """The ratio of its rows at one value, at zero, or at rest with all the other channels."""
    if not t.still:
        return 0.0
    is_idle, frozen = x == limits[k, ZERO], frozen * (t.still <= 2 * frozen)
    if not is_old:
        t.longest_still = max(t.longest_still, t.still * (not is_idle))
        t.longest_idle = max(t.longest_idle, t.still * is_idle)
        t.longest_frozen = max(t.longest_frozen, frozen)
    is_saturated = np.float32(x) == limits[k, CEILING]  # as humidity is in fog
    own = 0.0 if is_saturated else t.still / limits[k, IDLE if is_idle else STILL]
    ratio: float = max(own, frozen / limits[k, FROZEN])
    # A signal that has come to be rounded more coarsely stands still for longer.
    return ratio / max(t.resolution / t.usual_change, 1) ** 2 if t.resolution else ratio
