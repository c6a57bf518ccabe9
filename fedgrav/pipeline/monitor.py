"""One detector at work: it warms up, scores, and has its alarms weighed."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fedgrav.detection.creation import detector_for, new_detector
from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.rules import most_history
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.features.clock import utc_offsets
from fedgrav.features.encoding import Table
from fedgrav.features.profile import MAX_WIDTH, TEXT_BUCKETS, Profile, window_length
from fedgrav.federation.client.client import FederationClient
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import alarm_level
from fedgrav.pipeline import corrections, records
from fedgrav.pipeline.attacks import MarginCalibrator
from fedgrav.pipeline.bursts import burst_incident
from fedgrav.pipeline.evidence import Evidence, ScoredBlock
from fedgrav.pipeline.excursions import Excursions
from fedgrav.pipeline.heartbeat import Heartbeat
from fedgrav.pipeline.incidents import Incident, IncidentKey, IncidentLog, Owner
from fedgrav.pipeline.rows import BatchView, Sample
from fedgrav.pipeline.schema_tracker import ROUND, STEADY
from fedgrav.pipeline.settings import Settings
from fedgrav.pipeline.stream_block import StreamBlock
from fedgrav.pipeline.warm_up import WarmUp, well_filled
from fedgrav.storage.codec import stored_as

MOST_BURSTS = 20  # that are told of one history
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
    is_full: bool = False  # whether the memory has no room for new devices or hosts


@stored_as(records.MonitorRecord)
@dataclass
class Monitor:
    """Watches the columns in `names`, or, with none, all that its first rows fill.

    `steady` names the columns that its history nearly always filled, and `retyped` those that it
    learnt as text and have since turned to numbers. The alarms of a stream are `excursions`, and
    those of other rows `evidence`.
    """

    device: str
    evidence: Evidence
    excursions: Excursions
    names: tuple[str, ...] = ()
    history: WarmUp = field(default_factory=WarmUp)
    steady: tuple[str, ...] = ()
    retyped: tuple[str, ...] = ()
    detector: OnlineDetector | None = None
    next_history: WarmUp | None = None  # for a detector with another window
    n_models: int = 0  # the member's, when it last equipped the detector
    adviser: MarginCalibrator = field(default_factory=MarginCalibrator)

    @classmethod
    def of(cls, device: str, owner: Owner, names: tuple[str, ...] = ()) -> "Monitor":
        return cls(device, Evidence(owner), Excursions(device, owner), names)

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

    def configure(self, before: Settings, context: Context, heartbeat: Heartbeat) -> None:
        """Follow settings that have changed. A new window takes a warm-up, beside the old one."""
        if not (detector := self.detector):
            return
        if context.settings.profiles != before.profiles:
            self.enrol(context)
        if isinstance(detector, StreamDetector):
            detector.overrule(context.settings.kinds)
            if (zone := context.settings.timezone) != before.timezone:
                offset = utc_offsets(np.array([heartbeat.clock]), zone or "UTC").item()
                detector.stream.move_clock(offset - heartbeat.utc_offset)
        if context.settings.window != before.window:
            window = self._window(not np.isnan(heartbeat.clock), context, heartbeat.period)
            is_same = window_length(window) == detector.profile.window
            self.next_history = None if is_same else WarmUp()

    def teach(self, view: BatchView, rows: Array, context: Context, period: float) -> None:
        """Take rows for normal history. The first fit waits for as many of them as it can."""
        history = self.history
        if not self.detector:
            history.is_taught = True
            rows = history.take(view, rows, most_history(len(view.names)))
            if not history.needed:
                self._fit(history, view.timed, context, period)
            fewest = history.wanted(context.settings, self._window(view.timed, context, period))
            history.needed = max(fewest - history.n_rows, 0)
        if self.detector and len(rows):
            self.learn(view.sample(rows), context)

    def finish_teaching(self, timed: bool, context: Context, period: float) -> None:
        """Fit now to the history that was taught, if it is enough."""
        if self.history.is_taught and not self.detector and not self.history.needed:
            self._fit(self.history, timed, context, period)

    def warm_up(self, view: BatchView, rows: Array, context: Context, period: float) -> Array:
        """Take what is still needed of `rows` for history, and give the rest."""
        history = self.history
        if not (history.n_rows or self.names) and context.member.n_models:
            first = view.sample(rows[:1])
            if profile := self.profile_for(first, view.timed, period, context):
                self.join_fleet(profile, first, context)
        return rows if self.detector else self._gather(history, view, rows, context, period)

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
        detector = new_detector(
            profile, context.settings.seed, context.scorers, context.settings.kinds
        )
        context.member.equip(detector)
        alarm = alarm_level(context.settings.false_alarm_rate)
        if not detector.is_ready or np.median(detector.score(first.table(profile.columns))) > alarm:
            return False
        self.detector, self.names = detector, profile.columns.names
        self.steady = self.names
        return True

    def watch(self, view: BatchView, rows: Array, context: Context, period: float) -> None:
        """Score rows into `view`, weigh them, and learn from them."""
        while (history := self.next_history) and len(rows):
            first, rows = np.split(rows, [max(history.needed, 1)])
            self._score(view, first, context)
            self._gather(history, view, first, context, period)
        if len(rows):
            self._score(view, rows, context)

    def give_up_retyped(self, view: BatchView, rows: Array) -> tuple[str, ...]:
        """Those of its text columns that hold numbers for the first time in `rows`."""
        text = self.detector.profile.columns.text if self.detector and not self.is_flow_log else ()
        names = [name for name in text if name in view.numeric and name not in self.retyped]
        self.retyped += (new := tuple(name for name in names if len(view.filled(rows, name))))
        return new

    def accept(self, incident: Incident, context: Context) -> None:
        """Take what an incident of its device showed for normal, and end it if it is open here."""
        if self.detector:
            corrections.accept(self._equipped(context), incident, context.settings.false_alarm_rate)
            self.end(context.log, incident)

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

    def _gather(
        self, history: WarmUp, view: BatchView, rows: Array, context: Context, period: float
    ) -> Array:
        wanted = history.wanted(context.settings, self._window(view.timed, context, period))
        rest = history.take(view, rows, wanted)
        if not history.needed:
            row = view.first_row + rows.item(max(len(rows) - len(rest) - 1, 0))
            self._fit(history, view.timed, context, period, row)
        return rest

    def _fit(
        self, warm_up: WarmUp, timed: bool, context: Context, period: float, row: int = 0
    ) -> None:
        settings, sample = context.settings, warm_up.drain()
        if not sample.columns:
            warm_up.n_rows, warm_up.needed = 0, len(sample)
            raise Unusable(UNUSABLE)
        history = sample.frame(self.names) if self.names else well_filled(sample)
        window = window_length(self._window(timed, context, period), len(history))
        detector = detector_for(history, window, settings.seed, context.scorers, settings.kinds)
        table = Table(history, detector.profile.columns, sample.stamps)
        bursts = detector.fit(table, settings.false_alarm_rate)
        if isinstance(detector, StreamDetector) and isinstance(self.detector, StreamDetector):
            detector.take_over(self.detector.stream)
        else:
            self.end(context.log, row=row)
        # Hosts tell of the attacks in their own histories, with the peers.
        for burst in () if self.detector or warm_up.has_hosts else bursts[:MOST_BURSTS]:
            key = IncidentKey("burst", self.device, self.evidence.owner)
            context.log.tell(key, burst_incident(self.device, burst, sample, detector), row)
        self.detector, self.next_history, self.names = detector, None, tuple(history.columns)
        self.steady = tuple(history.columns[history.notna().mean() >= STEADY / ROUND])
        self.enrol(context)

    def end(self, log: IncidentLog, only: Incident | None = None, row: int = 0) -> None:
        """End its episodes, or `only` that of one incident."""
        for subject in list(self.evidence.episodes):
            if not only or log.open.get(self.evidence.key(subject)) is only:
                self.evidence.end(subject, log, row)
        self.excursions.end_all(log, row, only)

    def _score(self, view: BatchView, rows: Array, context: Context) -> None:
        """Rows are weighed before they are learnt, so the model that alarms also explains."""
        detector, rate = self._equipped(context), context.settings.false_alarm_rate
        columns, start = detector.profile.columns, 0
        table = view.table(columns, tuple(name for name in self.retyped if name in view.numeric))
        for scored in detector.watch(table, rate, rows):
            own, opinion = rows[start : (start := start + len(scored.vectors))], None
            if predictor := context.member.predictor(columns):
                opinion = self.adviser.opinion(predictor, detector, scored.encoded, rate)
                scored.also_exclude(opinion.is_sure)
            if isinstance(detector, StreamDetector):
                block = StreamBlock.of(view, own, detector, scored, rate, opinion)
                self.excursions.weigh(block, context.log)
                scores = block.rule.score(block.surprises)
            else:
                if self.excursions.open:  # a drift notice of version 1
                    self.excursions.end_all(context.log, view.first_row + own.item(0))
                rows_block = ScoredBlock.of(view, own, detector, scored, rate, opinion)
                scores = self.evidence.weigh(self.device, rows_block, context.log)
            view.scores[own] = np.fmax(view.scores[own], scores)
