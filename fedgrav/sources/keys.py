"""Records to readings. Each key of each device keeps the role that its first value gave it."""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

import pyarrow as pa

from fedgrav.sources import clues
from fedgrav.sources.column import Column
from fedgrav.sources.numbers import NumberFormat, is_placeholder
from fedgrav.sources.readings import Reading
from fedgrav.sources.records import Record

NUMBER, TEXT, TIME, IGNORED = "number", "text", "time", "ignored"
MAX_KEYS = 512
MAX_NAME = 256  # characters in the name of a device or a key; text values are cut to it
TOO_MANY_KEYS = f"a device with more than the limit of {MAX_KEYS} keys"
BAD_NAME = f"a name that is empty, or over the limit of {MAX_NAME} characters"
NO_READING = "a record with no reading in it"

# Zigbee2MQTT's and Tasmota's running totals and bookkeeping, which only ever rise.
_BOOKKEEPING = re.compile(
    r"(?i:uptime.*)|update(_available|\..*)?|energy|elapsed|MqttCount|Wifi\.LinkCount"
    r"|ENERGY\.(Total|Today|Yesterday|Period)(\.\d+)?"
)
_EPOCH = 1.7e9  # stands for any date
_CLOCK = re.compile(r"\d:\d\d")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def to_reading(
    device: str, time: float, record: Record, roles: dict[str, str], ignore: Sequence[str] = ()
) -> tuple[Reading, int]:
    """The reading, and how many of its values were bad. New keys are added to `roles`."""
    if len(record) > MAX_KEYS:
        raise ValueError(TOO_MANY_KEYS)
    numbers, text, n_bad = {}, {}, 0
    for name, value in record.items():
        role = roles.get(name) or _admit(name, value, roles, ignore)
        if role == NUMBER:
            if (number := value if type(value) is float else _number(value)) is None:
                n_bad += 1
            else:
                numbers[name] = number
        elif role == TEXT:
            text[name] = _as_text(value)
        elif role == TIME and math.isnan(time):
            time = _seconds(value)
            n_bad += math.isnan(time)
    if not (numbers or text):
        raise ValueError(NO_READING)
    return Reading(device, time, numbers, text), n_bad


def check_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME:
        raise ValueError(BAD_NAME)


def _admit(name: str, value: str | float, roles: dict[str, str], ignore: Sequence[str]) -> str:
    check_name(name)
    if len(roles) >= MAX_KEYS:
        raise ValueError(TOO_MANY_KEYS)
    if isinstance(value, str) and is_placeholder(value):
        return IGNORED  # for now
    is_ignored = name in ignore or _BOOKKEEPING.fullmatch(name)
    roles[name] = IGNORED if is_ignored else _first_role(name, value)
    return roles[name]


def _first_role(name: str, value: str | float) -> str:
    """Values are judged by stand-ins, so that devices of one kind are judged once."""
    if not isinstance(value, str) or _PLAIN_NUMBER.fullmatch(value):
        number = _number(value) or 0.0
        return _role(name, _EPOCH if 6.3e8 < number < 4.1e18 else 2.0 if number % 1 == 0 else 2.5)
    if not math.isnan(_seconds(value)):
        return TIME if _role(name, _EPOCH) == TIME else IGNORED
    return IGNORED if _CLOCK.search(value[:MAX_NAME]) else _role(name, _as_text(value))


@lru_cache(maxsize=4096)
def _role(name: str, value: str | float) -> str:
    column = Column(name, pa.array([value]))
    column.spelt = None  # that is settled, and finding it out is slow
    rank = clues.time_rank(column)
    if value == _EPOCH and (rank >= 3 or (rank and column.is_named("last_seen|t|.*_at"))):
        return TIME
    if clues.is_label(column, alone=False) or clues.why_not_a_reading(column, None):
        return IGNORED
    return TEXT if isinstance(value, str) else NUMBER


def _number(value: str | float) -> float | None:
    try:
        return NumberFormat().parse(value) if isinstance(value, str) else float(value)
    except OverflowError:
        return None


def _as_text(value: str | float) -> str:
    return str(value)[:MAX_NAME]


def _seconds(value: str | float) -> float:
    """Epoch seconds, or NaN. A time with no offset, as Tasmota writes it, is local."""
    try:
        if isinstance(value, str) and not _PLAIN_NUMBER.fullmatch(value):
            return datetime.fromisoformat(value).timestamp()
    except (ValueError, OverflowError):
        return math.nan
    count = _number(value) or 0.0
    while 1e11 <= count < 1e20:  # milli-, micro- or nanoseconds
        count /= 1000
    return count if 0 < count < 1e11 else math.nan
