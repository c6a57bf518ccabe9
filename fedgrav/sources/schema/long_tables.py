"""Long tables, which have a row for each value: how to tell one, and how to make it wide."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fedgrav.sources.batch import Batch, Integers, concatenate
from fedgrav.sources.limits import MAX_BATCH_CELLS
from fedgrav.sources.schema import clues, kinds, names
from fedgrav.sources.schema.roles import Long
from fedgrav.sources.schema.table_column import Columns, TableColumn

# The columns of a batch that is still long: a reading's name, and its value if numeric or if text.
METRIC, NUMBER, WORD = "metric", "number", "word"

_SIMULTANEOUS = 1.0  # seconds between the values that one poll of a device gives


def find_long_table(
    columns: Columns, times: Columns, chosen: Columns | None
) -> tuple[Long, Columns] | None:
    """The roles of a long table, and the columns of its devices if none are `chosen`."""
    filled = [column for column in columns if column.values]
    metric = next((c for c in filled if c.is_text and c.is_named(names.SURE_METRIC)), None)
    if not (metric or any(column.is_named(names.VALUE) for column in filled)):
        return None
    numeric = [c for c in filled if c.format and not kinds.why_left_out(c, None, True)]
    named = [column for column in numeric + filled if column.is_named(names.VALUE)]
    value = next(iter(named or (numeric if metric and len(numeric) == 1 else ())), None)
    if value is None:
        return None
    naming = [column for column in filled if column is not value and _may_name_series(column)]
    is_history = value.is_named("state") and any(c.is_named("entity_id") for c in naming)
    # Other numbers beside a value are of the value, such as its position, only under sure names.
    is_sure = is_history or (metric and value.is_named("value") and metric.name.lower() != "field")
    if not is_sure and any(column is not value and column not in naming for column in numeric):
        return None
    if metric is None and not is_history:
        metric = _likely_metric(naming, times, chosen or [])
    if metric is None:
        series = _series_column(value, chosen or naming)
        devices = [series] if series and chosen != [] else []
        return (Long(series.name, value.name), devices) if series else None
    if chosen is not None:
        return Long(metric.name, value.name), chosen
    # Whatever text InfluxDB exports beside `_field` is a tag, though the first rows show one value.
    devices = [c for c in naming if metric.name == names.INFLUXDB_FIELD or kinds.device_rank(c) > 1]
    devices = devices or sorted(filter(kinds.device_rank, naming), key=kinds.device_rank)[-1:]
    devices += clues.further_names(naming, [*times, metric, *devices])
    return Long(metric.name, value.name), [c for c in naming if c in devices and c is not metric]


def widen(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Long batches as wide ones, with a row for each moment of each device.

    A row has the line and the label of its first value. The last moment of a batch waits for the
    next, which may hold more of it.
    """
    held: list[Batch] = []
    for batch in batches:
        batch = concatenate([*held, batch])
        assert batch.times is not None
        is_recent = np.abs(batch.times - batch.times[-1:]) <= _SIMULTANEOUS
        is_open = np.logical_and.accumulate(is_recent[::-1])[::-1] & (len(batch) < MAX_BATCH_CELLS)
        held = [batch.take(is_open)]
        yield from _wide(replace(batch.take(~is_open), unread=batch.unread))
    for batch in filter(len, held):
        yield from _wide(batch)


def _may_name_series(column: TableColumn) -> bool:
    if column.is_named("units?|unit_of_measure(ment)?|uom") and not kinds.device_rank(column):
        return False
    is_name = column.is_text and not column.spelt and not column.is_named("quality|status|result")
    is_unique = len(column.text) >= 50 and column.variety > 0.9
    return (is_name or kinds.device_rank(column) > 0 or _is_metric_id(column)) and not is_unique


def _is_metric_id(column: TableColumn) -> bool:
    is_named = column.is_named(f"{names.SURE_METRIC}|{names.LIKELY_METRIC}")
    return is_named and column.is_discrete and column.is_named(".*(id|code)")


def _likely_metric(naming: Columns, times: Columns, chosen: Columns) -> TableColumn | None:
    """The column that varies within a device, with a name such as `sensor` or at equal times."""
    devices = chosen or sorted(filter(kinds.device_rank, naming), key=kinds.device_rank)[::-1]
    for column in sorted(naming, key=kinds.device_rank):
        device = next((other for other in devices if other is not column), None)
        if not device or column in chosen or column.is_named(names.SERIES):
            continue
        rank = kinds.device_rank(column)
        is_named = _is_metric_id(column) or column.is_named(names.LIKELY_METRIC)
        is_named &= rank <= max(kinds.device_rank(device), 2)
        varies = clues.repeated_share([device, column]) < clues.repeated_share([device])
        if varies and (is_named or (not rank and clues.tells_rows_apart(column, [*times, device]))):
            return column
    return None


def _series_column(value: TableColumn, naming: Columns) -> TableColumn | None:
    """The column of series that are each a device, and may each be numeric or text."""
    is_numeric = value.format and all(value.format.parse(v) is not None for v in value.values)
    is_mixed = not is_numeric and any(text[-1].isdigit() for text in value.values)
    for column in naming:
        if column.is_named(names.SERIES) or (is_mixed and _sorts_values(column, value)):
            return column
    return None


def _sorts_values(column: TableColumn, value: TableColumn) -> bool:
    """Whether some of the column's series hold only words, and others numbers."""
    has_digit = pd.Series(value.text).str.contains(r"\d", na=True).astype(bool)
    numeric = has_digit.groupby(column.text.codes).any()
    return bool(numeric.any() and not numeric.all())


def _wide(long: Batch) -> Iterator[Batch]:
    rows = _row_numbers(long)
    order = np.argsort(rows, kind="stable")
    n_rows = int(rows.max(initial=0)) + 1
    step = MAX_BATCH_CELLS // max(long.readings[METRIC].nunique(), 1)
    for start in range(0, n_rows, step):
        low, high = np.searchsorted(rows[order], [start, start + step])
        part = _spread(long.take(order[low:high]), rows[order[low:high]] - start)
        yield replace(part, unread=() if start else long.unread)


def _row_numbers(long: Batch) -> Integers:
    """The wide row of each value, numbered in the order of their first values."""
    devices = 0 if long.devices is None else long.devices.codes
    metrics = long.readings[METRIC].cat.codes
    frame = pd.DataFrame({"device": devices, "time": long.times, "metric": metrics})
    is_apart = ~(frame.groupby("device")["time"].diff().abs() <= _SIMULTANEOUS)
    frame["poll"] = is_apart.groupby(frame["device"]).cumsum()
    # Where a reading repeats within a poll, the device is too fast for any but equal times to join.
    repeats = frame.duplicated(["device", "poll", "metric"])
    is_fast = repeats.groupby([frame["device"], frame["poll"]]).transform("any")
    frame["time"] = frame["time"].where(is_fast, 0).fillna(0)
    moment = ["device", "poll", "time"]
    frame["copy"] = frame.groupby([*moment, "metric"]).cumcount()
    return np.asarray(frame.groupby([*moment, "copy"], sort=False).ngroup(), np.int64)


def _spread(long: Batch, rows: Integers) -> Batch:
    """The wide batch of values that are sorted by their `rows`."""
    firsts = long.take(np.flatnonzero(np.diff(rows, prepend=-1)))
    numbers, words = long.readings[NUMBER].to_numpy(), pd.Categorical(long.readings[WORD])
    columns: dict[str, np.ndarray | pd.Categorical] = {}
    for name, at in long.readings.groupby(METRIC, observed=True).indices.items():
        is_text = bool((words.codes[at] >= 0).any())
        cells = np.full(len(firsts), -1 if is_text else np.nan)
        cells[rows[at]] = words.codes[at] if is_text else numbers[at]
        columns[str(name)] = (
            pd.Categorical.from_codes(cells, words.categories) if is_text else cells
        )
    return replace(firsts, readings=pd.DataFrame(columns, index=pd.RangeIndex(len(firsts))))
