"""What lies where in a gateway's state folder."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

_LONGEST_SOCKET_PATH = 103


class Folder:
    """`private` holds readings and is its owner's alone. `spool` is shared with the group."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.spool = root / "spool"
        self.private = root / "private"
        self.database = self.private / "gateway.db"
        self.lock = self.private / "lock"
        self.socket = self.private.absolute() / "grpc.sock"

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Make the folder, and keep any other gateway out of it."""
        self.root.mkdir(0o750, parents=True, exist_ok=True)
        for folder, mode in (self.private, 0o700), (self.spool, 0o770):
            folder.mkdir(mode, exist_ok=True)
            if folder.stat().st_mode & 0o777 != mode:
                folder.chmod(mode)
        with locked(self.lock, f"another gateway is already running on {self.root}"):
            for half_written in self.private.glob(".*"):
                half_written.unlink()
            yield

    @contextmanager
    def socket_path(self) -> Iterator[Path]:
        """A path to the socket that is short enough to bind or connect to, within the block."""
        if len(bytes(self.socket)) <= _LONGEST_SOCKET_PATH:
            yield self.socket
            return
        descriptor = os.open(self.private, os.O_RDONLY)
        try:
            yield Path(f"/proc/self/fd/{descriptor}", self.socket.name)
        finally:
            os.close(descriptor)


@contextmanager
def locked(path: Path, complaint: str) -> Iterator[None]:
    """Hold a lock that ends with the process, or raise ValueError."""
    with path.open("a") as lock:
        if not _try_lock(lock, fcntl.LOCK_EX):
            time.sleep(0.2)  # `is_locked` holds it for an instant
            if not _try_lock(lock, fcntl.LOCK_EX):
                raise ValueError(complaint)
        yield


def is_locked(path: Path) -> bool:
    """Whether a process is within `locked` for this path."""
    try:
        with path.open() as lock:
            return not _try_lock(lock, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(lock: TextIO, how: int) -> bool:
    try:
        fcntl.flock(lock, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
