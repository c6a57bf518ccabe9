"""The signs, in names and in contents, that a column is something other than a reading."""

import re

import numpy as np
import pandas as pd

from fedgrav.features.labels import NORMAL, NORMAL_WORDS
from fedgrav.sources.schema import names
from fedgrav.sources.schema.column import Column
from fedgrav.sources.schema.times import DAY, epoch_seconds
from fedgrav.sources.schema.values import to_labels, to_text

_TICKS = {"s|sec|seconds": 1.0, "ms|millis": 1e-3, "[uµ]s": 1e-6, "min": 60.0, "h": 3600.0}


def is_address(column: Column) -> bool:
    # In a file with decimal commas, 1.234.567.890 may well be a count.
    if column.format and column.decimal == ",":
        return False
    return column.mostly(names.ADDRESS) and not column.spelt


def time_rank(column: Column) -> int:
    """How surely this is the time of each row; 0 if it is no time at all."""
    if column.spelt:
        # Written like a clock, but a length of time.
        if column.spelt == "clock" and not column.is_named(names.TIME) and not _rises(column):
            return 0
    elif not _is_epoch(column):
        return 1 if _is_elapsed(column) else 0
    return 4 if column.is_named(names.FLOW_START) else 3 if column.is_named(names.TIME) else 2


def tick(column: Column) -> float | None:
    """The seconds in one count of a numeric time, if its name says or it is a spreadsheet's."""
    for unit, seconds in _TICKS.items():
        if re.search(rf"(^|[\W_])({unit})\W*$", column.name, re.IGNORECASE):
            return seconds
    days = column.finite
    from_2000_to_2060 = len(days) > 0 and 36_526 <= days.min() <= days.max() < 58_440
    return DAY if from_2000_to_2060 and column.is_named(".*(date|stamp).*|time") else None


def _is_epoch(column: Column) -> bool:
    if not column.is_named(names.TIME_LIKE) or not len(column.finite):
        return False
    seconds = epoch_seconds(column.finite)
    # From 1990 to 2100, and close together, which long durations in microseconds are not.
    low, high = np.quantile(seconds, [0.2, 0.8])
    return bool(6.3e8 < low <= high < 4.1e9 and (column.is_named(names.TIME) or high - low < 1e8))


def _is_elapsed(column: Column) -> bool:
    """A plain `time` may be a duration, and `t` a temperature: a clock is one that rises."""
    if not column.is_named(f"{names.TIME}|{names.FLOW_START}|t|seconds|millis") or not len(
        column.finite
    ):
        return False
    steps = np.diff(column.finite)
    if column.is_named("t|seconds|millis"):
        return bool(len(steps) > 1 and (steps < 0).mean() < 0.01 and (steps > 0).any())
    rises = bool((steps < 0).sum() <= len(steps) / 5)
    return rises or not column.is_named("time|elapsed(_.*)?|time_.*")


def _rises(column: Column) -> bool:
    return sum(map(str.__le__, column.values, column.values[1:])) >= 0.8 * (len(column.values) - 1)


def device_rank(column: Column) -> int:
    """How surely its name and values say that this names a device; 0 if they do not."""
    if not column.values or not column.is_discrete:
        return 0
    if column.is_named(names.SURE_DEVICE):
        return 4
    if column.is_named(names.LIKELY_DEVICE):
        return 3
    # A bare `pump` may be on or off, `sensor` a value, and `unit` degrees.
    is_name = column.is_named(f"{names.THINGS}|{names.PLACES}") and column.is_text
    if (
        is_name
        and not column.keys & names.STATES
        and (not column.is_named("unit") or _numbered(column))
    ):
        return 1 if column.is_named(names.PLACES) else 2
    if column.is_named(names.SOME_PLACE):
        return 1
    return int(column.is_named("id|ip(_addr(ess)?)?") and column.variety <= 0.1)


def _numbered(column: Column) -> bool:
    return column.mostly(r".*\d")


def tells_rows_apart(column: Column, time: Column) -> bool:
    """Whether times repeat, but not within one value of this column: so it names devices."""
    if time.variety > 0.6 or not (column.is_text or device_rank(column)):
        return False
    return column.variety <= 0.2 and _repeated_share([time, column]) < 0.01


def numbers_rounds(time: Column, devices: list[Column]) -> bool:
    """Whether a small count stays the same over many rows of a device, and so orders nothing."""
    return time_rank(time) == 1 and _repeated_share([time, *devices]) > 0.8


def _repeated_share(columns: list[Column]) -> float:
    return float(pd.DataFrame({c.name: c.text.codes for c in columns}).duplicated().mean())


def is_label(column: Column, alone: bool) -> bool:
    """Whether it is a label. In a file with no header (`alone`), only the values can say."""
    if column.is_named(names.LABEL) and not device_rank(column):
        return column.is_text or (column.is_discrete and len(column.keys) <= 50)
    if alone or column.is_named(names.OUTCOME):
        binary = bool(column.values) and column.keys <= {"0", "1"}
        return bool(column.is_text and column.keys & NORMAL_WORDS) or (binary and not alone)
    return False


def label_rank(column: Column) -> int:
    """Which of several labels says whether a row is normal."""
    if column.is_named("change_?point|alerted"):
        return 0
    return 3 if column.is_named("labels?") else 2 if column.is_named(names.VERDICT) else 1


def repeats_label(column: Column, label: Column) -> bool:
    """Whether a `type` or `category` has one value just where rows are normal: a label too."""
    if not column.is_text or not column.is_named(names.KIND):
        return False
    normal = to_labels(label.cells) == NORMAL
    if normal.all() or not normal.any():
        says_normal = bool(column.keys & NORMAL_WORDS)
        return says_normal if normal.all() else not says_normal and column.is_named(".*category")
    codes = to_text(column.cells).codes
    return bool(((codes == codes[normal.argmax()]) == normal).all())


def why_not_a_reading(column: Column, device: Column | None) -> str | None:
    """What a column that has no role is, if it is not a reading."""
    if time_rank(column):
        return "time"
    if is_address(column):
        return "address"
    if column.is_named(names.SOURCE_PORT) and column.is_discrete:
        return "source port"
    if device_rank(column):
        return "identifier"
    if column.is_named(names.ID) and not column.is_named(names.CODED_STATE) and column.is_discrete:
        return "identifier"
    if column.format and column.is_discrete and _counts_rows(column, device):
        return "row number"
    if column.is_text and len(column.text.categories) >= 50 and column.variety > 0.95:
        return "different in every row"
    return None


def _counts_rows(column: Column, device: Column | None) -> bool:
    steps = np.diff(column.numbers)
    if column.is_named(names.ROW_NUMBER) and (column.variety > 0.9 or (steps >= 0).mean() > 0.9):
        return True
    # pandas writes its index first and with no name, in any order.
    if re.fullmatch("column_1", column.name) and len(steps) >= 50 and column.variety == 1:
        return True
    if len(steps) < 20:
        return False
    if (steps == 1).mean() >= 0.95:
        return True
    return device is not None and _counts_own_rows(column, device)


def counts_readings(column: Column, device: Column) -> bool:
    """Whether each device numbers its own readings here, which puts them in time."""
    is_named = column.is_named("(reading|sample|seq|sequence|step|cycle|tick)(_(no|num|number))?")
    return is_named and bool(column.format) and _counts_own_rows(column, device)


def _counts_own_rows(column: Column, device: Column) -> bool:
    own_steps = pd.Series(column.numbers).groupby(device.text.codes).diff().dropna()
    return len(own_steps) >= 20 and bool((own_steps == 1).mean() >= 0.95)
