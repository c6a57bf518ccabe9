"""Cells as epoch seconds. A time with no offset is taken as UTC."""

import re
from collections.abc import Iterable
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
_PARTS = (
    r"^(?P<date>.*?)(?:(?:^|[T ,_:]+)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d)(?:[.,:](?P<fraction>\d+))?)?\s*(?P<half>[AaPp][Mm])?"
    r"\s*[A-Z]{0,4}\s*(?P<offset>[-+]\d\d(?::?\d\d)?)?(?: [A-Z]{3,4})?(?P<year> \d{4})?)?$"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")
_COMPACT = r"^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)"


class AmbiguousDates(ValueError):
    """Nothing so far shows whether the day or the month comes first."""


@dataclass
class Clock:
    """Reads one time column, and remembers what its earlier cells have settled.

    `numbers` is how the column writes a count since some epoch, if that is what it holds, and
    `tick` the seconds in one count, unless its size tells. `order` is "dmy" or "mdy", once known.
    """

    numbers: NumberFormat | None = None
    tick: float | None = None
    order: str | None = None
    _last_date: str = ""
    _last_time: float = 0.0

    def read(self, cells: pa.Array) -> Floats:
        """Epoch seconds, NaN where a cell is empty or not a time."""
        if pa.types.is_timestamp(cells.type):
            return _seconds(cells)
        if self.numbers:
            values = to_numbers(cells, self.numbers)[0]
            if self.tick == DAY:
                return np.round((values - _SPREADSHEET_DAYS_TO_1970) * DAY, 3)
            return values * self.tick if self.tick else epoch_seconds(values)
        cells = cells.cast(pa.string())
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                # Arrow is slow to fail on a whole column, so one cell goes first.
                cells[:1].cast(pa.timestamp("us", zone))
                return _seconds(cells.cast(pa.timestamp("us", zone)))
        return self._read_spelt(cells)

    def _read_spelt(self, cells: pa.Array) -> Floats:
        parts = _split(cells)
        dates = parts["date"].dictionary_encode()
        names = dates.dictionary.to_pylist()
        clock = _time_of_day(parts)
        if not any(names):
            return self._past_midnight(clock)
        rows = dates.indices.fill_null(-1).to_numpy()
        # A few damaged cells among dates of another kind are no reason to ask for an order.
        year_last = np.array([*(bool(_YEAR_LAST.fullmatch(name)) for name in names), False])
        if year_last[rows].mean() > 0.5:
            self._settle_order(names, has_clock=bool(np.nansum(clock)))
        days = np.array([*(_midnight(name, self.order) for name in names), np.nan])
        return days[rows] + np.nan_to_num(clock)

    def _settle_order(self, dates: list[str], has_clock: bool) -> None:
        found = [m for date in [self._last_date, *dates] if (m := _YEAR_LAST.fullmatch(date))]
        if self.order or not found:
            return
        self._last_date = found[-1][0]
        self.order = _proven_order(found, has_clock)
        if not self.order and (unclear := [m[0] for m in found if int(m[1]) != int(m[3])]):
            raise AmbiguousDates(unclear[0])

    def _past_midnight(self, clock: Floats) -> Floats:
        """Times of day that have no date, running on into the next day."""
        known = np.isfinite(clock)
        if known.any():
            steps = np.diff(clock[known], prepend=self._last_time % DAY)
            clock[known] += DAY * (self._last_time // DAY + np.cumsum(steps < -DAY / 2))
            self._last_time = clock[known][-1]
        return clock


def epoch_seconds(values: Floats) -> Floats:
    """Counts of seconds, or of milli-, micro- or nanoseconds, told apart by their size."""
    units = np.array([1, 1e3, 1e6, 1e9, np.nan])
    return values / units[np.searchsorted([1e11, 1e14, 1e17, 1e20], np.abs(values))]


def spelt_times(cells: pa.Array) -> tuple[float, float, float]:
    """The shares of these cells that hold a date, a time of day, and either."""
    parts = _split(cells)
    names = [name or "" for name in parts["date"].to_pylist()]
    dated = np.isfinite([np.fmax(_midnight(name, "dmy"), _midnight(name, "mdy")) for name in names])
    clocked = np.isfinite(_time_of_day(parts)) & (dated | (np.array(names) == ""))
    return float(dated.mean()), float(clocked.mean()), float((dated | clocked).mean())


def _proven_order(dates: list[re.Match[str]], has_clock: bool) -> str | None:
    pairs = [(int(date[1]), int(date[3])) for date in dates]
    lead = sum(a > 12 >= b for a, b in pairs) - sum(b > 12 >= a for a, b in pairs)
    if lead:
        return "dmy" if lead > 0 else "mdy"
    if dates[0][2] == ".":
        return "dmy"
    return _order_of_next_days(pairs) if has_clock else None


def _order_of_next_days(pairs: Iterable[tuple[int, int]]) -> str | None:
    """In a log with times of day, the field that counts up by one is the day."""
    steps = {(c - a, d - b) for (a, b), (c, d) in pairwise(pairs)}
    days_first, months_first = (1, 0) in steps, (0, 1) in steps
    return None if days_first == months_first else "dmy" if days_first else "mdy"


def _split(cells: pa.Array) -> dict[str, pa.Array]:
    cells = pc.replace_substring_regex(
        pc.utf8_trim_whitespace(cells), _COMPACT, r"\1-\2-\3 \4:\5:\6"
    )
    found = pc.extract_regex(cells, _PARTS)
    parts = dict(zip((part.name for part in found.type), found.flatten(), strict=True))
    parts["date"] = pc.binary_join_element_wise(parts["date"], parts["year"], "")
    return parts


def _time_of_day(parts: dict[str, pa.Array]) -> Floats:
    """Seconds from midnight UTC; NaN where a cell has no time of day."""

    def number(digits: pa.Array) -> Floats:
        return to_numbers(pc.if_else(pc.equal(digits, ""), None, digits), NumberFormat())[0]

    hour, half = number(parts["hour"]), pc.ascii_lower(parts["half"]).fill_null("")
    is_pm, is_24 = (np.asarray(pc.equal(half, value)) for value in ("pm", ""))
    hour = np.where(is_24, hour, hour % 12 + 12 * is_pm)
    second = number(pc.binary_join_element_wise("0", parts["second"], ".", parts["fraction"], ""))
    offset = pc.utf8_rpad(pc.replace_substring(parts["offset"], ":", ""), 5, "0")
    offset_hhmm = number(offset)
    offset_minutes = np.trunc(offset_hhmm / 100) * 60 + np.fmod(offset_hhmm, 100)
    return (hour * 60 + number(parts["minute"]) - offset_minutes) * 60 + second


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


def _seconds(stamps: pa.Array) -> Floats:
    ticks = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[stamps.type.unit]
    return stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / ticks
