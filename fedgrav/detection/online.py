"""A detector's whole state, and how encoded rows pass through it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fedgrav.detection.block import PendingBlock
from fedgrav.detection.ensemble import Ensemble
from fedgrav.detection.fitting import TrainingSet, fit_model
from fedgrav.detection.fleet import FleetView
from fedgrav.detection.reservoir import Reservoir, is_landmark, typical_values
from fedgrav.detection.rules import RowRules
from fedgrav.detection.stream_rules import DRIFT_WINDOWS, StreamRules, thinned
from fedgrav.detection.wander import STAGES, is_drift
from fedgrav.features.profile import Profile
from fedgrav.features.windows import Windows, interludes
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import alarm_level, review_level
from fedgrav.numerics.products import nearest

MOST_WAITING = 64
RECENT_ROWS = 1024


@dataclass
class OnlineDetector:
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
    block: PendingBlock = field(default_factory=PendingBlock)
    queue: list[Reservoir] = field(default_factory=list)
    strayed: Reservoir | None = None  # a young stream's rows since it last was plausible
    origin: Array | None = None
    memory: Reservoir | None = None
    scorer: Ensemble = field(default_factory=Ensemble)
    caution: float = 1.0
    false_alarms: int = 0  # alarms on plausible rows since the last refit
    alarm_share: float = 0.0  # and their share of the recent ones, which rises under drift
    words: dict[str, list[str]] = field(default_factory=dict)  # of text columns, for explanations

    @cached_property
    def rules(self) -> RowRules:
        return StreamRules(self.profile) if self.profile.window else RowRules(self.profile)

    @property
    def is_ready(self) -> bool:
        return self.memory is not None or self.scorer.fleet is not None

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
        return self.scorer.surprise(vectors)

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
        block.add(vectors, surprises)
        if self.memory is not None and (is_last or block.n_waiting >= MOST_WAITING):
            arrivals = self.n_seen + block.n_rows - np.arange(block.n_waiting)[::-1]
            block.sift(self.surprise, self.rules.is_sampled(arrivals, self.fitted_at))
        if not is_last:
            return
        self.block = PendingBlock()
        self._judge(block, rate)
        if self.memory is None or (
            self.queue
            and self.rules.is_refit_due(self.memory, self.queue, self.fitted_at, self.n_seen, rate)
        ):
            self._refit(rate)

    def accept(self, rows: Array, rate: float) -> None:
        """Take encoded rows like these for normal from now on."""
        known = self.scorer.typical()[None] if self.memory is None else self.vectors(self.memory)
        vectors = interludes(rows, known, self.calm, self.profile) if self.profile.window else rows
        self.scorer = self.scorer.accepting(vectors, self.profile, alarm_level(rate), self._rng())

    def adopt(self, fleet: FleetView) -> None:
        """Score with the fleet's field too, at the same false alarm rate."""
        self.scorer = replace(self.scorer, fleet=fleet)
        if self.memory is not None:
            self._calibrate(self.memory, self.vectors(self.memory))

    def vectors(self, memory: Reservoir) -> Array:
        """Remembered vectors, which mean the same on every gateway with this profile."""
        vectors: Array = memory.offsets + self.origin
        return vectors

    def readings(self, memory: Reservoir) -> Array:
        """Remembered rows as they were encoded, without any window features."""
        features = np.s_[len(self.profile.columns.numeric) : self.profile.n_numeric]
        return np.delete(self.vectors(memory), features, axis=1)

    def masses(self, vectors: Array) -> Array:
        """The mass of the particle that each vector is nearest to."""
        source = self.scorer.source
        closest, _ = nearest(source.scaling.apply(vectors), source.field.centres)
        masses: Array = source.field.masses[closest]
        return masses

    def _judge(self, block: PendingBlock, rate: float) -> None:
        """Normal rows teach. Those in review only calibrate, until they are judged again."""
        arrivals = self.n_seen + np.arange(1, block.n_rows + 1)
        is_trusted = self.is_cold and self.n_seen < self.rules.trusted_rows
        self.n_seen += block.n_rows
        if self.memory is None:
            sampled = self.rules.sample(block.n_rows, self._rng())
            vectors = np.concatenate(block.waiting)[sampled]
        else:
            sampled = self.rules.is_sampled(arrivals, self.fitted_at)
            vectors = np.concatenate(block.sampled)
        rows = self._remember(vectors, arrivals[sampled])
        is_plausible = np.ones(block.n_rows, bool)
        if self.memory is not None and not is_trusted:
            surprises = np.concatenate(block.surprises)
            expected = max(rate, self.alarm_share) + 1 / len(self.memory)
            is_plausible = self.rules.is_plausible(surprises, rate, expected)
            if not is_plausible.any() and self.rules.may_drift(self.n_seen):
                self._stray(rows, rate)
                return
            alarms = int((surprises[is_plausible] > alarm_level(rate)).sum())
            self.false_alarms += alarms
            self.alarm_share += (alarms - self.alarm_share * is_plausible.sum()) / RECENT_ROWS
            rows.surprises[:] = surprises[sampled]
            rows.teaches[:] = rows.surprises <= review_level(rate)
            # Empty rows look normal, and a dead sensor's would crowd out all that was learnt.
            kept = is_plausible[sampled] & np.isfinite(rows.offsets).any(axis=1)
            rows = rows if kept.all() else rows[kept]
        self.strayed, self.calm = None, self.windows if is_plausible[-1] else self.calm
        if len(rows):
            self.queue.append(rows)

    def _stray(self, rows: Reservoir, rate: float) -> None:
        """Hold the rows of a lasting alarm aside, and learn them if they prove to be drift."""
        assert self.memory is not None
        held = rows if self.strayed is None else Reservoir.join([self.strayed, rows])
        self.strayed = held = thinned(held)
        if len(held) < STAGES or np.ptp(held.arrivals) < DRIFT_WINDOWS * self.profile.window:
            return
        before = Reservoir.join([self.memory[-STAGES:], *self.queue[-2:]])[-STAGES:]
        if is_drift(*(self._scaled(part) for part in (before, held))):
            self.queue, self.strayed = [*self.queue, held], None
            self._refit(rate)

    def _remember(self, vectors: Array, arrivals: Array) -> Reservoir:
        """Vectors as the memory holds them, all set to teach."""
        if self.origin is None:
            self.origin = typical_values(vectors)
        return Reservoir(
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
        rng, queued, self.queue = self._rng(), Reservoir.join(self.queue), []
        memory = queued if self.memory is None else self._merged(self.memory, queued, alarm, rng)
        vectors = self.vectors(memory)
        history = TrainingSet.of(memory, vectors, queued.arrivals[0], self.n_seen)
        # AcceptedPatterns are kept in the units of the scaling, which must then stay.
        is_linear = self.scorer.source.scaling.is_linear if self.scorer.precedents else None
        recipe = self.rules.recipe(vectors, memory, is_linear)
        model, surprises = fit_model(history, recipe, rng)
        self.scorer = replace(self.scorer, model=model)
        self.memory, self.fitted_at = replace(memory, surprises=surprises), self.n_seen
        # Rows in review are judged again, and teach from the next refit on if they pass.
        self.memory.teaches[self._calibrate(self.memory, vectors) <= alarm] = True

    def _merged(
        self, old: Reservoir, new: Reservoir, alarm: float, rng: np.random.Generator
    ) -> Reservoir:
        if self.scorer.precedents is not None:
            # What only a precedent excuses is learnt once it is the rule, and not the exception.
            excused = self.scorer.unexcused(self.vectors(new)) > np.maximum(new.surprises, alarm)
            new = new if excused.mean() > 0.5 else new[~excused]
        both = Reservoir.join([old, new])
        if len(both) <= self.rules.capacity:
            return both
        kept = is_landmark(both.arrivals, self.rules.capacity)
        rivals, room = np.flatnonzero(~kept), self.rules.capacity - int(kept.sum())
        rows = self._scaled(both[rivals])
        kept[rivals[self.rules.retained(both[rivals], rows, self.fitted_at, room, rng)]] = True
        return both[kept]

    def _calibrate(self, memory: Reservoir, vectors: Array) -> Array:
        self.scorer, surprises = self.scorer.calibrated(vectors, memory.surprises, self.caution)
        return surprises

    def _scaled(self, memory: Reservoir) -> Array:
        return self.scorer.source.scaling.apply(self.vectors(memory))

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.n_seen])
