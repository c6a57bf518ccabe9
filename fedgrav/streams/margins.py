"""The limit of each statistic of a signal: its third highest daily peak, with a margin."""

import numpy as np

from fedgrav.numerics.compiled import Array, kernel
from fedgrav.streams.ranks import RECURRENCES, median, segment_peaks
from fedgrav.streams.schedule import ABOVE, BELOW, SPREAD
from fedgrav.streams.state import SPANS

MARGIN = 0.3  # of the third highest peak
SAMPLING_MARGIN = 8.0  # the same, over the root of the number of independent values
SPREAD_MARGIN = 4.0  # times that peak's lead over the median one
MOST_MARGIN = 2.2  # of those two together, unless the sample is small
TIE, LEAST_SHARE = 0.1, 0.2  # where the top peaks differ by less, the margins shrink, to this share
LEAST_PEAK = 0.7  # in the statistic's own scale


def fit_limits(residuals: Array, expected: Array, n_segments: int, n_days: float) -> Array:
    """The limits of a reading and of each running mean, down and up: (n_channels, 4, 2).

    `residuals` is (n_buckets, 3, n_channels), against `expected`, which is as in schedule.py. A
    reading's limit is in multiples of BELOW or ABOVE, and a mean's in the units of `running_means`.
    """
    low, mean, high = np.moveaxis(residuals, 1, 0)
    means = running_means((mean / expected[..., SPREAD]).astype(np.float32, copy=False))
    downs = np.concatenate([-(low / expected[..., BELOW])[..., None], -means], axis=-1)
    ups = np.concatenate([(high / expected[..., ABOVE])[..., None], means], axis=-1)
    peaks = segment_peaks(np.stack([downs, ups], -1), n_segments)
    least = LEAST_PEAK / np.sqrt([[1], *zip(SPANS)])
    third, typical = np.fmax([peaks.highest(RECURRENCES), peaks.median()], least)

    sizes = np.maximum(_effective_size(means), n_days)[:, [0, *range(len(SPANS))], None]
    sampling = SAMPLING_MARGIN / np.sqrt(sizes)
    margins = sampling + SPREAD_MARGIN * (1 - typical / third)
    margins = MARGIN + np.minimum(margins, np.maximum(sampling, MOST_MARGIN))
    # An extreme that is reached again and again, and never passed, is a physical limit.
    gaps = (peaks.highest(RECURRENCES - 1) - peaks.highest(RECURRENCES + 2)) / third
    margins[:, 0] *= np.minimum(gaps[:, 0] / TIE + LEAST_SHARE, 1)

    limits = third * (1 + margins)
    # A margin is meant in the signal's units, and a mean is of the residuals' asinh.
    with np.errstate(over="ignore"):
        limits[:, 1:] = 2 * np.arcsinh(np.sinh(third / 2) * (1 + margins))[:, 1:]
    return np.nan_to_num(limits, nan=np.inf, posinf=np.inf)


@kernel
def running_means(deviations: Array) -> Array:
    """Means over each of SPANS, (n_buckets, n_channels, len(SPANS)), of the deviations' asinh.

    The asinh keeps one wild value from passing for a lasting shift.
    """
    n_buckets, n_channels = deviations.shape
    out = np.empty((n_buckets, n_channels, len(SPANS)), np.float32)
    means = np.zeros((n_channels, len(SPANS)))
    for i in range(n_buckets):
        for k in range(n_channels):
            z = np.arcsinh(deviations[i, k])
            for j, span in enumerate(SPANS):
                means[k, j] += 0.0 if np.isnan(z) else (z - means[k, j]) / span
                out[i, k, j] = z if np.isnan(z) else means[k, j]
    return out


def _effective_size(series: Array) -> Array:
    """How many independent values each series is worth, by its autocorrelation at lag 1."""
    centred, is_gap = series - median(series), np.isnan(series)
    centred[is_gap] = 0
    variance, steps = (centred**2).sum(axis=0), (np.diff(centred, axis=0) ** 2).sum(axis=0)
    correlation = np.maximum(1 - steps / np.where(variance > 0, 2 * variance, np.inf), 0)
    correlation *= variance > 0
    sizes: Array = (len(series) - is_gap.sum(axis=0)) * (1 - correlation) / (1 + correlation)
    return np.maximum(sizes, 1)
