"""Rows as the pipeline holds them: a batch laid out once, and small samples that can be stored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from fedgrav.features.clock import LINE, OFFSET, TIME, utc_offsets
from fedgrav.features.encoding import Table
from fedgrav.features.profile import MAX_WIDTH, TEXT_BUCKETS, Columns
from fedgrav.hosts.traffic import Traffic
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import records
from fedgrav.sources import Batch
from fedgrav.storage.codec import stored_as


@stored_as(records.SampleRecord)
@dataclass(frozen=True)
class Sample:
    """A few rows in the user's units."""

    numeric: tuple[str, ...] = ()
    numbers: Array = field(default_factory=lambda: np.empty((0, 0)))
    text: dict[str, list[str | None]] = field(default_factory=dict)
    stamps: Array | None = None  # as in features/clock.py

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Array) -> "Sample":
        text = {name: np.array(cells, object)[rows].tolist() for name, cells in self.text.items()}
        stamps = None if self.stamps is None else self.stamps[rows].copy()
        return Sample(self.numeric, self.numbers[rows].copy(), text, stamps)

    @property
    def columns(self) -> Columns | None:
        """None if it has none, or more than a detector has room for."""
        width = len(self.numeric) + TEXT_BUCKETS * len(self.text)
        return Columns.of(self.numeric, self.text) if 0 < width <= MAX_WIDTH else None

    @staticmethod
    def join(parts: Sequence["Sample"]) -> "Sample":
        """All the rows. A column that only some parts have is missing in the others.

        So is one in the parts from before it changed between text and numbers.
        """
        is_text = {n: n in part.text for part in parts for n in (*part.numeric, *part.text)}
        numeric = sorted({name for part in parts for name in part.numeric})
        place = {name: k for k, name in enumerate(numeric)}
        numbers = np.full((sum(map(len, parts)), len(numeric)), np.nan)
        text: dict[str, list[str | None]] = {name: [] for name in sorted(is_text) if is_text[name]}
        start = 0
        for part in parts:
            numbers[start : start + len(part), [place[n] for n in part.numeric]] = part.numbers
            start += len(part)
            for name, cells in text.items():
                cells += part.text.get(name) or [None] * len(part)
        kept = [name for name in numeric if name not in text]
        stamps = [np.full((len(p), 3), np.nan) if p.stamps is None else p.stamps for p in parts]
        numbers = numbers[:, [place[name] for name in kept]]
        return Sample(tuple(kept), numbers, text, np.concatenate([np.empty((0, 3)), *stamps]))

    def table(self, columns: Columns) -> Table:
        return Table(self.frame(columns.names), columns, self.stamps)

    def frame(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """The rows as a Detector takes them, with just these columns if `names` are given."""
        columns: dict[str, Any] = dict(zip(self.numeric, self.numbers.T, strict=True))
        columns |= {name: pd.Categorical(cells) for name, cells in self.text.items()}
        if names is not None:
            columns = {name: columns.get(name, np.nan) for name in names}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))


class Hosts(Protocol):
    def judge(self, rows: Array, is_odd: Array, columns: Columns) -> tuple[Array, Array]:
        """Which of `rows` are some host's, and which of those are inside its incidents."""

    def tally(self, traffic: Traffic | None, row: int) -> Traffic:
        """The evidence of an incident that is no host's, with one more flow."""


class BatchView:
    """A batch, laid out so that each device takes its few rows without touching pandas.

    `stamps` are as in features/clock.py. Devices mend the `times` among them that are misdated,
    and `scores` is theirs to fill. Flows that have `hosts` are theirs to judge.
    """

    def __init__(self, batch: Batch, first_row: int, now: float | None, timezone: str = "") -> None:
        self.batch, self.first_row, self.now = batch, first_row, now
        self.lines, self.timed = batch.lines, batch.times is not None or now is not None
        self.stamps = np.zeros((len(batch), 3))
        self.times, self.utc_offsets = self.stamps[:, TIME], self.stamps[:, OFFSET]
        self.times[:], self.stamps[:, LINE] = np.nan if now is None else now, batch.lines
        if batch.times is not None:
            np.copyto(self.times, batch.times, where=~np.isnan(batch.times))
        if timezone:
            self.utc_offsets[:] = utc_offsets(self.times, timezone)
        elif batch.utc_offsets is not None:
            np.copyto(self.utc_offsets, batch.utc_offsets, where=~np.isnan(batch.utc_offsets))
        self.scores = np.full(len(batch), np.nan)
        self.hosts: Hosts | None = None

        frame = batch.readings
        names = np.array(frame.columns, object)
        is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], bool)
        self.numeric = names[is_numeric]
        self._text = {name: _cells(frame[name]) for name in names[~is_numeric]}
        self._numbers = (frame.loc[:, is_numeric] if self._text else frame).to_numpy(np.float64)
        self._tables: dict[tuple[Columns, tuple[str, ...]], Table] = {}
        self.names: tuple[str, ...] = (*self.numeric, *self._text)
        has_text = [pd.notna(cells) for cells in self._text.values()]
        self.has_value = np.column_stack([~np.isnan(self._numbers), *has_text])
        self.is_complete = bool(self.has_value.all())

    @cached_property
    def devices(self) -> Array:
        """Each row's device, or "" if it has none."""
        if self.batch.devices is None:
            return np.full(len(self.lines), "", object)
        return _cells(self.batch.devices, missing="")

    def by_device(self, rows: Array) -> list[tuple[str, Array]]:
        """Each device with its rows, in the order of their first."""
        if self.batch.devices is None:
            return [("", rows)]
        codes = self.batch.devices.codes[rows]
        order = np.argsort(codes, kind="stable")
        starts = np.flatnonzero(np.diff(codes[order], prepend=-2))
        ordered, bounds = rows[order], [*starts.tolist(), len(rows)]
        names = _cells(self.batch.devices[ordered[starts]], missing="")
        return [
            (names[k], ordered[bounds[k] : bounds[k + 1]])
            for k in np.argsort(ordered[starts]).tolist()
        ]

    def time(self, row: int) -> float | None:
        time: float = self.times.item(row)
        return None if math.isnan(time) else time

    def counts(self, rows: Array) -> list[tuple[str, int]]:
        """The columns that have values in `rows`, and how many."""
        if self.is_complete:
            return [(name, len(rows)) for name in self.names]
        counts = np.add.reduce(self.has_value[rows], axis=0).tolist()
        return [pair for pair in zip(self.names, counts, strict=True) if pair[1]]

    def holding(self, rows: Array, names: Sequence[str]) -> Array:
        """Those of `rows` that have a value in any of these columns."""
        wanted = [name in names for name in self.names]
        held: Array = rows[self.has_value[rows][:, wanted].any(axis=1)]
        return held

    def table(self, columns: Columns, without: tuple[str, ...] = ()) -> Table:
        """Of these columns, with no values in those that it is to be `without`."""
        if (columns, without) not in self._tables:
            frame = (
                self.batch.readings.drop(columns=list(without)) if without else self.batch.readings
            )
            if without or set(self.names) != set(columns.names):  # costs more than a few scores
                frame = frame.reindex(columns=list(columns.names))
            self._tables[columns, without] = Table(frame, columns, self.stamps)
        return self._tables[columns, without]

    def filled(self, rows: Array, name: str) -> Array:
        """The positions among `rows` at which a column has a value."""
        return np.flatnonzero(self.has_value[rows, self.names.index(name)])

    def sample(self, rows: Array) -> Sample:
        """A copy of `rows`, without the columns in which they have no value."""
        filled = np.logical_or.reduce(self.has_value[rows], axis=0)
        numeric, text = filled[: len(self.numeric)], filled[len(self.numeric) :]
        pairs = zip(self._text.items(), text, strict=True)
        return Sample(
            tuple(self.numeric[numeric]),
            self._numbers[rows][:, numeric],
            {name: cells[rows].tolist() for (name, cells), is_filled in pairs if is_filled},
            self.stamps[rows],
        )


def _cells(column: Any, missing: str | None = None) -> Array:
    values = column if isinstance(column, pd.Categorical) else pd.Categorical(column)
    cells: Array = np.array([*map(str, values.categories.tolist()), missing], object)[values.codes]
    return cells
