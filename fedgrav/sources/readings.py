"""Readings that arrive one at a time, from devices of many kinds, laid out as tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgrav.sources.batch import Batch, Floats, Integers

MOST_CELLS = 200_000  # in one table


class Reading(NamedTuple):
    """What one device measured at one moment. `time` is in epoch seconds, or NaN."""

    device: str
    time: float
    numbers: dict[str, float]
    text: dict[str, str]


class Coded(NamedTuple):
    """A text column: its distinct values, and each row's place among them, or -1."""

    values: list[str]
    codes: Integers

    @classmethod
    def of(cls, cells: Sequence[str | None]) -> "Coded":
        values = [cell for cell in dict.fromkeys(cells) if cell is not None]
        places = {None: -1} | {value: place for place, value in enumerate(values)}
        return cls(values, np.array([places[cell] for cell in cells], np.int64))

    def categorical(self) -> pd.Categorical:
        values = pd.Index(self.values, dtype=object)
        return pd.Categorical.from_codes(self.codes, values, validate=False)


@dataclass(frozen=True)
class Rows:
    """A batch in a form that can be stored."""

    lines: Integers
    times: Floats
    devices: Coded
    numeric: list[str]
    numbers: Floats
    text: dict[str, Coded]

    def batch(self) -> Batch:
        frame = pd.DataFrame(self.numbers, columns=pd.Index(self.numeric, dtype=object))
        if self.text:
            text = {name: cells.categorical() for name, cells in self.text.items()}
            frame = pd.concat([frame, pd.DataFrame(text)], axis=1)
        return Batch(frame, self.lines, self.times, self.devices.categorical())


def tabulate(numbered: Sequence[tuple[int, Reading]]) -> Iterator[Rows]:
    """As few tables as will do, each device's readings in order.

    One table will not do if it would be huge, or if a name is a number here and text there.
    """
    if not numbered:
        return
    lines, readings = zip(*numbered, strict=True)
    devices, times, numbers, texts = zip(*readings, strict=True)
    numeric, text = set().union(*numbers), set().union(*texts)
    is_huge = len(lines) * (len(numeric) + len(text)) > MOST_CELLS
    if len(lines) > 1 and (is_huge or numeric & text):
        by_device = sorted(numbered, key=lambda pair: pair[1].device)
        yield from tabulate(by_device[: len(lines) // 2])
        yield from tabulate(by_device[len(lines) // 2 :])
        return
    names = sorted(numeric)
    columns = [[row.get(name, math.nan) for row in numbers] for name in names]
    yield Rows(
        np.array(lines, np.int64),
        np.array(times, np.float64),
        Coded.of(devices),
        names,
        np.array(columns, np.float64).reshape(len(names), len(lines)).T,
        {name: Coded.of([row.get(name) for row in texts]) for name in sorted(text)},
    )


def readings_of(batch: Batch, device: str) -> list[Reading]:
    """The rows of a batch. `device` stands in where it names none."""
    frame, size = batch.readings, len(batch)
    numbers, text = frame.select_dtypes("float64"), frame.select_dtypes(exclude="float64")
    devices = [device] * size if batch.devices is None else np.asarray(batch.devices).tolist()
    times = [math.nan] * size if batch.times is None else batch.times.tolist()
    return [
        Reading(name if isinstance(name, str) else device, time, *values)
        for name, time, *values in zip(devices, times, _filled(numbers), _filled(text), strict=True)
    ]


def _filled(frame: pd.DataFrame) -> list[dict]:
    """Each row without its missing values, which are the ones unequal to themselves."""
    names = frame.columns.tolist()
    return [
        {name: value for name, value in zip(names, row, strict=True) if value == value}
        for row in frame.to_numpy().tolist()
    ]
