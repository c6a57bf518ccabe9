"""One input, from its bytes to batches of readings."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Self

from fedgrav.sources.batch import Batch
from fedgrav.sources.formats import parquet
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.delimited import DelimitedParser
from fedgrav.sources.formats.json_lines import is_json_lines, parse_lines
from fedgrav.sources.formats.layout import find_layout
from fedgrav.sources.formats.lines import LineReader
from fedgrav.sources.schema.convert import Converter, to_sample
from fedgrav.sources.schema.recognise import recognise
from fedgrav.sources.schema.roles import Overrides, Roles
from fedgrav.sources.schema.times import AmbiguousDates
from fedgrav.text import printable

STANDARD_INPUT = "-"

_MOST_UNREAD_AT_START = 200_000
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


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

    `size` is the file's in bytes, or None for a pipe, and `bytes_read` the progress through it.
    """

    def __init__(self, path: str, overrides: Overrides, like: Roles | None) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else printable(path)
        self._path = path
        self._file = _open(path)
        try:
            with self._naming_errors():
                self._start(overrides, like)
        except Exception:
            self.close()
            raise

    @property
    def bytes_read(self) -> int:
        return self._reader.bytes_read

    def describe(self) -> list[str]:
        """A few short lines that say what each column was taken for."""
        return self.roles.describe()

    def __iter__(self) -> Iterator[Batch]:
        with self._naming_errors(), self._file:
            for cells in self._cells:
                if len(cells.lines) or cells.unread:
                    yield self._converter.convert(cells)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, overrides: Overrides, like: Roles | None) -> None:
        self.size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else None
        self._reader, rest, parser = _read_cells(self._file)
        layout = parser.layout if parser else None
        first = _first_rows(rest)
        self._cells = chain([first], rest)
        self.roles = Roles()
        if first.columns:
            sample = to_sample(first, layout.separator if layout else None)
            self.roles = recognise(sample, overrides, not layout or bool(layout.header), like)
        if len(first.lines) and not self.roles.readings:
            raise ValueError(f"no column holds readings ({'; '.join(self.describe())})")
        if parser:
            parser.expect_numbers(self.roles.plain_numbers)
        self._converter = Converter(self.roles, overrides)
        self.problems = self._converter.problems
        self._settle_dates(first)

    def _settle_dates(self, first: Cells) -> None:
        """Where the first rows leave the order of day and month open, look further on."""
        try:
            self._converter.try_times(first)
        except AmbiguousDates:
            if self._path == STANDARD_INPUT or self.size is None:
                raise
            with _open(self._path) as again:
                for cells in _read_cells(again)[1]:
                    with suppress(AmbiguousDates):
                        self._converter.try_times(cells)
                    if self.roles.clock.order:
                        return
            raise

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
    if file.peek(5)[:5] == parquet.MAGIC + b"\x15":
        table = parquet.ParquetReader(file)
        return table, iter(table), None
    reader = LineReader(file)
    rest = iter(reader)
    first = next(rest, None)
    if first is None or not first.text.strip():
        raise ValueError("it is empty")
    if len(_CONTROL.findall(start := first.text[:4096])) > len(start) / 25:
        raise ValueError("this is binary, not UTF-8 text; give CSV, JSON Lines or a Parquet file")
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
