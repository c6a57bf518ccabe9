"""Builds batches from single rows, whose devices may have no reading in common."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fedgrav.sources.batch import Batch, StoredBatch, StoredText

MOST_CELLS = 200_000  # in one batch


class Row(NamedTuple):
    """`time` is in epoch seconds and `offset` in seconds from UTC; either may be NaN."""

    line: int
    device: str
    time: float
    offset: float
    numbers: dict[str, float]
    text: dict[str, str]


def to_batches(rows: Sequence[Row]) -> Iterator[Batch]:
    """As few batches as will do, with each device's rows in order.

    One will not do if it would be huge, or if a name is a number here and text there.
    """
    if not rows:
        return
    lines, devices, times, offsets, numbers, texts = zip(*rows, strict=True)
    numeric, text = sorted(set().union(*numbers)), sorted(set().union(*texts))
    clashes = set(numeric).intersection(text)
    if len(rows) > 1 and (clashes or len(rows) * (len(numeric) + len(text)) > MOST_CELLS):
        wordy = {row.device for row in rows if not clashes.isdisjoint(row.text)}
        ordered = sorted(rows, key=lambda row: (row.device in wordy, row.device))
        cut = sum(device not in wordy for device in devices) % len(rows) or len(rows) // 2
        yield from to_batches(ordered[:cut])
        yield from to_batches(ordered[cut:])
        return
    columns = [[row.get(name, math.nan) for row in numbers] for name in numeric]
    yield StoredBatch(
        np.array(lines, np.int64),
        np.array(times, np.float64),
        _coded(devices),
        numeric,
        np.array(columns, np.float64).reshape(len(numeric), len(rows)).T,
        {name: _coded([row.get(name) for row in texts]) for name in text},
        utc_offsets=None if all(map(math.isnan, offsets)) else np.array(offsets, np.float64),
    ).batch()


def _coded(cells: Sequence[str | None]) -> StoredText:
    values = [cell for cell in dict.fromkeys(cells) if cell is not None]
    places = {None: -1} | {value: place for place, value in enumerate(values)}
    return StoredText(values, np.array([places[cell] for cell in cells], np.int64))
