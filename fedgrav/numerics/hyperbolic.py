"""asinh, which vectorises on any processor. NumPy's does so only with AVX-512."""

import numpy as np

from fedgrav.numerics.compiled import Array, exact_kernel, inlined

HUGE = 2.0**500  # whose square still fits a float64

_HALF_ROOT_TWO = int(np.float64(0.5**0.5).view(np.int64))
_MANTISSA_BITS = 52


def asinh(values: Array) -> Array:
    """Of a contiguous float64 array, to 1e-15. Equal values give equal bits, wherever they are."""
    _write_asinh(values, out := np.empty(values.shape))
    return out


@exact_kernel
def _write_asinh(values: Array, out: Array) -> None:
    given, results = values.reshape(-1), out.reshape(-1)
    for i in range(len(given)):  # in a pass of its own, since a root takes long to come
        results[i] = abs(given[i]) if abs(given[i]) > HUGE else np.sqrt(given[i] * given[i] + 1)
    for i in range(len(given)):
        results[i] = _asinh(given[i], results[i])


@inlined
def _asinh(value: float, root: float) -> float:
    """log(|value| + root), as so many doublings, and the series of 2 atanh(s) for the rest."""
    size = abs(value)
    bits = np.float64(size / 2 + root / 2).view(np.int64)
    halvings = (bits - _HALF_ROOT_TWO) >> _MANTISSA_BITS
    rest = np.int64(bits - (halvings << _MANTISSA_BITS)).view(np.float64)
    doublings = np.float64(np.int32(halvings + 1))
    # Near 0, rest - 1 would cancel to nothing.
    s = (size if doublings == 0 else rest - 1) / (1 + (root if doublings == 0 else rest))
    t = s * s
    t2 = t * t
    t4 = t2 * t2
    low = (2 + t * (2 / 3)) + t2 * (2 / 5 + t * (2 / 7))
    high = (2 / 9 + t * (2 / 11)) + t2 * (2 / 13 + t * (2 / 15)) + t4 * (2 / 17 + t * (2 / 19))
    result: float = np.copysign(doublings * np.log(2.0) + s * (low + t4 * high), value)
    return result if size < np.inf else value
