"""The batch: rows of readings with their times, devices and labels, as every source gives them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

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


class Alert(NamedTuple):
    """One of Suricata's, by the rule with this `number`. It follows the rows up to its `line`."""

    line: int
    time: float
    source: str
    destination: str
    text: str
    number: int
    severity: int


@dataclass(frozen=True)
class Batch:
    """Consecutive rows. Each is in `lines`, `unread` or `alerts`, unless its table is long.

    `readings` holds float64 and categorical columns; the arrays beside it have one entry for
    each of its rows, and are None if the input has no such column. `lines` count from 1 (rows,
    in Parquet), `times` are epoch seconds, and a label is "normal", a class name or null.
    `are_flows` says that the rows are network flows, whose `devices` are their source addresses.
    `utc_offsets` are the seconds by which each row's wall clock was ahead of UTC, or NaN where
    neither its time nor the user says.

    Timed flows also have `flows`, with no value missing: the text columns source, destination,
    protocol, name (the server's) and id; and the numbers port, sent and received (the source's
    bytes), seconds, failed (1 if refused or not answered) and is_reply (1 if the record is only
    the way back of a flow). `alerts` are those that were logged among them.
    """

    readings: pd.DataFrame
    lines: Integers
    times: Floats | None = None
    devices: pd.Categorical | None = None
    labels: pd.Categorical | None = None
    nodes: pd.Categorical | None = None
    unread: Sequence[Unread] = ()
    are_flows: bool = False
    utc_offsets: Floats | None = None
    flows: pd.DataFrame | None = None
    alerts: Sequence[Alert] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: slice | NDArray[np.integer] | NDArray[np.bool_]) -> "Batch":
        """The chosen rows alone, without `unread` and `alerts`."""
        return Batch(
            self.readings.iloc[rows].reset_index(drop=True),
            self.lines[rows],
            None if self.times is None else self.times[rows],
            None if self.devices is None else self.devices[rows],
            None if self.labels is None else self.labels[rows],
            None if self.nodes is None else self.nodes[rows],
            are_flows=self.are_flows,
            utc_offsets=None if self.utc_offsets is None else self.utc_offsets[rows],
            flows=None if self.flows is None else self.flows.iloc[rows].reset_index(drop=True),
        )

    def records(self) -> list[dict[str, float | str]]:
        """Each row's readings by name, without the missing ones."""
        names, cells = self.readings.columns.tolist(), self.readings.to_numpy()
        if not pd.isna(cells).any():
            return [dict(zip(names, row, strict=False)) for row in cells.tolist()]
        records: list[dict[str, float | str]] = [{} for _ in range(len(self))]
        rows, columns = np.nonzero(pd.notna(cells))
        values = cells[rows, columns].tolist()
        for row, column, value in zip(rows.tolist(), columns.tolist(), values, strict=True):
            records[row][names[column]] = value
        return records


class Source(Protocol):
    """Anything that gives batches, with each device's rows in the order of their times.

    What `open_source` returns is one, and so is a list or a generator of batches.
    """

    def __iter__(self) -> Iterator[Batch]: ...


class StoredText(NamedTuple):
    """A text column: its distinct values, and each row's index into them, or -1 for none."""

    values: list[str]
    codes: Integers

    @classmethod
    def of(cls, column: pd.Categorical) -> "StoredText":
        return cls(column.categories.tolist(), column.codes.astype(np.int64))

    def categorical(self) -> pd.Categorical:
        values = pd.Index(self.values, dtype=object)
        return pd.Categorical.from_codes(self.codes, values, validate=False)


@dataclass(frozen=True)
class StoredBatch:
    """A batch as plain data, without `unread`. `numbers` has shape (len(lines), len(numeric))."""

    lines: Integers
    times: Floats | None
    devices: StoredText | None
    numeric: list[str]
    numbers: Floats
    text: dict[str, StoredText]
    are_flows: bool = False
    utc_offsets: Floats | None = None
    labels: StoredText | None = None
    nodes: StoredText | None = None
    flows: "StoredBatch | None" = None
    alerts: tuple[Alert, ...] = ()

    @classmethod
    def of(cls, batch: Batch) -> "StoredBatch":
        frame = batch.readings
        text = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
        numbers = frame.drop(columns=text) if text else frame
        devices, labels, nodes = (
            None if column is None else StoredText.of(column)
            for column in (batch.devices, batch.labels, batch.nodes)
        )
        return cls(
            batch.lines,
            batch.times,
            devices,
            numbers.columns.tolist(),
            numbers.to_numpy(np.float64),
            {str(name): StoredText.of(pd.Categorical(frame[name])) for name in text},
            batch.are_flows,
            batch.utc_offsets,
            labels,
            nodes,
            None if batch.flows is None else cls.of(Batch(batch.flows, batch.lines[:0])),
            tuple(batch.alerts),
        )

    def batch(self) -> Batch:
        frame = pd.DataFrame(self.numbers, columns=pd.Index(self.numeric, dtype=object))
        if self.text:
            text = {name: cells.categorical() for name, cells in self.text.items()}
            frame = pd.concat([frame, pd.DataFrame(text)], axis=1)
        return Batch(
            frame,
            self.lines,
            self.times,
            self.devices.categorical() if self.devices else None,
            self.labels.categorical() if self.labels else None,
            self.nodes.categorical() if self.nodes else None,
            are_flows=self.are_flows,
            utc_offsets=self.utc_offsets,
            flows=self.flows.batch().readings if self.flows else None,
            alerts=self.alerts,
        )


def concatenate(batches: Sequence[Batch]) -> Batch:
    """One batch of all the rows. What only some batches have is missing in the others.

    A reading that changes between text and numbers keeps the values of its last kind.
    """
    sizes = [len(batch) for batch in batches]
    frames = [batch.readings for batch in batches]
    if not frames:
        return Batch(pd.DataFrame(), np.empty(0, np.int64))
    flows = [batch.flows for batch in batches if batch.flows is not None]
    return Batch(
        _join_frames(frames),
        np.concatenate([batch.lines for batch in batches]),
        _join_numbers([batch.times for batch in batches], sizes),
        _join_text([batch.devices for batch in batches], sizes),
        _join_text([batch.labels for batch in batches], sizes),
        _join_text([batch.nodes for batch in batches], sizes),
        [row for batch in batches for row in batch.unread],
        any(batch.are_flows for batch in batches),
        _join_numbers([batch.utc_offsets for batch in batches], sizes),
        _join_frames(flows) if flows and sum(map(len, flows)) == sum(sizes) else None,
        [alert for batch in batches for alert in batch.alerts],
    )


def repeated_text(value: str | None, size: int) -> pd.Categorical:
    """A text column that holds one value, or none, throughout."""
    categories = pd.Index([] if value is None else [value], dtype="str")
    return pd.Categorical.from_codes(np.full(size, len(categories) - 1), categories)


def _join_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
    joined, sizes = pd.concat(frames, ignore_index=True), [len(frame) for frame in frames]
    for name in joined.select_dtypes(exclude="float64"):
        columns = [frame.get(name) for frame in frames]
        numbers = [c.to_numpy() if c is not None and c.dtype == float else None for c in columns]
        text = [None if c is None or c.dtype == float else pd.Categorical(c) for c in columns]
        is_numeric = [column for column in columns if column is not None][-1].dtype == float
        joined[name] = _join_numbers(numbers, sizes) if is_numeric else _join_text(text, sizes)
    return joined


def _join_text(parts: list[pd.Categorical | None], sizes: list[int]) -> pd.Categorical | None:
    if all(part is None for part in parts):
        return None
    pairs = zip(parts, sizes, strict=True)
    whole = (repeated_text(None, size) if part is None else part for part, size in pairs)
    return pd.api.types.union_categoricals(
        [pd.Categorical.from_codes(part.codes, part.categories.astype("str")) for part in whole]
    )


def _join_numbers(parts: list[Floats | None], sizes: list[int]) -> Floats | None:
    if all(part is None for part in parts):
        return None
    pairs = zip(parts, sizes, strict=True)
    return np.concatenate([np.full(size, np.nan) if part is None else part for part, size in pairs])
