"""How a command sets up its process."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb


@contextmanager
def loading() -> Iterator[None]:
    """For heavy imports, which make a great many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
    if sys.stderr.isatty() and "numba" in sys.modules:
        from fedgrav import compiling

        compiling.announce(lambda notice: print(notice, file=sys.stderr))


def keep_blas_to_one_thread() -> None:
    """The matrices are small, and a pool of spinning threads only takes cores from others."""
    for pool in "OMP", "OPENBLAS":
        os.environ.setdefault(f"{pool}_NUM_THREADS", "1")


class _EachFailureOnce(logging.Filter):
    """A bug may strike every reading, so its traceback is logged only the first time."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[tuple[object, int]] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if not (record.exc_info and (frames := list(walk_tb(record.exc_info[2])))):
            return True
        place = frames[-1][0].f_code, frames[-1][1]
        is_new = place not in self._seen
        self._seen.add(place)
        return is_new


def log_to_stderr() -> None:
    """fedgrav's own lines only: a library's might quote a webhook's address."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%F %T"))
    handler.addFilter(_EachFailureOnce())
    logger = logging.getLogger("fedgrav")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
