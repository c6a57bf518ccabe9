"""Ctrl-C, which libraries mishandle while they load and while numba compiles."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

RETRY_SECONDS = 0.02


@contextmanager
def faithful_interrupts() -> Iterator[None]:
    """Raise KeyboardInterrupt for Ctrl-C, even if it was dropped or turned into another error."""
    pressed, usual_hook = False, sys.unraisablehook

    def interrupt(*_: object) -> NoReturn:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def dropped(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt:  # it struck in a destructor or in a call from LLVM
            again = threading.Timer(RETRY_SECONDS, os.kill, [os.getpid(), signal.SIGINT])
            again.daemon = True
            again.start()
        elif not pressed:
            usual_hook(lost)

    with ExitStack() as undo:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # not in the background
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        sys.unraisablehook = dropped
        undo.callback(setattr, sys, "unraisablehook", usual_hook)
        try:
            yield
        except (Exception, KeyboardInterrupt):
            if not pressed:
                raise
            undo.pop_all()
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the program is on its way out
            raise KeyboardInterrupt from None
