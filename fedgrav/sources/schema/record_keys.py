"""The kinds of one device's keys, as its records show them one by one."""

import math
import re
import time
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from fedgrav.features.labels import tidy
from fedgrav.features.profile import NAMELESS
from fedgrav.sources.formats.json_records import Record
from fedgrav.sources.limits import MAX_KEYS, MAX_NAME
from fedgrav.sources.schema import kinds, names
from fedgrav.sources.schema.column import Column
from fedgrav.sources.schema.housekeeping import Context, context_of, housekeeping
from fedgrav.sources.schema.kinds import TEXT, Kind, Revisions
from fedgrav.sources.schema.numbers import PLAIN, NumberFormat
from fedgrav.sources.schema.overrides import NO_COLUMN, Overrides, is_same_name
from fedgrav.sources.schema.times import COMPACT, read_time

TOO_MANY_KEYS = f"a device with more than the limit of {MAX_KEYS} keys"
BAD_NAME = f"a name that is empty, or over the limit of {MAX_NAME} characters"

Value = str | float

_NUMBER = NumberFormat()
# A fraction shows that a key is no such thing, though its first value was a whole number.
_WHOLE = frozenset({kinds.IDENTIFIER, kinds.ROW_NUMBER, kinds.LABEL, kinds.CALENDAR})
_MESSAGE_TIME = f"{names.TIME}|{names.FLOW_START}|{names.MESSAGE_TIME}"
_COMPACT = re.compile(COMPACT)
_LAST_LEVEL = re.compile(r"([^/]*)(/(state|value))?$")


class Values(NamedTuple):
    """The readings in a record, and how many were neither a number nor missing."""

    numbers: dict[str, float]
    text: dict[str, str]
    n_bad: int


@dataclass(slots=True)
class RecordKeys:
    """The kind of each key that has had a value, and the key that dates the device's records.

    `earlier` holds kinds from before an upgrade, which a key keeps if it is still a reading.
    `unrepeated` holds the values of each text key in which none has come twice yet.
    `order` is "dmy" or "mdy", once a date has shown it.
    `is_changed` is set whenever there is something new to store.
    """

    kinds: dict[str, Kind] = field(default_factory=dict)
    time_key: str | None = None
    order: str | None = None
    last_time: float = 0.0
    earlier: dict[str, Kind] = field(default_factory=dict)
    unrepeated: dict[str, set[str]] = field(default_factory=dict)
    is_changed: bool = False
    revisions: Revisions = field(default_factory=Revisions)

    def admit(self, record: Record, device: str, overrides: Overrides) -> None:
        """Give a kind to each new key whose value shows one. Raises ValueError past a limit."""
        new = [name for name in record if name not in self.kinds]
        if len(self.kinds) + len(new) > MAX_KEYS:
            raise ValueError(TOO_MANY_KEYS)
        for name in new:
            check_name(name)
        for name in new:
            if kind := _kind(name, record, device, overrides):
                is_reading = kind == TEXT or isinstance(kind, NumberFormat)
                self.kinds[name] = self.earlier.pop(name, kind) if is_reading else kind
                self.is_changed = True
                if kind == TEXT and not overrides.watches(name):
                    self.unrepeated[name] = set()
                if kind == kinds.TIME and _dates_better(name, record[name], self.time_key):
                    self.time_key = name

    def values(self, record: Record) -> Values:
        """The record's readings, by the kinds of its keys, which they may revise."""
        numbers: dict[str, float] = {}
        text: dict[str, str] = {}
        known, n_bad, misfits = self.kinds, 0, []
        for name, value in record.items():
            kind = known.get(name)
            if kind is _NUMBER and type(value) is float:
                numbers[name] = value
                continue
            if kind is _NUMBER and type(value) is int and -1e18 < value < 1e18:
                numbers[name] = float(value)
                continue
            if kind is None or (type(kind) is str and kind != TEXT):
                if not (type(value) is float and value % 1 > 0 and kind in _WHOLE):
                    continue
                kind = self._change(name, _NUMBER)
            number = _number(value, kind)
            if (number is None) != (kind == TEXT):
                misfits.append(name)
                kind = self._change(name, self.revisions.revised(kind, _column(name, value)))
                number = _number(value, kind)
            if kind != TEXT:
                numbers[name] = math.nan if number is None else number
                n_bad += number is None
            elif word := tidy(as_text(value)):
                text[name] = word
                if name in self.unrepeated:
                    self._note_word(name, word)
        if self.revisions:
            self.revisions.confirm(record.keys() - misfits)
        return Values(numbers, text, n_bad)

    def read_time(self, value: Value, order: str | None) -> tuple[float, float | None]:
        """A wall-clock time and its offset, as `read_times` gives them for a column.

        Until a date has shown whether the day or the month comes first, it is the one nearer to
        the device's last, or at first to the present.
        """
        text = as_text(value)
        if (not isinstance(value, str) or PLAIN.match(text)) and not _COMPACT.fullmatch(text):
            count = _number(value, _NUMBER) or 0.0
            units = (1, 1e3, 1e6, 1e9) if count > 0 else ()
            return next((count / unit for unit in units if count / unit < 1e11), math.nan), None
        wall, offset = read_time(text, order or self.order)
        if math.isnan(wall) and not order:
            both = {one: read_time(text, one)[0] for one in ("dmy", "mdy")}
            valid = {one: moment for one, moment in both.items() if math.isfinite(moment)}
            if len(valid) == 1:
                self.order, self.is_changed = next(iter(valid)), True
            near = self.last_time or time.time()
            wall = min(valid.values(), key=lambda moment: abs(moment - near), default=math.nan)
        self.last_time = self.last_time if math.isnan(wall) else wall
        return wall, offset

    def _note_word(self, name: str, word: str) -> None:
        seen = self.unrepeated.pop(name)
        if word not in seen and len(seen) + 1 >= kinds.VALUES_TO_BE_EVER_NEW:
            self._change(name, kinds.EVER_NEW)
        elif word not in seen:
            self.unrepeated[name] = seen | {word}

    def _change(self, name: str, kind: Kind) -> Kind:
        self.is_changed |= kind != self.kinds[name]
        self.kinds[name] = kind = shared(kind)
        return kind


def check_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME:
        raise ValueError(BAD_NAME)


def shared(kind: Kind) -> Kind:
    """The kind, as the one object that all plain numbers share, which is quick to test for."""
    return _NUMBER if kind == _NUMBER else kind


def as_text(value: Value) -> str:
    """The value as a file would hold it."""
    if isinstance(value, str):
        return value[:MAX_NAME]
    return str(value).lower().removesuffix(".0")[:MAX_NAME]


def find_key(record: Record, given: str | None) -> str | None:
    """The key that the user means by this name, if the record has it."""
    if not given or given in record or given.casefold() == NO_COLUMN:
        return given if given in record else None
    return next((name for name in record if is_same_name(name, given)), None)


def _kind(name: str, record: Record, device: str, overrides: Overrides) -> Kind | None:
    """The kind that a key's first value shows. A bare value also goes by its topic's name."""
    value, is_bare = record[name], len(record) == 1 and name == NAMELESS
    level = _LAST_LEVEL.search(device) if is_bare else None
    aliases = [name, level[1], device] if level else [name]
    if any(map(overrides.watches, aliases)):
        column = _column(name, value)
        return shared(kinds.reading_kind(column)) if column.values else None
    if any(map(overrides.ignores, aliases)):
        return kinds.ON_REQUEST
    if level:
        column = _column(level[1], value)
        if reason := housekeeping(column, _context(tuple(device.split("/")))):
            return reason
        if kinds.time_rank(column) > 1:
            return kinds.TIME
    return _natural_kind(name, _typical(value), _context(tuple(record)))


@lru_cache(maxsize=4096)
def _natural_kind(name: str, text: str, context: Context) -> Kind | None:
    column = Column(name, [text])
    if not column.values:
        return None
    return shared(kinds.why_left_out(column, context, is_timed=True) or kinds.reading_kind(column))


def _typical(value: Value) -> str:
    """A number to two digits, whole only if it was, so that like devices share one decision."""
    if isinstance(value, str) or not 1 < abs(value) < 1e15:
        return "0.5" if isinstance(value, float) and 0 < abs(value) < 1 else as_text(value)
    return as_text(float(f"{value:.2g}") // 1 + (0.5 if value % 1 else 0))


_context = lru_cache(maxsize=64)(context_of)


def _column(name: str, value: Value) -> Column:
    return Column(name, [as_text(value)])


def _dates_better(name: str, value: Value, present: str | None) -> bool:
    """Whether a key that holds a time should date the record, in place of the `present` one."""

    def rank(key: str) -> tuple[int, bool]:
        return -key.count("."), names.is_named(key, names.TIME)

    column = _column(name, value)
    is_date = kinds.time_rank(column) > 1 and column.spelt in (None, "datetime")
    return (
        is_date and column.is_named(_MESSAGE_TIME) and not (present and rank(present) >= rank(name))
    )


def _number(value: Value, kind: Kind) -> float | None:
    """The value as a number: NaN if it is missing, None if it is none."""
    if isinstance(value, str):
        return _parse(value[:MAX_NAME], kind if isinstance(kind, NumberFormat) else None)
    return float(value) if abs(value) < 1e308 or isinstance(value, float) else None


@lru_cache(maxsize=1024)
def _parse(text: str, spelling: NumberFormat | None) -> float | None:
    spelling = spelling or Column("", [text]).format
    return spelling.parse(text) if spelling else None
