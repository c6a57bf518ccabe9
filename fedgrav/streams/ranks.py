"""Order statistics down the first axis of arrays with gaps. NaN where there is no value."""

import numpy as np

from fedgrav.numerics.compiled import Array

RECURRENCES = 3  # what has come on so many separate days is routine


class Ranked:
    """Values sorted once, from which any rank can be read."""

    def __init__(self, values: Array) -> None:
        lines = values.reshape(len(values), -1).T.copy()
        lines.sort()  # NaN comes last
        self._cells, shape = lines.ravel(), values.shape[1:]
        self._starts = np.arange(0, lines.size, len(values)).reshape(shape)
        self.counts = np.full(shape, len(values))
        if np.isnan(lines[:, -1]).any():
            self.counts -= np.count_nonzero(np.isnan(lines), axis=1).reshape(shape)

    def at(self, places: Array) -> Array:
        """The value at each place, counted from the lowest and kept within those that there are."""
        places = np.maximum(np.minimum(places, self.counts - 1), 0)
        values: Array = self._cells[self._starts + places]
        return values

    def quantile(self, share: float) -> Array:
        return self.at((share * self.counts).astype(int))

    def median(self) -> Array:
        """The upper one, of an even number of values."""
        return self.at(self.counts // 2)

    def highest(self, rank: int | Array) -> Array:
        """The highest for rank 1, the next for rank 2, and so on."""
        return self.at(self.counts - rank)

    def median_of_others(self, values: Array) -> Array:
        """For each of the values that were ranked, the median of all the others."""
        lower, upper = self.at(self.counts // 2 - 1), self.at(self.counts // 2)
        above = self.at((self.counts + 1) // 2)
        others = np.where(values < upper, above, lower)
        return np.where(self.counts > 1, others, np.nan)


def median(values: Array) -> Array:
    return Ranked(values).median()


def segment_peaks(values: Array, n_segments: int, sizes: Array | None = None) -> Ranked:
    """The highest value in each of `n_segments` parts of the first axis, of equal `sizes`."""
    starts = (
        np.arange(n_segments) * (len(values) if sizes is None else int(sizes.sum())) // n_segments
    )
    if sizes is not None:
        starts = np.unique(np.searchsorted(sizes.cumsum(), starts, "right"))
    return Ranked(np.fmax.reduceat(values, starts))


def recurring(values: Array, n_segments: int, sizes: Array | None = None) -> Array:
    """The highest value that RECURRENCES of those parts reach; NaN if fewer have a value."""
    peaks = segment_peaks(values, n_segments, sizes)
    return np.where(peaks.counts >= RECURRENCES, peaks.highest(RECURRENCES), np.nan)
