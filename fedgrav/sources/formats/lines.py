"""A file or a pipe, plain or gzipped, as blocks of whole lines."""

import codecs
import gzip
import io
import re
import select
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fedgrav.sources.batch import Unread
from fedgrav.sources.limits import MAX_LINE_LENGTH, TOO_LONG

BLOCK_BYTES = 1 << 22

# Shorter than the longest line, so that only a line that spans reads can be too long.
_READ_BYTES = 1 << 18
# A pipe's first block waits longer, because the roles of the columns are taken from it.
_FIRST_WAIT, _WAIT = 1.0, 0.05
_EXCERPT_BYTES = 2048
_GZIP = b"\x1f\x8b"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_TWO_ROWS = re.compile(r"^[^#\n].*\n+[^#\n].*\n|^\{.*\n", re.MULTILINE)


@dataclass
class Block:
    """Whole lines, each ending in a line feed. One that is `unread` is left blank."""

    text: str
    first_line: int = 1
    unread: list[Unread] = field(default_factory=list)

    def is_binary(self) -> bool:
        start = self.text[:4096]
        return len(_CONTROL.findall(start)) > len(start) / 25


class LineReader:
    """Iterates over blocks: large ones from a file, and from a pipe whatever has arrived."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.bytes_read = 0
        self._file = file
        self._stream = unpacked(file)
        self._is_pipe = not file.seekable()
        self._decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder("utf-8-sig")("backslashreplace"), translate=True
        )
        self._line = 1
        self._unread: list[Unread] = []

    def __iter__(self) -> Iterator[Block]:
        parts: list[str] = []
        size, first_line, deadline = 0, 1, 0.0
        for text in self._whole_lines():
            if not parts:
                deadline = time.monotonic() + (_FIRST_WAIT if first_line == 1 else _WAIT)
            parts.append(text)
            size += len(text)
            if size >= BLOCK_BYTES or (
                self._is_idle_until(deadline)
                and (first_line > 1 or _TWO_ROWS.search("".join(parts)))
            ):
                block = Block("".join(parts), first_line, self._unread)
                parts, size, first_line, self._unread = [], 0, self._line, []
                yield block
        if size or self._unread:
            yield Block("".join(parts), first_line, self._unread)

    def _is_idle_until(self, deadline: float) -> bool:
        if not self._is_pipe:
            return False
        return not select.select([self._file], [], [], max(deadline - time.monotonic(), 0))[0]

    def _whole_lines(self) -> Iterator[str]:
        """The lines that each read completes."""
        start = ""
        try:
            for text in self._texts():
                end, newline, rest = text.partition("\n")
                start = (start + end)[: MAX_LINE_LENGTH + 1]
                if len(start) > MAX_LINE_LENGTH and self._line == 1:
                    raise ValueError(f"line 1 is {TOO_LONG}")
                if not newline:
                    yield ""
                    continue
                cut = rest.rfind("\n") + 1
                lines, start = self._ended(start) + rest[:cut], rest[cut:]
                self._line += count_lines(lines)
                yield lines
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            # What came before a cut is sound; what came before damage may not be.
            if self._line == 1 or not isinstance(error, EOFError):
                raise ValueError(f"the gzip data is damaged ({error})") from None
            self._unread.append(Unread(self._line, "the gzip data is cut short"))
        else:
            if start:
                yield self._ended(start)

    def _ended(self, line: str) -> str:
        if len(line) <= MAX_LINE_LENGTH:
            return line + "\n"
        self._unread.append(Unread(self._line, TOO_LONG))
        return "\n"

    def _texts(self) -> Iterator[str]:
        while data := self._stream.read1(_READ_BYTES):
            self.bytes_read = self.bytes_read + len(data) if self._is_pipe else self._file.tell()
            yield self._decoder.decode(data)
        yield self._decoder.decode(b"", final=True)


def excerpts(file: io.BufferedReader, stride: int) -> Iterator[Block]:
    """One part in `stride` of a file's lines, in short runs. Their line numbers mean nothing."""
    stream, runs = unpacked(file), []
    with suppress(EOFError, zlib.error, gzip.BadGzipFile):  # the full reading reports these
        while run := stream.read(_EXCERPT_BYTES) + stream.readline(MAX_LINE_LENGTH):
            runs.append(run)
            stream.seek(len(run) * (stride - 1) - 1, io.SEEK_CUR)
            stream.readline(MAX_LINE_LENGTH)
            if len(runs) * len(run) >= BLOCK_BYTES:
                yield _as_block(runs)
                runs = []
    yield _as_block(runs)


def _as_block(runs: list[bytes]) -> Block:
    return Block(decoded(b"".join(runs)).replace("\r", "\n") + "\n")


def count_lines(text: str) -> int:
    """Three times as fast as `str.count`."""
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))


def unpacked(file: io.BufferedReader) -> io.BufferedIOBase:
    return gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file


def decoded(data: bytes) -> str:
    """Whole lines as a `Block` holds them."""
    return data.decode("utf-8-sig", "backslashreplace").replace("\r\n", "\n")
