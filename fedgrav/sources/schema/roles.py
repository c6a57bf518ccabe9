"""Which column is the time, the device and the label, and which are readings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fedgrav.sources.flows import ACTIVITY
from fedgrav.sources.schema import clues, names
from fedgrav.sources.schema.column import Column
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.times import DAY, Clock
from fedgrav.text import counted, listed, printable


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
    watch: Sequence[str] = ()
    timezone: str | None = None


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
    def plain_numbers(self) -> list[str]:
        """The readings that are written with a decimal point and no unit."""
        return [name for name, spelling in self.readings.items() if spelling == NumberFormat()]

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
                None if column.is_named(names.FLAG_BYTES) else column.format
            )

    def describe(self) -> list[str]:
        """A few short lines that say what was taken for what."""
        time = " + ".join(self.time) + (f" ({self.clock.order})" if self.clock.order else "")
        time += " (spreadsheet days)" if self.clock.tick == DAY else ""
        label = f"{self.label}, classes in {self.classes}" if self.classes else self.label
        device = "flow log, source" if self.flow else "device"
        taken = {"time": time, device: self.device, "label": label}
        kinds = {"numeric": self.numeric, "text": self.text}
        lines = ["; ".join(f"{role}: {printable(name or 'none')}" for role, name in taken.items())]
        lines += [
            f"{counted(len(own), f'{kind} reading')}: {listed(own)}"
            for kind, own in kinds.items()
            if own
        ]
        if self.ignored:
            reasons = [f"{name} ({reason})" for name, reason in self.ignored.items()]
            lines.append(f"ignored: {listed(reasons, 12)}")
        return lines
