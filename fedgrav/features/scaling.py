"""Centring and scaling, the one step at which vectors drop from float64 to float32."""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, kernel

BUCKET_SCALE = 0.4  # not learnt, or a rare text value would outweigh every number
CONSTANT_SCALE = 0.01  # a column that never varied: a change of 1% counts as one deviation
ROUNDING = 1e-12  # a spread below this share of the level is rounding error
FAR = 2.0**40  # as far as a scaled value goes; its square still fits a float32
KNOWN_ROWS = 10  # a column that fewer rows have had is no evidence, until it has been learnt
UNKNOWN_SCALE = 1e30
SAMPLE_ROWS = 2048
LINEAR_MARGIN = 1.005  # where the two fit alike, asinh stays
LARGEST_LINEAR = 200.0  # in asinh; the square of its sinh still fits a float64
WILD = 3  # times the deviation of a column without its extremes


class Scaling(NamedTuple):
    """`(vector - centre) / scale`. `infinity` is what an infinite cell becomes, by column.

    A column that `is_linear` has its asinh undone first, so its centre and scale are in raw units.
    """

    centre: Array
    scale: Array
    infinity: Array
    is_linear: Array

    @classmethod
    def of(cls, centre: Array, spread: Array, n_numeric: int) -> "Scaling":
        """From each column's mean and deviation. Those past `n_numeric` are text buckets."""
        scale = np.where(spread > ROUNDING * np.abs(centre), spread, CONSTANT_SCALE)
        scale[n_numeric:] = BUCKET_SCALE
        return cls.plain(centre.astype(float), scale.astype(float))

    @classmethod
    def plain(cls, centre: Array, scale: Array) -> "Scaling":
        """With no linear column, and with infinity taken as missing."""
        return cls(centre, scale, np.full(len(centre), np.nan), np.zeros(len(centre), bool))

    @classmethod
    def fit(cls, vectors: Array, n_numeric: int, is_linear: Array | None = None) -> "Scaling":
        """From the finite cells. Infinity is far off, or missing in a column that has had it."""
        if is_linear is not None and is_linear.any():
            straight = straightened(vectors, is_linear)
            return cls.fit(straight, n_numeric)._replace(is_linear=is_linear)
        centre, spread, counts, had_infinity = _moments(vectors)
        # A few wild readings, such as a sensor's error code, must not hide all other change.
        core = _moments(_trimmed_sample(vectors))[1]
        spread = np.where(core > 0, np.minimum(spread, WILD * core), spread)
        scaling = cls.of(centre, spread, n_numeric)
        scaling.scale[counts < min(KNOWN_ROWS, len(vectors) / 3)] = UNKNOWN_SCALE
        return scaling._replace(infinity=np.where(had_infinity, np.nan, FAR))

    def apply(self, vectors: Array) -> Array:
        """Scaled float32 rows, with the usual value wherever one is missing."""
        rows = standardise(np.ascontiguousarray(vectors, float), self)
        rows[np.isnan(rows)] = 0
        return rows

    def unscaled(self, rows: Array) -> Array:
        """Back in the units of `centre`."""
        values: Array = rows * self.scale + self.centre
        return values


def linear_columns(vectors: Array) -> Array:
    """Which columns a bell curve fits better in their raw units than after asinh.

    asinh suits counts and sizes. It would split a signal that swings around zero in two, and
    flatten its spikes.
    """
    sample = _trimmed_sample(vectors).clip(-LARGEST_LINEAR, LARGEST_LINEAR)
    bent, raw = _moments(sample)[1], _moments(np.sinh(sample))[1]
    log_slope = _moments(np.log(np.cosh(sample)))[0]
    is_better: Array = raw * LINEAR_MARGIN < bent * np.exp(log_slope)
    return is_better


def _trimmed_sample(vectors: Array) -> Array:
    """Each column in order, without its outer hundredths."""
    sample = np.sort(vectors[:: max(len(vectors) // SAMPLE_ROWS, 1)], axis=0)
    trim = len(sample) // 100
    return sample[trim : len(sample) - trim]


@kernel
def straightened(vectors: Array, is_linear: Array) -> Array:
    """With sinh of the linear columns, by a series and eight squarings, which vectorise."""
    out = np.empty_like(vectors)
    for i in range(len(vectors)):
        for k in range(len(is_linear)):
            value = vectors[i, k]
            y = abs(value) / 256
            y = LARGEST_LINEAR / 256 if y > LARGEST_LINEAR / 256 else y
            power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y / 120))))
            for _ in range(8):
                power *= power
            size = (power - 1 / power) / 2
            is_changed = is_linear[k] & (abs(value) < np.inf)
            out[i, k] = (-size if value < 0 else size) if is_changed else value
    return out


@kernel
def standardise(vectors: Array, scaling: Scaling) -> Array:
    """Scaled float32 rows, in which what is missing is still NaN."""
    centre, scale, infinity, is_linear = scaling
    n_linear = 0
    for k in range(len(is_linear)):  # numba's `any` would import SciPy whenever this is loaded
        n_linear += is_linear[k]
    vectors = straightened(vectors, is_linear) if n_linear else vectors
    rows, gain = np.empty(vectors.shape, np.float32), 1 / scale
    for i in range(len(vectors)):
        for k in range(len(centre)):
            value, instead = (vectors[i, k] - centre[k]) * gain[k], infinity[k]
            bounded = FAR if value > FAR else -FAR if value < -FAR else value
            rows[i, k] = instead if abs(vectors[i, k]) == np.inf else bounded
    return rows


@kernel
def _moments(vectors: Array) -> tuple[Array, Array, Array, Array]:
    """The mean, deviation and count of each column's finite cells, and if it has an infinity."""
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
    return mean, np.sqrt(squares / np.maximum(count, 1.0)), count, had_infinity
