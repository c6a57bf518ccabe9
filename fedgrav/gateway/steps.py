"""The steps by which a gateway's pipeline changes. Each is journalled, so none may ever fail."""

from dataclasses import dataclass, field

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import Summary
from fedgrav.gateway.health import log
from fedgrav.gateway.view import Json
from fedgrav.pipeline import Event, Incident, Pipeline, Settings
from fedgrav.pipeline.expectations import MOST_STRETCHES
from fedgrav.pipeline.incident_json import traffic_record
from fedgrav.pipeline.incidents import Decision
from fedgrav.pipeline.pipeline import FAILED
from fedgrav.sources.batch import Batch


@dataclass(frozen=True)
class Step:
    """What happened at `now`. Applying the same steps again leads to the same state.

    So it also has what the memory allowed then: whether it `is_full`, and which `devices` take part
    in the exchange of a `model`, if not all.
    """

    now: float
    settings: Settings | None = None
    resume: bool = False
    batches: tuple[Batch, ...] = ()
    tick: bool = False
    decision: Decision | None = None
    model: FleetModel | None = None
    is_full: bool = False
    devices: tuple[str, ...] | None = None


@dataclass
class Result:
    """By its line, each row has one of the `scores`, or the cause for which it was `refused`.

    `incident` is the one that was decided on, `device` the answer to a query, and `error` why
    the step failed.
    """

    scores: dict[int, float] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    incident: Incident | None = None
    summary: Summary | None = None
    device: Json | None = None
    error: str | None = None


def apply(step: Step, pipeline: Pipeline) -> Result:
    """Raises only MemoryError: any other fault would stop the gateway again at each start."""
    result, pipeline.is_full = Result(), step.is_full
    for batch in step.batches:
        _feed(batch, pipeline, step.now, result)
    try:
        _command(step, pipeline, result)
    except ValueError as error:
        result.error = str(error)
    except MemoryError:
        raise
    except Exception:
        log.exception("a step failed")
        result.error = FAILED
    return result


def describe_device(device: str, pipeline: Pipeline) -> Result:
    """A device's traces, or a host's peers. It changes nothing, and must not raise either."""
    try:
        traces, traffic = (
            pipeline.traces(device, MOST_STRETCHES),
            pipeline.network.traffic_of(device),
        )
        readings = [one._asdict() | {"values": one.values.tolist()} for one in traces]
        peers = traffic and traffic_record(traffic, pipeline.settings.timezone)
        return Result(device={"readings": readings, "traffic": peers})
    except Exception:
        log.exception("a device could not be described")
        return Result(error=FAILED)


def _command(step: Step, pipeline: Pipeline, result: Result) -> None:
    if step.settings:
        pipeline.configure(step.settings)
    if step.resume:
        pipeline.resume(step.now)
    if step.tick:
        result.events += pipeline.tick(step.now)
    if step.decision:
        incident = pipeline.log.find(step.decision.number)
        result.events += pipeline.decide(step.decision)
        result.incident = incident
    if step.model:
        result.summary = pipeline.exchange(step.model, step.devices)


def _feed(batch: Batch, pipeline: Pipeline, now: float, result: Result) -> None:
    """Rows that fail together are fed again one by one, so that only those at fault are refused."""
    lines = batch.lines.tolist()
    try:
        scores, events = pipeline.feed(batch, now)
        result.scores.update(zip(lines, scores.tolist(), strict=True))
        result.events += events
        set_aside = pipeline.set_aside
    except MemoryError:
        raise
    except Exception:
        log.exception("%d readings could not be scored", len(batch))
        set_aside = dict.fromkeys(range(len(batch)), FAILED)
    pipeline.refused, pipeline.set_aside = {}, {}
    for row, cause in set_aside.items():
        result.scores.pop(lines[row], None)
        if cause == FAILED and len(batch) > 1:
            _feed(batch.take(slice(row, row + 1)), pipeline, now, result)
        else:
            result.refused[lines[row]] = cause
