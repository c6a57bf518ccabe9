"""Cells to readings, by the roles of their columns."""

from dataclasses import replace
from itertools import islice
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedgrav.sources.batch import Batch, Floats
from fedgrav.sources.flows import ACTIVITY, SourceActivity
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.limits import MAX_COLUMNS, TOO_WIDE
from fedgrav.sources.problems import Problems
from fedgrav.sources.schema import clues
from fedgrav.sources.schema.column import Column
from fedgrav.sources.schema.numbers import AMBIGUOUS_COMMA
from fedgrav.sources.schema.roles import Flow, Overrides, Roles
from fedgrav.sources.schema.values import to_labels, to_numbers, to_text

_DECIMAL_VOTES = 5


def to_sample(cells: Cells, separator: str | None) -> list[Column]:
    """The columns of a file's first rows, each told the decimal mark of the file as a whole."""
    columns = [Column(name, values) for name, values in cells.columns.items()]
    marks = list(islice(filter(None, (column.own_decimal for column in columns)), _DECIMAL_VOTES))
    decimal = mode(marks) if marks else _assumed_decimal(columns, separator)
    for column in columns:
        column.decimal = decimal
    return columns


def _assumed_decimal(columns: list[Column], separator: str | None) -> str:
    """The decimal mark of a file in which no number proves it."""
    for column in columns:
        if unclear := next(filter(AMBIGUOUS_COMMA.fullmatch, column.values), None):
            if separator in (",", ";"):
                return "," if separator == ";" else "."
            raise ValueError(
                f"the comma of {unclear!r} in {column.name!r} could mark decimals or thousands;"
                " write the numbers with a decimal point and no grouping"
            )
    return "."


class Converter:
    """Turns the successive cells of one input into batches, and counts what is bad in them."""

    def __init__(self, roles: Roles, overrides: Overrides) -> None:
        self.roles = roles
        self.problems = Problems()
        self._overrides = overrides
        self._activity = SourceActivity()

    def convert(self, cells: Cells) -> Batch:
        roles = self.roles
        self.problems.count_rows(cells.unread)
        self._admit_new_columns(cells)
        times = self._times(cells) if roles.time else None
        readings = {name: self._reading(cells, name) for name in roles.readings}
        if roles.flow and times is not None:
            readings |= zip(ACTIVITY, self._source_activity(cells, roles.flow, times), strict=True)
        return Batch(
            readings=pd.DataFrame(readings),
            lines=cells.lines,
            times=times,
            devices=to_text(cells[roles.device]) if roles.device else None,
            labels=self._labels(cells),
            nodes=to_text(cells[roles.node]) if roles.node else None,
            unread=cells.unread,
            are_flows=roles.is_flow_log,
        )

    def try_times(self, cells: Cells) -> None:
        """Learn the order of day and month from these rows, or raise AmbiguousDates."""
        clock = self.roles.clock
        if self.roles.time and not clock.order:
            trial = replace(clock)
            trial.read(self._time_cells(cells))
            clock.order = trial.order

    def _admit_new_columns(self, cells: Cells) -> None:
        roles = self.roles
        for name in [name for name in cells.columns if not roles.knows(name)]:
            known = (spelling.decimal for spelling in roles.readings.values() if spelling)
            column = Column(name, cells[name], next(known, "."))
            wants_label = not roles.label and not self._overrides.label
            if wants_label and clues.is_label(column, alone=False) and clues.label_rank(column):
                roles.label = name
            else:
                roles.admit(column)
        if len(roles.readings) + len(roles.ignored) > MAX_COLUMNS:
            raise ValueError(f"its keys make {TOO_WIDE}")

    def _reading(self, cells: Cells, name: str) -> Floats | pd.Categorical:
        spelling = self.roles.readings[name]
        if spelling is None:
            return to_text(cells[name])
        values, bad = to_numbers(cells[name], spelling)
        if bad is not None:
            self._count_bad(cells, name, cells[name], bad)
        return values

    def _times(self, cells: Cells) -> Floats:
        written = self._time_cells(cells)
        times = self.roles.clock.read(written)
        self._count_bad(cells, self.roles.time[0], written, np.isnan(times))
        return times

    def _time_cells(self, cells: Cells) -> pa.Array:
        parts = [cells[name] for name in self.roles.time]
        return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, " ")

    def _count_bad(self, cells: Cells, name: str, values: pa.Array, bad: NDArray[np.bool_]) -> None:
        if bad.any():
            row = int(bad.argmax())
            value = str(values[row].as_py() or "")
            self.problems.count_cells(name, int(bad.sum()), int(cells.lines[row]), value)

    def _labels(self, cells: Cells) -> pd.Categorical | None:
        roles, normal = self.roles, self._overrides.normal
        if not roles.label:
            return None
        classes = cells[roles.classes] if roles.classes else None
        return to_labels(cells[roles.label], classes, [normal] if normal else [])

    def _source_activity(self, cells: Cells, flow: Flow, times: Floats) -> Floats:
        ends = [cells[name or ""].cast(pa.string()).fill_null("").to_pylist() for name in flow]
        activity = list(map(self._activity.observe, times.tolist(), *ends))
        return np.array(activity).reshape(-1, len(ACTIVITY)).T
