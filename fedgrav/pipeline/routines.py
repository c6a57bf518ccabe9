"""Tells the operator when something that alarmed has come often enough to be learnt."""

from dataclasses import dataclass, field

from fedgrav.pipeline import records
from fedgrav.pipeline.incidents import Incident, IncidentKey, IncidentLog
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.streams.stream import Stream


@stored_as(records.RoutinesRecord)
@dataclass
class Routines:
    """For each reading and way of being off, its incidents: the row at which each ended, and
    how far off it was.
    """

    ends: dict[tuple[str, str, float], list[tuple[int, float]]] = field(default_factory=dict)

    def note(self, incident: Incident, stream: Stream, log: IncidentLog, row: int) -> None:
        """Count an incident that has just closed, and give notice if it makes a routine."""
        if not incident.reasons or (reason := incident.reasons[0]).column not in stream.names:
            return
        now, remembered = stream.past.n_rows, stream.past.timeline.counts.sum()
        kind, size = (reason.column, reason.aspect, reason.side), reason.departure
        ends = [(end, was) for end, was in self.ends.pop(kind, []) if now - end < remembered]
        if not ends or now - ends[-1][0] >= stream.bounds.segment / 2:
            ends.append((now, size))
        if sum(size / 2 <= was <= 2 * size for _, was in ends) < RECURRENCES:
            self.ends[kind] = ends
        elif not stream.tracks["is_barred"][stream.names.index(reason.column)]:
            span = incident.start, incident.end, incident.first_line, incident.last_line
            notice = Incident("routine", incident.device, *span, (reason,))
            notice.samples, notice.sides = incident.samples, incident.sides  # for a label
            notice.bands, notice.accepted_at = incident.bands, now
            log.tell(IncidentKey("routine", incident.device, incident.owner), notice, row)
