"""Which rows a detector learns, and when it refits: for independent rows, and for a stream."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from fedgrav.detection.memory import Memory, capacity
from fedgrav.detection.wander import stretches
from fedgrav.gravity.particles import PARTICLES
from fedgrav.messages.profile import Profile
from fedgrav.numerics.calibration import FOLDS, random_folds
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.outliers import alarm_level, fewest_rows, review_level

MILD_ALARM = np.log(100)  # a surprise this far past the alarm level may still be a false alarm
BLOCK_RANGE = 16, 256
TRUSTED_ROWS = 1024  # from a cold start; a model of fewer would shut out every rare kind of row

STREAM_PARTICLES = 64
STREAM_MEMORY_RANGE = 1024, 4096
GROWTH = 3  # a stream is refitted once it has run this many times as long again,
LONGEST_WAIT = 1024  # or after this many windows
EARLIEST_REFIT = 1 / 12  # of that wait, under drift
WARM_UP_WINDOWS = 4
TRUSTED_WINDOWS = 16
TIME_BLOCKS = 6  # in a history or a wait, dealt to the folds in turn
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class RowRules:
    """Every plausible row is remembered, and folds are random."""

    profile: Profile
    n_particles = PARTICLES

    @property
    def capacity(self) -> int:
        return capacity(self.profile.width)

    @property
    def trusted_rows(self) -> int:
        """How many rows of a cold start are learnt unjudged."""
        return TRUSTED_ROWS

    def warm_up(self, rate: float) -> int:
        """How many rows of a cold start make the first model."""
        return fewest_rows(rate)

    def block_rows(self, memory: Memory, fitted_at: int) -> int:
        return min(max(len(memory) // 4, BLOCK_RANGE[0]), BLOCK_RANGE[1])

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Which rows of a history to remember."""
        return np.sort(rng.permutation(n_rows)[: self.capacity])

    def is_sampled(self, arrivals: Array, fitted_at: int) -> Array:
        """Which of the rows that came since the last refit to remember."""
        return np.ones(len(arrivals), bool)

    def without_overlap(self, memory: Memory, fitted_at: int) -> Memory:
        """The old rows that are worth their place beside new ones."""
        return memory

    def folds(self, arrivals: Array, fitted_at: int, seed: int) -> Array:
        return random_folds(len(arrivals), np.random.default_rng([seed, arrivals[-1]]))

    def is_plausible(self, surprises: Array, rate: float, n_remembered: int) -> Array:
        """Which rows of a block may be normal. False alarms are, or the threshold would creep."""
        plausible = surprises <= alarm_level(rate) + MILD_ALARM
        alarms = np.count_nonzero(plausible & (surprises > alarm_level(rate)))
        # Too many are a fault, whose milder rows are no more normal than the rest.
        return plausible & (alarms <= 3 * (rate + 1 / n_remembered) * len(surprises) + 2)

    def is_refit_due(
        self, memory: Memory, queue: list[Memory], fitted_at: int, n_seen: int, rate: float
    ) -> bool:
        """When the memory would double, or when rows in review pile up, as they do under drift."""
        return sum(map(len, queue)) >= len(memory) or _are_odd(queue[-2:], rate, len(memory))

    def stretches(self, vectors: Array, arrivals: Array) -> Array:
        """Each item's scale, in its own deviations."""
        return np.ones(vectors.shape[1])


class StreamRules(RowRules):
    """Neighbouring rows say much the same: few are remembered, and folds are blocks of time."""

    n_particles = STREAM_PARTICLES

    @property
    def capacity(self) -> int:
        fewest, most = STREAM_MEMORY_RANGE
        return min(max(100 * len(self.profile.columns.numeric), fewest), most, super().capacity)

    @property
    def trusted_rows(self) -> int:
        return TRUSTED_WINDOWS * self.profile.window

    def warm_up(self, rate: float) -> int:
        return max(WARM_UP_WINDOWS * self.profile.window, fewest_rows(rate))

    def block_rows(self, memory: Memory, fitted_at: int) -> int:
        return min(max(fitted_at // 4, self.profile.window), 2 * BLOCK_RANGE[1])

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        whole = np.arange(self.profile.window - 1, n_rows)
        return whole[_turns(whole + 1) < self.capacity / len(whole)]

    def is_sampled(self, arrivals: Array, fitted_at: int) -> Array:
        return _turns(arrivals) < self._share(fitted_at)

    def without_overlap(self, memory: Memory, fitted_at: int) -> Memory:
        share = max(self._share(fitted_at), 1 / self.profile.window)
        return memory[_turns(memory.arrivals) < share]

    def folds(self, arrivals: Array, fitted_at: int, seed: int) -> Array:
        if fitted_at:
            blocks = arrivals * 2 * TIME_BLOCKS // self._wait(fitted_at)
        else:
            blocks = np.arange(len(arrivals)) * TIME_BLOCKS // len(arrivals)
        return (blocks % FOLDS).astype(np.uint8)

    def is_plausible(self, surprises: Array, rate: float, n_remembered: int) -> Array:
        alarm, window = alarm_level(rate), self.profile.window
        if surprises.max() <= alarm:
            return np.ones(len(surprises), bool)
        plausible = maximum_filter1d(surprises, 2 * window + 1) <= alarm + MILD_ALARM
        alarms = np.count_nonzero(surprises > alarm)
        clear: Array = plausible & (alarms <= len(surprises) / 2)
        return clear

    def is_refit_due(
        self, memory: Memory, queue: list[Memory], fitted_at: int, n_seen: int, rate: float
    ) -> bool:
        waited = (n_seen - fitted_at) / self._wait(fitted_at)
        return waited >= 1 or (waited >= EARLIEST_REFIT and _are_odd(queue[-4:], rate, len(memory)))

    def stretches(self, vectors: Array, arrivals: Array) -> Array:
        return stretches(vectors, arrivals, self.profile)

    def _wait(self, fitted_at: int) -> int:
        return min(GROWTH * fitted_at, LONGEST_WAIT * self.profile.window)

    def _share(self, fitted_at: int) -> float:
        """The share of the rows of a wait that would fill the memory beside the earlier ones."""
        return GROWTH / (GROWTH + 1) * self.capacity / max(self._wait(fitted_at), 1)


def rules_for(profile: Profile) -> RowRules:
    return StreamRules(profile) if profile.window else RowRules(profile)


def _are_odd(blocks: list[Memory], rate: float, n_remembered: int) -> bool:
    """Whether far more of their rows are in review than chance explains."""
    in_review = sum(len(part) - np.count_nonzero(part.teaches) for part in blocks)
    chance = np.exp(-review_level(rate)) + 1 / n_remembered
    return bool(in_review > 5 * chance * sum(map(len, blocks)) + 5)


def _turns(arrivals: Array) -> Array:
    """From 0 to 1. The rows below any cut are evenly spread, and in step with no machine's cycle."""
    turns: Array = arrivals * _GOLDEN % 1
    return turns
