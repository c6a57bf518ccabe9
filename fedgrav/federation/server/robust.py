"""Statistics over gateways that a minority of them cannot bend."""

import numpy as np
from numpy.typing import ArrayLike

DISHONEST_SHARE = 0.3


def n_dishonest(n_gateways: int) -> int:
    """How many gateways may be wrong together."""
    return min(max(int(DISHONEST_SHARE * n_gateways), 1), n_gateways - 1)


def corroborated(values: np.ndarray) -> np.ndarray:
    """Over axis 0, the largest value that more gateways reach than may be dishonest."""
    largest: np.ndarray = np.sort(values, axis=0)[-1 - n_dishonest(len(values))]
    return largest


def capped(sizes: ArrayLike, times: float) -> np.ndarray:
    """The factors that bring each size down to `times` the median of those above 0."""
    sizes = np.asarray(sizes, float)
    if not sizes.any():
        return np.ones(len(sizes))
    limit = times * np.quantile(sizes[sizes > 0], 0.5, method="lower")
    return limit / np.maximum(sizes, limit)
