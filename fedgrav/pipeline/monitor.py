"""One detector at work: it warms up, scores, and has its alarms and its drift weighed."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from fedgrav.detection import feeding
from fedgrav.detection.learner import Learner
from fedgrav.messages.profile import MAX_WIDTH, TEXT_BUCKETS, Columns, Profile
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.attacks import Adviser
from fedgrav.pipeline.census import ROUND, STEADY, WORTH_WATCHING
from fedgrav.pipeline.evidence import Block, Evidence
from fedgrav.pipeline.incidents import Incident, Ledger
from fedgrav.pipeline.levels import Levels
from fedgrav.pipeline.member import Member
from fedgrav.pipeline.reasons import reasons_for
from fedgrav.pipeline.rows import Arrival, Sample
from fedgrav.pipeline.rule import Rule
from fedgrav.pipeline.settings import Settings, fewest_history

HISTORY_CELLS = 4_000_000  # held for a first fit; what is taught beyond them is learnt as it comes
UNUSABLE = (
    f"a device with no readings, or more than the limit of {MAX_WIDTH:,}"
    f" (a text column counts as {TEXT_BUCKETS})"
)


class Unusable(ValueError):
    """A device has no columns, or more than a detector has room for."""


class Shared(NamedTuple):
    """What all of a pipeline's devices work with."""

    settings: Settings
    ledger: Ledger
    member: Member


@dataclass
class Monitor:
    """Watches the columns in `names`, or, with none, all that its first rows fill.

    `needed` is how many more rows it must have before it scores, and `steady` names the columns
    that its history nearly always filled.
    """

    device: str
    evidence: Evidence
    names: tuple[str, ...] = ()
    history: list[Sample] = field(default_factory=list)
    n_history: int = 0
    needed: int = 0
    steady: tuple[str, ...] = ()
    is_taught: bool = False
    period: float = 1.0  # seconds between rows, as of the first fit
    learner: Learner | None = None
    levels: Levels | None = None
    adviser: Adviser = field(default_factory=Adviser)

    def enrol(self, shared: Shared) -> None:
        """Take the profile name that the settings give, and the fleet's field for it."""
        assert self.learner is not None
        name = shared.settings.profile_name(self.device)
        self.learner.profile = replace(self.learner.profile, name=name)
        shared.member.equip(self.learner)

    def teach(self, arrival: Arrival, rows: Array, shared: Shared, period: float) -> None:
        """Take rows for normal history. The first fit waits for as many of them as it can."""
        if not self.learner:
            self.is_taught = True
            most = max(HISTORY_CELLS // len(arrival.names), 4_096)
            rows = self._gather(arrival, rows, most, shared, period)
            self.needed = max(self._history_wanted(arrival, shared, period) - self.n_history, 0)
        if self.learner and len(rows):
            self._learn(arrival.sample(rows), shared)

    def finish_teaching(self, timed: bool, shared: Shared, period: float) -> None:
        """Fit now to the history that was taught, if it is enough."""
        if self.is_taught and not self.learner and not self.needed:
            self._fit(timed, shared, period)

    def warm_up(self, arrival: Arrival, rows: Array, shared: Shared, period: float) -> Array:
        """Take what is still needed of `rows` for history, and give the rest."""
        if not (self.n_history or self.names) and self._join_fleet(arrival, rows, shared):
            return rows
        wanted = self._history_wanted(arrival, shared, period)
        return self._gather(arrival, rows, wanted, shared, period)

    def wanted_profile(self, settings: Settings) -> Profile | None:
        """While it warms up, the profile whose fleet model would let it score now."""
        if self.names or self.is_taught or not self.history:
            return None
        if not 0 < _width(latest := self.history[-1]) <= MAX_WIDTH:
            return None
        columns = Columns.of(latest.numeric, latest.text)
        return Profile(columns, name=settings.profile_name(self.device))

    def cut_warm_up_short(self, shared: Shared) -> None:
        """Go on with the fleet's model for its wanted profile, and learn the rows so far."""
        history, latest, self.history = Sample.join(self.history), self.history[-1], []
        self._start_as_newcomer(latest, shared)
        self._learn(history, shared)

    def watch(self, arrival: Arrival, rows: Array, shared: Shared) -> None:
        """Score rows into `arrival`, weigh them, and learn from them."""
        learner, rate = self.learner, shared.settings.false_alarm_rate
        assert learner is not None
        encoded, start = arrival.encode(rows, learner.profile.columns), 0
        surprises, is_inside = np.empty(len(rows)), np.empty(len(rows), bool)
        while start < len(rows):
            part = slice(start, start := start + learner.room(rate))
            rule = Rule.of(rate, learner.profile.window, self.period, learner.fitted_at)
            block = self._watch_block(arrival, rows[part], encoded[part], rule, shared)
            surprises[part], is_inside[part] = block.surprises, block.is_inside
        arrival.scores[rows] = np.fmax(arrival.scores[rows], rule.score(surprises))
        if self.levels:
            is_faulty = is_inside | (surprises > rule.alarm)
            self.levels.follow(arrival, rows, encoded, is_faulty, shared.ledger)

    def label(self, incident: Incident, name: str, member: Member) -> None:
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
        for sample in incident.samples:
            self.learner.accept(
                sample.encode(self.learner.profile.columns), shared.settings.false_alarm_rate
            )
        if ledger.open.get(self.evidence.key(incident.device)) is incident:
            self.evidence.end(incident.device, ledger, 0)
        if self.levels:
            self.levels.accept(incident, ledger)

    def _history_wanted(self, arrival: Arrival, shared: Shared, period: float) -> int:
        window = shared.settings.window_for(arrival.timed, period)
        return fewest_history(window) if self.is_taught else shared.settings.history_for(window)

    def _gather(
        self, arrival: Arrival, rows: Array, wanted: int, shared: Shared, period: float
    ) -> Array:
        taken, rest = np.split(rows, [max(wanted - self.n_history, 0)])
        if len(taken):
            self.history.append(arrival.sample(taken))
            self.n_history += len(taken)
        self.needed = max(wanted - self.n_history, 0)
        if not self.needed:
            self._fit(arrival.timed, shared, period)
        return rest

    def _learn(self, rows: Sample, shared: Shared) -> None:
        assert self.learner is not None
        feeding.learn(self.learner, rows.frame(self.names), shared.settings.false_alarm_rate)

    def _fit(self, timed: bool, shared: Shared, period: float) -> None:
        settings, sample, self.history = shared.settings, Sample.join(self.history), []
        if not 0 < _width(sample) <= MAX_WIDTH:
            self.n_history, self.needed = 0, len(sample)
            raise Unusable(UNUSABLE)
        history = sample.frame(self.names or _well_filled(sample))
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

    def _join_fleet(self, arrival: Arrival, rows: Array, shared: Shared) -> bool:
        """Start with the fleet's model, if it knows devices whose rows are like this first one."""
        if not any(share.published for share in shared.member.shares):
            return False
        first = arrival.sample(rows[:1])
        if not 0 < _width(first) <= MAX_WIDTH:
            return False
        self._start_as_newcomer(first, shared)
        return self.learner is not None

    def _start_as_newcomer(self, first: Sample, shared: Shared) -> None:
        name = shared.settings.profile_name(self.device)
        if learner := shared.member.newcomer(Columns.of(first.numeric, first.text), name):
            self.learner, columns = learner, learner.profile.columns
            self.names = self.steady = columns.names
            if self.learner.profile.window:
                self._start_stream(first)

    def _watch_block(
        self, arrival: Arrival, rows: Array, encoded: Array, rule: Rule, shared: Shared
    ) -> Block:
        """Rows are weighed before they are learnt, so the model that alarms also explains."""
        learner, rate = self.learner, shared.settings.false_alarm_rate
        assert learner is not None
        vectors, namer = learner.advance(encoded), shared.member.namer(learner.profile.columns)
        own, opinion = (
            learner.surprise(vectors),
            self.adviser.opinion(namer, learner, encoded, rate) if namer else None,
        )
        surprises = opinion.joined_with(own, rule.alarm) if opinion else own.copy()
        is_gross = own >= rule.gross
        if self.levels:
            is_gross |= self.levels.spikes(encoded, own > rule.suspect)
        explain = partial(reasons_for, learner, arrival, rows, vectors)
        scored = rows, surprises, is_gross, np.zeros(len(rows), bool)
        block = Block(arrival, *scored, rule, len(self.names), explain, opinion)
        if not self.evidence.episodes and surprises.max() <= rule.odd:
            learner.learn(vectors, rate, own)
            return block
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
        return block


def _well_filled(sample: Sample) -> list[str]:
    """A handful of values shows no range, so a rare column waits for a monitor of its own."""
    counts = np.count_nonzero(~np.isnan(sample.numbers), axis=0)
    enough = counts >= min(WORTH_WATCHING, counts.max(initial=0) / 2)
    return [*compress(sample.numeric, enough), *sample.text]


def _width(sample: Sample) -> int:
    return len(sample.numeric) + TEXT_BUCKETS * len(sample.text)
