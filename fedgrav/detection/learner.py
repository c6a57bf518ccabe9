"""A detector's whole state, and the rules by which it learns from encoded rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from fedgrav.detection.fleet import FleetView, blend, fleet_surprise
from fedgrav.detection.memory import Memory, capacity, retained
from fedgrav.detection.model import History, Model, fit_model, own_surprise
from fedgrav.incremental.forest import TREE_ROWS
from fedgrav.messages.profile import Profile
from fedgrav.numerics.calibration import Curve, random_folds, surprise_of
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.outliers import alarm_level, fewest_rows, review_level

BLOCK_RANGE = 16, 256
TRUSTED_ROWS = 1024  # from a cold start; a model of fewer would shut out every rare kind of row
MILD_ALARM = np.log(100)  # a surprise this far past the alarm level may still be a false alarm
UNFAMILIAR = np.log(20)
AGEING = 4  # memories' worth of rows, after which a row's age is 1 - 1/e


@dataclass
class Learner:
    """Rows wait until they fill a block, are judged by the model so far, and queue for a refit.

    Blocks are cut by count alone, so it makes no difference how rows are batched.
    """

    profile: Profile
    seed: int
    n_seen: int = 0
    trusted_until: int = TRUSTED_ROWS
    waiting: list[Array] = field(default_factory=list)
    n_waiting: int = 0
    queue: list[Memory] = field(default_factory=list)
    origin: Array | None = None
    memory: Memory | None = None
    model: Model | None = None
    fleet: FleetView | None = None
    curve: Curve | None = None  # the last calibration, of the own model or of the blend

    @property
    def is_ready(self) -> bool:
        return self.model is not None or self.fleet is not None

    def surprise(self, vectors: Array) -> Array:
        """The calibrated surprise of each row. Changes nothing."""
        if self.model is None or self.curve is None:
            assert self.fleet is not None
            return fleet_surprise(vectors, self.fleet)
        return surprise_of(self._blended(own_surprise(vectors, self.model), vectors), self.curve)

    def fit(self, vectors: Array) -> None:
        """Learn all of `vectors`, as a history that needs no judging."""
        self.trusted_until = 0
        self._enqueue(vectors, np.zeros(len(vectors)), np.ones(len(vectors), bool))
        self._refit(alarm=np.inf)

    def room(self, false_alarm_rate: float) -> int:
        """How many more rows complete the block, and so may change the model."""
        if self.memory is None:
            return max(fewest_rows(false_alarm_rate) - self.n_waiting, 1)
        return min(max(len(self.memory) // 4, BLOCK_RANGE[0]), BLOCK_RANGE[1]) - self.n_waiting

    def learn(self, vectors: Array, false_alarm_rate: float) -> None:
        """Take in at most `room` rows."""
        completes_block = len(vectors) >= self.room(false_alarm_rate)
        self.waiting.append(vectors)
        self.n_waiting += len(vectors)
        if completes_block:
            block, self.waiting, self.n_waiting = np.concatenate(self.waiting), [], 0
            self._judge(block, false_alarm_rate)
            if self._is_refit_due(false_alarm_rate):
                self._refit(alarm_level(false_alarm_rate))

    def adopt(self, fleet: FleetView) -> None:
        """Score with the fleet's field too, at the same false alarm rate."""
        self.fleet = fleet
        if self.memory is not None:
            self._calibrate(self.memory)

    def vectors(self, memory: Memory) -> Array:
        """Remembered rows, as they were encoded."""
        vectors: Array = memory.offsets + self.origin
        return vectors

    def _judge(self, block: Array, false_alarm_rate: float) -> None:
        """Normal rows teach. Odd ones only calibrate, lest the threshold creep down."""
        if self.n_seen < self.trusted_until or self.memory is None:
            self._enqueue(block, np.full(len(block), np.inf), np.ones(len(block), bool))
            return
        surprises, alarm = self.surprise(block), alarm_level(false_alarm_rate)
        plausible = surprises <= alarm + MILD_ALARM
        expected = (false_alarm_rate + 1 / len(self.memory)) * len(block)
        if np.count_nonzero(plausible & (surprises > alarm)) > 3 * expected + 2:
            plausible[:] = False  # a fault, whose milder rows are no more normal than the rest
        surprises = surprises[plausible]
        self._enqueue(block[plausible], surprises, surprises <= review_level(false_alarm_rate))
        self.n_seen += len(block) - len(surprises)

    def _enqueue(self, vectors: Array, surprises: Array, teaches: Array) -> None:
        if self.origin is None:
            self.origin = _finite_median(vectors)
        n_rows = len(vectors)
        self.n_seen += n_rows
        if n_rows:
            offsets = (vectors - self.origin).astype(np.float32)
            arrivals, folds = np.full(n_rows, self.n_seen), random_folds(n_rows, self._rng())
            shared = np.zeros(n_rows, bool)
            self.queue.append(Memory(offsets, arrivals, folds, surprises, teaches, shared))

    def _is_refit_due(self, false_alarm_rate: float) -> bool:
        """When the memory would double, or when rows in review pile up, as they do under drift."""
        if self.memory is None or sum(map(len, self.queue)) >= len(self.memory):
            return True
        recent = self.queue[-2:]
        in_review = sum(len(part) - np.count_nonzero(part.teaches) for part in recent)
        chance = np.exp(-review_level(false_alarm_rate)) + 1 / len(self.memory)
        return bool(in_review > 5 * chance * sum(map(len, recent)) + 5)

    def _refit(self, alarm: float) -> None:
        rng, queued, self.queue = self._rng(), Memory.join(self.queue), []
        memory = queued if self.memory is None else self._merged(self.memory, queued, rng)
        since = np.sort(memory.arrivals[memory.teaches])[-TREE_ROWS:][0]
        history = History(
            vectors=self.vectors(memory),
            ages=-np.expm1((memory.arrivals - self.n_seen) / (AGEING * len(memory))),
            folds=memory.folds,
            teaches=memory.teaches,
            is_latest=memory.arrivals >= min(since, queued.arrivals[0]),
        )
        self.model, surprises = fit_model(history, self.profile.n_numeric, rng)
        self.memory = replace(memory, surprises=surprises)
        # Rows in review are judged again, and teach from the next refit on if they pass.
        self.memory.teaches[self._calibrate(self.memory) <= alarm] = True

    def _merged(self, old: Memory, new: Memory, rng: np.random.Generator) -> Memory:
        assert self.model is not None
        both = Memory.join([old, new])
        rows = self.model.scaling.apply(self.vectors(both))
        is_new, limit = np.arange(len(both)) >= len(old), capacity(self.profile.width)
        return both[retained(rows, is_new, both.surprises > UNFAMILIAR, limit, rng)]

    def _calibrate(self, memory: Memory) -> Array:
        surprises = self._blended(memory.surprises, self.vectors(memory))
        self.curve = Curve.fit(surprises)
        return surprise_of(surprises, self.curve)

    def _blended(self, own: Array, vectors: Array) -> Array:
        if self.fleet is None or self.memory is None:
            return own
        return blend(own, fleet_surprise(vectors, self.fleet), len(self.memory))

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.n_seen])


def _finite_median(vectors: Array) -> Array:
    """A typical finite value of each column, or 0."""
    finite = np.isfinite(vectors[:101])
    ordered = np.sort(np.where(finite, vectors[:101], np.inf), axis=0)
    middles = np.take_along_axis(ordered, finite.sum(axis=0, keepdims=True) // 2, axis=0)[0]
    return np.where(np.isfinite(middles), middles, 0)
