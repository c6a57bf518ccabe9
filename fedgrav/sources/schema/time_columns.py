"""Which columns of a table hold its time, and how they write it."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from fedgrav.sources.batch import Floats
from fedgrav.sources.schema import clues, kinds, names
from fedgrav.sources.schema.roles import Roles
from fedgrav.sources.schema.table_column import Columns, TableColumn, highest
from fedgrav.sources.schema.time_cells import AmbiguousDates, read_times
from fedgrav.sources.schema.times import TimeFormat, offset_in, tick_of

_HHMM = re.compile(r"([01]\d|2[0-4]|\d(?=\.))\.?[0-5]\d")


def find_time(columns: Columns) -> Columns:
    """One column, a date and a time of day, or a year, a month and so on; or none."""
    best = highest(columns, kinds.time_rank)
    if best and best[0].spelt not in ("date", "clock") and kinds.time_rank(best[0]) > 1:
        return best
    dates, clocks, both = (
        highest((column for column in columns if column.spelt == kind), kinds.time_rank)
        for kind in ("date", "clock", "datetime")
    )
    fields = [
        [c for c in columns if c.is_named(field) and _counts_up_to(c, largest)][:1]
        for field, largest in zip(names.TIME_FIELDS, (2100, 12, 31, 24, 59, 60), strict=True)
    ]
    if not dates and all(fields[:3]) and fields[0][0].mostly(r"(19|20)\d\d"):
        dates = [column for (column,) in fields[:3]]
    if dates and not clocks:
        clocks = [c for c in columns if c.is_named(names.TIME_OF_DAY) and _is_hhmm(c)][:1]
    clocks = clocks or [column for (column,) in takewhile(bool, fields[3:])]
    return dates + clocks if dates and clocks else both or dates or best


def _is_hhmm(column: TableColumn) -> bool:
    """Whether it holds times of day that look like numbers, such as 18.30 or 0600."""
    return bool(column.values) and all(map(_HHMM.fullmatch, column.values))


def _counts_up_to(column: TableColumn, largest: int) -> bool:
    values = column.finite
    return len(values) > 0 and column.is_discrete and 0 <= values.min() <= values.max() <= largest


def take_time(roles: Roles, times: Columns, order: str | None) -> None:
    """Make these the columns of the time, and note how they write it."""
    roles.time = tuple(column.name for column in times)
    if len(times) == 1 and not times[0].spelt and times[0].values:
        if not times[0].format:
            raise ValueError(f"{times[0].values[0]!r} in {times[0].name!r} is not a known time")
        roles.time_format = TimeFormat(times[0].format, tick_of(times[0].name, times[0].finite))
    roles.time_format.order = order
    roles.time_format.ends_in_clock = any(c.spelt == "clock" or _is_hhmm(c) for c in times[-1:])
    for name in roles.time:
        if re.search(r"(GMT|UTC)\s*([-+][\d:]+)?\W*$", name) and not math.isnan(offset_in(name)):
            roles.time_format.offset = offset_in(name)


def first_calendar(roles: Roles, columns: Columns) -> Floats | None:
    """The calendar fields of the first rows, where one column plainly gives their dates."""
    times = [column for column in columns if column.name in roles.time]
    with suppress(AmbiguousDates):
        if len(times) == 1 and roles.timed:
            head = times[0].cells[: len(times[0].numbers)]
            walls = read_times(head, replace(roles.time_format))[0]
            return clues.calendar_of(walls) if kinds.time_rank(times[0]) > 1 else None
    return None
