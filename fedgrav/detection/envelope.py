"""The usual range of each column, and how far a row lies outside it.

A distance over all columns drowns one column's fault in the noise of the rest. It also lets an odd
normal row, wild in a column or two, set the threshold above an attack that is at the limit in many.
"""

from typing import Any, NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, kernel

SHORTEST_REACH, DRIFTING_REACH = 0.3, 3.0  # in scaled columns, from a mean to its limit
GENERAL_DRIFT = 0.25  # of the columns; where so many drift, the rest may soon
DRIFT_PAIRS, DRIFT_BAR = 512, 4.5  # the second in standard errors
HALF_WAY = 1.3  # a value this many times as far out as any before counts for half a column
USUAL_EXTREME = 3.5  # deviations: the furthest of a few thousand normal values
FURTHEST = np.float32(3e3)  # its eighth power still fits a float32


class Envelope(NamedTuple):
    """The lines of `bounds` are each scaled column's mean, and its gains below and above that."""

    bounds: Array

    @classmethod
    def around(cls, rows: Array, is_drifting: Array | bool) -> "Envelope":
        """For scaled rows. A column that `is_drifting` gets more room, since it will need it."""
        return cls._counting(*_ranges(rows), np.where(is_drifting, DRIFTING_REACH, SHORTEST_REACH))

    @classmethod
    def between(cls, low: Array, high: Array) -> "Envelope":
        """For scaled rows that go as low and as high as this."""
        return cls._counting(low, np.zeros_like(low), high, SHORTEST_REACH)

    @classmethod
    def _counting(cls, low: Array, mean: Array, high: Array, shortest: Any) -> "Envelope":
        reaches = np.maximum([mean - low, high - mean], shortest, dtype=np.float32)
        return cls(np.vstack([mean, 1 / (HALF_WAY * reaches)], dtype=np.float32))

    def deviations(self, row: Array) -> Array:
        """How far outside each column of a scaled row is, as if it were normally distributed."""
        mean, below, above = self.bounds
        gaps = np.maximum((mean - row) * below, (row - mean) * above)
        return np.where(HALF_WAY * gaps > 1, USUAL_EXTREME * HALF_WAY * gaps, 0)


def drifting_columns(rows: Array) -> Array:
    """By a sign test of late rows against early ones, which are in the order of their arrival."""
    half, step = len(rows) // 2, 1 + len(rows) // (2 * DRIFT_PAIRS)
    signs = np.sign(rows[half : 2 * half : step] - rows[:half:step])
    is_drifting: Array = np.abs(signs.sum(axis=0)) > DRIFT_BAR * np.linalg.norm(signs, axis=0)
    return is_drifting | (is_drifting.mean() > GENERAL_DRIFT)


@kernel
def excess(rows: Array, envelope: Envelope) -> Array:
    """Each row's soft count of the columns that are at their limits, or past them."""
    bounds, out = envelope.bounds, np.empty(len(rows))
    for i in range(len(rows)):
        count = np.float32(0)
        for k in range(rows.shape[1]):
            below = (bounds[0, k] - rows[i, k]) * bounds[1, k]
            above = (rows[i, k] - bounds[0, k]) * bounds[2, k]
            gap = below if below > above else above
            gap = FURTHEST if gap > FURTHEST else gap
            fourth = (gap * gap) * (gap * gap)
            count += fourth * fourth / (np.float32(1) + fourth * fourth)
        out[i] = count
    return out


@kernel
def _ranges(rows: Array) -> tuple[Array, Array, Array]:
    """Each column's lowest, mean and highest value, in one pass."""
    mean, low, high = np.zeros_like(rows[0]), rows[0].copy(), rows[0].copy()
    for i in range(len(rows)):
        for k in range(len(mean)):
            mean[k] += rows[i, k] / np.float32(len(rows))
            low[k] = rows[i, k] if rows[i, k] < low[k] else low[k]
            high[k] = rows[i, k] if rows[i, k] > high[k] else high[k]
    return low, mean, high
