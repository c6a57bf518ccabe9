"""Which columns of a table are the time, the device and the label, and which are readings."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fedgrav.sources.flows import ACTIVITY
from fedgrav.sources.schema.kinds import TEXT, UNREADABLE_TIME, Kind
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.times import TimeFormat
from fedgrav.text import counted, listed, printable
from fedgrav.units import DAY


class Flow(NamedTuple):
    """The columns that say where a flow went."""

    source: str
    destination: str
    port: str | None


class Long(NamedTuple):
    """The columns of a long table, in which a row holds one value and the name of its reading.

    If `metric` is the device's own column, each device is one series.
    """

    metric: str
    value: str


@dataclass
class Roles:
    """What each column was taken for. One that has had no value yet joins when it gets one."""

    time: tuple[str, ...] = ()  # one column, a date and a time of day, or a year, a month, ...
    time_format: TimeFormat = field(default_factory=TimeFormat)
    device: str | None = None
    device_parts: tuple[str, ...] = ()  # further columns of a device's name
    node: str | None = None
    label: str | None = None
    classes: str | None = None  # names the class of the rows that `label` says are not normal
    flow: Flow | None = None
    long: Long | None = None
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
    def plain_numbers(self) -> list[str]:
        """The columns of readings that are written with a decimal point and no unit."""
        plain = (name for name, spelling in self.readings.items() if spelling == NumberFormat())
        return [] if self.long else list(plain)

    @property
    def device_columns(self) -> tuple[str, ...]:
        return (self.device, *self.device_parts) if self.device else ()

    @property
    def is_flow_log(self) -> bool:
        return self.flow is not None

    @property
    def timed(self) -> bool:
        """Whether rows are readings of devices in time, rather than independent of each other."""
        return bool(self.time) and not self.is_flow_log

    def knows(self, name: str) -> bool:
        special = (*self.time, *self.device_columns, self.node, self.label, self.classes)
        return name in self.readings or name in self.ignored or name in special + (self.long or ())

    def assign(self, name: str, kind: Kind) -> None:
        """Make the column a reading of this kind, or leave it out for this reason."""
        if isinstance(kind, NumberFormat) or kind == TEXT:
            self.readings[name] = kind if isinstance(kind, NumberFormat) else None
        else:
            self.ignored[name] = kind

    def describe(self) -> list[str]:
        """A few short lines that say what was taken for what."""
        order = self.time_format.order
        time = " + ".join(self.time) + (f" ({order})" if order else "")
        time += " (spreadsheet days)" if self.time_format.tick == DAY else ""
        label = f"{self.label}, classes in {self.classes}" if self.classes else self.label
        device = "flow log, source" if self.flow else "device"
        taken = {"time": time, device: " + ".join(self.device_columns), "label": label}
        if self.long:
            taken["long table"] = f"{self.long.value} by {self.long.metric}"
        kinds = {"numeric": self.numeric, "text": self.text}
        lines = ["; ".join(f"{role}: {printable(name or 'none')}" for role, name in taken.items())]
        lines += [
            f"{counted(len(own), f'{kind} reading')}: {listed(own)}"
            for kind, own in kinds.items()
            if own
        ]
        if self.ignored:
            reasons = [f"{name} ({reason})" for name, reason in self.ignored.items()]
            lines.append(f"ignored: {listed(reasons, 24)}")
        unread = [name for name, reason in self.ignored.items() if reason == UNREADABLE_TIME]
        if unread and not self.time:
            lines.append(
                f"warning: {listed(unread)} looks like a time that cannot be read, so rows count"
                " as independent; write times like 2024-01-31 14:05:00"
            )
        return lines
