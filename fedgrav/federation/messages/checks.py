"""The checks that messages make of themselves."""

import numpy as np
from numpy.typing import ArrayLike

MAX_LEVEL = 1e6  # far above any encoded value


def check_array(
    name: str, values: ArrayLike, shape: tuple[int | None, ...], low: float, high: float
) -> None:
    """Raise ValueError unless `values` has `shape` (None for any length) and lies in the range."""
    array = np.asarray(values)
    if array.ndim != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} has the shape {array.shape}, not {shape}")
    if array.size and not low <= float(array.min()) <= float(array.max()) <= high:
        raise ValueError(f"{name} must be finite and lie between {low:g} and {high:g}")
