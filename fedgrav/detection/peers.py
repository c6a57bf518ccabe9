"""A young stream uses the range of like devices, until it has seen its own routines recur."""

import numpy as np

from fedgrav.detection.fleet import FleetView
from fedgrav.features.clock import TIME
from fedgrav.numerics.compiled import Array
from fedgrav.streams.levels import LASTING
from fedgrav.streams.masking import EXCUSED, NEAR
from fedgrav.streams.state import STAYED, STUCK
from fedgrav.streams.tracker import Judged
from fedgrav.units import DAY, HOUR

YOUTH = LASTING + DAY  # seconds, by when a daily routine has recurred


def excuse_like_peers(judged: Judged, view: FleetView, began: float | None) -> float | None:
    """Excuse in `judged` each excursion's first hour, where like devices' readings go as far.

    `began` is when the excursion began that was going on before these rows, and the same is
    returned for the rows that follow.
    """
    n_channels, is_inside = judged.signals.shape[1], judged.flags > 0
    times, is_on = judged.stamps[:, TIME], np.count_nonzero(is_inside, axis=1) > 0
    is_first = is_on & ~np.r_[began is not None, is_on[:-1]]
    starts: Array = np.r_[-np.inf if began is None else began, times[is_first]][np.cumsum(is_first)]
    low, high = np.sinh(view.scaling.unscaled(view.published.field.limits)[:, :n_channels])
    is_within = np.maximum(low - judged.signals, judged.signals - high) <= NEAR * (high - low)
    is_standing = (judged.ratios > 1) & np.isin(judged.findings["aspect"], [STUCK, STAYED])
    # An excursion that has once gone further than theirs is no routine of theirs.
    is_beyond = ((judged.ratios > 1) & ~is_within).any(axis=1)
    last_beyond = np.maximum.accumulate(np.where(is_beyond, times, -np.inf))
    starts[last_beyond >= starts] = -np.inf
    is_excused = is_inside & is_within & ~is_standing & (times - starts < HOUR)[:, None]
    judged.ratios[is_excused] = judged.ratios[is_excused].clip(max=1)
    judged.hidden[is_excused] = EXCUSED
    return float(starts[-1]) if is_on[-1] else None
