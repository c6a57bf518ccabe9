"""Follows a growing file across rotation, truncation and restarts, each line once."""

import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fedgrav.sources.batch import Batch, Unread, concatenate
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.delimited import DelimitedParser
from fedgrav.sources.formats.json_lines import is_json_lines, parse_lines
from fedgrav.sources.formats.layout import Layout, find_layout
from fedgrav.sources.formats.lines import Block
from fedgrav.sources.limits import MAX_LINE_LENGTH
from fedgrav.sources.schema.convert import Converter
from fedgrav.sources.schema.kinds import ON_REQUEST
from fedgrav.sources.schema.long_tables import widen
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.recognise import recognise, sample_columns
from fedgrav.sources.schema.roles import Roles
from fedgrav.sources.schema.time_cells import AmbiguousDates
from fedgrav.storage import codec

READ_BYTES = 1 << 17
MARK_BYTES = 512
FIRST_ROWS = 2  # lines of a table that it takes to tell a header from a row

_ROW = re.compile(r"^[^#\r\n]", re.MULTILINE)


@dataclass
class Place:
    """How far a file has been read. The file is known by `mark`, since it may move or be copied."""

    inode: int = 0
    offset: int = 0
    mark: int = 0
    line: int = 1
    is_mid_line: bool = False  # of one that is too long


def _from_version_1(bookmark: codec.Document) -> codec.Document:
    if roles := bookmark["roles"]:
        roles["time_format"] = {key.lstrip("_"): value for key, value in roles.pop("clock").items()}
    return bookmark


@codec.versioned("Bookmark", 2, {1: _from_version_1})
@dataclass(frozen=True)
class Bookmark:
    """All that a follower needs in order to go on where another stopped."""

    place: Place = field(default_factory=Place)
    layout: Layout | None = None  # None for JSON Lines
    roles: Roles | None = None


class Progress(NamedTuple):
    """`is_gap` says that the file was replaced, so that lines may have gone unread."""

    batch: Batch | None = None
    bad_lines: int = 0
    other_lines: int = 0
    is_gap: bool = False


class Follower:
    """After each `read`, `bookmark` stands just past the lines that it gave."""

    def __init__(self, path: Path, overrides: Overrides, bookmark: Bookmark | None = None) -> None:
        bookmark = bookmark or Bookmark()
        self.path, self._overrides = path, overrides
        self._place, self._layout = replace(bookmark.place), bookmark.layout
        self._roles = bookmark.roles and _without_overruled(bookmark.roles, overrides)
        self._file: BinaryIO | None = None
        self._converter: Converter | None = None
        stem, suffix = re.escape(path.stem), re.escape(path.suffix)
        self._rotated = re.compile(rf"{stem}({suffix}[-._]\d[-\d._:T]*|[-._]\d[-\d._:T]*{suffix})")

    @property
    def bookmark(self) -> Bookmark:
        roles = self._roles and _without_overruled(self._roles, self._overrides)
        return Bookmark(replace(self._place), self._layout, roles)

    def left_out(self) -> dict[str, str]:
        """The columns that were taken for no reading, each with the reason."""
        return dict(self._roles.ignored) if self._roles else {}

    def read(self) -> Progress | None:
        """The next whole lines, or None for now. Raises OSError, or ValueError for its format."""
        if not ((self._file and self._is_where_we_left(self._file)) or self._find_again()):
            is_gap = self._place.offset > 0
            self._begin(self.path)
            return Progress(is_gap=is_gap)
        # Looked for first: once the next file has lines, this one has had its last.
        successor = self._successor()
        data = self._peek(READ_BYTES)
        if b"\n" not in data:
            data = self._peek(MAX_LINE_LENGTH + 1)
        if progress := self._take(data, is_last=bool(successor)):
            return progress
        if not successor:
            return None
        self._begin(successor)
        return Progress(bad_lines=bool(data.strip()))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _peek(self, size: int) -> bytes:
        assert self._file is not None
        return os.pread(self._file.fileno(), size, self._place.offset)

    def _take(self, data: bytes, is_last: bool) -> Progress | None:
        place = self._place
        if data and (place.is_mid_line or (len(data) > MAX_LINE_LENGTH and b"\n" not in data)):
            rest, end, _ = data.partition(b"\n")
            was_counted, place.is_mid_line = place.is_mid_line, not end
            self._advance(rest + end)
            return Progress(bad_lines=not was_counted)
        data = data[: data.rfind(b"\n") + 1]
        if not data or (place.line == 1 and not self._settle_layout(_decoded(data), is_last)):
            return None
        batch, data = self._read_some(data)
        self._advance(data)
        are_bad = [row.bad for row in batch.unread]
        return Progress(batch, are_bad.count(True), are_bad.count(False))

    def _read_some(self, data: bytes) -> tuple[Batch, bytes]:
        """The rows of these lines, and the lines. If they fail, the first half is tried alone."""
        block, layout = Block(_decoded(data), self._place.line), self._layout
        try:
            parser = DelimitedParser(layout) if layout else None
            parts = list(parser.read([block])) if parser else [parse_lines(block)]
            self._layout = parser.layout if parser else None
            batch = concatenate([self._convert(cells) for cells in parts if len(cells.lines)])
            if self._roles and self._roles.long and len(batch):
                batch = concatenate(list(widen([batch])))
            return replace(batch, unread=[row for cells in parts for row in cells.unread]), data
        except Exception as error:  # no line may hold up those after it
            if isinstance(error, ValueError) and not self._roles:
                raise  # the file as a whole is not understood
            if end := data.rfind(b"\n", 0, len(data) // 2) + 1 or data.find(b"\n", 0, -1) + 1:
                return self._read_some(data[:end])
            unread = Unread(block.first_line, str(error) or type(error).__name__)
            return replace(concatenate([]), unread=[unread]), data

    def _settle_layout(self, text: str, is_last: bool) -> bool:
        """Learn the layout from a file's first lines, if they are enough to show it."""
        known = self._layout
        if is_json_lines(text):
            self._layout = None
            return True
        if len(_ROW.findall(text)) < (1 if "#fields" in text else FIRST_ROWS) and not is_last:
            return False
        layout = find_layout(text)
        # A writer whose file was emptied under it does not write its header again.
        goes_on = known and not layout.header and len(layout.names) == len(known.names)
        self._layout = replace(known, preamble=0) if known and goes_on else layout
        return True

    def _convert(self, cells: Cells) -> Batch:
        layout = self._layout
        if not self._roles:
            sample = sample_columns(cells, layout.separator if layout else None)
            self._roles = recognise(sample, self._overrides, not layout or bool(layout.header))
        self._converter = self._converter or Converter(self._roles, self._overrides)
        try:
            return self._converter.convert(cells)
        except AmbiguousDates as date:
            self._roles = self._converter = None
            raise ValueError(
                f"the date {date} could have its day or its month first;"
                " say which with --time COL:dmy or --time COL:mdy"
            ) from None

    def _advance(self, data: bytes) -> None:
        assert self._file is not None
        place = self._place
        place.offset += len(data)
        place.line += data.count(b"\n")
        place.mark = _mark(self._file, place.offset)

    def _begin(self, path: Path) -> None:
        self._hold(path.open("rb"))
        assert self._file is not None
        self._place = Place(os.fstat(self._file.fileno()).st_ino)

    def _hold(self, file: BinaryIO) -> None:
        self.close()
        self._file = file

    def _is_where_we_left(self, file: BinaryIO) -> bool:
        return _mark(file, self._place.offset) == self._place.mark

    def _find_again(self) -> bool:
        """Open the file that was being read, under whatever name it or its copy has now."""
        place, files = self._place, self._files()
        same = [path for path, status in files if status.st_ino == place.inode]
        for path in same + [path for path, _ in files if place.offset]:
            file = path.open("rb")
            if self._is_where_we_left(file):
                self._hold(file)
                place.inode = os.fstat(file.fileno()).st_ino
                return True
            file.close()
        return False

    def _successor(self) -> Path | None:
        """The file that was written next after the open one."""
        assert self._file is not None
        own = os.fstat(self._file.fileno())
        with suppress(FileNotFoundError):
            if os.path.samestat(own, self.path.stat()):
                return None
        for path, status in self._files():
            is_later = path == self.path or status.st_mtime_ns > own.st_mtime_ns
            if is_later and status.st_size and not os.path.samestat(own, status):
                return path
        return None

    def _files(self) -> list[tuple[Path, os.stat_result]]:
        """The rotated files, oldest first, and then the live one."""
        found = []
        for path in self.path.parent.iterdir():
            if path == self.path or self._rotated.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    found.append((path, path.stat()))
        return sorted(found, key=lambda pair: (pair[0] == self.path, pair[1].st_mtime_ns))


def _without_overruled(roles: Roles, overrides: Overrides) -> Roles:
    """The roles less the columns that the user ignores or watches, which are decided afresh."""
    readings = {
        name: kind for name, kind in roles.readings.items() if not overrides.overrules(name)
    }
    ignored = {
        name: reason
        for name, reason in roles.ignored.items()
        if reason != ON_REQUEST and not overrides.overrules(name)
    }
    return replace(
        roles, time_format=replace(roles.time_format), readings=readings, ignored=ignored
    )


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "backslashreplace").replace("\r\n", "\n")


def _mark(file: BinaryIO, offset: int) -> int:
    """A checksum of a file's first bytes and of those just before `offset`."""
    size = min(offset, MARK_BYTES)
    return zlib.crc32(b"".join(os.pread(file.fileno(), size, at) for at in (0, offset - size)))
