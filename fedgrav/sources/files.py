"""One file or pipe, from its bytes to batches of readings."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

from fedgrav.sources import sorting
from fedgrav.sources.batch import Batch
from fedgrav.sources.flows import SourceActivity
from fedgrav.sources.formats import capture, nfdump, parquet
from fedgrav.sources.formats.binary import check_is_readable, workbook_as_csv
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.delimited import DelimitedParser
from fedgrav.sources.formats.json_lines import is_json_lines, parse_lines
from fedgrav.sources.formats.layout import find_layout
from fedgrav.sources.formats.lines import BLOCK_BYTES, LineReader, excerpts
from fedgrav.sources.limits import MAX_BATCH_CELLS
from fedgrav.sources.schema.convert import Converter
from fedgrav.sources.schema.long_tables import widen
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.recognise import check_patterns, recognise
from fedgrav.sources.schema.roles import Roles
from fedgrav.sources.schema.time_cells import AmbiguousDates
from fedgrav.text import printable

STANDARD_INPUT = "-"

_MOST_UNREAD_AT_START = 200_000
_LONGEST_STRIDE = 12  # one line in so many shows whether a large file is in order


def open_source(
    path: str | os.PathLike[str], overrides: Overrides | None = None, like: Roles | None = None
) -> "FileSource":
    """Open a file, or standard input as "-", and recognise its format and its columns.

    Pass as `like` the roles of another file of the same readings, so that a column is of one
    kind in both. Raises OSError, or ValueError with one line for the user.
    """
    return FileSource(os.fspath(path), overrides or Overrides(), like)


class FileSource:
    """Iterates once over batches, in flat memory. `roles` and `problems` grow as it goes.

    The readings of a file come in the order of their times, and those of a pipe as they arrive.
    `size` is the file's in bytes, or None for a pipe, and `bytes_read` the progress through it.
    One that `is_converted` is read from a copy in another format, and `notes` are about the file.
    """

    def __init__(
        self, path: str, overrides: Overrides, like: Roles | None, is_alone: bool = True
    ) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else printable(path)
        self._file, self._overrides = _open(path), overrides
        self.notes: list[str] = []
        self._is_alone = is_alone
        try:
            with self._naming_errors():
                self._start(like)
        except Exception:
            self.close()
            raise

    @property
    def bytes_read(self) -> int:
        return self._reader.bytes_read

    @cached_property
    def survey(self) -> sorting.Survey:
        """What a first pass over a sample of a file's times shows."""
        roles = self.roles
        if not (self.size and roles.time):
            return sorting.Survey()
        converter = Converter(deepcopy(roles), self._overrides)
        part_rows = 2 * MAX_BATCH_CELLS // (8 + (0 if roles.long else len(roles.readings)))
        stride = min(self.size // BLOCK_BYTES + 1, _LONGEST_STRIDE)
        if not isinstance(self._reader, LineReader) or (self._layout and self._layout.is_influxdb):
            stride = 1  # their rows cannot be read out of context
        with self._reading_again(stride) as again:
            return sorting.survey(map(converter.times_and_devices, again), stride, part_rows)

    @property
    def span(self) -> float | None:
        """The seconds that a file's rows cover."""
        return self.survey.latest - self.survey.earliest if self.size else None

    def count_activity_in(self, activity: SourceActivity) -> None:
        """So that the sources of flows keep their rates from one file to the next."""
        self._converter.activity = activity

    def describe(self) -> list[str]:
        """A few short lines that say what each column was taken for."""
        return self.roles.describe() + self.notes

    def __iter__(self) -> Iterator[Batch]:
        with self._naming_errors(), self._file:
            filled = (one for one in self._cells if len(one.lines) or one.unread or one.alerts)
            batches = self._sorted(map(self._converter.convert, filled))
            yield from widen(batches) if self.roles.long else batches
            self._check_has_readings()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, like: Roles | None) -> None:
        converted = _converted(self._file)
        self.is_converted = bool(converted)
        if converted:
            self._file.close()
            self._file, note = converted
            self.notes += filter(None, [note])
        self.size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else None
        self._origin = self._file.tell() if self.size else 0
        self._reader, rest, parser = _read_cells(self._file)
        self._layout = layout = parser.layout if parser else None
        first = _first_rows(rest)
        if first.alerts and not len(first.lines) and self._is_alone:
            raise ValueError(
                "it has Suricata's alerts, but no flows; turn on its flow events,"
                " or give a log of flows beside it"
            )
        self._cells = chain([first], rest)
        self.roles = recognise(first, layout, self._overrides, like) if first.columns else Roles()
        self._converter = Converter(self.roles, self._overrides)
        self._converter.admit_new_columns(first)
        if first.columns and not (like or self.roles.long):
            check_patterns(self._overrides, list(first.columns))
        self._has_rows = len(first.lines) > 0
        if not self.roles.long and all(map(self.roles.knows, first.columns)):
            self._check_has_readings()  # or else at the end, since some may be yet to come
        if parser:
            parser.expect_numbers(self.roles.plain_numbers)
        self.problems = self._converter.problems
        self._settle_dates(first)

    def _check_has_readings(self) -> None:
        if self._has_rows and not self.roles.readings:
            raise ValueError(f"no column holds readings ({'; '.join(self.describe())})")

    def _settle_dates(self, first: Cells) -> None:
        """Where the first rows leave the order of day and month open, look further on."""
        try:
            self._converter.try_times(first)
        except AmbiguousDates:
            if not self.size:
                raise
            with self._reading_again(stride=1) as again:
                for cells in again:
                    with suppress(AmbiguousDates):
                        self._converter.try_times(cells)
                    if self.roles.time_format.order:
                        return
            raise

    def _sorted(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        if (plan := self.survey.plan) is None:
            return batches
        self.notes.append("its rows were out of order, and were sorted by time")
        return sorting.in_time_order(batches, plan)

    @contextmanager
    def _reading_again(self, stride: int) -> Iterator[Iterator[Cells]]:
        """One part in `stride` of the rows, after which the first reader goes on."""
        with io.FileIO(self._file.fileno(), closefd=False) as raw:
            position = raw.tell()
            raw.seek(self._origin)
            file: io.BufferedReader = io.BufferedReader(raw)
            blocks = excerpts(file, stride) if stride > 1 else LineReader(file)
            if self._layout:
                cells = DelimitedParser(self._layout).read(blocks)
            elif isinstance(self._reader, LineReader):
                cells = map(parse_lines, blocks)
            else:
                cells = iter(parquet.ParquetReader(file))
            yield (some for some in cells if len(some.lines))
            raw.seek(position)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except AmbiguousDates as date:
            raise ValueError(f"{self.name}: {date.question(self.roles.time[0])}") from None
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None


def cells_of(path: Path) -> Iterator[Cells]:
    """A file's rows as it holds them."""
    with path.open("rb") as file:
        yield from _read_cells(file)[1]


def _converted(file: io.BufferedReader) -> tuple[io.BufferedReader, str] | None:
    """A copy of the file as text, with a note or none, if it is in a format that needs that."""
    if capture.is_capture(start := file.peek(512)):
        return capture.capture_as_lines(file)
    return nfdump.array_as_lines(file) if nfdump.is_array(start) else workbook_as_csv(file)


def _open(path: str) -> io.BufferedReader:
    if path == STANDARD_INPUT:
        return io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
    return Path(path).open("rb")


def _read_cells(
    file: io.BufferedReader,
) -> tuple[LineReader | parquet.ParquetReader, Iterator[Cells], DelimitedParser | None]:
    """Tell the format from the content, whatever the file is called."""
    start = file.peek(512)
    if start.startswith(parquet.MAGIC + b"\x15"):
        table = parquet.ParquetReader(file)
        return table, iter(table), None
    check_is_readable(start)
    reader = LineReader(file)
    rest = iter(reader)
    first = next(rest, None)
    if first is None or not first.text.strip():
        raise ValueError("it is empty")
    if first.is_binary():
        raise ValueError("this is binary, not UTF-8 text; give CSV, JSON Lines, Excel or Parquet")
    blocks = chain([first], rest)
    if is_json_lines(first.text):
        return reader, map(parse_lines, blocks), None
    parser = DelimitedParser(find_layout(first.text))
    return reader, parser.read(blocks), parser


def _first_rows(stream: Iterator[Cells]) -> Cells:
    """The first cells that hold a row, with whatever was unread before them."""
    first = Cells.empty()
    for cells in stream:
        first.unread += cells.unread
        first.alerts += cells.alerts
        first.names += cells.names
        first.columns, first.lines = cells.columns, cells.lines
        if len(first.lines):
            return first
        if len(first.unread) > _MOST_UNREAD_AT_START:
            break
    else:
        if first.alerts:
            return first
    if first.unread:
        row = first.unread[0]
        raise ValueError(f"no row can be read (line {row.line}: {row.cause})")
    return first
