"""The folder through which a relay hands the gateway a FleetModel and gets its Summary.

The relay calls `exchange`; the service uses `Spool`. An answer starts with the SHA-256 of the
model that it answers. The relay may be another user, so neither end trusts what it finds.
"""

import hashlib
import os
import stat
import time
from pathlib import Path

from fedgrav.storage.files import replacing

MODEL, ANSWER = "model", "answer"
MAX_BYTES = 1 << 26
POLL = 0.1  # seconds

_HEADING = b"fedgrav Answer 1\n"
_SHARED = 0o640


def exchange(spool: Path, model: bytes, timeout: float = 30.0) -> bytes:
    """Leave an encoded FleetModel for the gateway, and wait for its encoded Summary.

    Raises ValueError if the gateway refuses the model, and TimeoutError if it does not answer.
    """
    _write(spool / MODEL, model)
    (spool / ANSWER).unlink(missing_ok=True)  # so that the same model is answered afresh
    deadline, heading = time.monotonic() + timeout, _heading(model)
    while not (answer := _read(spool / ANSWER)).startswith(heading):
        if time.monotonic() > deadline:
            raise TimeoutError(f"no gateway answered in {spool} within {timeout:g} s")
        time.sleep(POLL)
    if answer == heading:
        raise ValueError("the gateway refused the fleet's model; its log says why")
    return answer.removeprefix(heading)


def latest_summary(spool: Path) -> bytes | None:
    """The encoded Summary that the gateway last gave, if it is still there."""
    return _read(spool / ANSWER)[len(_heading(b"")) :] or None


class Spool:
    """The service's end."""

    def __init__(self, folder: Path) -> None:
        self._model, self._answer = folder / MODEL, folder / ANSWER
        self._answered: object = None

    def waiting(self) -> bytes | None:
        """A model that has no answer yet."""
        if (files := (_version(self._model), _version(self._answer))) == self._answered:
            return None
        model = _read(self._model)
        if model and not _read(self._answer).startswith(_heading(model)):
            return model
        self._answered = files
        return None

    def answer(self, model: bytes, summary: bytes | None) -> None:
        """With no summary, the answer is a refusal."""
        _write(self._answer, _heading(model) + (summary or b""))


def _heading(model: bytes) -> bytes:
    return _HEADING + hashlib.sha256(model).digest()


def _write(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        os.fchown(file.fileno(), -1, path.parent.stat().st_gid)
        os.fchmod(file.fileno(), _SHARED)
        file.write(data)


def _read(path: Path) -> bytes:
    """A plain file's bytes, up to the limit. A link is never followed."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return b""
    try:
        status = os.fstat(descriptor)
        is_plain = stat.S_ISREG(status.st_mode)
        return os.read(descriptor, min(status.st_size, MAX_BYTES)) if is_plain else b""
    finally:
        os.close(descriptor)


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_ctime_ns
