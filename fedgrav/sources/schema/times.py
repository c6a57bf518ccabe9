"""Times, however they are written, as epoch seconds and offsets from UTC."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedgrav.sources.batch import Floats
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.values import to_numbers

DAY = 86_400.0

_SPREADSHEET_DAYS_TO_1970 = 25_569
_TICKS = {"s|sec|seconds": 1.0, "ms|millis": 1e-3, "[uµ]s": 1e-6, "min": 60.0, "h": 3600.0}
_LONGEST = 64  # characters in a time
_OFFSET = r"[-+]\d\d?(?::?\d\d)?"
_PARTS = (
    r"^(?P<date>.*?)(?:(?:^|[T ,_:]+)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d)(?:[.,:](?P<fraction>\d+))?)?\s*(?P<half>[AaPp][Mm])?"
    rf"\s*(?P<zone>[A-Z]{{0,4}}\s*(?:{_OFFSET})?)(?: [A-Z]{{3,4}})?(?P<year> \d{{4}})?)?$"
)
# Other spellings of the time of day, and how each becomes one that _PARTS reads.
_RESPELLINGS = {
    r"^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"(\d[T _]+\d\d?)[.-](\d\d)[.-](\d\d)": r"\1:\2:\3",
    r"^(\S+\d[T ]+\d\d?)[.h](\d\d)$": r"\1:\2",
    r"^(\d+[-/.]\w+[-/.]\d+[T ]+\d\d?)( ?[AaPp][Mm]|Z)?$": r"\1:00\2",
}
_DOTTED_CLOCK = re.compile(r"([01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")


class AmbiguousDates(ValueError):
    """Nothing so far shows whether the day or the month comes first."""


@dataclass
class TimeFormat:
    """How a column writes its times, and what its cells so far have settled.

    `numbers` is how it writes a count since some epoch, if that is what it holds, and `tick` the
    seconds in one count, unless its size tells. `order` is "dmy" or "mdy", once known. `offset`
    is the one that the column's name gives, in seconds. `ends_in_clock` says that the last of the
    time's columns holds the time of day alone.
    """

    numbers: NumberFormat | None = None
    tick: float | None = None
    order: str | None = None
    offset: float | None = None
    ends_in_clock: bool = False
    last_date: str = ""
    last_time: float = 0.0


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


def read_time(text: str, order: str | None = None) -> tuple[float, float]:
    """One wall-clock time in seconds from 1970, and its offset from UTC; NaN for what is absent."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        offset = moment.utcoffset()
        wall = moment.replace(tzinfo=UTC).timestamp()
        return wall, math.nan if offset is None else offset.total_seconds()
    date, clock, zone = _split_one(text)
    return _midnight(date, order) + clock, offset_in(zone)


def spelling_of(values: Sequence[str], is_named_clock: bool) -> str | None:
    """Which of "datetime", "date" and "clock" most of these values are, if any."""
    dated, clocked = np.array([_holds(value) for value in values]).reshape(-1, 2).T
    # 18.00.00 can only be a time of day, while 10.11.12 needs the column's name to be one.
    if all(map(_DOTTED_CLOCK.fullmatch, values)) and (is_named_clock or not dated.all()):
        return "clock" if is_named_clock or len(set(values)) > 5 else None
    if (dated | clocked).mean() < 0.7:
        return None
    return "clock" if not dated.any() else "datetime" if clocked.any() else "date"


def epoch_seconds(values: Floats) -> Floats:
    """Counts of seconds, or of milli-, micro- or nanoseconds, told apart by their size."""
    units = np.array([1, 1e3, 1e6, 1e9, np.nan])
    return values / units[np.searchsorted([1e11, 1e14, 1e17, 1e20], np.abs(values))]


def tick_of(name: str, values: Floats) -> float | None:
    """The seconds in one count of a numeric time, if its name says or it is a spreadsheet's."""
    for unit, seconds in _TICKS.items():
        if re.search(rf"(^|[\W_])({unit})\W*$", name, re.IGNORECASE):
            return seconds
    from_2000_to_2060 = len(values) > 0 and 36_526 <= values.min() <= values.max() < 58_440
    is_date = re.search(r"date|stamp|^\W*time\W*$", name, re.IGNORECASE)
    return DAY if from_2000_to_2060 and is_date else None


def offset_in(text: str) -> float:
    """The seconds of the offset that ends a time or a name, as in `GMT-04:00`, or NaN."""
    if not (found := re.search(rf"(Z|UTC|GMT|{_OFFSET})\W*$", text)):
        return math.nan
    digits = found[1].strip("ZUTCGM+-").replace(":", "") or "0"
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
    return (hours * 3600.0 + minutes * 60) * (-1 if "-" in found[1] else 1)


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
    year_last = np.array([*(bool(_YEAR_LAST.fullmatch(name)) for name in names), False])
    if year_last[rows].mean() > 0.5 and not spelling.order:
        _settle_order(names, spelling, has_clock=bool(np.nansum(clock)))
    days = np.array([*(_midnight(name, spelling.order) for name in names), np.nan])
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
    found = [m for date in [spelling.last_date, *dates] if (m := _YEAR_LAST.fullmatch(date))]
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
    """The groups of _PARTS, each as a column."""
    cells = pc.utf8_trim_whitespace(cells)
    some = cells.take(np.arange(0, len(cells), len(cells) // 20 + 1)).drop_null().to_pylist()
    for pattern, replacement in _RESPELLINGS.items():
        if any(re.search(pattern, value[:_LONGEST]) for value in some):
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    found = pc.extract_regex(cells, _PARTS)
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


def _split_one(text: str) -> tuple[str, float, str]:
    """One value's date, its seconds from midnight or NaN, and its zone."""
    text = text.strip()[:_LONGEST]
    for pattern, replacement in _RESPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    found = re.match(_PARTS, text, re.ASCII)
    if not found or not found["hour"]:
        return text, math.nan, ""
    part, hour = found.groupdict(""), int(found["hour"])
    hour = hour % 12 + 12 * (part["half"].lower() == "pm") if part["half"] else hour
    second = float(f"0{part['second']}.{part['fraction']}")
    return (
        part["date"] + part["year"],
        (hour * 60 + int(part["minute"])) * 60 + second,
        part["zone"],
    )


def _holds(text: str) -> tuple[bool, bool]:
    """Whether a value holds a date, and whether a time of day."""
    date, clock, _ = _split_one(text)
    is_dated = any(math.isfinite(_midnight(date, order)) for order in ("dmy", "mdy"))
    return is_dated, math.isfinite(clock) and (is_dated or not date)


@lru_cache(maxsize=4096)
def _midnight(date: str, order: str | None) -> float:
    if match := _YEAR_LAST.fullmatch(date):
        if not order and int(match[1]) != int(match[3]):
            return np.nan
        year = "%Y" if len(match[4]) == 4 else "%y"
        formats: Iterable[str] = [f"%d %m {year}" if order == "dmy" else f"%m %d {year}"]
    elif re.fullmatch(r"(19|20)\d{6}", date):
        formats = ["%Y%m%d"]
    else:
        formats = _DATES if re.search(r"\d.*\W.*\d", date[:40]) else ()
    fields = re.sub(r"[-/., ]+", " ", _WEEKDAY.sub("", date))
    for spelling in formats:
        with suppress(ValueError):
            return datetime.strptime(fields, spelling).replace(tzinfo=UTC).timestamp()
    return np.nan
