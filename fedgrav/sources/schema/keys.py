"""Records to readings. Each key of each device keeps the role that its first value gave it."""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from fedgrav.features.labels import NORMAL_WORDS, label_key
from fedgrav.sources.formats.json_records import Record
from fedgrav.sources.readings import Reading
from fedgrav.sources.schema import names
from fedgrav.sources.schema.column import Column as Named
from fedgrav.sources.schema.kinds import _IP, _MAC, _STATES
from fedgrav.sources.schema.numbers import NumberFormat, is_placeholder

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
_DATING = f"{names.TIME}|{names.FLOW_START}"
_IDENTIFYING = "|".join(
    [names.SOURCE_PORT, names.SURE_DEVICE, names.LIKELY_DEVICE, names.SOME_PLACE]
)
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
    if not isinstance(value, str) or _PLAIN_NUMBER.fullmatch(value):
        number = _number(value) or 0.0
        return _role_of_number(name, 6.3e8 < number < 4.1e18, number % 1 == 0)
    if not math.isnan(_seconds(value)):
        return TIME if _role_of_number(name, True, True) == TIME else IGNORED
    key, text = Named(name, []), _as_text(value)
    is_label = key.is_named(names.OUTCOME) and label_key(text) in NORMAL_WORDS
    # A bare `pump` may be on or off, and `unit` degrees.
    is_thing = key.is_named(f"(?!unit$)({names.THINGS}|{names.PLACES})")
    is_thing &= label_key(text) not in _STATES
    is_when_or_where = re.fullmatch(f"{_IP}|{_MAC}", text) or _CLOCK.search(text)
    return IGNORED if is_label or is_thing or is_when_or_where or _is_a_name(key) else TEXT


@lru_cache(maxsize=4096)
def _role_of_number(name: str, may_be_date: bool, is_whole: bool) -> str:
    key = Named(name, [])
    if may_be_date and key.is_named(f"{_DATING}|last_seen|t|.*_at"):
        return TIME
    is_time = key.is_named(_DATING) or (may_be_date and key.is_named(names.TIME_LIKE))
    is_count = is_whole and (_is_a_name(key) or key.is_named(names.ROW_NUMBER))
    return IGNORED if is_time or is_count else NUMBER


def _is_a_name(key: Named) -> bool:
    """Whether a word or a whole number under this key is a label or an identifier."""
    is_id = key.is_named(names.ID) and not key.is_named(names.CODED_STATE)
    return is_id or key.is_named(f"{names.LABEL}|{_IDENTIFYING}")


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
