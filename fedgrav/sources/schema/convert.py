"""Cells to batches, by the roles of their columns."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedgrav.features.labels import tidy
from fedgrav.features.profile import NAMELESS
from fedgrav.sources.batch import Batch, Floats, Integers
from fedgrav.sources.flows import ACTIVITY, SourceActivity
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.limits import MAX_COLUMNS, TOO_WIDE
from fedgrav.sources.problems import Problems
from fedgrav.sources.schema import kinds, long_tables, names
from fedgrav.sources.schema.flow_columns import flow_frame
from fedgrav.sources.schema.numbers import is_missing
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.recognise import admit, table_context
from fedgrav.sources.schema.roles import Long, Roles
from fedgrav.sources.schema.table_column import TableColumn
from fedgrav.sources.schema.time_cells import read_times
from fedgrav.sources.schema.values import to_labels, to_numbers, to_text
from fedgrav.sources.schema.zones import WallClock
from fedgrav.sources.server_names import ServerNames

_NO_TAG = r"_|(result|table|column_1)$"
_DOTTED = r"^\s*(\d\d?)\.(\d\d)\.(\d\d)"


class Converter:
    """Turns the successive cells of one input into batches, and counts what is bad in them.

    The batches of a long table are still long: see `long_tables.widen`.
    """

    def __init__(self, roles: Roles, overrides: Overrides) -> None:
        self.roles = roles
        self.problems = Problems()
        self._overrides = overrides
        self.activity = SourceActivity()
        self._names = ServerNames()
        self._revisions = kinds.Revisions()
        self._wall_clock = WallClock(overrides.zone()) if overrides.timezone else None

    def convert(self, cells: Cells) -> Batch:
        roles = self.roles
        self.problems.count_rows(cells.unread)
        self.problems.n_alerts += len(cells.alerts)
        self.admit_new_columns(cells)
        batch = self.times_and_devices(cells)
        if batch.times is not None and (is_bad := np.isnan(batch.times)).any():
            self._count_bad(roles.time[0], self._time_cells(cells), cells.lines, is_bad)
        batch = replace(
            batch,
            labels=self._labels(cells),
            nodes=to_text(cells[roles.node]) if roles.node else None,
            unread=cells.unread,
            alerts=cells.alerts,
        )
        if roles.long:
            return self._with_long_readings(batch, cells, roles.long)
        readings = {name: self._reading(name, cells[name], cells.lines) for name in roles.readings}
        if roles.flow and batch.times is not None:
            activity = self.activity.observe(
                batch.times, *(to_text(cells[name or ""], str) for name in roles.flow)
            )
            readings |= zip(ACTIVITY, activity, strict=True)
            if roles.device_columns == (roles.flow.source,):
                self._names.expect(cells.names)
                flows = self._names.fill(flow_frame(cells, roles.flow), cells.lines.astype(float))
                batch = replace(batch, flows=flows)
        return replace(batch, readings=_frame(readings, len(batch)))

    def times_and_devices(self, cells: Cells) -> Batch:
        """The rows without their readings and labels."""
        roles = self.roles
        if roles.long and roles.long.metric == names.INFLUXDB_FIELD and not self._overrides.device:
            tags = [name for name in cells.columns if not re.match(_NO_TAG, name)]
            roles.device_parts += tuple(name for name in tags if not roles.knows(name))
        devices = self._devices(cells)
        times = offsets = None
        if roles.time:
            times, offsets = read_times(self._time_cells(cells), roles.time_format)
        if times is not None and offsets is not None:
            if self._wall_clock:
                series = [*roles.device_columns, *(roles.long or ())[:1]]
                named = [cells[name].to_numpy(zero_copy_only=False) for name in series]
                local = self._wall_clock.offsets(times, named)
                offsets = np.where(np.isnan(offsets), local, offsets)
            times = times - np.nan_to_num(offsets)
            offsets = None if np.isnan(offsets).all() else offsets
        no_readings = pd.DataFrame(index=pd.RangeIndex(len(cells.lines)))
        return Batch(
            no_readings,
            cells.lines,
            times,
            devices,
            are_flows=bool(roles.flow),
            utc_offsets=offsets,
        )

    def try_times(self, cells: Cells) -> None:
        """Learn the order of day and month from these rows, or raise AmbiguousDates."""
        spelling = self.roles.time_format
        if self.roles.time and not spelling.order:
            trial = replace(spelling)
            read_times(self._time_cells(cells), trial)
            spelling.order = trial.order

    def admit_new_columns(self, cells: Cells) -> None:
        """Give a kind to each column, or metric of a long table, that has its first values."""
        roles, columns = self.roles, cells.columns
        if roles.long:
            values = cells[roles.long.value]
            columns = {
                name: values.take(rows) for name, rows in _metrics(cells, roles.long).items()
            }
        new = [name for name in columns if not roles.knows(name)]
        if len(roles.readings) + len(roles.ignored) + len(new) > MAX_COLUMNS:
            raise ValueError(f"its keys make {TOO_WIDE}")
        context = table_context(roles, columns) if new else None
        for name in new:
            column = self._column(name, columns[name])
            wants_label = not (roles.label or roles.long or self._overrides.label)
            wants_label &= not self._overrides.overrules(name)
            if wants_label and kinds.is_label(column) and kinds.label_rank(column):
                roles.label = name
            else:
                admit(roles, column, self._overrides, context)

    def _column(self, name: str, values: pa.Array) -> TableColumn:
        known = (spelling.decimal for spelling in self.roles.readings.values() if spelling)
        return TableColumn(name, values, next(known, "."))

    def _reading(self, name: str, values: pa.Array, lines: Integers) -> Floats | pd.Categorical:
        spelling = self.roles.readings[name]
        numbers, bad = to_numbers(values, spelling) if spelling else (None, None)
        if self._revisions or numbers is None or (bad is not None and bad.any()):
            kind = self._revisions.revised(spelling or kinds.TEXT, self._column(name, values))
            if kind != (spelling or kinds.TEXT):
                self.roles.assign(name, kind)
                return self._reading(name, values, lines)
        if bad is not None and bad.any():
            self._count_bad(name, values, lines, bad)
        return to_text(values) if numbers is None else numbers

    def _with_long_readings(self, batch: Batch, cells: Cells, long: Long) -> Batch:
        """The rows of the metrics that are readings, each with its name and its value."""
        metrics, words = (np.full(len(batch), None, object) for _ in range(2))
        numbers = np.full(len(batch), np.nan)
        for name, rows in _metrics(cells, long).items():
            if name in self.roles.readings:
                values = self._reading(name, cells[long.value].take(rows), cells.lines[rows])
                is_text = isinstance(values, pd.Categorical)
                (words if is_text else numbers)[rows] = values
                is_own_device = long.metric == self.roles.device
                metrics[rows] = ("state" if is_text else NAMELESS) if is_own_device else name
        readings = {
            long_tables.METRIC: to_text(pa.array(metrics, pa.string()), str),
            long_tables.NUMBER: numbers,
            long_tables.WORD: to_text(pa.array(words, pa.string(), from_pandas=True)),
        }
        kept = replace(batch, readings=pd.DataFrame(readings)).take(metrics.astype(bool))
        return replace(kept, unread=batch.unread)

    def _devices(self, cells: Cells) -> pd.Categorical | None:
        parts = [to_text(cells[name], _device_name) for name in self.roles.device_columns]
        if len(parts) < 2:
            return parts[0] if parts else None
        texts = [pa.array(part, from_pandas=True).cast(pa.string()) for part in parts]
        joined = pc.binary_join_element_wise(*texts, "/", null_handling="replace")
        return to_text(joined, lambda name: "/".join(filter(None, name.split("/"))))

    def _time_cells(self, cells: Cells) -> pa.Array:
        """The cells of the time, joined if it is spread over several columns."""
        whole = cells[self.roles.time[0]]
        for place, name in enumerate(self.roles.time):
            part = cells[name]
            field = [names.is_named(name, pattern) for pattern in names.TIME_FIELDS]
            if self.roles.time_format.ends_in_clock and name == self.roles.time[-1]:
                part = pc.replace_substring_regex(part.cast(pa.string()), _DOTTED, r"\1:\2:\3")
                part = pc.replace_substring_regex(part, r"^(\d\d?)\.?(\d\d)$", r"\1:\2")
            if place:
                joint = "-" if any(field[:3]) else ":" if any(field[4:]) else " "
                part = pc.utf8_lpad(pc.utf8_trim_whitespace(part.cast(pa.string())), 2, "0")
                part = pc.binary_join_element_wise(whole.cast(pa.string()), part, joint)
            whole = part
        return whole

    def _count_bad(
        self, name: str, values: pa.Array, lines: Integers, is_bad: NDArray[np.bool_]
    ) -> None:
        row = int(is_bad.argmax())
        value = str(values[row].as_py() or "")
        self.problems.count_cells(name, int(is_bad.sum()), int(lines[row]), value)

    def _labels(self, cells: Cells) -> pd.Categorical | None:
        roles, normal = self.roles, self._overrides.normal
        if not roles.label:
            return None
        classes = cells[roles.classes] if roles.classes else None
        return to_labels(cells[roles.label], classes, [normal] if normal else [])


def _frame(readings: dict[str, Floats | pd.Categorical], n_rows: int) -> pd.DataFrame:
    """Numbers alone are made one block at once, which is much quicker for many columns."""
    if any(isinstance(cells, pd.Categorical) for cells in readings.values()):
        return pd.DataFrame(readings)
    numbers = np.array(list(readings.values())).reshape(len(readings), n_rows)
    return pd.DataFrame(numbers.T, columns=list(readings), copy=False)


def _metrics(cells: Cells, long: Long) -> dict[str, Integers]:
    """The rows of each metric in a long table."""
    metrics = pd.Series(to_text(cells[long.metric]))
    groups = metrics.groupby(metrics, observed=True).indices
    return {str(name): np.asarray(rows, np.int64) for name, rows in groups.items()}


def _device_name(cell: str) -> str | None:
    return None if is_missing(cell) else tidy(cell)
