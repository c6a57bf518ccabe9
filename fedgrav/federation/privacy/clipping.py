"""Bounded influence: the size of one extreme reading changes nothing that a gateway sends."""

import numpy as np

from fedgrav.numerics.compiled import Array

RANK = 3  # one reading is in at most two of the rows that are shared, so it cannot set this one


def clip_outliers(rows: Array) -> Array:
    """`rows` (n_rows, width), with each outlier replaced by the nearer end of its column's range.

    The range runs from the column's RANK-th lowest value to its RANK-th highest, and an outlier
    lies more than the range's length outside it. Values that are not finite become NaN, as does
    a column with too few values to have a range.
    """
    rows = np.where(np.isfinite(rows), rows, np.nan)
    ordered, n_known = np.sort(rows, axis=0), (~np.isnan(rows)).sum(axis=0)
    places = np.array([np.full_like(n_known, RANK - 1), n_known - RANK]).clip(0, len(rows) - 1)
    low, high = np.take_along_axis(ordered, places, axis=0)
    is_outlier = (rows < 2 * low - high) | (rows > 2 * high - low)
    return np.where(n_known < 3 * RANK, np.nan, np.where(is_outlier, rows.clip(low, high), rows))


def one_per_span(arrivals: Array, span: int) -> Array:
    """The places of the first of the sorted `arrivals` in each stretch of `span` rows.

    A reading that shows in `span` consecutive rows of a stream is in at most two of those chosen.
    """
    return np.unique(arrivals // span, return_index=True)[1]
