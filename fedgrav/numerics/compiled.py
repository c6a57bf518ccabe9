"""How every kernel is compiled, and how a large batch is spread over threads."""

import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from fedgrav.compiling import cache_on_disk

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

CHUNK_ROWS = 1024  # small enough to stay in cache from one kernel to the next
THREADED_ROWS = 8 * CHUNK_ROWS

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}
_COMPILED = "numerics", "features", "gravity", "incremental", "streams", "detection", "classifier"
_UNCACHED = "fedgrav must compile at every start: set NUMBA_CACHE_DIR to a folder that it can write"


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it on disk. It runs without the GIL."""
    return _compiled(function, _FAST_MATH)


def exact_kernel(function: Function) -> Function:
    """The same, but its arithmetic is done as written, in a vector or out of one."""
    return _compiled(function, False)


def _compiled(function: Function, fastmath: set[str] | bool) -> Function:
    function.__qualname__ += f"_{_fingerprint()}"  # which names its files in the cache
    compiled: Any = numba.njit(
        function, nogil=True, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True
    )
    try:
        cache_on_disk(compiled)
    except RuntimeError:
        warnings.warn(_UNCACHED, stacklevel=1)
    return cast(Function, compiled)


@cache
def _fingerprint() -> str:
    """Of all the source that holds kernels, or the records and constants that they are given.

    numba heeds only a kernel's own file, and would load what another version has left.
    """
    package = Path(__file__).parents[1]
    files = sorted(path for part in _COMPILED for path in (package / part).glob("*.py"))
    return f"{zlib.crc32(b''.join(map(Path.read_bytes, files))):08x}"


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
