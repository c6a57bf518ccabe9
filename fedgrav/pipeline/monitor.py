"""One detector at work: it warms up, scores, and has its alarms and its drift weighed."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fedgrav.detection.online import OnlineDetector, Scored
from fedgrav.features.encoding import Table
from fedgrav.features.profile import MAX_WIDTH, TEXT_BUCKETS, Profile, window_length
from fedgrav.federation.client.client import FederationClient
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import alarm_level
from fedgrav.pipeline import records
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
from fedgrav.storage.codec import stored_as

UNUSABLE = (
    f"a device with no readings, or more than the limit of {MAX_WIDTH:,}"
    f" (a text column counts as {TEXT_BUCKETS})"
)


class Unusable(ValueError):
    """A device has no columns, or more than a detector has room for."""


class Context(NamedTuple):
    """What all of a pipeline's devices work with."""

    settings: Settings
    log: IncidentLog
    member: FederationClient
    scorers: Sequence[Any]


@stored_as(records.MonitorRecord)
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
    detector: OnlineDetector | None = None
    n_models: int = 0  # the member's, when it last equipped the detector
    levels: Levels | None = None
    adviser: Adviser = field(default_factory=Adviser)

    @property
    def is_flow_log(self) -> bool:
        return self.evidence.owner.is_flow_log

    def enrol(self, context: Context) -> None:
        """Take the profile name that the settings give, and the fleet's field for it."""
        assert self.detector is not None
        name = self._profile_name(context.settings)
        self.detector.profile = replace(self.detector.profile, name=name)
        context.member.equip(self.detector)
        self.n_models = context.member.n_models

    def teach(self, view: BatchView, rows: Array, context: Context, period: float) -> None:
        """Take rows for normal history. The first fit waits for as many of them as it can."""
        history = self.history
        if not self.detector:
            history.is_taught = True
            rows = history.take(view, rows, max(MOST_CELLS // len(view.names), 4_096))
            if not history.needed:
                self._fit(view.timed, context, period)
            fewest = history.wanted(context.settings, self._window(view.timed, context, period))
            history.needed = max(fewest - history.n_rows, 0)
        if self.detector and len(rows):
            self.learn(view.sample(rows), context)

    def finish_teaching(self, timed: bool, context: Context, period: float) -> None:
        """Fit now to the history that was taught, if it is enough."""
        if self.history.is_taught and not self.detector and not self.history.needed:
            self._fit(timed, context, period)

    def warm_up(self, view: BatchView, rows: Array, context: Context, period: float) -> Array:
        """Take what is still needed of `rows` for history, and give the rest."""
        history = self.history
        if not (history.n_rows or self.names) and context.member.n_models:
            first = view.sample(rows[:1])
            if profile := self.profile_for(first, view.timed, period, context):
                self.join_fleet(profile, first, context)
        if not self.detector:
            wanted = history.wanted(context.settings, self._window(view.timed, context, period))
            rows = history.take(view, rows, wanted)
            if not history.needed:
                self._fit(view.timed, context, period)
        return rows

    def profile_for(
        self, rows: Sample, timed: bool, period: float, context: Context
    ) -> Profile | None:
        """The profile of a detector for `rows`, or None while it cannot be told."""
        if not rows.columns or (context.settings.is_window_a_duration and np.isnan(period)):
            return None
        window = window_length(self._window(timed, context, period))
        return Profile(rows.columns, window, self._profile_name(context.settings))

    def join_fleet(self, profile: Profile, first: Sample, context: Context) -> bool:
        """Start with the fleet's fields, if they take most of the `first` rows for normal."""
        detector = OnlineDetector(profile, context.settings.seed, scorers=context.scorers)
        context.member.equip(detector)
        alarm = alarm_level(context.settings.false_alarm_rate)
        if not detector.is_ready or np.median(detector.score(first.table(profile.columns))) > alarm:
            return False
        self.detector, self.names, self.steady = (
            detector,
            profile.columns.names,
            profile.columns.names,
        )
        if profile.window:
            self._start_stream(first)
        return True

    def watch(self, view: BatchView, rows: Array, context: Context) -> None:
        """Score rows into `view`, weigh them, and learn from them."""
        detector, rate = self._equipped(context), context.settings.false_alarm_rate
        for scored in detector.watch(view.table(detector.profile.columns), rate, rows):
            rule = Cusum.of(rate, detector.profile.window, self.period, detector.fitted_at)
            own = rows[scored.positions]
            surprises, is_faulty = self._weigh(view, own, scored, rule, context)
            view.scores[own] = np.fmax(view.scores[own], rule.score(surprises))
            if self.levels:
                self.levels.follow(view, own, scored.rows, is_faulty, context.log)

    def label(self, incident: Incident, name: str, member: FederationClient) -> None:
        """Give an incident's rows to the fleet's classifier, as the attack `name`."""
        if self.detector and incident.samples:
            columns = self.detector.profile.columns
            rows = Sample.join(incident.samples).table(columns).encode()
            member.teach(columns, rows, [name] * len(rows))

    def accept(self, incident: Incident, context: Context) -> None:
        """Take what an incident of its device showed for normal, and end it if it is open here."""
        log = context.log
        if not self.detector:
            return
        detector, rate = self._equipped(context), context.settings.false_alarm_rate
        for sample in incident.samples:
            detector.accept(sample.table(detector.profile.columns).encode(), rate)
        if log.open.get(self.evidence.key(incident.device)) is incident:
            self.evidence.end(incident.device, log, 0)
        if self.levels:
            self.levels.accept(incident, log)

    def _equipped(self, context: Context) -> OnlineDetector:
        """Its detector, with the latest of the fleet's fields."""
        assert self.detector is not None
        if self.n_models != context.member.n_models:
            self.enrol(context)
        return self.detector

    def learn(self, rows: Sample, context: Context) -> None:
        """Learn on from rows that raise no incident."""
        detector = self._equipped(context)
        table = rows.table(detector.profile.columns)
        deque(detector.watch(table, context.settings.false_alarm_rate), 0)

    def _window(self, timed: bool, context: Context, period: float) -> int | str | None:
        return None if self.is_flow_log else context.settings.window_for(timed, period)

    def _profile_name(self, settings: Settings) -> str:
        return "" if self.is_flow_log else settings.profile_name(self.device)

    def _fit(self, timed: bool, context: Context, period: float) -> None:
        settings, sample = context.settings, self.history.drain()
        if not sample.columns:
            self.history.n_rows, self.history.needed = 0, len(sample)
            raise Unusable(UNUSABLE)
        history = sample.frame(self.names) if self.names else well_filled(sample)
        window = window_length(self._window(timed, context, period), len(history))
        detector = OnlineDetector.for_rows(history, window, settings.seed, context.scorers)
        detector.fit(Table(history, detector.profile.columns), settings.false_alarm_rate)
        self.detector = detector
        self.names = tuple(history.columns)
        self.enrol(context)
        self.period = self.period if np.isnan(period) else period
        self.steady = tuple(history.columns[history.notna().mean() >= STEADY / ROUND])
        if self.detector.profile.window or (timed and not self.is_flow_log):
            self._start_stream(sample)

    def _start_stream(self, history: Sample) -> None:
        assert self.detector is not None
        if numeric := self.detector.profile.columns.numeric:
            self.levels = Levels.of(self.device, self.evidence.owner, numeric, history)

    def _weigh(
        self, view: BatchView, rows: Array, scored: Scored, rule: Cusum, context: Context
    ) -> tuple[Array, Array]:
        """The rows' surprises, and which are at fault.

        Rows are weighed before they are learnt, so the model that alarms also explains.
        """
        detector, rate, own = self.detector, context.settings.false_alarm_rate, scored.surprises
        assert detector is not None
        namer, is_inside = (
            context.member.predictor(detector.profile.columns),
            np.zeros(len(rows), bool),
        )
        opinion = self.adviser.opinion(namer, detector, scored.rows, rate) if namer else None
        surprises = opinion.joined_with(own, rule.alarm) if opinion else own
        is_gross = own >= rule.gross
        if self.levels:
            is_gross |= self.levels.extremes.follow(scored.rows, own > rule.suspect)
        if not self.evidence.episodes and surprises.max() <= rule.odd:
            return surprises, is_inside

        explain = partial(reasons_for, detector, view, rows, scored.vectors)
        weighed = surprises.copy(), is_gross, is_inside
        block = ScoredBlock(view, rows, *weighed, rule, len(self.names), explain, opinion)
        scored.exclude = opinion.is_sure if opinion else np.zeros(len(rows), bool)
        if self.is_flow_log:
            self.evidence.weigh_sources(block, context.log)
            # However usual they look beside all flows, one source's run of odd ones alarms.
            surprises = block.surprises
            scored.exclude = scored.exclude | is_inside & (surprises > rule.alarm)
        else:
            self.evidence.weigh(self.device, block, np.arange(len(rows)), context.log)
        return surprises, is_inside | (surprises > rule.alarm)
