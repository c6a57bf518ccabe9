"""What only the rows of a table together show of a column: counts, repeats and restatements."""

import numpy as np
import pandas as pd

from fedgrav.features.labels import NORMAL, NORMAL_WORDS
from fedgrav.sources.batch import Floats
from fedgrav.sources.schema import kinds, names
from fedgrav.sources.schema.table_column import TableColumn
from fedgrav.sources.schema.times import DAY
from fedgrav.sources.schema.values import to_labels, to_text


def repeated_share(columns: list[TableColumn]) -> float:
    """The share of the first rows that repeat an earlier one in all these columns."""
    return float(pd.DataFrame({c.name: c.text.codes for c in columns}).duplicated().mean())


def tells_rows_apart(column: TableColumn, others: list[TableColumn]) -> bool:
    """Whether rows repeat in the others, such as the time, but not within one value of this."""
    if not (column.is_text or kinds.device_rank(column)) or column.variety > 0.2:
        return False
    return repeated_share(others) >= 0.4 and repeated_share([*others, column]) < 0.01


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
    column: TableColumn, device: TableColumn | None = None, times: Floats | None = None
) -> str | None:
    """What a column is, if its rows show that it is no reading. `times` are of the first rows."""
    if column.format and column.is_discrete and _counts_rows(column, device):
        return kinds.ROW_NUMBER
    if column.format and times is not None and _is_time_of_day(column.numbers, times):
        return kinds.CALENDAR
    if column.is_text and len(column.text.categories) >= 50 and column.variety > 0.95:
        return "different in every row"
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


def _is_time_of_day(numbers: Floats, times: Floats) -> bool:
    """Whether the numbers are the seconds, minutes or hours since midnight."""
    seconds = times[: len(numbers)] % DAY
    if not (np.diff(seconds) < 0).any():
        return False
    return any(np.allclose(numbers, seconds / unit, atol=0.01) for unit in (1, 60, 3600))
