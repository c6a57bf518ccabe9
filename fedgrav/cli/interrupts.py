"""Ctrl-C, which libraries mishandle while they load and while numba compiles."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

RETRY_SECONDS = 0.1


@contextmanager
def reliable_interrupts() -> Iterator[None]:
    """Raise KeyboardInterrupt for Ctrl-C, even if it was dropped or turned into another error."""
    pressed, usual_handler, usual_hook = False, signal.getsignal(signal.SIGINT), sys.unraisablehook

    def interrupt(*_: object) -> NoReturn:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def dropped(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt:  # it struck in a destructor or in a call from LLVM
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, RETRY_SECONDS)
        elif not pressed:
            usual_hook(lost)

    sys.unraisablehook = dropped
    if usual_handler is signal.default_int_handler:  # a background job ignores Ctrl-C
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        if pressed:  # the program is on its way out, and another Ctrl-C ends it at once
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        else:
            signal.signal(signal.SIGINT, usual_handler)
            sys.unraisablehook = usual_hook
