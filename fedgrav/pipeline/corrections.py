"""What an operator's decision on an incident does to the detector that raised it."""

from dataclasses import replace

from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.retraction import forget_accepted, unlearn_like
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.features.encoding import Table
from fedgrav.federation.client.client import FederationClient
from fedgrav.pipeline.incidents import Incident
from fedgrav.pipeline.rows import Sample
from fedgrav.streams import decisions


def accept(detector: OnlineDetector, incident: Incident, rate: float) -> None:
    """Take what the incident showed for normal."""
    incident.accepted_at = incident.accepted_at or detector.n_seen
    for sample in incident.samples:
        rows = sample.table(detector.profile.columns).rows()
        if isinstance(detector, StreamDetector):
            detector.accept_signals(rows.values, _sides(detector, incident), rate)
        else:
            detector.accept(rows, rate)


def retract(
    detector: OnlineDetector, incident: Incident, rate: float, member: FederationClient
) -> None:
    """Forget all that was accepted, and what accepting this incident has let it learn."""
    since = incident.accepted_at
    incident.accepted_at *= incident.kind == "routine"  # which still counts as one
    forget_accepted(detector)
    if isinstance(detector, StreamDetector):
        decisions.forget_accepted(detector.stream, channels := _channels(detector, incident))
        detector.unlearn(channels, since or detector.n_seen)
    elif since and incident.samples:
        unlearn_like(detector, _table(detector, incident).rows(), since, rate)
    if incident.kind == "unsupported":  # the next vote sets its rows aside again
        detector.sharing = replace(detector.sharing, kept=None)
    elif detector.sharing.shared > since:
        member.withdraw(detector.profile)


def label(
    detector: OnlineDetector, incident: Incident, name: str, member: FederationClient
) -> None:
    """Give the incident's rows to the fleet's classifier, as the attack `name`."""
    if incident.samples:
        rows = _table(detector, incident).encode()
        member.teach(detector.profile.columns, rows, [name] * len(rows))
        bar(detector, incident, member)


def unlabel(
    detector: OnlineDetector, incident: Incident, name: str, member: FederationClient
) -> None:
    """Take those rows back."""
    if incident.samples:
        member.retract(detector.profile.columns, _table(detector, incident).encode(), name)


def bar(detector: OnlineDetector, incident: Incident, member: FederationClient) -> None:
    """Let no excursion of the incident's readings be routine, past or future."""
    if isinstance(detector, StreamDetector):
        decisions.bar(detector.stream, channels := _channels(detector, incident))
        if incident.kind == "routine":
            detector.unlearn(channels, incident.accepted_at)
            if detector.sharing.shared > incident.accepted_at:
                member.withdraw(detector.profile)


def unbar(detector: OnlineDetector, incident: Incident, others: list[Incident]) -> None:
    """Let them become routine again, but for those that the `others` bar."""
    if isinstance(detector, StreamDetector):
        barred = {k for other in others for k in _channels(detector, other)}
        freed = [k for k in _channels(detector, incident) if k not in barred]
        detector.stream.tracks["is_barred"][freed] = 0


def _table(detector: OnlineDetector, incident: Incident) -> Table:
    return Sample.join(incident.samples).table(detector.profile.columns)


def _sides(detector: StreamDetector, incident: Incident) -> list[tuple[int, float]]:
    names = detector.stream.names
    return [(names.index(name), side) for name, side in incident.sides if name in names]


def _channels(detector: StreamDetector, incident: Incident) -> list[int]:
    return [channel for channel, _ in _sides(detector, incident)]
