"""The kind of one column or key, from its name and its values. Files and messages share this."""

import re
from collections.abc import Collection

import numpy as np

from fedgrav.features.labels import NORMAL_WORDS
from fedgrav.sources.schema import names
from fedgrav.sources.schema.column import Column
from fedgrav.sources.schema.housekeeping import Context, housekeeping
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.times import epoch_seconds

# How a numeric reading is written, TEXT, or the reason for which the column is left out.
Kind = NumberFormat | str

TEXT, TIME, LABEL, IDENTIFIER, CALENDAR = "text", "time", "label", "identifier", "calendar"
ADDRESS, ROW_NUMBER, ON_REQUEST = "address", "row number", "on request"
UNREADABLE_TIME, EVER_NEW = "a time that cannot be read", "different in every row"
VALUES_TO_BE_EVER_NEW = 50

_IP = r"\d{1,3}(\.\d{1,3}){3}(:\d+)?|[0-9a-fA-F]*:[0-9a-fA-F:]*:[0-9a-fA-F.]*(%\w+)?"
_DOMAIN_OR_NETWORK = rf"([\w-]+\.)+[a-z]{{2,}}\.?|({_IP})/\d{{1,3}}"
_MAC = r"([0-9a-fA-F]{2}[:-]){5,7}[0-9a-fA-F]{2}"
_UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_BASE64 = r"([\w+/]{4})*([\w+/]{4}|[\w+/]{3}=|[\w+/]{2}==)"
_NOT_A_WORD = r"(?=.*[\d+/=]|.*[A-Z].*[A-Z])"
_STATES = frozenset({"on", "off", "open", "closed", "running", "stopped", "idle", "ok", "0", "1"})
_DAYS = r"(?i)(mon|tues|wednes|thurs|fri|satur|sun|week)day|weekend"

# So many values in a row, and not all the same, overturn a reading's kind.
_NUMBERS_TO_REVISE, _WORDS_TO_REVISE = 5, 50


def reading_kind(column: Column) -> Kind:
    """The kind of a column that is to be a reading."""
    return TEXT if column.is_named(names.FLAG_BYTES) else column.format or TEXT


def why_left_out(column: Column, context: Context | None, is_timed: bool) -> str | None:
    """What the column is, if it is no reading. With no `context`, nothing is housekeeping."""
    if is_label(column):
        return LABEL
    if time_rank(column):
        return TIME
    if context is not None and (reason := housekeeping(column, context)):
        return reason
    if is_address(column) or (context is None and _names_a_server(column)):
        return ADDRESS
    if is_unreadable_time(column):
        return UNREADABLE_TIME
    if (
        column.is_named(names.FLOW_SOURCE_PORT if context is None else names.SOURCE_PORT)
        and column.is_discrete
    ):
        return "source port"
    is_exporter = context is None and column.is_named(names.EXPORTER)
    if device_rank(column) or _is_identifier(column) or is_exporter:
        return IDENTIFIER
    if _is_row_number(column):
        return ROW_NUMBER
    if is_timed and _is_calendar(column):
        return CALENDAR
    return "encoded bytes" if _is_encoded(column) else None


class Revisions:
    """Notices a text reading that has turned to numbers, or a numeric one that has turned to words.

    One word, however often it comes, is a sensor out of order and leaves a number a number.
    """

    def __init__(self) -> None:
        self._misfits: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._misfits)

    def revised(self, kind: Kind, latest: Column) -> Kind:
        """The kind of a reading, given its next values."""
        if not latest.values:
            return kind
        if (reading_kind(latest) == TEXT) == (kind == TEXT):
            self._misfits.pop(latest.name, None)
            return kind
        needed = _NUMBERS_TO_REVISE if kind == TEXT else _WORDS_TO_REVISE
        run = self._misfits.pop(latest.name, [])[-needed:] + latest.values
        if len(run) >= needed and len(set(run)) > 1:
            return reading_kind(Column(latest.name, run, latest.decimal))
        self._misfits[latest.name] = run
        return kind

    def confirm(self, fitting: Collection[str]) -> None:
        """Note that these readings have just had values of their own kind."""
        self._misfits = {name: run for name, run in self._misfits.items() if name not in fitting}


def is_address(column: Column) -> bool:
    # In a file with decimal commas, 1.234.567.890 may well be a count.
    if column.format and column.decimal == ",":
        return False
    return column.mostly(f"{_IP}|{_MAC}") and not column.spelt


def time_rank(column: Column) -> int:
    """How surely this is the time of each row: 0 for no time, 1 for elapsed time, and up to 4."""
    if column.spelt:
        # Written like a clock, but a length of time.
        if column.spelt == "clock" and not column.is_named(names.TIME) and not _rises(column):
            return 0
    elif not _is_epoch(column):
        return 1 if _is_elapsed(column) else 0
    return 4 if column.is_named(names.FLOW_START) else 3 if column.is_named(names.TIME) else 2


def is_unreadable_time(column: Column) -> bool:
    """Whether it looks like a time, by its name or its values, in a spelling that is not known."""
    if not column.is_text or column.spelt:
        return False
    is_named = column.is_named(f"{names.TIME}|.*(date|stamp).*") and column.mostly(r".*\d\d.*")
    return is_named or column.mostly(r"\d{1,4}([-/])\w{1,3}\1\d{2,4}\D.*\d.*")


def device_rank(column: Column) -> int:
    """How surely its name and values say that this names a device, from 0 to 4."""
    if not column.values or not column.is_discrete:
        return 0
    if column.is_named(names.SURE_DEVICE):
        return 4
    if column.is_named(names.LIKELY_DEVICE):
        return 3
    # A bare `pump` may be on or off, `sensor` a value, and `unit` degrees.
    is_name = column.is_named(f"{names.THINGS}|{names.PLACES}") and column.is_text
    is_unit = column.is_named("unit") and not column.mostly(r".*\d")
    if is_name and not column.keys & _STATES and not is_unit:
        return 1 if column.is_named(names.PLACES) else 2
    if column.is_named(names.SOME_PLACE):
        return 1
    return int(column.is_named("id|ip(_addr(ess)?)?") and column.variety <= 0.1)


def naming_keys(keys: Collection[str]) -> list[str]:
    """The keys that together name a sensor in a record of Telegraf or of rtl_433, or none."""
    if "name" in keys and any(key.startswith("fields.") for key in keys):
        return ["name", *sorted(key for key in keys if key.startswith("tags."))]
    if "model" in keys and "time" in keys and ("id" in keys or "channel" in keys):
        return [key for key in ("model", "channel", "id") if key in keys]
    return []


def is_label(column: Column, has_header: bool = True) -> bool:
    """Whether it is a label. In a file with no header, only the values can say."""
    if column.is_named(names.LABEL) and not device_rank(column):
        return column.is_text or (column.is_discrete and len(column.keys) <= 50)
    if not has_header or column.is_named(names.OUTCOME):
        binary = bool(column.values) and column.keys <= {"0", "1"}
        return bool(column.is_text and column.keys & NORMAL_WORDS) or (binary and has_header)
    return False


def label_rank(column: Column) -> int:
    """Which of several labels says whether a row is normal."""
    if column.is_named("change_?point|alerted"):
        return 0
    return 3 if column.is_named("labels?") else 2 if column.is_named(names.VERDICT) else 1


def _is_epoch(column: Column) -> bool:
    if not column.is_named(names.TIME_LIKE) or not len(column.finite):
        return False
    seconds = np.sort(epoch_seconds(column.finite))
    # From 1990 to 2100, and close together, which long durations in microseconds are not.
    low, high = seconds[len(seconds) // 5], seconds[len(seconds) * 4 // 5]
    return bool(6.3e8 < low <= high < 4.1e9 and (column.is_named(names.TIME) or high - low < 1e8))


def _is_elapsed(column: Column) -> bool:
    """A plain `time` may be a duration, and `t` a temperature: a clock is one that rises."""
    is_named = column.is_named(f"{names.TIME}|{names.FLOW_START}|t|seconds|millis")
    if not is_named or not len(column.finite):
        return False
    steps = np.diff(column.finite)
    if column.is_named("t|seconds|millis"):
        return bool(len(steps) > 1 and (steps < 0).mean() < 0.01 and (steps > 0).any())
    rises = bool((steps < 0).sum() <= len(steps) / 5)
    return rises or not column.is_named("time|elapsed(_.*)?|time_.*")


def _rises(column: Column) -> bool:
    return sum(map(str.__le__, column.values, column.values[1:])) >= 0.8 * (len(column.values) - 1)


def _names_a_server(column: Column) -> bool:
    """Or a network. In a flow log that would reach the fleet, if only as a hash."""
    return column.is_named(names.SERVER_NAME) or column.mostly(_DOMAIN_OR_NETWORK)


def _is_identifier(column: Column) -> bool:
    is_named = column.is_named(names.ID) and not column.is_named(names.CODED_STATE)
    return (is_named and column.is_discrete) or column.mostly(_UUID)


def _is_row_number(column: Column) -> bool:
    if not (column.is_named(names.ROW_NUMBER) and column.format and column.is_discrete):
        return False
    return column.variety > 0.9 or (np.diff(column.numbers) >= 0).mean() > 0.9


def _is_calendar(column: Column) -> bool:
    if not column.is_named(names.CALENDAR):
        return column.mostly(_DAYS)
    largest = 2100 if column.is_named("year|yr|jahr") else 366
    return column.is_discrete and bool(((column.finite >= 0) & (column.finite <= largest)).all())


def _is_encoded(column: Column) -> bool:
    """Whether it holds bytes in base64 or hexadecimal, where a name or the padding shows that."""
    if column.is_named(r"(.*_)?(payload|raw|bytes|hex|base_?64)(_(raw|hex))?|data"):
        is_state = bool(column.keys & _STATES)
        return column.is_text and not is_state and column.mostly(rf"{_NOT_A_WORD}[\w+/]{{4,}}=*")
    return column.mostly(rf"(?=.*=$){_BASE64}") and bool(re.search("[A-Z]", column.values[0]))
