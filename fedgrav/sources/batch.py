"""Rows as readings, with their times, devices and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Unread(NamedTuple):
    """An input row that gave no readings. It is `bad` unless it was passed over on purpose."""

    line: int
    cause: str
    bad: bool = True


@dataclass(frozen=True)
class Batch:
    """Consecutive rows. Every input row is either in `lines` or in `unread`.

    `readings` holds float64 and categorical columns; the arrays beside it have one entry for
    each of its rows, and are None if the input has no such column. `lines` count from 1 (rows,
    in Parquet), `times` are epoch seconds, and a label is "normal", a class name or null.
    """

    readings: pd.DataFrame
    lines: Integers
    times: Floats | None = None
    devices: pd.Categorical | None = None
    labels: pd.Categorical | None = None
    nodes: pd.Categorical | None = None
    unread: Sequence[Unread] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: slice | NDArray[np.integer] | NDArray[np.bool_]) -> "Batch":
        """The chosen rows alone, without `unread`."""
        return Batch(
            self.readings.iloc[rows].reset_index(drop=True),
            self.lines[rows],
            None if self.times is None else self.times[rows],
            None if self.devices is None else self.devices[rows],
            None if self.labels is None else self.labels[rows],
            None if self.nodes is None else self.nodes[rows],
        )


def concatenate(batches: Sequence[Batch]) -> Batch:
    """One batch of all the rows. What only some batches have is missing in the others."""
    sizes = [len(batch) for batch in batches]
    frames = [batch.readings for batch in batches]
    if not frames:
        return Batch(pd.DataFrame(), np.empty(0, np.int64))
    readings = pd.concat(frames, ignore_index=True)
    for name in readings.select_dtypes(exclude="float64"):
        parts = [pd.Categorical(frame[name]) if name in frame else None for frame in frames]
        readings[name] = _join_text(parts, sizes)
    times = [np.full(len(b), np.nan) if b.times is None else b.times for b in batches]
    return Batch(
        readings,
        np.concatenate([batch.lines for batch in batches]),
        np.concatenate(times) if any(batch.times is not None for batch in batches) else None,
        _join_text([batch.devices for batch in batches], sizes),
        _join_text([batch.labels for batch in batches], sizes),
        _join_text([batch.nodes for batch in batches], sizes),
        [row for batch in batches for row in batch.unread],
    )


def repeated_text(value: str | None, size: int) -> pd.Categorical:
    """A text column that holds one value, or none, throughout."""
    categories = pd.Index([] if value is None else [value], dtype="str")
    return pd.Categorical.from_codes(np.full(size, len(categories) - 1), categories)


def _join_text(parts: list[pd.Categorical | None], sizes: list[int]) -> pd.Categorical | None:
    if all(part is None for part in parts):
        return None
    pairs = zip(parts, sizes, strict=True)
    return pd.api.types.union_categoricals(
        [repeated_text(None, size) if part is None else part for part, size in pairs]
    )
