"""How every kernel is compiled, and how a large batch is spread over threads."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

CHUNK_ROWS = 1024  # small enough to stay in cache from one kernel to the next
THREADED_ROWS = 8 * CHUNK_ROWS

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}
_UNCACHED = "fedgrav must compile at every start: set NUMBA_CACHE_DIR to a folder that it can write"


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it on disk. It runs without the GIL."""
    compiled: Any = numba.njit(
        function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True
    )
    try:
        compiled.enable_caching()
    except RuntimeError:
        warnings.warn(_UNCACHED, stacklevel=1)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile `function` into each kernel that calls it."""
    compiled: Function = numba.njit(inline="always")(function)
    return compiled


def map_chunks(score: Callable[[slice], Array], n_rows: int) -> Array:
    """Join `score` of each chunk of rows. NUMBA_NUM_THREADS bounds the threads."""
    chunks = [slice(start, start + CHUNK_ROWS) for start in range(0, n_rows or 1, CHUNK_ROWS)]
    threads = numba.config.NUMBA_NUM_THREADS
    if n_rows < THREADED_ROWS or threads == 1:
        return np.concatenate([score(chunk) for chunk in chunks])
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(score, chunks)))
