"""One detector at work: it warms up, scores, and has its alarms and its drift weighed."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fedgrav.detection import feeding
from fedgrav.detection.online import OnlineDetector
from fedgrav.features.profile import MAX_WIDTH, TEXT_BUCKETS, Profile
from fedgrav.federation.client.client import FederationClient
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.attacks import Adviser
from fedgrav.pipeline.cusum import Cusum
from fedgrav.pipeline.evidence import Evidence, ScoredBlock
from fedgrav.pipeline.incidents import Incident, IncidentLog
from fedgrav.pipeline.levels import Levels
from fedgrav.pipeline.reasons import reasons_for
from fedgrav.pipeline.rows import BatchView, Sample
from fedgrav.pipeline.schema_tracker import ROUND, STEADY
from fedgrav.pipeline.settings import Settings
from fedgrav.pipeline.warm_up import MOST_CELLS, WarmUp, well_filled

UNUSABLE = (
    f"a device with no readings, or more than the limit of {MAX_WIDTH:,}"
    f" (a text column counts as {TEXT_BUCKETS})"
)


class Unusable(ValueError):
    """A device has no columns, or more than a detector has room for."""


class Shared(NamedTuple):
    """What all of a pipeline's devices work with."""

    settings: Settings
    ledger: IncidentLog
    member: FederationClient


@dataclass
class Monitor:
    """Watches the columns in `names`, or, with none, all that its first rows fill.

    `steady` names the columns that its history nearly always filled.
    """

    device: str
    evidence: Evidence
    names: tuple[str, ...] = ()
    history: WarmUp = field(default_factory=WarmUp)
    steady: tuple[str, ...] = ()
    period: float = 1.0  # seconds between rows, as of the first fit
    learner: OnlineDetector | None = None
    n_models: int = 0  # the member's, when it last equipped the learner
    levels: Levels | None = None
    adviser: Adviser = field(default_factory=Adviser)

    def enrol(self, shared: Shared) -> None:
        """Take the profile name that the settings give, and the fleet's field for it."""
        assert self.learner is not None
        name = shared.settings.profile_name(self.device)
        self.learner.profile = replace(self.learner.profile, name=name)
        shared.member.equip(self.learner)
        self.n_models = shared.member.n_models

    def teach(self, arrival: BatchView, rows: Array, shared: Shared, period: float) -> None:
        """Take rows for normal history. The first fit waits for as many of them as it can."""
        history = self.history
        if not self.learner:
            history.is_taught = True
            rows = history.take(arrival, rows, max(MOST_CELLS // len(arrival.names), 4_096))
            if not history.needed:
                self._fit(arrival.timed, shared, period)
            fewest = history.wanted(shared.settings, arrival.timed, period)
            history.needed = max(fewest - history.n_rows, 0)
        if self.learner and len(rows):
            self._learn(arrival.sample(rows), shared)

    def finish_teaching(self, timed: bool, shared: Shared, period: float) -> None:
        """Fit now to the history that was taught, if it is enough."""
        if self.history.is_taught and not self.learner and not self.history.needed:
            self._fit(timed, shared, period)

    def warm_up(self, arrival: BatchView, rows: Array, shared: Shared, period: float) -> Array:
        """Take what is still needed of `rows` for history, and give the rest."""
        history = self.history
        if not (history.n_rows or self.names) and shared.member.has_fleet:
            self._join_fleet(arrival.sample(rows[:1]), shared)
        if not self.learner:
            wanted = history.wanted(shared.settings, arrival.timed, period)
            rows = history.take(arrival, rows, wanted)
            if not history.needed:
                self._fit(arrival.timed, shared, period)
        return rows

    def wanted_profile(self, settings: Settings) -> Profile | None:
        """While it warms up, the profile whose fleet model would let it score now."""
        if self.names or self.history.is_taught or not self.history.parts:
            return None
        columns = self.history.parts[-1].columns
        return Profile(columns, name=settings.profile_name(self.device)) if columns else None

    def cut_warm_up_short(self, shared: Shared) -> None:
        """Go on with the fleet's model for its wanted profile, and learn the rows so far."""
        self._join_fleet(self.history.parts[-1], shared)
        self._learn(self.history.drain(), shared)

    def watch(self, arrival: BatchView, rows: Array, shared: Shared) -> None:
        """Score rows into `arrival`, weigh them, and learn from them."""
        learner, rate = self._equipped(shared), shared.settings.false_alarm_rate
        encoded, start = arrival.encode(rows, learner.profile.columns), 0
        surprises, is_faulty = np.empty(len(rows)), np.zeros(len(rows), bool)
        while start < len(rows):
            part = slice(start, start := start + learner.room(rate))
            rule = Cusum.of(rate, learner.profile.window, self.period, learner.fitted_at)
            found = self._watch_block(arrival, rows[part], encoded[part], rule, shared)
            surprises[part], is_faulty[part] = found
        arrival.scores[rows] = np.fmax(arrival.scores[rows], rule.score(surprises))
        if self.levels:
            self.levels.follow(arrival, rows, encoded, is_faulty, shared.ledger)

    def label(self, incident: Incident, name: str, member: FederationClient) -> None:
        """Give an incident's rows to the fleet's classifier, as the attack `name`."""
        if self.learner and incident.samples:
            columns = self.learner.profile.columns
            rows = Sample.join(incident.samples).encode(columns)
            member.teach(columns, rows, [name] * len(rows))

    def accept(self, incident: Incident, shared: Shared) -> None:
        """Take what an incident of its device showed for normal, and end it if it is open here."""
        ledger = shared.ledger
        if not self.learner:
            return
        learner, rate = self._equipped(shared), shared.settings.false_alarm_rate
        for sample in incident.samples:
            learner.accept(sample.encode(learner.profile.columns), rate)
        if ledger.open.get(self.evidence.key(incident.device)) is incident:
            self.evidence.end(incident.device, ledger, 0)
        if self.levels:
            self.levels.accept(incident, ledger)

    def _equipped(self, shared: Shared) -> OnlineDetector:
        """Its learner, with the latest of the fleet's fields."""
        assert self.learner is not None
        if self.n_models != shared.member.n_models:
            self.enrol(shared)
        return self.learner

    def _learn(self, rows: Sample, shared: Shared) -> None:
        rate = shared.settings.false_alarm_rate
        feeding.learn(self._equipped(shared), rows.frame(self.names), rate)

    def _fit(self, timed: bool, shared: Shared, period: float) -> None:
        settings, sample = shared.settings, self.history.drain()
        if not sample.columns:
            self.history.n_rows, self.history.needed = 0, len(sample)
            raise Unusable(UNUSABLE)
        history = sample.frame(self.names) if self.names else well_filled(sample)
        window = settings.window_for(timed, period)
        self.learner = feeding.fitted(history, window, settings.seed, settings.false_alarm_rate)
        self.names = tuple(history.columns)
        self.enrol(shared)
        self.period = self.period if np.isnan(period) else period
        self.steady = tuple(history.columns[history.notna().mean() >= STEADY / ROUND])
        if self.learner.profile.window or (timed and not settings.flows):
            self._start_stream(sample)

    def _start_stream(self, history: Sample) -> None:
        assert self.learner is not None
        if numeric := self.learner.profile.columns.numeric:
            self.levels = Levels.of(self.device, self.evidence.name, numeric, history)

    def _join_fleet(self, first: Sample, shared: Shared) -> None:
        """Start with the fleet's model, if it knows devices whose rows are like these."""
        name, columns = shared.settings.profile_name(self.device), first.columns
        if columns and (learner := shared.member.newcomer(columns, name)):
            self.learner, self.names, self.steady = learner, columns.names, columns.names
            if learner.profile.window:
                self._start_stream(first)

    def _watch_block(
        self, arrival: BatchView, rows: Array, encoded: Array, rule: Cusum, shared: Shared
    ) -> tuple[Array, Array | bool]:
        """The rows' surprises, and which are at fault.

        Rows are weighed before they are learnt, so the model that alarms also explains.
        """
        learner, rate = self.learner, shared.settings.false_alarm_rate
        assert learner is not None
        vectors, namer = learner.advance(encoded), shared.member.namer(learner.profile.columns)
        own = learner.surprise(vectors)
        opinion = self.adviser.opinion(namer, learner, encoded, rate) if namer else None
        surprises = opinion.joined_with(own, rule.alarm) if opinion else own.copy()
        is_spike = (
            self.levels.extremes.follow(encoded, own > rule.suspect) if self.levels else False
        )
        if not self.evidence.episodes and surprises.max() <= rule.odd:
            learner.learn(vectors, rate, own)
            return surprises, False

        explain = partial(reasons_for, learner, arrival, rows, vectors)
        scored = rows, surprises, is_spike | (own >= rule.gross), np.zeros(len(rows), bool)
        block = ScoredBlock(arrival, *scored, rule, len(self.names), explain, opinion)
        if shared.settings.flows:
            self.evidence.weigh_sources(block, shared.ledger)
        else:
            self.evidence.weigh(self.device, block, np.arange(len(rows)), shared.ledger)
        # However usual they look, a known attack and a run of odd rows must not be learnt.
        is_barred = block.is_inside & (surprises > rule.alarm) & (not learner.profile.window)
        if opinion:
            is_barred |= opinion.is_sure
        if is_barred.any():
            learner.learn(np.where(is_barred[:, None], np.inf, vectors), rate)
        else:
            learner.learn(vectors, rate, own)
        return surprises, block.is_inside | (surprises > rule.alarm)
