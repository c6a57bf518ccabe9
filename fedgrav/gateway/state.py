"""All that the gateway has learnt, and the steps by which it changes."""

from collections import Counter
from dataclasses import dataclass, field, replace

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import Summary
from fedgrav.gateway.health import log
from fedgrav.pipeline import Event, Incident, Pipeline, Settings
from fedgrav.pipeline.pipeline import FAILED
from fedgrav.sources.readings import Rows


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
    """The pipeline, behind steps that never raise."""

    pipeline: Pipeline = field(default_factory=Pipeline)

    def take(self, step: Step) -> Result:
        """It never raises: a step that stopped the gateway would stop it again when replayed."""
        result = Result()
        for are_flows, tables in (False, step.readings), (True, step.flows):
            for rows in tables:
                _feed(self.pipeline, rows, are_flows, step.now, result)
        try:
            self._steer(step, result)
        except ValueError as error:
            result.error = str(error)
        except Exception:
            log.exception("a step failed")
            result.error = FAILED
        return result

    def _steer(self, step: Step, result: Result) -> None:
        pipeline = self.pipeline
        if step.settings:
            pipeline.configure(step.settings)
        if step.resume:
            pipeline.resume(step.now)
        if step.tick:
            result.events += pipeline.tick(step.now)
        if step.accept is not None:
            result.incident = pipeline.log.find(step.accept)
            result.events += pipeline.accept(step.accept)
        if step.label:
            result.incident = pipeline.label(*step.label)
        if step.model:
            result.summary = pipeline.exchange(step.model)


def _feed(pipeline: Pipeline, rows: Rows, are_flows: bool, now: float, result: Result) -> None:
    try:
        scores, events = pipeline.feed(replace(rows.batch(), are_flows=are_flows), now)
    except Exception:
        log.exception("%d readings could not be scored", len(rows.lines))
        result.refused[FAILED] += len(rows.lines)
    else:
        result.scores.update(zip(rows.lines.tolist(), scores.tolist(), strict=True))
        result.events += events
        result.refused.update(pipeline.refused)
    pipeline.refused = {}
