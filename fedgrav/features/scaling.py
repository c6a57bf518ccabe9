"""Centring and scaling, the one step at which vectors drop from float64 to float32."""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, kernel

BUCKET_SCALE = 0.4  # not learnt, or a rare text value would outweigh every number
CONSTANT_SCALE = 0.01  # a column that never varied: a change of 1% counts as one deviation
ROUNDING = 1e-12  # a spread below this share of the level is rounding error
FAR = 1e12  # as far as a scaled value goes; its square still fits a float32
SAMPLE_ROWS = 2048
WILD = 3  # times the deviation of a column without its extremes


class Scaling(NamedTuple):
    """`(vector - centre) / scale`. `infinity` is what an infinite cell becomes, by column."""

    centre: Array
    scale: Array
    infinity: Array

    @classmethod
    def of(cls, centre: Array, spread: Array, n_numeric: int) -> "Scaling":
        """From each column's mean and deviation. Those past `n_numeric` are text buckets."""
        scale = np.where(spread > ROUNDING * np.abs(centre), spread, CONSTANT_SCALE)
        scale[n_numeric:] = BUCKET_SCALE
        return cls(centre.astype(float), scale.astype(float), np.full(len(centre), np.nan))

    @classmethod
    def fit(cls, vectors: Array, n_numeric: int) -> "Scaling":
        """From the finite cells. Infinity is far off, or missing in a column that has had it."""
        centre, spread, had_infinity = _moments(vectors)
        # A few wild readings, such as a sensor's error code, must not hide all other change.
        sample = np.sort(vectors[:: max(len(vectors) // SAMPLE_ROWS, 1)], axis=0)
        trim = len(sample) // 100
        _, core, _ = _moments(sample[trim : len(sample) - trim])
        spread = np.where(core > 0, np.minimum(spread, WILD * core), spread)
        scaling = cls.of(centre, spread, n_numeric)
        return scaling._replace(infinity=np.where(had_infinity, np.nan, FAR))

    def apply(self, vectors: Array) -> Array:
        """Scaled float32 rows, with the usual value wherever one is missing."""
        rows = standardise(np.ascontiguousarray(vectors, float), self)
        rows[np.isnan(rows)] = 0
        return rows


@kernel
def standardise(vectors: Array, scaling: Scaling) -> Array:
    """Scaled float32 rows, in which what is missing is still NaN."""
    rows = np.empty(vectors.shape, np.float32)
    centre, gain, infinity = scaling.centre, 1 / scaling.scale, scaling.infinity
    for i in range(len(vectors)):
        for k in range(len(centre)):
            value, instead = (vectors[i, k] - centre[k]) * gain[k], infinity[k]
            bounded = FAR if value > FAR else -FAR if value < -FAR else value
            rows[i, k] = instead if abs(vectors[i, k]) == np.inf else bounded
    return rows


@kernel
def _moments(vectors: Array) -> tuple[Array, Array, Array]:
    """Each column's mean and deviation over its finite cells, and whether it has an infinity."""
    width = vectors.shape[1]
    count, mean, squares = np.zeros(width), np.zeros(width), np.zeros(width)
    had_infinity = np.zeros(width, np.bool_)
    for i in range(len(vectors)):
        for k in range(width):
            size = abs(vectors[i, k])
            gap = vectors[i, k] - mean[k] if size < np.inf else 0.0
            count[k] += size < np.inf
            step = gap / max(count[k], 1.0)
            mean[k] += step
            squares[k] += gap * (gap - step)
            had_infinity[k] |= size == np.inf
    return mean, np.sqrt(squares / np.maximum(count, 1.0)), had_infinity
