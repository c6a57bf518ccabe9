"""From a stream's alarms to incidents, each of which belongs to the readings that it names."""

import sys
from dataclasses import dataclass, field

import numpy as np

from fedgrav.detection.reasons import Reason
from fedgrav.features.clock import LINE, TIME
from fedgrav.pipeline import records
from fedgrav.pipeline.attacks import elected
from fedgrav.pipeline.cusum import SURE_ROWS, Cusum
from fedgrav.pipeline.drift import drift_notices
from fedgrav.pipeline.expectations import note_bands
from fedgrav.pipeline.incidents import Incident, IncidentKey, IncidentLog, Owner
from fedgrav.pipeline.reasons import MOST_REASONS
from fedgrav.pipeline.routines import Routines
from fedgrav.pipeline.stream_block import StreamBlock
from fedgrav.storage.codec import stored_as
from fedgrav.streams.levels import LASTING
from fedgrav.streams.means import MOST_HELD
from fedgrav.streams.state import STUCK
from fedgrav.streams.tracking import AWAY

WORSE = 3  # times the ratio that was last told
MOST_NAMED = 32  # readings in an incident


@stored_as(records.ExcursionRecord)
@dataclass
class Excursion:
    """Alarms that belong together. They are an incident once their evidence is enough."""

    draft: Incident | None  # passes to the log on opening
    began: float  # by the stream's clock
    peaks: dict[str, float] = field(default_factory=dict)  # each reading's highest ratio
    evidence: float = 0.0
    calm: int = 0  # rows since the last alarm
    idle: int = 0  # and since a reading last alarmed or was away from its level
    told: float = 0.0  # the highest ratio as of the last event
    is_unexplained: bool = False  # the field's alarms are part of it
    votes: dict[str, int] = field(default_factory=dict)  # what its rows were called


@stored_as(records.ExcursionsRecord)
@dataclass
class Excursions:
    """Those of one monitor, by number. Readings that go wrong together share one."""

    device: str
    owner: Owner
    open: dict[int, Excursion] = field(default_factory=dict)
    count: int = 0
    routines: Routines = field(default_factory=Routines)
    drifted: list[str] = field(default_factory=list)  # the readings of its drift notices

    def key(self, number: int) -> IncidentKey:
        return IncidentKey("anomaly", self.device, self.owner, number)

    def weigh(self, block: StreamBlock, log: IncidentLog) -> None:
        for notice in drift_notices(self.device, block, self.drifted):
            log.tell(IncidentKey("drift", self.device, self.owner), notice, block.order(0))
        is_odd = block.unexplained > block.rule.odd
        beyond = np.flatnonzero(block.is_beyond) // len(block.stream.names)
        hot = sorted({*np.flatnonzero(is_odd).tolist(), *beyond.tolist()})
        counted: dict[int, list[int]] = {}  # the positions of each excursion's rows
        done = 0
        for position in [*hot, len(is_odd)]:
            for number in list(self.open) if position > done else ():
                self._rest(number, block, slice(done, position), counted, log)
            if position < len(is_odd):
                self._weigh_row(block, position, is_odd.item(position), counted, log)
            done = position + 1
        for number in counted.keys() & self.open.keys():
            self._incident(number, log).keep(block.sample(counted[number]))

    def end_all(self, log: IncidentLog, row: int, only: Incident | None = None) -> None:
        for number in list(self.open):
            if not only or log.open.get(self.key(number)) is only:
                self.end(number, log, row)

    def end(self, number: int, log: IncidentLog, row: int) -> None:
        if not self.open.pop(number).draft:
            log.finish(self.key(number), row)

    def _incident(self, number: int, log: IncidentLog) -> Incident:
        return self.open[number].draft or log.open[self.key(number)]

    def _weigh_row(
        self,
        block: StreamBlock,
        position: int,
        is_odd: bool,
        counted: dict[int, list[int]],
        log: IncidentLog,
    ) -> None:
        gained: dict[int, bool] = {}  # by excursion, whether it names one more reading
        weights: dict[int, float] = {}  # readings that go together are one witness
        for channel in np.flatnonzero(block.is_beyond[position]).tolist():
            number = self._for_reading(block, position, channel)
            weights[number] = max(weights.get(number, 0), block.weight(position, channel))
            is_new = self._count_reading(number, block, position, channel, log)
            gained[number] = gained.get(number, False) or is_new
        for number, weight in weights.items():
            self.open[number].evidence += weight * block.rule.enough
        if is_odd:
            gained.setdefault(self._count_unexplained(block, position, log), False)
        for number in list(self.open):
            if number in gained:
                counted.setdefault(number, []).append(position)
                self._conclude(number, block, position, gained[number], log)
            else:
                self._rest(number, block, slice(position, position + 1), counted, log)

    def _for_reading(self, block: StreamBlock, position: int, channel: int) -> int:
        """The excursion that a reading's alarm belongs to, which may be a new one."""
        name, judged, rule = block.stream.names[channel], block.judged, block.rule
        finding, away = judged.findings[position, channel], judged.moves[AWAY, position, channel]
        for number, one in reversed(self.open.items()):
            if name in one.peaks and one.calm < rule.patience:
                return number
            if name in one.peaks and away:
                # Once a level has moved, only a fault that stands out from that is news.
                is_settling = one.calm * block.stream.bounds.period < LASTING
                is_mild = judged.ratios[position, channel] < 2
                is_returning = -1.5 < (finding["seen"] - finding["usual"]) / away < 0
                if (is_settling and is_mild) or is_returning:
                    return number
        return self._beginning(block, finding["since"], finding["line"])

    def _beginning(self, block: StreamBlock, time: float, line: float) -> int:
        """The excursion that began at about this time, or else a new one."""
        for number, one in reversed(self.open.items()):
            if abs(time - one.began) <= block.rule.together and one.calm < block.rule.patience:
                return number
        start = float(time) if block.view.timed else None
        draft = Incident("anomaly", self.device, start, start, int(line), int(line))
        self.count += 1
        self.open[self.count] = Excursion(draft, float(time))
        return self.count

    def _count_reading(
        self, number: int, block: StreamBlock, position: int, channel: int, log: IncidentLog
    ) -> bool:
        one, incident, judged = self.open[number], self._incident(number, log), block.judged
        name, finding = block.stream.names[channel], judged.findings[position, channel]
        ratio, is_new = judged.ratios.item(position, channel), name not in one.peaks
        ratio = min(ratio, MOST_HELD) if finding["aspect"] == STUCK else ratio
        if one.draft and not one.peaks:  # a stray alarm of the field's may have come before it
            incident.start = None if incident.start is None else np.inf
            incident.first_line = sys.maxsize
        if ratio > 1.5 * one.peaks.get(name, 0) and (len(one.peaks) < MOST_NAMED or not is_new):
            if not one.peaks.get(name):
                incident.begin_by(
                    float(finding["since"]) if block.view.timed else None, int(finding["line"])
                )
            one.peaks[name] = ratio
            incident.reasons = _with(incident.reasons, block.reason(position, channel), one.peaks)
        side = float(np.sign(finding["seen"] - finding["usual"]) * (finding["aspect"] != STUCK))
        if (name, side) not in incident.sides:
            incident.sides += ((name, side),)
        _reach(incident, block, position)
        return is_new and name in one.peaks

    def _count_unexplained(self, block: StreamBlock, position: int, log: IncidentLog) -> int:
        """The field's alarm goes to the excursion that it has, or to one that begins now."""
        rule, (time, _, line) = block.rule, block.judged.stamps[position]
        own = [n for n, one in self.open.items() if one.is_unexplained and one.calm < rule.patience]
        one = self.open[number := own[-1] if own else self._beginning(block, time, line)]
        one.is_unexplained, surprise = True, block.unexplained.item(position)
        one.evidence += min(rule.gain(surprise), rule.enough / rule.fewest)
        if block.opinion and block.opinion.is_sure[position]:
            one.evidence += rule.enough / SURE_ROWS
        if one.draft and one.evidence >= rule.enough and not one.draft.reasons:
            number = self._blame(number, block.explain(position), rule)
        # The field goes on seeing a fault until it has left the window.
        _reach(self._incident(number, log), block, position, lag=block.stream.window - 1)
        return number

    def _blame(self, number: int, reasons: tuple[Reason, ...], rule: Cusum) -> int:
        """Give the field's excursion its reasons, or join it to one that has its worst reading."""
        one = self.open[number]
        assert one.draft is not None
        for other, earlier in self.open.items():
            is_same = reasons and reasons[0].column in earlier.peaks
            if is_same and not earlier.draft and earlier.calm < rule.patience:
                earlier.is_unexplained = True
                del self.open[number]
                return other
        one.draft.reasons, one.peaks = reasons, {reason.column: 0.0 for reason in reasons}
        return number

    def _conclude(
        self, number: int, block: StreamBlock, position: int, has_gained: bool, log: IncidentLog
    ) -> None:
        """Count an alarmed row, and tell of the incident if it is new or worse."""
        one, incident = self.open[number], self._incident(number, log)
        one.calm = one.idle = 0
        incident.alarms += 1
        incident.score = max(incident.score or 0, block.rule.score(block.surprises.item(position)))
        if block.opinion:
            name = block.opinion.names[position]
            one.votes[name] = one.votes.get(name, 0) + 1
            incident.attack = incident.attack if incident.is_labelled else elected(one.votes)
        peak, row = max(one.peaks.values(), default=0), block.order(position)
        if not one.draft or one.evidence >= block.rule.enough:
            note_bands(incident, block.stream, block.judged.stamps[position])
        if one.draft and one.evidence >= block.rule.enough:
            one.draft, one.told = None, max(peak, 1)
            log.begin(self.key(number), incident, row)
        elif not one.draft and log.update(incident, row, has_gained or peak > WORSE * one.told):
            one.told = max(peak, 1)

    def _rest(
        self,
        number: int,
        block: StreamBlock,
        span: slice,
        counted: dict[int, list[int]],
        log: IncidentLog,
    ) -> None:
        """Rows on which an excursion has no alarm. It ends after enough of them."""
        one, incident, rule = self.open[number], self._incident(number, log), block.rule
        start, names = span.start, block.stream.names
        one.calm += span.stop - start
        if not one.draft and block.judged.moves[AWAY, span].any():
            is_away = block.judged.moves[AWAY, span][:, [name in one.peaks for name in names]]
            if len(held := np.flatnonzero(is_away.any(axis=1))) and self._is_first(number):
                one.idle, start = 0, start + held.item(-1) + 1
                _reach(incident, block, start - 1)
        if one.draft:
            # A row is not calm while the field still alarms on the readings that are hidden.
            spent = rule.leak * np.cumsum(block.surprises[span] <= rule.alarm)
            left = int(np.searchsorted(spent, one.evidence, "right")) + 1
            one.evidence -= float(spent[-1])
        else:
            left = max(rule.bearable(incident.alarms) - one.idle, 1)
        one.idle += span.stop - start
        if span.stop - start >= left:
            if positions := counted.pop(number, None):
                incident.keep(block.sample(positions))
            self.end(number, log, row := block.order(start + left - 1))
            if not one.draft:
                self.routines.note(incident, block.stream, log, row)

    def _is_first(self, number: int) -> bool:
        """A level that has moved keeps open only the first excursion that named its reading."""
        own = self.open[number].peaks.keys()
        return not any(n < number and own <= one.peaks.keys() for n, one in self.open.items())


def _reach(incident: Incident, block: StreamBlock, position: int, lag: int = 0) -> None:
    stamp = block.judged.stamps[position]
    incident.last_line = int(stamp[LINE])
    if incident.end is not None:
        incident.end = max(incident.end, stamp.item(TIME) - lag * block.stream.bounds.period)


def _with(reasons: tuple[Reason, ...], new: Reason, peaks: dict[str, float]) -> tuple[Reason, ...]:
    """With `new` in the place of its reading's, worst first. A sensor that stuck is still stuck."""
    known = {reason.column: reason for reason in reasons}
    if new.column not in known or known[new.column].aspect != "stuck":
        known[new.column] = new
    ordered = sorted(known.values(), key=lambda reason: -peaks.get(reason.column, 0))
    return tuple(r for n, r in enumerate(ordered) if n < MOST_REASONS or peaks.get(r.column))
