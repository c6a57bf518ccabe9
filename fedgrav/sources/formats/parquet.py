"""Parquet files, with nested columns flattened as JSON's are."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.json_lines import to_columns
from fedgrav.sources.formats.json_records import flatten
from fedgrav.sources.limits import MAX_BATCH_CELLS, MAX_COLUMNS, TOO_WIDE

MAGIC = b"PAR1"


class ParquetReader:
    """Iterates over the rows of one file. Rows are numbered from 1, in place of lines."""

    def __init__(self, file: io.BufferedReader) -> None:
        if not file.seekable():
            raise ValueError("Parquet cannot be read from a pipe; give the file's name")
        self.bytes_read = 0
        self._file = file

    def __iter__(self) -> Iterator[Cells]:
        from pyarrow.parquet import ParquetFile  # slow to import, and most runs do without

        size, done = self._file.seek(0, io.SEEK_END), 0
        try:
            file = ParquetFile(self._file, buffer_size=1 << 16, pre_buffer=False)
            if (width := file.metadata.num_columns) > MAX_COLUMNS:
                raise ValueError(f"{width:,} columns are {TOO_WIDE}")
            for rows in file.iter_batches(MAX_BATCH_CELLS // max(width, 8), use_threads=False):
                columns: dict[str, pa.Array] = {}
                for name, column in zip(rows.schema.names, rows.columns, strict=True):
                    columns |= _plain(name.strip(), column)
                lines = np.arange(done, done := done + len(rows)) + 1
                self.bytes_read = size * done // file.metadata.num_rows
                yield Cells(columns, lines)
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"the Parquet file cannot be read ({cause})") from None


def _plain(name: str, column: pa.Array) -> dict[str, pa.Array]:
    """The column as numbers, flags, timestamps or text."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return _plain(name, column.dictionary_decode())
    if types.is_struct(kind):
        parts = zip(kind, column.flatten(), strict=True)
        return {
            k: v for part, cells in parts for k, v in _plain(f"{name}.{part.name}", cells).items()
        }
    if types.is_nested(kind):
        values = column.to_pylist(maps_as_pydicts="lossy")
        return to_columns([flatten({name: value}) for value in values])
    if types.is_duration(kind):
        return {name: pa.array(column.to_pandas().dt.total_seconds())}
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_timestamp(kind):
        return {name: column}
    if types.is_floating(kind) or types.is_decimal(kind):
        return {name: column.cast(pa.float64())}
    try:
        return {name: column.cast(pa.string())}
    except pa.ArrowException:
        return {name: pa.array([None if v is None else str(v) for v in column.to_pylist()])}
