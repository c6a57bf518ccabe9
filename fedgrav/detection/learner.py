"""A detector's whole state, and how encoded rows pass through it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fedgrav.detection.envelope import Envelope, with_envelope
from fedgrav.detection.fleet import FleetView, blend, fleet_surprise, steadied
from fedgrav.detection.memory import UNFAMILIAR, Block, Memory, is_landmark
from fedgrav.detection.model import History, Model, fit_model, own_surprise
from fedgrav.detection.precedents import Precedents, departures
from fedgrav.detection.rules import RowRules
from fedgrav.detection.stream_rules import DRIFT_WINDOWS, StreamRules, thinned
from fedgrav.detection.wander import STAGES, Tolerance, is_drift, minor_stretches
from fedgrav.features.scaling import Scaling, linear_columns, straightened
from fedgrav.features.windows import Windows, interludes
from fedgrav.incremental.forest import TREE_ROWS
from fedgrav.messages.profile import Profile
from fedgrav.numerics.calibration import Curve, surprise_of
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import alarm_level, review_level

AGEING = 4  # memories' worth of rows, after which a row's age is 1 - 1/e
MOST_UNSCORED = 64


@dataclass
class Learner:
    """Vectors wait until they fill a block, are judged by the model so far, and queue for a refit.

    Blocks are cut by count alone, so it makes no difference how rows are batched.
    """

    profile: Profile
    seed: int
    n_seen: int = 0
    fitted_at: int = 0  # n_seen at the last refit
    is_cold: bool = True  # it was given no history, so it must trust its first rows
    windows: Windows | None = None
    calm: Windows | None = None  # as they last stood after a plausible block
    block: Block = field(default_factory=Block)
    queue: list[Memory] = field(default_factory=list)
    strayed: Memory | None = None  # a young stream's rows since it last was plausible
    origin: Array | None = None
    memory: Memory | None = None
    model: Model | None = None
    envelope: Envelope | None = None
    fleet: FleetView | None = None
    curve: Curve | None = None  # the last calibration, of the own model or of the blend
    caution: float = 1.0
    false_alarms: int = 0  # alarms on plausible rows since the last refit
    precedents: Precedents | None = None
    words: dict[str, list[str]] = field(default_factory=dict)  # of text columns, for explanations

    @cached_property
    def rules(self) -> RowRules:
        return StreamRules(self.profile) if self.profile.window else RowRules(self.profile)

    @property
    def is_ready(self) -> bool:
        return self.model is not None or self.fleet is not None

    def describe(self, rows: Array, windows: Windows | None) -> tuple[Array, Windows | None]:
        """The vectors of encoded rows that follow `windows`, and the windows after them."""
        if not self.profile.window:
            return rows, None
        return (windows or Windows.of(self.profile)).slide(rows)

    def advance(self, rows: Array) -> Array:
        """The vectors of the next encoded rows, past which a stream then stands."""
        vectors, self.windows = self.describe(rows, self.windows)
        return vectors

    def surprise(self, vectors: Array) -> Array:
        """The calibrated surprise of each vector. Changes nothing."""
        surprises = self._unexcused(vectors)
        if self.precedents is not None and (odd := surprises > UNFAMILIAR).any():
            scaling = self._scaling()
            straight = straightened(vectors[odd], scaling.is_linear)
            moved = departures(straight, self.precedents, scaling) + self._typical()
            moved = np.where(scaling.is_linear, np.arcsinh(moved), moved)
            surprises[odd] = np.minimum(surprises[odd], self._unexcused(moved))
        return surprises

    def fit(self, vectors: Array, positions: Array, n_rows: int, rate: float) -> None:
        """Learn the vectors at `positions` of a history of `n_rows`, which needs no judging."""
        self.is_cold, self.n_seen, self.calm = False, n_rows, self.windows
        self.queue = [self._remember(vectors, positions + 1)]
        self._refit(rate)

    def room(self, false_alarm_rate: float) -> int:
        """How many more rows complete the block, and so may change the model."""
        if self.memory is None:
            return max(self.rules.warm_up(false_alarm_rate) - self.block.n_rows, 1)
        return self.rules.block_rows(self.memory, self.fitted_at) - self.block.n_rows

    def learn(self, vectors: Array, rate: float, surprises: Array | None = None) -> None:
        """Take in at most `room` vectors. Their `surprises`, if known, spare some work."""
        block, is_last = self.block, len(vectors) >= self.room(rate)
        surprises = None if block.unscored else surprises
        block.add(vectors)
        if self.memory is not None and (is_last or block.n_unscored >= MOST_UNSCORED):
            self._sift(surprises)
        if not is_last:
            return
        self.block = Block()
        self._judge(block, rate)
        if self.memory is None or (
            self.queue
            and self.rules.is_refit_due(self.memory, self.queue, self.fitted_at, self.n_seen, rate)
        ):
            self._refit(rate)

    def accept(self, rows: Array, rate: float) -> None:
        """Take encoded rows like these for normal from now on."""
        vectors, scaling, profile = rows, self._scaling(), self.profile
        if profile.window:
            known = self._typical()[None] if self.memory is None else self.vectors(self.memory)
            steady = "level" if "level" in profile.features else "reading"
            usual = known[:, [feature in (steady, "text") for _, feature in profile.items]]
            ripple = (self.calm or Windows.of(profile)).readings
            vectors = interludes(rows, usual, ripple, profile)
        # A normal vector needs no precedent, and as one it would excuse small faults all round.
        vectors = vectors[self._unexcused(vectors) > alarm_level(rate)]
        if not len(vectors):
            return
        newer = Precedents.of(vectors, scaling, self._rng())
        newer = newer._replace(spreads=newer.spreads * minor_stretches(profile))
        self.precedents = self.precedents.join(newer, scaling) if self.precedents else newer

    def adopt(self, fleet: FleetView) -> None:
        """Score with the fleet's field too, at the same false alarm rate."""
        self.fleet = fleet
        if self.memory is not None:
            self._calibrate(self.memory)

    def vectors(self, memory: Memory) -> Array:
        """Remembered vectors, which mean the same on every gateway with this profile."""
        vectors: Array = memory.offsets + self.origin
        return vectors

    def readings(self, memory: Memory) -> Array:
        """Remembered rows as they were encoded, without any window features."""
        features = np.s_[len(self.profile.columns.numeric) : self.profile.n_numeric]
        return np.delete(self.vectors(memory), features, axis=1)

    def _unexcused(self, vectors: Array) -> Array:
        if self.model is None or self.curve is None:
            assert self.fleet is not None
            return fleet_surprise(vectors, self.fleet)
        own = own_surprise(vectors, self.model)
        if self.envelope is not None:
            own = with_envelope(own, vectors, self.envelope)
        return surprise_of(self._blended(own, vectors), self.curve)

    def _scaling(self) -> Scaling:
        source = self.model or self.fleet
        assert source is not None
        return source.scaling

    def _typical(self) -> Array:
        """A vector in the thick of what is normal: the heavy particle nearest the mean."""
        source = self.model or self.fleet
        assert source is not None
        weights = source.field.far_weights
        heavy = source.field.centres[:, weights >= weights.max() / 3]
        centre = heavy[:, (heavy**2).sum(axis=0).argmin()]
        typical: Array = centre * source.scaling.scale + source.scaling.centre
        return typical

    def _sift(self, surprises: Array | None) -> None:
        """Score the waiting vectors, and let go of those that would not be remembered."""
        block = self.block
        vectors = np.concatenate(block.unscored)
        arrivals = self.n_seen + np.arange(block.n_rows - len(vectors), block.n_rows) + 1
        block.surprises.append(self.surprise(vectors) if surprises is None else surprises)
        block.sampled.append(vectors[self.rules.is_sampled(arrivals, self.fitted_at)])
        block.unscored, block.n_unscored = [], 0

    def _judge(self, block: Block, rate: float) -> None:
        """Normal rows teach. Those in review only calibrate, until they are judged again."""
        arrivals = self.n_seen + np.arange(1, block.n_rows + 1)
        is_trusted = self.is_cold and self.n_seen < self.rules.trusted_rows
        self.n_seen += block.n_rows
        if self.memory is None:
            sampled = self.rules.sample(block.n_rows, self._rng())
            vectors = np.concatenate(block.unscored)[sampled]
        else:
            sampled = self.rules.is_sampled(arrivals, self.fitted_at)
            vectors = np.concatenate(block.sampled)
        rows = self._remember(vectors, arrivals[sampled])
        is_plausible = np.ones(block.n_rows, bool)
        if self.memory is not None and not is_trusted:
            surprises = np.concatenate(block.surprises)
            is_plausible = self.rules.is_plausible(surprises, rate, len(self.memory))
            if not is_plausible.any() and self.rules.may_drift(self.n_seen):
                self._stray(rows, rate)
                return
            self.false_alarms += int((surprises[is_plausible] > alarm_level(rate)).sum())
            rows.surprises[:] = surprises[sampled]
            rows.teaches[:] = rows.surprises <= review_level(rate)
            # Empty rows look normal, and a dead sensor's would crowd out all that was learnt.
            kept = is_plausible[sampled] & np.isfinite(rows.offsets).any(axis=1)
            rows = rows if kept.all() else rows[kept]
        self.strayed, self.calm = None, self.windows if is_plausible[-1] else self.calm
        if len(rows):
            self.queue.append(rows)

    def _stray(self, rows: Memory, rate: float) -> None:
        """Hold the rows of a lasting alarm aside, and learn them if they prove to be drift."""
        assert self.memory is not None
        held = rows if self.strayed is None else Memory.join([self.strayed, rows])
        self.strayed = held = thinned(held)
        if len(held) < STAGES or np.ptp(held.arrivals) < DRIFT_WINDOWS * self.profile.window:
            return
        before = Memory.join([self.memory[-STAGES:], *self.queue[-2:]])[-STAGES:]
        if is_drift(*(self._scaling().apply(self.vectors(part)) for part in (before, held))):
            self.queue, self.strayed = [*self.queue, held], None
            self._refit(rate)

    def _remember(self, vectors: Array, arrivals: Array) -> Memory:
        """Vectors as the memory holds them, all set to teach."""
        if self.origin is None:
            self.origin = _finite_median(vectors)
        return Memory(
            offsets=(vectors - self.origin).astype(np.float32),
            arrivals=arrivals,
            folds=self.rules.folds(arrivals, self.fitted_at, self.seed),
            surprises=np.full(len(vectors), np.inf),
            teaches=np.ones(len(vectors), bool),
            shared=np.zeros(len(vectors), bool),
        )

    def _refit(self, rate: float) -> None:
        alarm, waited = alarm_level(rate), self.n_seen - self.fitted_at if self.memory else 0
        self.caution = self.rules.next_caution(self.caution, waited, self.false_alarms, rate)
        self.false_alarms = 0
        rng, queued, self.queue = self._rng(), Memory.join(self.queue), []
        memory = queued if self.memory is None else self._merged(self.memory, queued, alarm, rng)
        since = np.sort(memory.arrivals[memory.teaches])[-TREE_ROWS:][0]
        vectors = self.vectors(memory)
        history = History(
            vectors=vectors,
            ages=-np.expm1((memory.arrivals - self.n_seen) / (AGEING * len(memory))),
            folds=memory.folds,
            teaches=memory.teaches,
            is_latest=memory.arrivals >= min(since, queued.arrivals[0]),
        )
        tolerance = self.rules.tolerance(vectors, memory.arrivals)
        scaling = self._fit_scaling(vectors[memory.teaches], tolerance)
        self.model, surprises = fit_model(history, scaling, self.rules.n_particles, rng)
        if tolerance:
            self.envelope = Envelope.fit(vectors, tolerance, self.model.scaling)
            surprises = with_envelope(surprises, vectors, self.envelope)
        self.memory, self.fitted_at = replace(memory, surprises=surprises), self.n_seen
        # Rows in review are judged again, and teach from the next refit on if they pass.
        self.memory.teaches[self._calibrate(self.memory) <= alarm] = True

    def _fit_scaling(self, vectors: Array, tolerance: Tolerance | None) -> Scaling:
        if tolerance:
            scaling = Scaling.fit(vectors, self.profile.n_numeric)
            return scaling._replace(scale=scaling.scale * tolerance.stretches)
        # Precedents are kept in the units of the scaling, which must then stay.
        is_linear = self._scaling().is_linear if self.precedents else linear_columns(vectors)
        is_linear[self.profile.n_numeric :] = False
        return Scaling.fit(vectors, self.profile.n_numeric, is_linear)

    def _merged(self, old: Memory, new: Memory, alarm: float, rng: np.random.Generator) -> Memory:
        if self.precedents is not None:
            # What only a precedent excuses is learnt once it is the rule, and not the exception.
            excused = self._unexcused(self.vectors(new)) > np.maximum(new.surprises, alarm)
            new = new if excused.mean() > 0.5 else new[~excused]
        both = Memory.join([old, new])
        if len(both) <= self.rules.capacity:
            return both
        kept = is_landmark(both.arrivals, self.rules.capacity)
        rivals, room = np.flatnonzero(~kept), self.rules.capacity - int(kept.sum())
        rows = self._scaling().apply(self.vectors(both[rivals]))
        kept[rivals[self.rules.retained(both[rivals], rows, self.fitted_at, room, rng)]] = True
        return both[kept]

    def _calibrate(self, memory: Memory) -> Array:
        surprises = self._blended(memory.surprises, self.vectors(memory))
        curve = Curve.fit(surprises if self.fleet is None else steadied(surprises))
        self.curve = curve._replace(tail_scale=curve.tail_scale * self.caution)
        return surprise_of(surprises, self.curve)

    def _blended(self, own: Array, vectors: Array) -> Array:
        if self.fleet is None or self.memory is None:
            return own
        # The fleet is told of no infinity, so it must not vouch for one that is new here.
        scaling = self.fleet.scaling._replace(infinity=self._scaling().infinity)
        fleet = fleet_surprise(vectors, self.fleet._replace(scaling=scaling))
        return blend(own, fleet, len(self.memory))

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.n_seen])


def _finite_median(vectors: Array) -> Array:
    """A typical finite value of each column, or 0."""
    finite = np.isfinite(vectors[:101])
    ordered = np.sort(np.where(finite, vectors[:101], np.inf), axis=0)
    middles = np.take_along_axis(ordered, finite.sum(axis=0, keepdims=True) // 2, axis=0)[0]
    return np.where(np.isfinite(middles), middles, 0)
