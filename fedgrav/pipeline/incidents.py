"""Incidents, and the log that numbers them and tells of each opening and closing once."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from fedgrav.pipeline import records
from fedgrav.pipeline.reasons import Reason
from fedgrav.pipeline.rows import BatchView, Sample
from fedgrav.storage.codec import stored_as

RECENT = 200  # closed incidents that can still be accepted or labelled
SEVERITIES = ("notice", "low", "medium", "high")
LASTING = 60  # alarms
FAR = 1.0  # widths of the usual range, beyond its ends
FAR_SCORE = 0.75  # three times the surprise that alarms


@stored_as(records.OwnerRecord)
class Owner(NamedTuple):
    """Which monitor raised an incident: its place among a device's, or among the flow log's."""

    is_flow_log: bool = False
    monitor: int = 0


@stored_as(records.IncidentKeyRecord)
class IncidentKey(NamedTuple):
    """At most one incident is open for each key."""

    topic: str
    device: str
    owner: Owner = Owner()


@stored_as(records.IncidentRecord)
@dataclass
class Incident:
    """A stretch in which one device, or one source of flows, was not as usual.

    `kind` is "anomaly", "silence", "drift", "columns" or "unsupported", for history that no like
    gateway has. `start` and `end` are epoch seconds, or
    None for rows with no time; while it is open, `end` is as far as it has got. `alarms` counts
    its alarmed rows and `score` is their highest. `samples` holds the first and the latest of them.
    """

    kind: str
    device: str
    start: float | None
    end: float | None
    first_line: int
    last_line: int
    reasons: tuple[Reason, ...] = ()
    alarms: int = 0
    score: float | None = None
    attack: str | None = None  # None until the fleet has a classifier
    is_labelled: bool = False  # an operator, not the classifier, gave `attack`
    id: int = 0
    is_open: bool = True
    samples: tuple[Sample, ...] = field(default=(), compare=False, repr=False)
    owner: Owner = field(default=Owner(), repr=False)

    @classmethod
    def at(
        cls, kind: str, device: str, view: BatchView, row: int, reasons: tuple[Reason, ...] = ()
    ) -> "Incident":
        time, line = view.time(row), view.lines.item(row)
        return cls(kind, device, time, time, line, line, reasons)

    @property
    def severity(self) -> str:
        """An anomaly is "high" if it is both far off and lasting, and "low" if it is neither."""
        if self.score is None:
            return "medium" if self.kind in ("silence", "unsupported") else "notice"
        is_far = self.score >= FAR_SCORE or any(reason.excess >= FAR for reason in self.reasons)
        return SEVERITIES[1 + is_far + (self.alarms >= LASTING)]

    def reach(self, view: BatchView, row: int) -> None:
        """Extend to one more row, which may be a late one."""
        self.last_line = view.lines.item(row)
        if (time := view.time(row)) is not None:
            self.start = time if self.start is None else min(self.start, time)
            self.end = time if self.end is None else max(self.end, time)


class Event(NamedTuple):
    """`change` is "opened" or "closed", and `incident` is a copy as of that moment."""

    change: str
    incident: Incident


@stored_as(records.IncidentLogRecord)
@dataclass
class IncidentLog:
    """The open incidents, by their keys, and the latest closed ones.

    Devices are served one after another, so changes are put in the order of the rows that caused
    them before they are numbered. That makes events the same however rows are batched.
    """

    open: dict[IncidentKey, Incident] = field(default_factory=dict)
    recent: list[Incident] = field(default_factory=list)
    count: int = 0
    forgotten: dict[str, int] = field(default_factory=dict)  # closed before the recent, by class
    _changes: list[tuple[int, Incident, Incident]] = field(default_factory=list, init=False)

    def begin(self, key: IncidentKey, incident: Incident, row: int) -> None:
        self.open[key], incident.owner = incident, key.owner
        self._changes.append((row, incident, copy(incident)))

    def finish(self, key: IncidentKey, row: int) -> None:
        incident = self.open.pop(key)
        incident.is_open = False
        self._changes.append((row, incident, copy(incident)))

    def events(self) -> list[Event]:
        """What has changed since the last call."""
        changes, self._changes, events = self._changes, [], []
        for _, incident, as_then in sorted(changes, key=lambda change: change[0]):
            if as_then.is_open:
                incident.id = self.count = self.count + 1
            else:
                self.recent.append(incident)
            as_then.id = incident.id
            events.append(Event("opened" if as_then.is_open else "closed", as_then))
        if len(self.recent) > RECENT:
            self.forgotten = dict(self._tally(self.recent[:-RECENT]))
            del self.recent[:-RECENT]
        return events

    def by_class(self) -> Counter[str]:
        """How many incidents there have been, by the attack's name or else by their kind."""
        return self._tally([*self.open.values(), *self.recent])

    def _tally(self, incidents: list[Incident]) -> Counter[str]:
        return Counter(self.forgotten) + Counter(one.attack or one.kind for one in incidents)

    def find(self, number: int) -> Incident:
        for incident in (*self.open.values(), *self.recent):
            if incident.id == number:
                return incident
        raise ValueError(f"no incident {number} is open or among the last {RECENT} that closed")
