"""From independent rows to incidents. A stray alarm is expected; a run, or a gross one, is not."""

from dataclasses import dataclass, field

import numpy as np

from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.reasons import Reason
from fedgrav.detection.scored import Scored
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import records
from fedgrav.pipeline.attacks import AttackPrediction, elected
from fedgrav.pipeline.cusum import CLOSE_BY, SURE_ROWS, Cusum
from fedgrav.pipeline.incidents import Incident, IncidentKey, IncidentLog, Owner
from fedgrav.pipeline.reasons import reasons_of, updated
from fedgrav.pipeline.rows import BatchView
from fedgrav.storage.codec import stored_as

EXPLAIN_AGAIN = 2.0  # when a row is this many times as surprising as the one explained
LOOK_AGAIN = frozenset(2**k for k in range(7, 40))  # and at these counts of alarms
MAX_SUBJECTS = 2_000
SPELL, SPELLS = 4_096, 8  # hosts repeat themselves, so a full detector learns one spell in so many
OTHERS = "(other sources)"


@stored_as(records.EpisodeRecord)
@dataclass
class Episode:
    """Alarms close together, which are an incident once their evidence is enough."""

    draft: Incident | None  # passes to the log on opening
    evidence: float = 0.0
    calm: int = 0  # rows since the last that counted
    plain: int = 0  # rows since the last odd one
    explained: float = 0.0
    votes: dict[str, int] = field(default_factory=dict)  # what its rows were called

    def bearable_calm(self, rule: Cusum, alarms: int) -> int:
        """How many calm rows in a row end it."""
        return int(self.evidence / rule.leak) + 1 if self.draft else rule.bearable(alarms)


@dataclass(frozen=True)
class ScoredBlock:
    """Consecutive rows that one model has scored.

    Weighing fills in `is_inside`, and raises to alarms the `surprises` that carry an incident on.
    """

    view: BatchView
    rows: Array
    detector: OnlineDetector
    scored: Scored
    surprises: Array
    is_inside: Array  # of an open incident
    rule: Cusum
    opinion: AttackPrediction | None

    @classmethod
    def of(
        cls,
        view: BatchView,
        rows: Array,
        detector: OnlineDetector,
        scored: Scored,
        rate: float,
        opinion: AttackPrediction | None,
    ) -> "ScoredBlock":
        rule, own = Cusum.for_rows(rate), scored.surprises
        surprises = opinion.joined_with(own, rule.alarm) if opinion else own.copy()
        return cls(
            view, rows, detector, scored, surprises, np.zeros(len(rows), bool), rule, opinion
        )

    def explain(self, position: int) -> tuple[Reason, ...]:
        row = self.view.sample(self.rows[position : position + 1])
        return reasons_of(self.detector, row, self.scored.vectors[position])


@stored_as(records.EvidenceRecord)
@dataclass
class Evidence:
    """The episodes of one detector's subjects: its device, or each source of a flow log."""

    owner: Owner
    episodes: dict[str, Episode] = field(default_factory=dict)

    def key(self, subject: str) -> IncidentKey:
        return IncidentKey("anomaly", subject, self.owner)

    def weigh(self, device: str, block: ScoredBlock, log: IncidentLog) -> Array:
        """Take in a block, and give its scores."""
        rule, scores = block.rule, block.rule.score(block.surprises)
        is_free = ~_give_to_hosts(block)
        if not self.episodes and block.surprises[is_free].max(initial=0) <= rule.odd:
            return scores
        if not self.owner.is_flow_log:
            self._weigh_subject(device, block, np.arange(len(scores)), log)
            return scores
        # However usual they look beside all flows, one source's run of odd ones alarms.
        self._weigh_sources(block, np.flatnonzero(is_free).tolist(), log)
        block.scored.also_exclude(block.is_inside & (block.surprises > rule.alarm))
        return rule.score(block.surprises)

    def _weigh_sources(self, block: ScoredBlock, free: list[int], log: IncidentLog) -> None:
        """Weigh the flows that are no host's by source. Past a limit, further ones count as one."""
        sources = block.view.devices[block.rows].tolist()
        is_odd = (block.surprises > block.rule.odd).tolist()
        positions: dict[str, list[int]] = {}
        for position in free:
            source = sources[position]
            if source in self.episodes or source in positions or is_odd[position]:
                positions.setdefault(source, []).append(position)
        for source, own in positions.items():
            if source not in self.episodes and len(self.episodes) >= MAX_SUBJECTS:
                source = self._make_room(source)
            self._weigh_subject(source, block, np.array(own), log)

    def _weigh_subject(
        self, subject: str, block: ScoredBlock, positions: Array, log: IncidentLog
    ) -> None:
        """Take in the rows at these positions of the block, which are all the subject's."""
        odd = np.flatnonzero(block.surprises[positions] > block.rule.odd).tolist()
        done = 0
        kept: list[int] = []
        for index in [*odd, len(positions)]:
            if index > done and subject in self.episodes:
                self._calm(subject, block, positions[done:index], kept, log)
            if index < len(positions):
                self._odd(subject, block, positions.item(index), kept, log)
            done = index + 1
        self._keep(subject, block, kept, log)

    def end(self, subject: str, log: IncidentLog, row: int) -> None:
        if not self.episodes.pop(subject).draft:
            log.finish(self.key(subject), row)

    def end_before(self, time: float, log: IncidentLog) -> None:
        """End the episodes that have had no alarm since `time`."""
        for subject in sorted(self.episodes):
            if (end := self._incident(subject, log).end) is not None and end < time:
                self.end(subject, log, 0)

    def _make_room(self, source: str) -> str:
        """Drop the oldest episode that is no incident, or else pool the source with others."""
        oldest = next((name for name, episode in self.episodes.items() if episode.draft), OTHERS)
        if oldest == OTHERS:
            return OTHERS
        del self.episodes[oldest]
        return source

    def _incident(self, subject: str, log: IncidentLog) -> Incident:
        return self.episodes[subject].draft or log.open[self.key(subject)]

    def _calm(
        self,
        subject: str,
        block: ScoredBlock,
        positions: Array,
        kept: list[int],
        log: IncidentLog,
    ) -> None:
        episode, alarms = self.episodes[subject], self._incident(subject, log).alarms
        left = episode.bearable_calm(block.rule, alarms) - episode.calm
        episode.calm += len(positions)
        episode.plain += len(positions)
        block.is_inside[positions[:left]] = not episode.draft
        if len(positions) >= left:
            if not episode.draft:
                self._keep(subject, block, kept, log)
            kept.clear()
            self.end(subject, log, block.view.first_row + block.rows[positions[left - 1]])

    def _odd(
        self, subject: str, block: ScoredBlock, position: int, kept: list[int], log: IncidentLog
    ) -> None:
        if subject not in self.episodes:
            draft = Incident.at("anomaly", subject, block.view, block.rows.item(position))
            self.episodes[subject] = Episode(draft)
        episode, rule = self.episodes[subject], block.rule
        is_slight = not episode.draft and block.surprises.item(position) <= rule.alarm
        if is_slight and episode.plain > CLOSE_BY:
            self._calm(subject, block, np.array([position]), kept, log)
        else:
            block.surprises[position] += is_slight * (rule.alarm - rule.odd)
            kept.append(position)
            self._count(subject, block, position, log)
            block.is_inside[position] = not episode.draft
        episode.plain = 0

    def _count(self, subject: str, block: ScoredBlock, position: int, log: IncidentLog) -> None:
        view, rule = block.view, block.rule
        row, surprise = block.rows.item(position), block.surprises.item(position)
        episode, incident = self.episodes[subject], self._incident(subject, log)
        incident.reach(view, row)
        incident.alarms += 1
        if view.hosts:
            incident.traffic = view.hosts.tally(incident.traffic, row)
        incident.score = max(incident.score or 0, rule.score(surprise))
        episode.evidence += rule.gain(surprise) - rule.leak * episode.calm
        episode.calm = 0
        if block.opinion:
            name = block.opinion.names[position]
            episode.votes[name] = episode.votes.get(name, 0) + 1
            episode.evidence += block.opinion.is_sure.item(position) * rule.enough / SURE_ROWS
            incident.attack = incident.attack if incident.is_labelled else elected(episode.votes)
        if episode.draft and episode.evidence < rule.enough and surprise < rule.gross:
            return
        if surprise > EXPLAIN_AGAIN * episode.explained:
            incident.reasons, episode.explained = block.explain(position), surprise
        elif incident.alarms in LOOK_AGAIN:
            incident.reasons = updated(incident.reasons, block.explain(position))
        if episode.draft:
            episode.draft = None
            log.begin(self.key(subject), incident, view.first_row + row)
        else:
            log.update(incident, view.first_row + row)

    def _keep(
        self, subject: str, block: ScoredBlock, positions: list[int], log: IncidentLog
    ) -> None:
        if positions:
            self._incident(subject, log).keep(block.view.sample(block.rows[positions]))


def _give_to_hosts(block: ScoredBlock) -> Array:
    """Which rows are some host's. It judges those, with the detector as a second witness."""
    hosts, detector = block.view.hosts, block.detector
    if not hosts:
        return np.zeros(len(block.rows), bool)
    is_odd = block.surprises > block.rule.gross
    is_odd |= block.opinion.is_sure if block.opinion else False
    is_hosted, is_inside = hosts.judge(block.rows, is_odd, detector.profile.columns)
    is_resting = detector.fitted_at > detector.rules.capacity and detector.n_seen // SPELL % SPELLS
    block.scored.also_exclude(is_hosted if is_resting else is_inside)
    return is_hosted
