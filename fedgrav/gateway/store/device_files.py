"""Devices on disk. Each has a file to which a new version adds only the chunks that have changed.

A version is an index of its chunks, which follows them. Nothing in a file is ever overwritten,
so the versions that a model file names outlast a crash. A grown file is left for a new one.
"""

import ctypes
import os
import struct
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from fedgrav.pipeline.device import Device
from fedgrav.storage import codec

CHUNK_BYTES = 1 << 14
SLACK_BYTES = 1 << 18  # by which a file may pass twice the size of its device

_ENTRY = struct.Struct("<16sQI")  # a chunk's digest, offset and length


class Place(NamedTuple):
    """Where the index of one version of a device lies, and the `size` of that version."""

    file: int
    start: int
    end: int
    checksum: int
    size: int


class DeviceFiles:
    """The files are named by numbers, and only their owner can read them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(0o700, exist_ok=True)
        self._last = max(self._numbers(), default=0)

    def write(self, device: Device, earlier: Place | None) -> Place:
        """A new version, which shares chunks with an `earlier` one. It is durable after `sync`."""
        parts = [memoryview(part) for part in codec.encode_parts(device)]
        chunks = [
            part[k : k + CHUNK_BYTES] for part in parts for k in range(0, len(part), CHUNK_BYTES)
        ]
        size, offsets = sum(map(len, parts)), {}
        if earlier and earlier.end <= 2 * size + SLACK_BYTES:
            with suppress(FileNotFoundError, ValueError):  # then it is all written anew
                offsets = {digest: offset for digest, offset, _ in self._index(earlier)}
        if earlier and offsets:
            number = earlier.file
        else:
            number = self._last = self._last + 1
        index = bytearray()
        with open(self._path(number), "ab", opener=_private) as file:
            start = file.tell()
            for chunk in chunks:
                if (digest := _digest(chunk)) not in offsets:
                    offsets[digest] = start
                    start += file.write(chunk)
                index += _ENTRY.pack(digest, offsets[digest], len(chunk))
            file.write(index)
        return Place(number, start, start + len(index), zlib.crc32(index), size)

    def read(self, place: Place) -> Device:
        """Raises ValueError if it is damaged, and OSError if it cannot be read."""
        chunks = []
        with self._path(place.file).open("rb", buffering=0) as file:
            for digest, offset, length in self._index(place):
                chunks.append(os.pread(file.fileno(), length, offset))
                if _digest(chunks[-1]) != digest:
                    raise ValueError(f"{file.name} is damaged")
        return codec.decode(b"".join(chunks), Device, is_packed=False)

    def sync(self) -> None:
        """Wait until all that was written is on the disk. One call serves thousands of files."""
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(folder):
                raise OSError(number := ctypes.get_errno(), os.strerror(number))
        finally:
            os.close(folder)

    def keep_only(self, files: Collection[int]) -> None:
        for number in set(self._numbers()) - set(files):
            self._path(number).unlink()

    def _index(self, place: Place) -> Iterator[tuple[bytes, int, int]]:
        with self._path(place.file).open("rb", buffering=0) as file:
            index = os.pread(file.fileno(), place.end - place.start, place.start)
        if zlib.crc32(index) != place.checksum:
            raise ValueError(f"{file.name} is damaged")
        return _ENTRY.iter_unpack(index)

    def _numbers(self) -> list[int]:
        return [int(path.name) for path in self._folder.iterdir() if path.name.isdecimal()]

    def _path(self, number: int) -> Path:
        return self._folder / str(number)


def _digest(chunk: bytes | memoryview) -> bytes:
    return sha256(chunk).digest()[:16]


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
