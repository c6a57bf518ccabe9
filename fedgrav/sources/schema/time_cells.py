"""A column of cells as times."""

import re
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedgrav.sources.batch import Floats
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.times import (
    LONGEST,
    PARTS,
    RESPELLINGS,
    YEAR_LAST,
    TimeFormat,
    epoch_seconds,
    midnight,
    offset_in,
)
from fedgrav.sources.schema.values import to_numbers
from fedgrav.units import DAY

_SPREADSHEET_DAYS_TO_1970 = 25_569


class AmbiguousDates(ValueError):
    """Nothing so far shows whether the day or the month comes first."""

    def question(self, column: str) -> str:
        return (
            f"the date {self} could have its day or its month first;"
            f" say which with --time {column + ':dmy'!r} or --time {column + ':mdy'!r}"
        )


def read_times(cells: pa.Array, spelling: TimeFormat) -> tuple[Floats, Floats | None]:
    """The times that a column's cells show, in seconds from 1970, and their offsets from UTC.

    A time is NaN where a cell holds none. It is that of a wall clock, whose offset is NaN if the
    cell does not say; offsets are None for counts and times of day, which are in no zone.
    """
    unknown = np.full(len(cells), np.nan if spelling.offset is None else spelling.offset)
    if pa.types.is_timestamp(cells.type):
        wall = _seconds(pc.local_timestamp(cells))
        return wall, np.round(wall - _seconds(cells)) if cells.type.tz else unknown
    if spelling.numbers:
        values = to_numbers(cells, spelling.numbers)[0]
        if spelling.tick == DAY:
            return np.round((values - _SPREADSHEET_DAYS_TO_1970) * DAY, 3), unknown
        return values * spelling.tick if spelling.tick else epoch_seconds(values), None
    cells = cells.cast(pa.string())
    with suppress(pa.ArrowInvalid):
        return _iso_seconds(cells, None), unknown
    with suppress(pa.ArrowInvalid):
        seconds = _iso_seconds(cells, "UTC")
        offsets = _offsets(pc.utf8_slice_codeunits(cells, -6))
        return seconds + offsets, offsets
    wall, given = _read_spelt(cells, spelling)
    return wall, None if given is None else np.where(np.isnan(given), unknown, given)


def _iso_seconds(cells: pa.Array, zone: str | None) -> Floats:
    # Arrow is slow to fail on a whole column, so one cell goes first.
    cells[:1].cast(pa.timestamp("us", zone))
    return _seconds(cells.cast(pa.timestamp("us", zone)))


def _seconds(stamps: pa.Array) -> Floats:
    ticks = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[stamps.type.unit]
    return stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / ticks


def _offsets(endings: pa.Array) -> Floats:
    distinct = pc.utf8_ltrim(endings, "0123456789:.").dictionary_encode()
    seconds = np.array([*map(offset_in, distinct.dictionary.to_pylist()), np.nan])
    return seconds[distinct.indices.fill_null(-1).to_numpy()]


def _read_spelt(cells: pa.Array, spelling: TimeFormat) -> tuple[Floats, Floats | None]:
    parts = _split(cells)
    dates = parts["date"].dictionary_encode()
    names = dates.dictionary.to_pylist()
    clock = _time_of_day(parts)
    if not any(names):
        return _past_midnight(clock, spelling), None
    rows = dates.indices.fill_null(-1).to_numpy()
    # A few damaged cells among dates of another kind are no reason to ask for an order.
    year_last = np.array([*(bool(YEAR_LAST.fullmatch(name)) for name in names), False])
    if year_last[rows].mean() > 0.5 and not spelling.order:
        _settle_order(names, spelling, has_clock=bool(np.nansum(clock)))
    days = np.array([*(midnight(name, spelling.order) for name in names), np.nan])
    return days[rows] + np.nan_to_num(clock), _offsets(parts["zone"])


def _past_midnight(clock: Floats, spelling: TimeFormat) -> Floats:
    """Times of day that have no date, running on into the next day."""
    known = np.isfinite(clock)
    if known.any():
        steps = np.diff(clock[known], prepend=spelling.last_time % DAY)
        clock[known] += DAY * (spelling.last_time // DAY + np.cumsum(steps < -DAY / 2))
        spelling.last_time = float(clock[known][-1])
    return clock


def _settle_order(dates: list[str], spelling: TimeFormat, has_clock: bool) -> None:
    found = [m for date in [spelling.last_date, *dates] if (m := YEAR_LAST.fullmatch(date))]
    spelling.last_date, spelling.order = found[-1][0], _proven_order(found, has_clock)
    if not spelling.order and (unclear := [m[0] for m in found if int(m[1]) != int(m[3])]):
        raise AmbiguousDates(unclear[0])


def _proven_order(dates: list[re.Match[str]], has_clock: bool) -> str | None:
    pairs = [(int(date[1]), int(date[3])) for date in dates]
    lead = sum(a > 12 >= b for a, b in pairs) - sum(b > 12 >= a for a, b in pairs)
    if lead:
        return "dmy" if lead > 0 else "mdy"
    if dates[0][2] == ".":
        return "dmy"
    # In a log with times of day, the field that counts up or down by one is the day.
    steps = {(abs(c - a), abs(d - b)) for (a, b), (c, d) in pairwise(pairs)}
    days_first, months_first = (1, 0) in steps, (0, 1) in steps
    return None if days_first == months_first or not has_clock else "dmy" if days_first else "mdy"


def _split(cells: pa.Array) -> dict[str, pa.Array]:
    """The groups of PARTS, each as a column."""
    cells = pc.utf8_trim_whitespace(cells)
    some = cells.take(np.arange(0, len(cells), len(cells) // 20 + 1)).drop_null().to_pylist()
    for pattern, replacement in RESPELLINGS.items():
        if any(re.search(pattern, value[:LONGEST]) for value in some):
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    found = pc.extract_regex(cells, PARTS)
    parts = dict(zip((part.name for part in found.type), found.flatten(), strict=True))
    parts["date"] = pc.binary_join_element_wise(parts["date"], parts["year"], "")
    return parts


def _time_of_day(parts: dict[str, pa.Array]) -> Floats:
    """Seconds from midnight; NaN where a cell has no time of day."""

    def number(digits: pa.Array) -> Floats:
        return to_numbers(pc.if_else(pc.equal(digits, ""), None, digits), NumberFormat())[0]

    hour, half = number(parts["hour"]), pc.ascii_lower(parts["half"]).fill_null("")
    is_pm, is_24 = (np.asarray(pc.equal(half, value)) for value in ("pm", ""))
    hour = np.where(is_24, hour, hour % 12 + 12 * is_pm)
    second = number(pc.binary_join_element_wise("0", parts["second"], ".", parts["fraction"], ""))
    return (hour * 60 + number(parts["minute"])) * 60 + second
