"""Follows a growing file across rotation, truncation and restarts, each line once."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from fedgrav.sources import zeek
from fedgrav.sources.batch import Batch, Unread, concatenate
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.delimited import DelimitedParser
from fedgrav.sources.formats.json_lines import is_json_lines, parse_lines
from fedgrav.sources.formats.layout import Layout, find_layout
from fedgrav.sources.formats.lines import Block, decoded
from fedgrav.sources.limits import MAX_LINE_LENGTH
from fedgrav.sources.schema.convert import Converter
from fedgrav.sources.schema.kinds import ON_REQUEST
from fedgrav.sources.schema.long_tables import widen
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.recognise import recognise
from fedgrav.sources.schema.roles import Roles
from fedgrav.sources.schema.time_cells import AmbiguousDates
from fedgrav.sources.tail import Place, Tail
from fedgrav.sources.zeek import NameLogs
from fedgrav.storage import codec

READ_BYTES = 1 << 17
FIRST_ROWS = 2  # lines of a table that it takes to tell a header from a row

_ROW = re.compile(r"^[^#\r\n]", re.MULTILINE)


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
        self._tail, self._layout = Tail(path, replace(bookmark.place)), bookmark.layout
        self._roles = bookmark.roles and _without_overruled(bookmark.roles, overrides)
        self._converter: Converter | None = None
        self._name_logs = NameLogs() if zeek.log_name(path) == zeek.FLOWS else None

    @property
    def bookmark(self) -> Bookmark:
        roles = self._roles and _without_overruled(self._roles, self._overrides)
        return Bookmark(replace(self._tail.place), self._layout, roles)

    def left_out(self) -> dict[str, str]:
        """The columns that were taken for no reading, each with the reason."""
        return dict(self._roles.ignored) if self._roles else {}

    def read(self) -> Progress | None:
        """The next whole lines, or None for now. Raises OSError, or ValueError for its format."""
        tail = self._tail
        if not tail.find():
            is_gap = tail.place.offset > 0
            tail.begin(self.path)
            return Progress(is_gap=is_gap)
        # Looked for first: once the next file has lines, this one has had its last.
        successor = tail.successor()
        data = tail.peek(READ_BYTES)
        if b"\n" not in data:
            data = tail.peek(MAX_LINE_LENGTH + 1)
        if progress := self._take(data, is_last=bool(successor)):
            return progress
        if not successor:
            return None
        tail.begin(successor)
        return Progress(bad_lines=bool(data.strip()))

    def close(self) -> None:
        self._tail.close()
        if self._name_logs:
            self._name_logs.close()

    def _take(self, data: bytes, is_last: bool) -> Progress | None:
        place = self._tail.place
        if data and (place.is_mid_line or (len(data) > MAX_LINE_LENGTH and b"\n" not in data)):
            rest, end, _ = data.partition(b"\n")
            was_counted, place.is_mid_line = place.is_mid_line, not end
            self._tail.advance(rest + end)
            return Progress(bad_lines=not was_counted)
        data = data[: data.rfind(b"\n") + 1]
        if not data or (place.line == 1 and not self._settle_layout(decoded(data), is_last)):
            return None
        batch, data = self._read_some(data)
        self._tail.advance(data)
        are_bad = [row.bad for row in batch.unread]
        return Progress(batch, are_bad.count(True), are_bad.count(False))

    def _read_some(self, data: bytes) -> tuple[Batch, bytes]:
        """The rows of these lines, and the lines. If they fail, the first half is tried alone."""
        block, layout = Block(decoded(data), self._tail.place.line), self._layout
        try:
            parser = DelimitedParser(layout) if layout else None
            parts = list(parser.read([block])) if parser else [parse_lines(block)]
            self._layout = parser.layout if parser else None
            batch = concatenate([self._convert(cells) for cells in parts if self._is_news(cells)])
            if self._roles and self._roles.long and len(batch):
                batch = concatenate(list(widen([batch])))
            if self._name_logs and batch.flows is not None and batch.times is not None:
                flows = self._name_logs.fill(self._tail.held, batch.flows, batch.times)
                batch = replace(batch, flows=flows)
            unread = [row for cells in parts for row in cells.unread]
            alerts = [alert for cells in parts for alert in cells.alerts]
            return replace(batch, unread=unread, alerts=alerts), data
        except MemoryError:  # no fault of these lines
            raise
        except Exception as error:  # no line may hold up those after it
            if isinstance(error, ValueError) and not self._roles:
                raise  # the file as a whole is not understood
            if end := data.rfind(b"\n", 0, len(data) // 2) + 1 or data.find(b"\n", 0, -1) + 1:
                return self._read_some(data[:end])
            failure = Unread(block.first_line, str(error) or type(error).__name__)
            return replace(concatenate([]), unread=[failure]), data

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

    def _is_news(self, cells: Cells) -> bool:
        """Server names alone show no roles."""
        return bool(len(cells.lines) or (cells.names and self._roles))

    def _convert(self, cells: Cells) -> Batch:
        self._roles = roles = self._roles or recognise(cells, self._layout, self._overrides)
        self._converter = self._converter or Converter(self._roles, self._overrides)
        try:
            return self._converter.convert(cells)
        except AmbiguousDates as date:
            self._roles = self._converter = None
            raise ValueError(date.question(roles.time[0])) from None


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
