"""Which column is the time, the device and the label, and which are readings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fedgrav.sources import clues
from fedgrav.sources.column import Column
from fedgrav.sources.flows import ACTIVITY
from fedgrav.sources.numbers import NumberFormat
from fedgrav.sources.problems import counted, listed, printable
from fedgrav.sources.text import label_key, tidy
from fedgrav.sources.times import Clock

NO_COLUMN = "none"
_ON_REQUEST = "on request"


@dataclass(frozen=True)
class Overrides:
    """What the user says of the columns, in place of what would be recognised.

    `time`, `device` and `label` may be "none". `time` may end in ":dmy" or ":mdy" to say how
    dates are written. `node` is the column that names each row's gateway.
    """

    time: str | None = None
    device: str | None = None
    label: str | None = None
    normal: str | None = None
    ignore: Sequence[str] = ()
    node: str | None = None


class Flow(NamedTuple):
    """The columns that say where a flow went."""

    source: str
    destination: str
    port: str | None


@dataclass
class Roles:
    """What each column was taken for. One that has had no value yet joins when it gets one."""

    time: tuple[str, ...] = ()  # one column, or a date and a time of day
    clock: Clock = field(default_factory=Clock)
    device: str | None = None
    node: str | None = None
    label: str | None = None
    classes: str | None = None  # names the class of the rows that `label` says are not normal
    flow: Flow | None = None
    readings: dict[str, NumberFormat | None] = field(default_factory=dict)  # None for text
    ignored: dict[str, str] = field(default_factory=dict)  # with the reason

    @property
    def numeric(self) -> list[str]:
        own = [name for name, spelling in self.readings.items() if spelling]
        return [*own, *ACTIVITY] if self.flow and self.time else own

    @property
    def text(self) -> list[str]:
        return [name for name, spelling in self.readings.items() if not spelling]

    @property
    def is_flow_log(self) -> bool:
        return self.flow is not None

    @property
    def timed(self) -> bool:
        """Whether rows are readings of devices in time, rather than independent of each other."""
        return bool(self.time) and not self.is_flow_log

    def knows(self, name: str) -> bool:
        special = (*self.time, self.device, self.node, self.label, self.classes)
        return name in self.readings or name in self.ignored or name in special

    def admit(self, column: Column, device: Column | None = None) -> None:
        """Take a column that has no special role as a reading, or ignore it."""
        if not column.values:
            return
        if clues.is_label(column, alone=False):
            self.ignored[column.name] = "label"
        elif reason := clues.why_not_a_reading(column, device):
            self.ignored[column.name] = reason
        else:
            self.readings[column.name] = (
                None if column.is_named(clues.FLAG_BYTES) else column.format
            )

    def describe(self) -> list[str]:
        """A few short lines that say what was taken for what."""
        time = " + ".join(self.time) + (f" ({self.clock.order})" if self.clock.order else "")
        time += " (spreadsheet days)" if self.clock.spreadsheet_days else ""
        label = f"{self.label}, classes in {self.classes}" if self.classes else self.label
        device = "flow log, source" if self.flow else "device"
        taken = {"time": time, device: self.device, "label": label}
        kinds = {"numeric": self.numeric, "text": self.text}
        lines = ["; ".join(f"{role}: {printable(name or 'none')}" for role, name in taken.items())]
        lines += [
            f"{counted(len(names), f'{kind} reading')}: {listed(names)}"
            for kind, names in kinds.items()
            if names
        ]
        if self.ignored:
            reasons = [f"{name} ({reason})" for name, reason in self.ignored.items()]
            lines.append(f"ignored: {listed(reasons, 12)}")
        return lines


def recognise(
    columns: list[Column], overrides: Overrides, has_header: bool, like: Roles | None = None
) -> Roles:
    """The roles of a file's columns. Those that `like` also has keep the kind they have there."""
    roles = Roles()
    time, _, order = (overrides.time or "").rpartition(":")
    if order not in ("dmy", "mdy"):
        time, order = overrides.time or "", ""
    lenient = like is not None
    for name in overrides.ignore:
        roles.ignored |= {column.name: _ON_REQUEST for column in _named(columns, name, lenient)}
    chosen = {
        "time": _named(columns, time),
        "device": _named(columns, overrides.device),
        "label": _named(columns, overrides.label, lenient),
        "node": _named(columns, overrides.node),
    }
    roles.node = next((column.name for column in chosen["node"]), None)
    if like:
        roles.readings = {c.name: like.readings[c.name] for c in columns if c.name in like.readings}
    spoken_for = [*chosen["time"], *chosen["device"], *chosen["label"]]
    free = [c for c in columns if c not in spoken_for and not roles.knows(c.name)]

    _take_flow(roles, columns)
    labels = [column for column in free if clues.is_label(column, alone=not has_header)]
    _take_labels(roles, chosen["label"] if overrides.label else labels, free, overrides.normal)
    roles.ignored |= {column.name: "label" for column in labels if not roles.knows(column.name)}
    free = [column for column in free if not roles.knows(column.name)]
    times = chosen["time"] if time else _find_time(free)
    devices = chosen["device"] if overrides.device else _find_device(roles, free, times)
    if times and not time and not roles.flow and clues.numbers_rounds(times[0], devices):
        # Rows that are in no order make no streams, so a mere `id` names no device.
        times, devices = [], [d for d in devices if overrides.device or clues.device_rank(d) > 1]
    roles.device = devices[0].name if devices else None
    _take_time(roles, times, order or (like.clock.order if like else None))
    for column in free:
        if not roles.knows(column.name):
            roles.admit(column, devices[0] if devices else None)
    return roles


def _named(columns: list[Column], name: str | None, lenient: bool = False) -> list[Column]:
    """The column that the user means, as a list that is empty if they mean none."""
    if not name:
        return []
    found = [column for column in columns if column.name == name] or [
        column for column in columns if column.name.casefold() == tidy(name).casefold()
    ]
    if not found and not lenient and name.casefold() != NO_COLUMN:
        names = listed([column.name for column in columns], 20)
        raise ValueError(f"there is no column {name!r}; the columns are {names}")
    return found[:1]


def _best(columns: Iterable[Column], rank: Callable[[Column], float]) -> list[Column]:
    """The first column of the highest rank, if any ranks above 0."""
    best = max(columns, key=rank, default=None)
    return [best] if best and rank(best) else []


def _take_flow(roles: Roles, columns: list[Column]) -> None:
    source, destination = (
        next((c.name for c in columns if c.is_named(end) and clues.is_address(c)), None)
        for end in (clues.SOURCE, clues.DESTINATION)
    )
    if source and destination:
        port = next((c.name for c in columns if c.is_named(clues.DESTINATION_PORT)), None)
        roles.flow = Flow(source, destination, port)


def _take_labels(
    roles: Roles, labels: list[Column], free: list[Column], normal: str | None
) -> None:
    def rank(column: Column) -> int:
        return clues.label_rank(column) + 4 * bool(normal and label_key(normal) in column.keys)

    found = _best(labels, rank) if all(label in free for label in labels) else labels
    if not found:
        return
    label = found[0]
    roles.label = label.name
    echoes = [c for c in free if c is not label and clues.repeats_label(c, label)]
    others = [c for c in labels + echoes if c is not label and not c.format and rank(c)]
    roles.classes = others[0].name if others and label in free else None
    roles.ignored |= {column.name: "label" for column in echoes if not roles.knows(column.name)}


def _find_time(columns: list[Column]) -> list[Column]:
    best = _best(columns, clues.time_rank)
    if best and best[0].spelt in ("date", "clock"):
        dates, clocks, both = (
            _best((column for column in columns if column.spelt == kind), clues.time_rank)
            for kind in ("date", "clock", "datetime")
        )
        return dates + clocks if dates and clocks else both or best
    return best


def _take_time(roles: Roles, times: list[Column], order: str | None) -> None:
    roles.time = tuple(column.name for column in times)
    if times and not times[0].spelt and times[0].values:
        if not times[0].format:
            raise ValueError(f"{times[0].values[0]!r} in {times[0].name!r} is not a known time")
        days = not roles.flow and clues.is_spreadsheet_days(times[0])
        roles.clock = Clock(times[0].format, days)
    roles.clock.order = order


def _find_device(roles: Roles, columns: list[Column], times: list[Column]) -> list[Column]:
    if roles.flow:
        return [column for column in columns if column.name == roles.flow.source]

    def rank(column: Column) -> float:
        by_name = clues.device_rank(column)
        splits = bool(times) and column not in times and clues.tells_rows_apart(column, times[-1])
        if not (by_name or splits or clues.is_address(column)):
            return 0
        # What is new in nearly every row names a message or a product, whatever it is called.
        if by_name < 4 and len(column.text) >= 50 and column.variety > 0.9:
            return 0
        return 5 * splits + by_name

    return _best(columns, rank)
