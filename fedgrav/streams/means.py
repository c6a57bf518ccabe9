"""Running means of a signal's residuals, by buckets of rows, and since when they have been off."""

from typing import Any

import numpy as np

from fedgrav.features.clock import LINE, TIME
from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.streams.levels import has_returned
from fedgrav.streams.schedule import BOTTOM, EXPECTED, SPREAD, TOP
from fedgrav.streams.state import SPANS

MOST_HELD = 1.3  # the highest ratio of a running mean, so that it soon recovers


@inlined
def add_to_bucket(t: Any, x: float, now: Array, k: int) -> None:
    """To the open bucket, and to any excursion."""
    expected = now[k, EXPECTED] + t.step
    t.total, t.expected, t.count = t.total + x, t.expected + expected, t.count + 1
    t.bottom, t.top, t.spread = now[k, BOTTOM] + t.step, now[k, TOP] + t.step, now[k, SPREAD]
    t.residuals, t.n_residuals = t.residuals + x - expected, t.n_residuals + 1


@kernel
def close_bucket(t: Any, limits: Array, floors: Array, k: int, stamp: Array, full: float) -> None:
    """Move the running means on. What a shorter one has alarmed on does not enter a longer one.

    A bucket with fewer rows than a `full` one counts for less.
    """
    if not t.count:
        return
    mean, time, line, is_hit = t.total / t.count, stamp[TIME], stamp[LINE], t.was_hit > 0
    z = np.arcsinh((mean - min(max(mean, t.bottom), t.top)) / t.spread)
    t.slow, limit, weight = 0, np.inf, min(t.count / full, 1)
    for j in range(len(SPANS)):
        t.means[j] += 0.0 if is_hit else weight * (z - t.means[j]) / SPANS[j]
        least = floors[k, 1 + j] / t.spread
        limit = limits[k, 1 + j, int(t.means[j] > 0)]
        limit = max(limit, np.arcsinh(least)) if least > limit else limit
        ratio = t.means[j] / limit
        t.means[j] /= max(abs(ratio) / MOST_HELD, 1)
        # A mean counts only while the latest bucket bears it out.
        if abs(ratio) > abs(t.slow) and z * np.sign(ratio) > limit / 4 and not t.was_hit:
            t.slow = ratio
        is_hit = is_hit or abs(t.slow) > 1
    _date_shift(t, weight * z, limit, time, line)
    t.residual += ((t.total - t.expected) / t.count - t.residual) / SPANS[-1]
    has_returned(t, t.residual, time)
    t.total = t.expected = t.count = t.was_hit = 0


@inlined
def _date_shift(t: Any, z: float, limit: float, time: float, line: float) -> None:
    """Page's CUSUM, on either side, says since when the residuals have been off."""
    has_ended = t.cusum * z <= 0 and abs(t.cusum) <= abs(z) + limit
    was_noise = abs(z) > 3 * (limit + abs(t.cusum) / max(t.shift_buckets, 1))
    if has_ended or was_noise:
        t.cusum = t.shift_total = t.shift_expected = t.shift_count = t.shift_buckets = 0
    if t.shift_buckets < 2:  # the first bucket may be off by chance, or only in part
        t.shift_since, t.shift_line = time, line
    total = t.cusum + z
    t.cusum = np.sign(total) * min(max(abs(total) - limit, 0), SPANS[-1] * limit)
    t.shift_total, t.shift_expected = t.shift_total + t.total, t.shift_expected + t.expected
    t.shift_count, t.shift_buckets = t.shift_count + t.count, t.shift_buckets + 1
