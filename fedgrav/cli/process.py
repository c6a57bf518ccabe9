"""How a command sets up its process."""

import gc
import logging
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


def log_to_stderr() -> None:
    """fedgrav's own lines only: a library's might quote a webhook's address."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%F %T"))
    logger = logging.getLogger("fedgrav")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
