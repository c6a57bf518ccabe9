"""All that the gateway has learnt, and the steps by which it changes."""

from collections import Counter
from dataclasses import dataclass, field, replace

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import Summary
from fedgrav.gateway.health import log
from fedgrav.pipeline import Event, Incident, Pipeline, Settings
from fedgrav.sources.readings import Rows

FAILED = "an error in fedgrav; see the log"


@dataclass(frozen=True)
class Step:
    """One entry of the journal. Taking the same steps again leads to the same state."""

    now: float
    settings: Settings | None = None
    resume: bool = False
    readings: tuple[Rows, ...] = ()
    flows: tuple[Rows, ...] = ()
    tick: bool = False
    accept: int | None = None
    label: tuple[int, str] | None = None
    model: FleetModel | None = None

    @property
    def is_for_all(self) -> bool:
        """Whether it may change devices other than those of its readings. A tick changes none."""
        return any([self.settings, self.resume, self.accept is not None, self.label, self.model])


@dataclass
class Result:
    """`scores` is by line. `incident` is the one that was accepted or labelled."""

    scores: dict[int, float] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    refused: Counter[str] = field(default_factory=Counter)
    incident: Incident | None = None
    summary: Summary | None = None
    error: str | None = None


@dataclass
class Brain:
    """A pipeline for devices and one for flows, with one ledger and one voice in the fleet."""

    sensors: Pipeline = field(default_factory=Pipeline)
    flows: Pipeline = field(default_factory=Pipeline)

    def __post_init__(self) -> None:
        self.flows.ledger, self.flows.member = self.sensors.ledger, self.sensors.member
        self._settle(self.sensors.settings)

    def take(self, step: Step) -> Result:
        """It never raises: a step that stopped the gateway would stop it again when replayed."""
        result = Result()
        for pipeline, tables in (self.sensors, step.readings), (self.flows, step.flows):
            for rows in tables:
                _feed(pipeline, rows, step.now, result)
        try:
            self._steer(step, result)
        except ValueError as error:
            result.error = str(error)
        except Exception:
            log.exception("a step failed")
            result.error = FAILED
        return result

    def _steer(self, step: Step, result: Result) -> None:
        if step.settings:
            self._settle(step.settings)
        if step.resume:
            self.sensors.resume(step.now)
        if step.tick:
            result.events += self.sensors.tick(step.now) + self.flows.tick(step.now)
        if step.accept is not None:
            result.incident = self.sensors.ledger.find(step.accept)
            result.events += self._owner(result.incident).accept(step.accept)
        if step.label:
            result.incident = self.sensors.ledger.find(step.label[0])
            self._owner(result.incident).label(*step.label)
        if step.model:
            everyone = self.sensors.devices | self.flows.devices
            result.summary = replace(self.sensors, devices=everyone).exchange(step.model)

    def _settle(self, settings: Settings) -> None:
        self.sensors.configure(settings)
        self.flows.configure(replace(settings, flows=True, window="", profiles=()))

    def _owner(self, incident: Incident) -> Pipeline:
        return self.sensors if incident.device in self.sensors.devices else self.flows


def _feed(pipeline: Pipeline, rows: Rows, now: float, result: Result) -> None:
    try:
        scores, events = pipeline.feed(rows.batch(), now)
    except Exception:
        log.exception("%d readings could not be scored", len(rows.lines))
        result.refused[FAILED] += len(rows.lines)
    else:
        result.scores.update(zip(rows.lines.tolist(), scores.tolist(), strict=True))
        result.events += events
        result.refused.update(pipeline.refused)
    pipeline.refused = {}
