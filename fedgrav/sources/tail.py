"""The bytes of a growing file, across rotation, truncation, compression and restarts."""

import gzip
import io
import os
import re
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

MARK_BYTES, HEAD_BYTES = 512, 4_096
ARCHIVE_DAYS = 32  # how many of zeekctl's dated folders are searched
PACKING = 60.0  # seconds since its last change, for which a cut gzip file is still being written

_DAMAGE = EOFError, zlib.error, gzip.BadGzipFile


@dataclass
class Place:
    """How far a file has been read. The file is known by `mark`, since it may move or be copied."""

    inode: int = 0
    offset: int = 0
    mark: int = 0
    line: int = 1
    is_mid_line: bool = False  # of one that is too long


class Tail:
    """Holds the file that `place` is in: the live one at `path`, or one that was rotated from it.

    `held` is the name under which it was opened. A gzipped file is held as a temporary copy.
    """

    def __init__(self, path: Path, place: Place) -> None:
        self.path, self.place, self.held = path, place, path
        self._file: BinaryIO | None = None
        self._status: os.stat_result | None = None
        stem, suffix = re.escape(path.stem), re.escape(path.suffix)
        stamp = r"[-._]\d[-\d._:T]*"
        self._rotated = re.compile(rf"{stem}({suffix}{stamp}|{stamp}{suffix})(\.gz)?")

    def find(self) -> bool:
        """See that the file is open, under whatever name it or its copy has now."""
        place = self.place
        if self._is_in_place():
            return True
        files = self._files()
        same = [path for path, status in files if status.st_ino == place.inode]
        for path in same + [path for path, _ in files[::-1] if place.offset]:
            with suppress(*_DAMAGE), _reader(path) as file:
                if _mark(file, place.offset) == place.mark:
                    self._hold(path)
                    return self._is_in_place()
        return False

    def begin(self, path: Path) -> None:
        """Go on from the start of another file."""
        self._hold(path)
        self.place = Place(self.place.inode)

    def successor(self) -> Path | None:
        """The file that was written next after the one that is held."""
        assert self._file is not None and self._status is not None
        own = self._status if _is_packed(self.held) else os.fstat(self._file.fileno())
        with suppress(FileNotFoundError):
            if os.path.samestat(own, self.path.stat()):
                return None
        files, head = self._files(), os.pread(self._file.fileno(), HEAD_BYTES, 0)
        places = range(len(files) - 1, -1, -1)
        found = chain(
            (k for k in places if os.path.samestat(own, files[k][1])),
            (k for k in places if _is_packed(files[k][0]) and _head(files[k][0]) == head),
        )
        if (place := next(found, None)) is not None:
            later = files[place + 1 :]
        else:
            later = [one for one in files if one[0] == self.path or one[1].st_mtime > own.st_mtime]
        # While a file is being packed, it is there twice.
        return next(
            (
                path
                for path, status in later
                if status.st_size and (path == self.path or _head(path) != head)
            ),
            None,
        )

    def peek(self, size: int) -> bytes:
        assert self._file is not None
        return os.pread(self._file.fileno(), size, self.place.offset)

    def advance(self, data: bytes) -> None:
        assert self._file is not None
        place = self.place
        place.offset += len(data)
        place.line += data.count(b"\n")
        place.mark = _mark(self._file, place.offset)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _is_in_place(self) -> bool:
        return self._file is not None and _mark(self._file, self.place.offset) == self.place.mark

    def _hold(self, path: Path) -> None:
        file: BinaryIO = path.open("rb", buffering=0)
        status = os.fstat(file.fileno())
        if _is_packed(path):
            with file:
                file = _unpacked_copy(file, time.time() - status.st_mtime > PACKING)
        self.close()
        self._file, self._status, self.held, self.place.inode = file, status, path, status.st_ino

    def _files(self) -> list[tuple[Path, os.stat_result]]:
        """Oldest first: those in zeekctl's archive, those rotated in place, and the live one."""
        folder, found = self.path.parent, []
        days = (
            sorted(filter(Path.is_dir, folder.parent.glob("[12]???-??-??")))
            if folder.name == "current"
            else []
        )
        archived = [path for day in days[-ARCHIVE_DAYS:] for path in sorted(day.iterdir())]
        for path in *archived, *folder.iterdir():
            if path == self.path or self._rotated.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    found.append((path, path.stat()))
        return sorted(
            found,
            key=lambda one: (one[0] == self.path, one[1].st_mtime_ns * (one[0].parent == folder)),
        )


def _is_packed(path: Path) -> bool:
    return path.suffix == ".gz"


def _reader(path: Path) -> io.BufferedIOBase:
    return gzip.GzipFile(path) if _is_packed(path) else path.open("rb")


def _head(path: Path) -> bytes:
    with suppress(FileNotFoundError, *_DAMAGE), _reader(path) as file:
        return file.read(HEAD_BYTES)
    return b""


def _unpacked_copy(file: BinaryIO, is_final: bool) -> BinaryIO:
    """Of a final file, as much as is sound. Raises OSError for one that is still being written."""
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    try:
        shutil.copyfileobj(gzip.GzipFile(fileobj=file), copy)
    except _DAMAGE:
        if not is_final:
            copy.close()
            raise OSError("waiting for a rotated file to be compressed") from None
    return copy


def _mark(file: BinaryIO | io.BufferedIOBase, offset: int) -> int:
    """A checksum of a file's first bytes and of those just before `offset`."""
    size, parts = min(offset, MARK_BYTES), []
    for start in 0, offset - size:
        file.seek(start)
        parts.append(file.read(size))
    return zlib.crc32(b"".join(parts))
