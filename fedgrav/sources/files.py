"""One file or pipe, from its bytes to batches of readings."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import Self

from fedgrav.sources import sorting
from fedgrav.sources.batch import Batch
from fedgrav.sources.formats import parquet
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
from fedgrav.sources.schema.recognise import check_patterns, recognise, sample_columns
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
    From its first batch on, a timed file has the `span` of its times in seconds.
    """

    def __init__(self, path: str, overrides: Overrides, like: Roles | None) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else printable(path)
        self._file, self._overrides = _open(path), overrides
        self._notes: list[str] = []
        self.span: float | None = None
        try:
            with self._naming_errors():
                self._start(like)
        except Exception:
            self.close()
            raise

    @property
    def bytes_read(self) -> int:
        return self._reader.bytes_read

    def describe(self) -> list[str]:
        """A few short lines that say what each column was taken for."""
        return self.roles.describe() + self._notes

    def __iter__(self) -> Iterator[Batch]:
        with self._naming_errors(), self._file:
            filled = (cells for cells in self._cells if len(cells.lines) or cells.unread)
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
        if converted := workbook_as_csv(self._file):
            self._file.close()
            self._file, note = converted
            self._notes += filter(None, [note])
        self.size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else None
        self._origin = self._file.tell() if self.size else 0
        self._reader, rest, parser = _read_cells(self._file)
        self._layout = layout = parser.layout if parser else None
        first = _first_rows(rest)
        self._cells = chain([first], rest)
        self.roles = Roles()
        if first.columns:
            sample = sample_columns(first, layout.separator if layout else None)
            self.roles = recognise(sample, self._overrides, not layout or bool(layout.header), like)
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
        """The batches as they are, unless a first pass over the times finds them out of order."""
        roles = self.roles
        if not (self.size and roles.time):
            return batches
        survey = Converter(deepcopy(roles), self._overrides)
        part_rows = 2 * MAX_BATCH_CELLS // (8 + (0 if roles.long else len(roles.readings)))
        stride = min(self.size // BLOCK_BYTES + 1, _LONGEST_STRIDE)
        if not isinstance(self._reader, LineReader) or (self._layout and self._layout.is_influxdb):
            stride = 1  # their rows cannot be read out of context
        with self._reading_again(stride) as again:
            self.span, plan = sorting.survey(
                map(survey.times_and_devices, again), stride, part_rows
            )
        if plan is None:
            return batches
        self._notes.append("its rows were out of order, and were sorted by time")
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
            column = self.roles.time[0]
            raise ValueError(
                f"{self.name}: the date {date} could have its day or its month first;"
                f" say which with --time {column + ':dmy'!r} or --time {column + ':mdy'!r}"
            ) from None
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None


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
        first = Cells(cells.columns, cells.lines, first.unread + cells.unread)
        if len(first.lines):
            return first
        if len(first.unread) > _MOST_UNREAD_AT_START:
            break
    if first.unread:
        row = first.unread[0]
        raise ValueError(f"no row can be read (line {row.line}: {row.cause})")
    return first
