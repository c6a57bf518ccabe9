"""What only the rows of a table together show of a column: counts, repeats and restatements."""

import numpy as np
import pandas as pd

from fedgrav.features.labels import NORMAL, NORMAL_WORDS
from fedgrav.sources.batch import Floats
from fedgrav.sources.schema import kinds, names
from fedgrav.sources.schema.table_column import TableColumn
from fedgrav.sources.schema.values import to_labels, to_text
from fedgrav.units import DAY


def repeated_share(columns: list[TableColumn]) -> float:
    """The share of the first rows that repeat an earlier one in all these columns."""
    return float(pd.DataFrame({c.name: c.text.codes for c in columns}).duplicated().mean())


def tells_rows_apart(column: TableColumn, others: list[TableColumn]) -> bool:
    """Whether rows repeat in the others, such as the time, but not within one value of this."""
    if not (column.is_text or kinds.device_rank(column)) or column.variety > 0.2:
        return False
    return repeated_share(others) >= 0.4 and repeated_share([*others, column]) < 0.01


def further_names(columns: list[TableColumn], known: list[TableColumn]) -> list[TableColumn]:
    """The few columns that together tell apart the rows that repeat in the `known` ones, if any."""
    columns = [c for c in columns if (c.is_text or kinds.device_rank(c)) and c.variety <= 0.2]
    found: list[TableColumn] = []
    if repeated_share(known) >= 0.4:
        for _ in range(min(len(columns), 3)):
            found.append(min(columns, key=lambda column: repeated_share([*known, *found, column])))
            if repeated_share(known + found) < 0.01:
                return found
    return []


def numbers_rounds(time: TableColumn, devices: list[TableColumn]) -> bool:
    """Whether a small count stays the same over many rows of a device, and so orders nothing."""
    return kinds.time_rank(time) == 1 and repeated_share([time, *devices]) > 0.8


def repeats_label(column: TableColumn, label: TableColumn) -> bool:
    """Whether a `type` or `category` has one value just where rows are normal: a label too."""
    if not column.is_text or not column.is_named(names.KIND):
        return False
    normal = to_labels(label.cells) == NORMAL
    if normal.all() or not normal.any():
        says_normal = bool(column.keys & NORMAL_WORDS)
        return says_normal if normal.all() else not says_normal and column.is_named(".*category")
    codes = to_text(column.cells).codes
    return bool(((codes == codes[normal.argmax()]) == normal).all())


def counts_readings(column: TableColumn, device: TableColumn) -> bool:
    """Whether each device numbers its own readings here, which puts them in time."""
    is_named = column.is_named("(reading|sample|seq|sequence|step|cycle|tick)(_(no|num|number))?")
    return is_named and bool(column.format) and _counts_own_rows(column, device)


def why_left_out(
    column: TableColumn, device: TableColumn | None = None, calendar: Floats | None = None
) -> str | None:
    """What a column is, if its rows show that it is no reading. See `calendar_of`."""
    if column.format and column.is_discrete and _counts_rows(column, device):
        return kinds.ROW_NUMBER
    if column.format and calendar is not None and _restates_time(column.numbers, calendar):
        return kinds.CALENDAR
    if column.is_text and len(column.text.categories) >= kinds.VALUES_TO_BE_EVER_NEW:
        return kinds.EVER_NEW if column.variety > 0.95 else None
    return None


def _counts_rows(column: TableColumn, device: TableColumn | None) -> bool:
    steps = np.diff(column.numbers)
    # pandas and R write their index first and with no name, in any order.
    if column.name == "column_1" and len(steps) >= 50 and column.variety == 1:
        return True
    if len(steps) < 20:
        return False
    return (steps == 1).mean() >= 0.95 or (device is not None and _counts_own_rows(column, device))


def _counts_own_rows(column: TableColumn, device: TableColumn) -> bool:
    own_steps = pd.Series(column.numbers).groupby(device.text.codes).diff().dropna()
    return len(own_steps) >= 20 and bool((own_steps == 1).mean() >= 0.95)


def _restates_time(numbers: Floats, calendar: Floats) -> bool:
    """Whether numbers that vary are a field of the calendar or the clock, under whatever name."""
    if len(numbers) < 50 or not (np.abs(calendar[:, 0] - numbers[0]) < 0.01).any():
        return False
    return bool(np.ptp(numbers) > 0 and (np.abs(calendar - numbers) < 0.01).all(axis=1).any())


def calendar_of(walls: Floats) -> Floats:
    """The fields of these wall-clock times that exports restate, with shape (n_fields, n_rows)."""
    times = pd.to_datetime(np.where(np.abs(walls) < 9e9, walls, np.nan), unit="s")
    weekday, week = times.day_of_week, times.isocalendar()["week"].astype(float)
    fields = [times.year, times.month, times.day, times.day_of_year, week, times.hour, times.minute]
    fields += [weekday, weekday + 1, (weekday + 1) % 7]
    return np.array([*fields, *(walls % DAY / unit for unit in (1, 60, 3600))], np.float64)
