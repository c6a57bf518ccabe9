"""One device's readings as a stream: their signals, their past, and what is expected of them."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fedgrav.features.clock import EARLIEST_DATE, OFFSET, TIME
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import Derived, stored_as
from fedgrav.streams import relations, signals
from fedgrav.streams.bounds import Bounds, fit_bounds
from fedgrav.streams.past import Past
from fedgrav.streams.ranks import Ranked
from fedgrav.streams.records import PastRecord, TrackerRecord
from fedgrav.streams.relations import Relations, fit_relations, log_energies
from fedgrav.streams.state import CHANNEL, FINDING, TRACK, blank, fields
from fedgrav.streams.timeline import ALARMED, CALM, DAY, LEFT_OUT
from fedgrav.streams.tracking import LASTING, MOVE, RESOLUTION, STUCK, track

BLOCK_RANGE = 32, 512  # rows
QUIET_SEGMENTS = 6  # from one fit to the next, while nothing comes near a bound
NEAR = 0.75  # a ratio
MOST_ACCEPTED = 256
HOUR = 3_600.0
_PEAKS = "longest_still", "longest_idle", "longest_frozen", "largest_change"


class Judged(NamedTuple):
    """Consecutive rows against what was expected. Most arrays are (n_rows, n_channels)."""

    stamps: Array  # (n_rows, 3): as in features/clock.py, with nothing left unknown
    signals: Array
    ratios: Array  # above 1 is an alarm
    findings: Array  # FINDING, where a ratio is notable; values count from the stream's origin
    flags: Array
    hidden: Array  # SHOWN, HIDDEN or EXCUSED
    moves: Array  # (3, n_rows, n_channels)
    disagreement: Array  # (n_rows,): the surprise of the signals' relations, or NaN

    def sides(self) -> list[tuple[int, float]]:
        """Each channel that alarmed, with 1 if it was high, -1 if low, or 0 if it was stuck."""
        rows, channels = np.nonzero(self.ratios > 1)
        found = self.findings[rows, channels]
        sides = np.sign(found["seen"] - found["usual"]) * (found["aspect"] != STUCK)
        return sorted(set(zip(channels.tolist(), sides.tolist(), strict=True)))


@stored_as(TrackerRecord)
@dataclass
class Tracker:
    """All that changes from one row to the next."""

    channels: Array  # CHANNEL
    tracks: Array  # TRACK
    energies: Array
    bucket: Array = field(default_factory=lambda: np.zeros(6))
    last_stamp: Array = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def of(cls, channels: Array) -> "Tracker":
        return cls(channels, blank(TRACK, len(channels)), relations.fresh_state(len(channels)))

    def copy(self) -> "Tracker":
        return Tracker(*(part.copy() for part in vars(self).values()))


@dataclass
class StreamRecord:
    names: tuple[str, ...]
    window: int
    tracker: TrackerRecord
    past: PastRecord
    origin: Array
    known: Array
    slack: Array
    accepted: Array
    is_dated: bool
    n_unfitted: int
    is_near_bounds: bool
    fitted_bounds: Derived[Bounds]
    fitted_relations: Derived[Relations]


@stored_as(StreamRecord)
@dataclass
class Stream:
    """Judges rows one by one, and learns from them at the end of each block."""

    names: tuple[str, ...]
    window: int
    tracker: Tracker
    past: Past
    origin: Array  # a usual value of each signal, from which it is kept in float32
    known: Array  # (n_channels, 2): the values that the field has learnt
    slack: Array  # (n_channels,): the disagreement that has been accepted, in deviations
    accepted: Array = field(default_factory=lambda: np.empty((0, 4)))  # channel, side, low, high
    is_dated: bool = False
    n_unfitted: int = 0
    is_near_bounds: bool = False  # since the last fit
    fitted_bounds: Bounds | None = None
    fitted_relations: Relations | None = None

    @classmethod
    def of(cls, names: tuple[str, ...], window: int, overrules: signals.Overrules) -> "Stream":
        n, channels = len(names), signals.fresh_state(len(names))
        signals.overrule(channels, names, overrules)
        known = np.tile([-np.inf, np.inf], (n, 1))
        return cls(
            names, window, Tracker.of(channels), Past.empty(n), np.zeros(n), known, np.zeros(n)
        )

    @property
    def bounds(self) -> Bounds:
        if self.fitted_bounds is None:
            self.fitted_bounds = fit_bounds(self.past, self.origin, self.channels, self.is_dated)
        return self.fitted_bounds

    @property
    def channels(self) -> Array:
        return fields(self.tracker.channels, CHANNEL)

    @property
    def tracks(self) -> Array:
        return fields(self.tracker.tracks, TRACK)

    @property
    def kinds(self) -> dict[str, str]:
        """What each column is taken for."""
        kinds = np.where(self.bounds.is_state, signals.STATE, self.channels["kind"]).astype(int)
        return {name: signals.KINDS[kind] for name, kind in zip(self.names, kinds, strict=True)}

    @property
    def block_rows(self) -> int:
        """How often it learns: soon enough for a routine's third day to count on its fourth."""
        return int(min(max(0.7 * self.bounds.segment, BLOCK_RANGE[0]), BLOCK_RANGE[1]))

    def fork(self, afresh: bool = False) -> "Stream":
        """A copy that can judge rows without moving this one on; `afresh`, from any other time."""
        fork = copy(self)
        fork.tracker, fork.past = self.tracker.copy(), replace(self.past, pending=[])
        if afresh:
            fork.channels["last"], fork.tracks["slow"], fork.tracks["means"] = np.nan, 0, 0
        return fork

    def afresh(self) -> "Stream":
        """One that knows only what the user has said: kinds, and what is accepted."""
        stream = Stream.of(self.names, self.window, ())
        for name in "kind", "is_overruled":
            stream.channels[name] = self.channels[name] * self.channels["is_overruled"]
        stream.accepted, stream.slack = self.accepted, self.slack
        return stream

    def overrule(self, overrules: signals.Overrules) -> Array:
        """Take channels for these kinds. Returns which have changed, and so start afresh."""
        if (is_changed := signals.overrule(self.tracker.channels, self.names, overrules)).any():
            self.forget(is_changed)
        return is_changed

    def judge(self, values: Array, stamps: Array) -> Judged:
        """The next rows, whose first columns are the readings. What a stamp lacks follows on."""
        bounds, tracker = self.bounds, self.tracker
        if np.isnan(stamps).any():
            steps = np.arange(1, len(stamps) + 1)[:, None] * (bounds.period, 0, 1)
            stamps = np.where(np.isnan(stamps), tracker.last_stamp + steps, stamps)
        tracker.last_stamp, unit = stamps[-1].copy(), HOUR if self.is_dated else bounds.period
        found = signals.convert(values, stamps[:, TIME].copy(), self.channels, unit)
        relative, findings = found - self.origin, np.empty(found.shape, FINDING)
        is_flat = np.full((len(self.names), 1), bounds.schedule.shape[1] == 1)
        limits, state = (
            (*bounds[:4], np.concatenate([self.known, bounds.recurred, is_flat], axis=1)),
            (tracker.bucket, self.tracks),
        )
        rules = (
            self.accepted,
            self.origin,
            float(self.past.timeline.width),
            float(self.window),
            bounds.longest,
        )
        ratios, flags, hidden, moves = track(relative, stamps, limits, rules, state, findings)
        self.past.add(stamps[:, TIME] + stamps[:, OFFSET], relative, moves[MOVE], flags)
        self.is_near_bounds = self.is_near_bounds or bool(ratios.max(initial=0) > NEAR)
        disagreement = self._disagreement(relative - moves[MOVE], moves[RESOLUTION], tracker)
        return Judged(stamps, found, ratios, findings, flags, hidden, moves, disagreement)

    def end_block(self, surprise: float, is_odd: Array, is_normal: Array) -> Array:
        """Learn the rows since the last block, of which the field found some odd, up to `surprise`.

        Returns which channels have turned out to be of another kind, and so start afresh.
        """
        self._remember(surprise, is_odd, is_normal)
        self.past.settle_surprises((LASTING - DAY) / self.bounds.period)
        self.is_near_bounds = self.is_near_bounds or bool(is_odd.any())
        if (is_revised := signals.revise(self.tracker.channels, self.names)).any():
            self.forget(is_revised)
        wait = self.bounds.segment * (0.5 if self.is_near_bounds else QUIET_SEGMENTS)
        if self._keep_new_levels() or self.n_unfitted >= wait:
            self.fit()
        return is_revised

    def learn_history(self, values: Array, stamps: Array) -> list[Judged]:
        """Learn a whole history, but for what has not recurred in it. Returns it as judged."""
        self.past.n_history = len(values)
        times = stamps[np.isfinite(stamps[:, TIME]), TIME]
        self.is_dated = bool(len(times) and np.median(times) > EARLIEST_DATE)
        counted, start = self.tracker.channels.copy(), self.channels
        signals.convert(values, np.arange(len(values), dtype=float), fields(counted, CHANNEL), 1.0)
        signals.revise(counted, self.names)
        for name in "kind", "reference":
            start[name] = fields(counted, CHANNEL)[name]
        first = self.fork().judge(values[:1024], stamps[:1024]).signals
        self.origin = np.nan_to_num(Ranked(np.where(np.isinf(first), np.nan, first)).quantile(0.5))
        # With no time of day, all of the history fits one timeline, and a burst is one episode.
        rough = self.fork()
        rough._replay(values, np.c_[stamps[:, TIME], -stamps[:, TIME], stamps[:, -1]])
        self.fitted_bounds = fit_bounds(rough.past, self.origin, rough.channels, is_dated=False)
        judged = self._replay(values, stamps)
        tracks = self.tracks
        tracks["home"] = tracks["step"] + tracks["offset"]
        self.fit()
        self.fit_relations()
        return judged

    def recall(self, surprises: list[float]) -> None:
        """Note the field's surprise at each of the last parts of the history."""
        surprises = surprises[-len(self.past.peaks) :]
        self.past.peaks.values[-len(surprises) :, :, -1] = np.array(surprises)[:, None]
        self.fit()

    def fit(self) -> None:
        """Fit the bounds again."""
        before, self.fitted_bounds = self.bounds.limits[:, 1:].sum(axis=2), None
        after = self.bounds.limits[:, 1:].sum(axis=2)
        with np.errstate(invalid="ignore"):  # the running means keep their ratios
            self.tracks["means"] *= np.nan_to_num(after / before, posinf=0)
        self.n_unfitted, self.is_near_bounds = 0, False

    def fit_relations(self) -> None:
        self.fitted_relations = fit_relations(self.past.runs, self.past.n_rows)

    def move_clock(self, seconds: float) -> None:
        """Date its past later by so much, since local time is now that of another zone."""
        self.past.timeline = replace(self.past.timeline, times=self.past.timeline.times + seconds)
        self.fit()

    def forget(self, channels: Array) -> None:
        """Drop all that is known of the signals of these channels, given as a mask."""
        self.past.forget(channels)
        self.tracker.tracks[channels], self.slack[channels] = 0, 0
        self.accepted = self.accepted[~channels[self.accepted[:, 0].astype(int)]]
        last = np.where(self.channels["kind"] == signals.TOTAL, 0, self.channels["last"])
        self.origin = np.where(channels, np.nan_to_num(last), self.origin)
        self.fit()
        self.fit_relations()

    def accept(self, found: Array, sides: Iterable[tuple[int, float]]) -> None:
        """Take signals like those `found` (n_rows, n_channels) for normal from now on.

        `sides` has each channel that was at fault, with 1 for high, -1 for low or 0 for stuck.
        """
        relative, tracks, is_named = (
            found - self.origin,
            self.tracks,
            np.zeros(len(self.names), bool),
        )
        for k, side in sides:
            if len(values := found[~np.isnan(found[:, k]), k]):
                low, high, is_named[k] = values.min(), values.max(), True
                finite = values[np.isfinite(values)]
                noise = self.bounds.noise[k] + (finite.std() if len(finite) else 0)
                also_stuck = [0.0] * bool(side and len(values) > 1 and low == high)
                ranges = [[k, one, low - noise, high + noise] for one in (side, *also_stuck)]
                self.accepted = np.concatenate([self.accepted, ranges])[-MOST_ACCEPTED:]
                tracks["home"][k] = tracks["step"][k] + tracks["offset"][k]
        if self.fitted_relations and not is_named.any():
            tracker = replace(self.tracker, energies=relations.fresh_state(len(self.names)))
            steady, worst = relative - tracks["step"] - tracks["offset"], np.zeros(len(self.names))
            for row in steady[-BLOCK_RANGE[1] :, None]:
                self._disagreement(row, 0 * row, tracker)
                worst = np.maximum(worst, relations.residuals(tracker.energies))
            self.slack = self.slack + np.where(worst > 2, worst, 0)

    def bar(self, channels: list[int]) -> None:
        """Let no excursion of these channels become routine, past or future."""
        self.tracks["is_barred"][channels] = 1
        flags = self.past.timeline.flags
        flags[:, channels] = np.where(flags[:, channels] == ALARMED, LEFT_OUT, flags[:, channels])
        self.fit()

    def leave_out(self, channel: int, low: float, high: float) -> None:
        """Unlearn the times at which a signal was outside this range, and `bar` it."""
        timeline = self.past.timeline
        values = timeline.values[:, :, channel] + self.origin[channel]
        timeline.flags[((values < low) | (values > high)).any(axis=1), channel] = LEFT_OUT
        self.bar([channel])

    def _disagreement(self, steady: Array, resolutions: Array, tracker: Tracker) -> Array:
        if self.fitted_relations is None:
            return np.full(len(steady), np.nan)
        regression, calibrator, fitted, damping = self.fitted_relations
        resolutions = np.maximum(resolutions, fitted)
        scores = log_energies(steady, resolutions, self.slack, regression, tracker.energies, 2**62)
        return damping * calibrator.surprise(scores)

    def _replay(self, values: Array, stamps: Array) -> list[Judged]:
        size, parts = relations.RUN * -(-len(values) // (relations.RUN * 64)), []
        for at in range(0, len(values), size):
            parts.append(self.judge(values[at : at + size], stamps[at : at + size]))
            is_calm = np.count_nonzero(parts[-1].flags, axis=1) == 0
            self._remember(0.0, np.zeros_like(is_calm), is_calm)
        return parts

    def _remember(self, surprise: float, is_odd: Array, is_normal: Array) -> None:
        tracks = self.tracks
        peaks = np.concatenate([*(tracks[name] for name in _PEAKS), [surprise]])
        for name in _PEAKS:
            tracks[name] = 0
        self.n_unfitted += self.past.end_block(peaks, is_odd, is_normal)

    def _keep_new_levels(self) -> bool:
        """Move a signal's past to where its level has now stayed for days."""
        tracks, timeline = self.tracks, self.past.timeline
        waited = self.tracker.last_stamp[TIME] - tracks["moved_at"]
        has_stayed = (tracks["step"] != 0) & (waited > LASTING - DAY)
        for k in np.flatnonzero(has_stayed):
            is_before = timeline.ages - timeline.counts >= tracks["n_rows"][k]
            timeline.values[is_before, :, k] += np.float32(tracks["step"][k])
            timeline.flags[~is_before, k] = CALM
            timeline.flags[is_before.sum() : is_before.sum() + 4, k] = LEFT_OUT  # on its way there
            tracks["offset"][k] += tracks["step"][k]
            tracks["step"][k] = tracks["n_rows"][k] = 0
            if self.is_dated:  # days have truly passed, and more than its level may have changed
                self.known[k] = np.inf, -np.inf
        return bool(has_stayed.any())
