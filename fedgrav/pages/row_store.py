"""A run's rows on disk, since which of them the report shows is known only at the end."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from fedgrav.numerics.compiled import Array
from fedgrav.pages.series import Scored
from fedgrav.sources import Batch, concatenate

FILE_BYTES = 1 << 30  # two files are kept, so an endless pipe cannot fill the disk
CHUNK_ROWS, CHUNK_BATCHES = 8192, 256
_OWN_COLUMNS = 4


class RowStore:
    """Scored rows in nameless files, which go when it is closed. It can be iterated many times."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files, self._held = folder, list[IO[bytes]](), list[Scored]()
        self.is_cut = False  # whether the oldest rows have gone

    def add(self, batch: Batch, scores: Array) -> None:
        if len(batch):
            self._held.append(Scored(batch, scores))
        n_rows = sum(len(scored.scores) for scored in self._held)
        if n_rows >= CHUNK_ROWS or len(self._held) >= CHUNK_BATCHES:
            self._flush()

    def __iter__(self) -> Iterator[Scored]:
        self._flush()
        for file in self._files:
            end = file.seek(0, 2)
            file.seek(0)
            while file.tell() < end:
                yield _from_table(pa.ipc.open_stream(file).read_all())

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _flush(self) -> None:
        if not self._held:
            return
        (batches, scores), self._held = zip(*self._held, strict=True), []
        batch = concatenate(batches) if len(batches) > 1 else batches[0]
        table = _to_table(Scored(batch, np.concatenate(scores)))
        if not self._files or self._files[-1].seek(0, 2) >= FILE_BYTES:
            self._files.append(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
        if len(self._files) > 2:
            self._files.pop(0).close()
            self.is_cut = True
        with pa.ipc.new_stream(self._files[-1], table.schema) as stream:
            stream.write_table(table)


def _to_table(scored: Scored) -> pa.Table:
    batch, numbers = scored.batch, scored.batch.readings.select_dtypes("float")
    devices = pa.nulls(len(batch), "string") if batch.devices is None else batch.devices
    columns = [batch.lines, scored.times, scored.scores, devices, *numbers.to_numpy().T]
    return pa.table(columns, ["line", "time", "score", "device", *numbers.columns])


def _from_table(table: pa.Table) -> Scored:
    lines, times, scores = (column.to_numpy() for column in table.columns[:3])
    numbers = table.select(range(_OWN_COLUMNS, table.num_columns)).to_pandas()
    return Scored(Batch(numbers, lines, times, pd.Categorical(table[3].to_pandas())), scores)
