"""One device's readings as a stream: their signals, their past, and what is expected of them."""

from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from fedgrav.features.clock import OFFSET, TIME
from fedgrav.features.windows import STEPS_PER_WINDOW
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import Derived, stored_as
from fedgrav.streams import relations, signals
from fedgrav.streams.bounds import Bounds, fit_bounds
from fedgrav.streams.codes import take_codes
from fedgrav.streams.levels import LASTING
from fedgrav.streams.masking import SHOWN
from fedgrav.streams.past import Past
from fedgrav.streams.records import PastRecord, TrackerRecord
from fedgrav.streams.relations import Disagreement, Relations, fit_relations
from fedgrav.streams.state import CHANNEL, FINDING, TRACK, fields
from fedgrav.streams.timeline import CALM, LEFT_OUT, PRECISION, Timeline
from fedgrav.streams.tracker import Judged, Tracker
from fedgrav.streams.tracking import MOVE, RESOLUTION, track
from fedgrav.units import DAY, HOUR

BLOCK_RANGE = 2 * relations.RUN, 2048  # rows
QUIET_SEGMENTS = 6  # from one fit to the next, while nothing comes near a bound
_PEAKS = "longest_still", "longest_idle", "longest_frozen", "largest_change"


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
    n_waited: int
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
    slack: Array  # (n_channels,): the disagreement that has been accepted, in its units
    accepted: Array = field(default_factory=lambda: np.empty((0, 4)))  # channel, side, low, high
    is_dated: bool = False
    n_unfitted: int = 0  # rows since the bounds of all channels were fitted,
    n_waited: int = 0  # and since those of any were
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
        """The rows that it learns at once: few enough for a third day to count on the fourth."""
        return int(min(max(self.bounds.segment / 2, BLOCK_RANGE[0]), BLOCK_RANGE[1]))

    def band(self, local_times: Array) -> Array:
        """The low bound, expected value and high bound (n_times, n_channels, 3) of one reading."""
        levels: Array = self.bounds.band(local_times) + (self.origin + self.tracks["step"])[:, None]
        return levels

    def fork(self, afresh: bool = False) -> "Stream":
        """A copy that can judge rows without moving this one on; `afresh`, from any other time."""
        fork = copy(self)
        fork.tracker = self.tracker.copy()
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
        state = tracker.bucket, self.tracks
        ratios, flags, hidden, moves = track(relative, stamps, *self._limits(), state, findings)
        relative -= moves[MOVE]
        disagreement = self._disagreement(relative, hidden != SHOWN, moves[RESOLUTION])
        return Judged(stamps, found, ratios, findings, flags, hidden, moves, *disagreement)

    def take(self, judged: Judged) -> None:
        """Add rows that were judged to the block that it will learn next."""
        local_times = judged.stamps[:, TIME] + judged.stamps[:, OFFSET]
        self.past.add(local_times, judged.signals, self.origin, judged.moves[MOVE], judged.flags)

    def end_block(self, is_odd: Array, is_normal: Array) -> Array:
        """Learn the rows since the last block, of which the field found some odd and some normal.

        Returns which channels have turned out to be of another kind, and so start afresh.
        """
        self.remember(is_odd, is_normal)
        if (is_revised := signals.revise(self.tracker.channels, self.names)).any():
            self.forget(is_revised)
        is_near, segment = self.tracks["is_near"] > 0, self.bounds.segment
        if self._keep_new_levels() or self.n_unfitted >= QUIET_SEGMENTS * segment:
            self.fit()
        elif self.n_waited >= segment / 2 and is_near.any():
            self.fit(is_near)
        return is_revised

    def fit(self, chosen: Array | None = None) -> None:
        """Fit the bounds again, or only those of the `chosen` channels, given as a mask."""
        before, self.fitted_bounds = self.bounds, None
        self.note_codes(self.past.timeline, True if chosen is None else chosen)
        if chosen is not None and chosen.mean() < 0.5:
            own = self.origin[chosen], self.channels[chosen], self.is_dated
            self.fitted_bounds = before.updated(chosen, fit_bounds(self.past.of(chosen), *own))
        if self.fitted_bounds is None:
            self.n_unfitted = 0
        limits = (bounds.limits[:, 1:].sum(axis=2) for bounds in (self.bounds, before))
        with np.errstate(invalid="ignore"):  # the running means keep their ratios
            self.tracks["means"] *= np.nan_to_num(np.divide(*limits), posinf=0)
        self.tracks["is_near"] = self.n_waited = 0

    def note_codes(self, timeline: Timeline, chosen: Array | bool = True) -> None:
        """Look for error codes in `timeline`, among the `chosen` channels that may have one."""
        may = chosen & (self.channels["kind"] == signals.LEVEL) & (self.tracks["is_barred"] == 0)
        if len(timeline) and may.any():
            codes = self.channels["codes"]
            found = take_codes(timeline, may) + self.origin[may, None]
            is_new = ~(np.isnan(found) | np.isclose(found, codes[may, :2], atol=PRECISION))
            codes[may] = np.where(np.tile(is_new, 2), np.c_[found, codes[may, :2]], codes[may])

    def fit_relations(self) -> None:
        self.fitted_relations = fit_relations(
            self.past.runs,
            self.origin,
            self.tracks["resolution"],
            self.past.n_rows,
            self.bounds.age,
        )

    def note_learnt(self, signals: Array) -> None:
        """Note the range of the signals (n_rows, n_channels) that the field has learnt."""
        known = np.c_[np.fmin.reduce(signals), np.fmax.reduce(signals)]
        known += PRECISION * (np.abs(self.origin[:, None] + known) + 1) * [-1, 1]
        self.known = np.where(np.isnan(known), (np.inf, -np.inf), known)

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

    def _limits(self) -> tuple[tuple, tuple]:
        """The `bounds` and the `rules` that `track` takes."""
        bounds, fitted, n = self.bounds, self.fitted_relations, len(self.names)
        span = self.window * (1 + 1 / STEPS_PER_WINDOW) + 2  # the rows that one reading shows in
        related = fitted.ranges if fitted else np.full((n, 3), np.nan)
        ranges = self.known, bounds.recurred, np.full(n, bounds.schedule.shape[1] == 1), related
        rows = self.past.timeline.width, bounds.bucket, self.window, span, bounds.longest
        rules = self.accepted, self.origin, *map(float, rows)
        return (*bounds[:4], np.column_stack(ranges)), rules

    def _disagreement(
        self, steady: Array, is_masked: Array, resolutions: Array
    ) -> tuple[Disagreement | None, Disagreement | None]:
        if (fitted := self.fitted_relations) is None:
            return None, None
        (whole, rest), leeway = self.tracker.energies, fitted.rounding(resolutions) + self.slack
        is_same = not is_masked.any() and whole.tobytes() == rest.tobytes()
        found = fitted.judge(steady, leeway, whole)
        if is_same:
            rest[:] = whole
            return found, found
        return found, fitted.judge(steady, np.where(is_masked, np.inf, leeway), rest)

    def remember(self, is_odd: Array, is_normal: Array) -> None:
        """Move the rows since the last block into its past. Arguments are as for `end_block`."""
        tracks = self.tracks
        peaks = np.concatenate([tracks[name] for name in _PEAKS])
        for name in _PEAKS:
            tracks[name] = 0
        n_rows = self.past.end_block(peaks, is_odd, is_normal)
        self.n_unfitted, self.n_waited = self.n_unfitted + n_rows, self.n_waited + n_rows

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
                self.past.drop_runs()
        return bool(has_stayed.any())
