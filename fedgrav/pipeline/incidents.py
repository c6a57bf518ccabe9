"""Incidents, and the log that numbers them and makes one event of each change."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from fedgrav.detection.reasons import Reason
from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.hosts.traffic import Traffic
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import records
from fedgrav.pipeline.rows import BatchView, Sample
from fedgrav.storage.codec import stored_as

RECENT = 200  # closed incidents that can still be accepted or labelled
DECIDED = 1_000  # older ones that can still be undone, beside all that are `is_binding`
ACCEPT, LABEL, MUTE, RETIRE, UNDO = "accept", "label", "mute", "retire", "undo"
SEVERITIES = ("notice", "low", "medium", "high")
LASTING = 60  # alarms that make an incident a lasting one
LASTING_SECONDS, FEWEST_LASTING = 7_200, 8  # a duration after which fewer alarms do
SAMPLE_CELLS = 16_384  # of an incident's first alarmed rows, and a quarter as many of its latest
SAMPLE_ROWS = 1_024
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
    number: int = 0  # among a stream's excursions


@stored_as(records.BandRecord)
class Band(NamedTuple):
    """A reading's bounds when an incident first named it.

    Each row of `limits` (n_times, 3) is the low bound, the expected value and the high bound, from
    one of the `times` until the next.
    """

    column: str
    times: Array
    limits: Array


@stored_as(records.DecisionRecord)
@dataclass(frozen=True)
class Decision:
    """An operator's decision on the incident with this `number`, given at `time` in epoch seconds.

    `action` is ACCEPT, LABEL (as an `attack`), MUTE, RETIRE or UNDO. An UNDO stays on an incident
    only if what it undid was a routine.
    """

    action: str
    number: int
    attack: str = ""
    by: str = ""
    time: float | None = None


@stored_as(records.IncidentRecord)
@dataclass
class Incident:
    """A stretch in which one device, or one source of flows, was not as usual.

    `kind` is "anomaly", "silence" or "columns"; "routine", for what has recurred and is now learnt;
    or "burst" or "unsupported", for history that the rest of it, or like gateways, do not bear out.
    `start` and `end` are epoch seconds, or None for rows with no time; while it is open, `end` is
    as far as it has got. `alarms` counts its alarmed rows and `score` is their highest. `samples`
    holds the first and the latest of them, and `sides` the readings that were out of bounds.
    `traffic` is the evidence of an incident of flows.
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
    decision: Decision | None = None
    id: int = 0
    is_open: bool = True
    samples: tuple[Sample, ...] = field(default=(), compare=False, repr=False)
    owner: Owner = field(default=Owner(), repr=False)
    sides: tuple[tuple[str, float], ...] = field(default=(), repr=False)  # see `Reason.side`
    rank: int = field(default=0, compare=False, repr=False)  # the highest severity told
    timezone: str = field(default="", repr=False)
    bands: tuple[Band, ...] = field(default=(), compare=False, repr=False)
    accepted_at: int = field(default=0, repr=False)  # its detector's rows, when it became normal
    traffic: Traffic | None = field(default=None, repr=False)

    @classmethod
    def at(
        cls, kind: str, device: str, view: BatchView, row: int, reasons: tuple[Reason, ...] = ()
    ) -> "Incident":
        time, line = view.time(row), view.lines.item(row)
        return cls(kind, device, time, time, line, line, reasons)

    @property
    def severity(self) -> str:
        """An anomaly is "high" once it is both far off and lasting, and "low" while neither."""
        if self.score is None:
            return "notice" if self.kind in ("columns", "routine", "drift") else "medium"
        is_far = self.score >= FAR_SCORE or any(reason.excess >= FAR for reason in self.reasons)
        is_long = self.start is not None and (self.end or 0) - self.start >= LASTING_SECONDS
        is_lasting = self.alarms >= (FEWEST_LASTING if is_long else LASTING)
        return SEVERITIES[max(1 + is_far + is_lasting, self.rank)]

    @property
    def priority(self) -> float:
        """Higher is worse. Being open counts for two severities, and lasting two hours for one."""
        length = self.last_line - self.first_line
        if self.start is not None and self.end is not None:
            length = round(self.end - self.start)
        is_named = self.attack not in (None, UNKNOWN, NORMAL)
        steps = SEVERITIES.index(self.severity) + 2 * self.is_open + (length >= LASTING_SECONDS)
        return steps + (is_named + length / (abs(length) + LASTING_SECONDS)) / 2

    @property
    def is_of_host(self) -> bool:
        """Whether a host's own baseline raised it, and not the detector of single flows."""
        return self.traffic is not None and bool(self.traffic.behaviour)

    @property
    def is_labelled(self) -> bool:
        """Whether an operator, and not the classifier, gave `attack`."""
        return self.decision is not None and self.decision.action == LABEL

    @property
    def is_binding(self) -> bool:
        """Whether its decision changes a detector, and so is replayed when another is undone."""
        return self.decision is not None and self.decision.action in (ACCEPT, LABEL, UNDO)

    def begin_by(self, time: float | None, line: int) -> None:
        """Start no later than at this row."""
        if self.start is not None and time is not None:
            self.start = min(self.start, time)
        self.first_line = min(self.first_line, line)

    def keep(self, rows: Sample) -> None:
        """Add to the samples, unless they are labelled: to undo that, they must be the same."""
        if self.is_labelled:
            return
        most = min(SAMPLE_CELLS // max(len(rows.numeric) + len(rows.text), 1), SAMPLE_ROWS)
        if len(self.samples) == 2:
            self.samples = self.samples[0], Sample.join([self.samples[1], rows])[-most // 4 :]
        elif len(joined := Sample.join([*self.samples, rows])) > most:
            self.samples = joined[:most], joined[most:][-most // 4 :]
        else:
            self.samples = (joined,)

    def reach(self, view: BatchView, row: int) -> None:
        """Extend to one more row, which may be a late one."""
        self.last_line = view.lines.item(row)
        if (time := view.time(row)) is not None:
            self.start = time if self.start is None else min(self.start, time)
            self.end = time if self.end is None else max(self.end, time)


class Event(NamedTuple):
    """`change` is "opened", "updated" or "closed", and `incident` is a copy as of that moment."""

    change: str
    incident: Incident


@stored_as(records.IncidentLogRecord)
@dataclass
class IncidentLog:
    """The open incidents, by their keys, the latest closed ones, and older `decided` ones.

    `muted` has the decision by which a device is muted or retired, until it reports again.

    Devices are served one after another, so changes are put in the order of the rows that caused
    them before they are numbered. That makes events the same however rows are batched.
    """

    open: dict[IncidentKey, Incident] = field(default_factory=dict)
    recent: list[Incident] = field(default_factory=list)
    count: int = 0
    forgotten: dict[str, int] = field(default_factory=dict)  # closed before the recent, by class
    decided: list[Incident] = field(default_factory=list)
    muted: dict[str, Decision] = field(default_factory=dict)
    timezone: str = ""
    _changes: list[tuple[int, Incident, Event]] = field(default_factory=list, init=False)

    def begin(self, key: IncidentKey, incident: Incident, row: int) -> None:
        self.open[key], incident.owner, incident.timezone = incident, key.owner, self.timezone
        self._note("opened", incident, row)

    def update(self, incident: Incident, row: int, is_news: bool = False) -> bool:
        """Make an "updated" event if `is_news` or the severity has risen, and return if so."""
        if is_news := is_news or SEVERITIES.index(incident.severity) > incident.rank:
            self._note("updated", incident, row)
        return is_news

    def finish(self, key: IncidentKey, row: int) -> None:
        incident = self.open.pop(key)
        incident.is_open = False
        self._note("closed", incident, row)

    def close(self, incident: Incident) -> None:
        """Finish this incident, if it is open."""
        for key in [key for key, other in self.open.items() if other is incident]:
            self.finish(key, 0)

    def tell(self, key: IncidentKey, incident: Incident, row: int) -> None:
        """Open and close an incident that is already over."""
        self.begin(key, incident, row)
        self.finish(key, row)

    def events(self) -> list[Event]:
        """What has changed since the last call."""
        changes, self._changes, events = self._changes, [], []
        for _, incident, event in sorted(changes, key=lambda change: change[0]):
            if event.change == "opened":
                incident.id = self.count = self.count + 1
            elif event.change == "closed":
                self.recent.append(incident)
            event.incident.id = incident.id
            events.append(event)
        if len(self.recent) > RECENT:
            self._forget_oldest()
        return events

    def incidents(self) -> list[Incident]:
        """The open, the recent and the decided ones."""
        return [*self.open.values(), *self.recent, *self.decided]

    def is_retired(self, device: str) -> bool:
        return device in self.muted and self.muted[device].action == RETIRE

    def by_class(self) -> Counter[str]:
        """How many incidents there have been, by the attack's name or else by their kind."""
        return self._tally(self.incidents())

    def _forget_oldest(self) -> None:
        """Keep the RECENT, the last DECIDED that can be undone, and all that a detector obeys."""
        older, self.recent, gone = self.recent[:-RECENT], self.recent[-RECENT:], list[Incident]()
        for one in older:
            (self.decided if one.decision or one.kind == "routine" else gone).append(one)
        if len(self.decided) > DECIDED:
            oldest, latest = self.decided[:-DECIDED], self.decided[-DECIDED:]
            gone += [one for one in oldest if not one.is_binding]
            self.decided = [one for one in oldest if one.is_binding] + latest
        self.forgotten = dict(self._tally(gone))

    def _note(self, change: str, incident: Incident, row: int) -> None:
        incident.rank = SEVERITIES.index(incident.severity)
        self._changes.append((row, incident, Event(change, copy(incident))))

    def _tally(self, incidents: list[Incident]) -> Counter[str]:
        return Counter(self.forgotten) + Counter(one.attack or one.kind for one in incidents)

    def find(self, number: int) -> Incident:
        for incident in self.incidents():
            if incident.id == number:
                return incident
        raise ValueError(f"no incident {number} is open or among the last {RECENT} that closed")
