"""One detector at work: it warms up, scores, and has its alarms and its drift weighed."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgrav.detection.detector import Detector
from fedgrav.detection.learner import Learner
from fedgrav.features.encoding import Table
from fedgrav.messages.profile import MAX_WIDTH, TEXT_BUCKETS, Columns
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.outliers import alarm_level
from fedgrav.pipeline.attacks import Opinion
from fedgrav.pipeline.census import ROUND, STEADY, WORTH_WATCHING
from fedgrav.pipeline.drift import Drift
from fedgrav.pipeline.evidence import Block, Evidence, Rule
from fedgrav.pipeline.extremes import Extremes
from fedgrav.pipeline.incidents import Incident, Ledger
from fedgrav.pipeline.member import Member
from fedgrav.pipeline.reasons import reasons_for
from fedgrav.pipeline.rows import Arrival, Sample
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
    extremes: Extremes | None = None
    drift: Drift | None = None

    def detector(self, settings: Settings) -> Detector:
        assert self.learner is not None
        rate = settings.false_alarm_rate
        return Detector.from_learner(self.learner, self.names, false_alarm_rate=rate)

    def enrol(self, shared: Shared) -> None:
        """Take the profile name that the settings give, and the fleet's field for it."""
        assert self.learner is not None
        name = shared.settings.profile_name(self.device)
        self.learner.profile = replace(self.learner.profile, name=name)
        shared.member.equip(self.detector(shared.settings))

    def teach(self, arrival: Arrival, rows: Array, shared: Shared, period: float) -> None:
        """Take rows for normal history. The first fit waits for as many of them as it can."""
        if not self.learner:
            self.is_taught = True
            most = max(HISTORY_CELLS // len(arrival.names), 4_096)
            rows = self._gather(arrival, rows, most, shared, period)
            self.needed = max(self._history_wanted(arrival, shared, period) - self.n_history, 0)
        if self.learner and len(rows):
            self.detector(shared.settings).partial_fit(arrival.sample(rows).frame(self.names))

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

    def watch(self, arrival: Arrival, rows: Array, shared: Shared) -> None:
        """Score rows into `arrival`, weigh them, and learn from them."""
        learner, rate = self.learner, shared.settings.false_alarm_rate
        assert learner is not None
        rule = Rule.of(alarm_level(rate), learner.profile.window, self.period)
        encoded, start = arrival.encode(rows, learner.profile.columns), 0
        channels = encoded[:, : len(learner.profile.columns.numeric)]
        surprises, is_inside = np.empty(len(rows)), np.zeros(len(rows), bool)
        namer = shared.member.namer(learner.profile.columns)
        while start < len(rows):
            # An alarm is explained by the model that raised it, so before its block is learnt.
            part = slice(start, start := start + learner.room(rate))
            vectors = learner.advance(encoded[part])
            own, opinion = learner.surprise(vectors), None
            if namer:
                opinion = Opinion.of(namer, encoded[part], rate)
            surprises[part] = joined = opinion.joined_with(own, rule.alarm) if opinion else own
            is_gross = own >= rule.gross
            if self.extremes:
                is_gross |= self.extremes.follow(np.sinh(channels[part]), own > rule.suspect)
            if self.evidence.episodes or joined.max() > rule.alarm:
                explain = partial(reasons_for, learner, arrival, rows[part], vectors)
                scored = rows[part], joined, is_gross, is_inside[part]
                self._weigh(
                    Block(arrival, *scored, rule, len(self.names), explain, opinion), shared
                )
            if opinion and opinion.is_sure.any():
                # However usual a known attack looks, it must be too far off to be learnt.
                learner.learn(np.where(opinion.is_sure[:, None], np.inf, vectors), rate)
            else:
                learner.learn(vectors, rate, own)
        arrival.scores[rows] = np.fmax(arrival.scores[rows], rule.score(surprises))
        if self.drift:
            # A fault is neither drift nor its yardstick.
            values = np.where((is_inside | (surprises > rule.alarm))[:, None], np.nan, channels)
            self._follow_drift(arrival, rows, values, shared.ledger)

    def label(self, incident: Incident, name: str, member: Member) -> None:
        """Give an incident's rows to the fleet's classifier, as the attack `name`."""
        if self.learner and incident.samples:
            columns = self.learner.profile.columns
            rows = Table(Sample.join(incident.samples).frame(columns.names), columns).encode()
            member.teach(columns, rows, [name] * len(rows))

    def accept(self, incident: Incident, shared: Shared) -> None:
        """Take what an incident of its device showed for normal, and end it if it is open here."""
        ledger = shared.ledger
        if not self.learner:
            return
        for sample in incident.samples:
            self.detector(shared.settings).accept(sample.frame(self.names))
            if self.drift and self.extremes:
                values = _numbers(sample.frame(self.names), self.learner)
                self.extremes.follow(values, np.zeros(len(values), bool))
                self.drift.accept(np.arcsinh(values))
        if ledger.open.get(self.evidence.key(incident.device)) is incident:
            self.evidence.end(incident.device, ledger, 0)
        if self.drift and ledger.open.get(self._drift_key) is incident:
            self.drift.start_afresh()
            ledger.finish(self._drift_key, 0)

    @property
    def _drift_key(self) -> str:
        return f"drift/{self.evidence.name}/{self.device}"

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

    def _fit(self, timed: bool, shared: Shared, period: float) -> None:
        settings, sample, self.history = shared.settings, Sample.join(self.history), []
        if not 0 < _width(sample) <= MAX_WIDTH:
            self.n_history, self.needed = 0, len(sample)
            raise Unusable(UNUSABLE)
        history = sample.frame(self.names or _well_filled(sample))
        window = settings.window_for(timed, period)
        detector = Detector(settings.false_alarm_rate, window, settings.seed).fit(history)
        self.names, self.learner = tuple(history.columns), detector.learner_
        self.enrol(shared)
        self.period = self.period if np.isnan(period) else period
        self.steady = tuple(history.columns[history.notna().mean() >= STEADY / ROUND])
        if self.learner.profile.window or (timed and not settings.flows):
            self._start_stream(history)

    def _start_stream(self, history: pd.DataFrame) -> None:
        assert self.learner is not None
        if numeric := self.learner.profile.columns.numeric:
            values = _numbers(history, self.learner)
            self.extremes = Extremes.empty(len(numeric))
            self.extremes.follow(values, np.zeros(len(values), bool))
            self.drift = Drift.around(np.arcsinh(values[0]))
            self.drift.follow(np.arcsinh(values), numeric)
            self.drift.is_adrift = False

    def _join_fleet(self, arrival: Arrival, rows: Array, shared: Shared) -> bool:
        """Start with the fleet's model, if it knows devices whose rows are like this first one."""
        if not any(share.published for share in shared.member.shares):
            return False
        first = arrival.sample(rows[:1])
        if not 0 < _width(first) <= MAX_WIDTH:
            return False
        name = shared.settings.profile_name(self.device)
        if detector := shared.member.newcomer(Columns.of(first.numeric, first.text), name):
            self.learner, columns = detector.learner_, detector.learner_.profile.columns
            self.names = self.steady = columns.names
            if self.learner.profile.window:
                self._start_stream(first.frame())
        return self.learner is not None

    def _weigh(self, block: Block, shared: Shared) -> None:
        if shared.settings.flows:
            self.evidence.weigh_sources(block, shared.ledger)
        else:
            self.evidence.weigh(self.device, block, np.arange(len(block.rows)), shared.ledger)

    def _follow_drift(self, arrival: Arrival, rows: Array, values: Array, ledger: Ledger) -> None:
        assert self.drift is not None and self.learner is not None
        for position, reasons in self.drift.follow(values, self.learner.profile.columns.numeric):
            row = rows.item(position)
            if reasons:
                notice = Incident.at("drift", self.device, arrival, row, reasons)
                ledger.begin(self._drift_key, notice, arrival.first_row + row)
            else:
                ledger.open[self._drift_key].reach(arrival, row)
                ledger.finish(self._drift_key, arrival.first_row + row)
        if self.drift.is_adrift:
            ledger.open[self._drift_key].reach(arrival, rows.item(-1))


def _numbers(frame: pd.DataFrame, learner: Learner) -> Array:
    return frame[list(learner.profile.columns.numeric)].to_numpy(float).copy(order="C")


def _well_filled(sample: Sample) -> list[str]:
    """A handful of values shows no range, so a rare column waits for a monitor of its own."""
    counts = np.count_nonzero(~np.isnan(sample.numbers), axis=0)
    enough = counts >= min(WORTH_WATCHING, counts.max(initial=0) / 2)
    return [*compress(sample.numeric, enough), *sample.text]


def _width(sample: Sample) -> int:
    return len(sample.numeric) + TEXT_BUCKETS * len(sample.text)
