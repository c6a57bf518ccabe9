"""Tells when numba compiles kernels, which it does once after an install or an upgrade."""

from collections.abc import Callable

from numba.core import event

NOTICE = "compiling kernels, which takes a minute or so, once after an install or an upgrade"


class _Listener(event.Listener):
    """numba tells of each function that it compiles, and of none that it loads from its cache."""

    def __init__(self) -> None:
        self.depth, self.has_begun = 0, False
        self.tell: Callable[[str], object] | None = None

    def on_start(self, _: event.Event) -> None:
        if self.tell and not self.has_begun:
            self.tell(NOTICE)
        self.depth, self.has_begun = self.depth + 1, True

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1


_listener = _Listener()
event.register("numba:compile", _listener)


def announce(tell: Callable[[str], object]) -> None:
    """Have `tell` called with a notice when this process begins to compile."""
    _listener.tell = tell


def is_under_way() -> bool:
    return _listener.depth > 0
