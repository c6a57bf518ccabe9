"""Takes parts of fedgrav out from outside: the product has no switches for them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

Patches = dict[str, Callable[[Any], Any]]  # a name in fedgrav, and what becomes of its value


@contextmanager
def patched(patches: Patches) -> Iterator[None]:
    """Raises AttributeError if a target is gone."""
    with ExitStack() as stack:
        for name, change in patches.items():
            target = f"fedgrav.{name}"
            stack.enter_context(patch(target, change(resolve_name(target))))
        yield
