"""The spellings of times, and how one value is read. `time_cells` reads whole columns."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from fedgrav.sources.batch import Floats
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.units import DAY

# A date, and perhaps a time of day, that looks like a number.
COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(([01]\d|2[0-4])([0-5]\d){0,2})?"

_TICKS = {"s|sec|seconds": 1.0, "ms|millis": 1e-3, "[uµ]s": 1e-6, "min": 60.0, "h": 3600.0}
_EPOCH = datetime(1970, 1, 1)
LONGEST = 64  # characters in a time
_OFFSET = r"[-+]\d\d?(?::?\d\d)?"
PARTS = (
    r"^(?P<date>.*?)(?:(?:^|[T ,_:]+)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d)(?:[.,:](?P<fraction>\d+))?)?\s*(?P<half>[AaPp][Mm])?"
    rf"\s*(?P<zone>[A-Z]{{0,4}}\s*(?:{_OFFSET})?)(?: [A-Z]{{3,4}})?(?P<year> \d{{4}})?)?$"
)
# Other spellings of the time of day, and how each becomes one that PARTS reads.
RESPELLINGS = {
    r"^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^((?:19|20)\d\d)(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)$": r"\1-\2-\3 \4:\5",
    r"^((?:19|20)\d\d)(\d\d)(\d\d)[T _-]?(\d\d)$": r"\1-\2-\3 \4:00",
    r"(\d[T _]+\d\d?)[.-](\d\d)[.-](\d\d)": r"\1:\2:\3",
    r"^(\S+\d[T ]+\d\d?)[.h](\d\d)$": r"\1:\2",
    r"^(\d+[-/.]\w+[-/.]\d+[T ]+\d\d?)( ?[AaPp][Mm]|Z)?$": r"\1:00\2",
}
_DOTTED_CLOCK = re.compile(r"([01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d")
YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")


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


def read_time(text: str, order: str | None = None) -> tuple[float, float]:
    """One wall-clock time in seconds from 1970, and its offset from UTC; NaN for what is absent."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        date, clock, zone = _split_one(text)
        return midnight(date, order) + clock, offset_in(zone)
    if (offset := moment.utcoffset()) is None:
        return (moment - _EPOCH).total_seconds(), math.nan
    return moment.timestamp() + offset.total_seconds(), offset.total_seconds()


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


def _split_one(text: str) -> tuple[str, float, str]:
    """One value's date, its seconds from midnight or NaN, and its zone."""
    text = text.strip()[:LONGEST]
    for pattern, replacement in RESPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    found = re.match(PARTS, text, re.ASCII)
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
    is_dated = any(math.isfinite(midnight(date, order)) for order in ("dmy", "mdy"))
    return is_dated, math.isfinite(clock) and (is_dated or not date)


@lru_cache(maxsize=4096)
def midnight(date: str, order: str | None) -> float:
    """The seconds from 1970 to the start of a date, or NaN."""
    if match := YEAR_LAST.fullmatch(date):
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
