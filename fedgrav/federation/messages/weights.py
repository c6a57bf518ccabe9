"""How much one gateway's word counts beside the others'."""

import numpy as np
from numpy.typing import ArrayLike


def capped(sizes: ArrayLike, times: float) -> np.ndarray:
    """The factors that bring each size down to `times` the median of those above 0."""
    sizes = np.asarray(sizes, float)
    if not sizes.any():
        return np.ones(len(sizes))
    limit = times * np.quantile(sizes[sizes > 0], 0.5, method="lower")
    return limit / np.maximum(sizes, limit)
