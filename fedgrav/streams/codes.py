"""Error codes: an exact value, far from a sensor's others, that comes on single rows at random.

Once such a code has recurred it is taken for a missing reading. Learnt as a value, it would widen
the bounds past every real fault on its side.
"""

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.streams.ranks import median, recurring
from fedgrav.streams.timeline import HIGH, LOW, MEAN, Timeline

FAR = 3.0  # times as far from the median as its other values recurrently go
RARE = 0.02  # of the rows; a commoner value is a state, such as off
PUNCTUAL = 0.05  # the share by which two gaps of a routine may differ


def take_codes(timeline: Timeline, channels: Array) -> Array:
    """The low and the high code, or NaN, of these channels, which are given as a mask: (n, 2).

    The buckets that hold one lose their values.
    """
    codes, is_hit = _find(timeline.of(channels))
    buckets, hit = np.nonzero(is_hit)
    timeline.values[buckets, :, np.flatnonzero(channels)[hit]] = np.nan
    return codes.T


def _find(timeline: Timeline) -> tuple[Array, Array]:
    """The codes (2, n_channels), and which buckets (n_buckets, n_channels) hold them."""
    signs, n_segments = np.array([[-1], [1]], np.float32), timeline.n_segments
    ends = timeline.values[:, [LOW, HIGH]] * signs
    codes = recurring(ends, n_segments)
    is_at = ends == codes
    is_code = recurring(is_at.astype(np.float32), n_segments) > 0
    if is_code.any():
        others = np.where(ends < codes, ends, np.nan)
        usual, means = median(others), timeline.values[:, [MEAN]] * signs
        reach = recurring(others, n_segments) - usual
        is_code &= (reach > 0) & (codes - usual > FAR * reach)
        # How far a bucket's mean was pulled from the last one's tells how many rows had the code.
        is_visit, before = is_at[1:] & ~is_at[:-1], np.where(is_at, usual, means)[:-1]
        with np.errstate(invalid="ignore", divide="ignore"):
            n_rows = timeline.counts[1:, None, None] * (means[1:] - before) / (codes - before)
        most = np.minimum(2 * is_visit.sum(axis=0), RARE * timeline.counts.sum())
        is_code &= np.nansum(n_rows, axis=0, where=is_at[1:]) < most
        rows = timeline.counts.cumsum()[1:]
        for end, k in np.argwhere(is_code):
            is_code[end, k] = not _is_periodic(rows[is_visit[:, end, k]])
    return np.where(is_code, codes * signs, np.nan), (is_at & is_code).any(axis=1)


def _is_periodic(rows: Array) -> bool:
    """Whether half of the gaps between these rows are like one of the two before, as a pulse's."""
    gaps = np.diff(rows)
    is_like = np.isclose(gaps[1:], gaps[:-1], PUNCTUAL)
    is_like[1:] |= np.isclose(gaps[2:], gaps[:-2], PUNCTUAL)
    return bool(2 * is_like.sum() >= len(is_like))
