"""How a command sets up its process."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """For heavy imports, which make a great many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_blas_to_one_thread() -> None:
    """The matrices are small, and a pool of spinning threads only takes cores from others."""
    for pool in "OMP", "OPENBLAS":
        os.environ.setdefault(f"{pool}_NUM_THREADS", "1")


def log_to_stderr() -> None:
    """fedgrav's own lines only: a library's might quote a webhook's address."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%F %T"))
    logger = logging.getLogger("fedgrav")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
