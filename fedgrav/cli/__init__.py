"""The `fedgrav` program: it runs a command, and tells whatever the user can mend in one line."""

import errno
import io
import os
import sys
from typing import NoReturn

from fedgrav.cli.interrupts import reliable_interrupts

_ADVICE = {
    errno.ENOENT: "check the path",
    errno.EISDIR: "name a file, not a folder",
    errno.EEXIST: "name a folder, not a file",
    errno.ENOTDIR: "name a folder, not a file",
    errno.EACCES: "name another place, or run this as a user who may use it",
    errno.EROFS: "name a place that can be written",
    errno.ENOSPC: "make room, and run this again",
}


def main() -> NoReturn:
    """Exits with 1 for bad input, 2 for bad usage and 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal cannot show
    try:
        with reliable_interrupts():
            _run()
    except KeyboardInterrupt:
        _fail("interrupted", 130)
    except OSError as error:
        parts = error.filename, error.strerror or error
        advice = f"; {_ADVICE[error.errno]}" if error.errno in _ADVICE else ""
        _fail(": ".join(str(part) for part in parts if part) + advice, 1)
    except ValueError as error:
        _fail(str(error), 1)
    sys.exit(0)


def _run() -> None:
    import click  # not sooner, so that an early Ctrl-C is caught too

    from fedgrav.cli.commands import fedgrav

    try:
        fedgrav(prog_name="fedgrav", standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "fedgrav"
        _fail(f"{error.format_message()} (see `{command} --help`)", 2)


def _fail(message: str, status: int) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    print("fedgrav:", *message.split(), file=sys.stderr)
    sys.exit(status)
