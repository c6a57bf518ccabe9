"""Which rows a detector learns, and when it refits, where rows are independent."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fedgrav.detection.fitting import FitSettings
from fedgrav.detection.reservoir import Reservoir, by_region, capacity
from fedgrav.features.profile import Profile
from fedgrav.features.scaling import Scaling, linear_columns
from fedgrav.gravity.particles import PARTICLES
from fedgrav.numerics.calibration import random_folds
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import UNUSUAL, alarm_level, fewest_rows, review_level
from fedgrav.numerics.sampling import sampling_keys

MILD_ALARM = np.log(100)  # a surprise this far past the alarm level may still be a false alarm
GROWTH = 3  # the wait for a refit, in multiples of the rows so far
MOSTLY = 0.75
BEYOND_CHANCE = 3  # times the count that is expected
LATEST_BLOCKS = 4  # that are searched for drift; a young reservoir is as large as so many
MOST_CELLS = 4_000_000  # of a history
BLOCK_RANGE = 16, 256
WARM_UP_ROWS = 1000  # a model of fewer would shut out every rare kind of row


@dataclass(frozen=True)
class RowRules:
    """Any plausible row may be remembered, and folds are random."""

    profile: Profile
    tail_factor: ClassVar[float] = 1.0  # by which the measured tail of the scores is widened

    @cached_property
    def capacity(self) -> int:
        return capacity(self.profile.width)

    @property
    def warm_up_rows(self) -> int:
        """How many of a detector's first rows are taken for normal."""
        return WARM_UP_ROWS

    def first_fit(self, rate: float) -> int:
        """How many of them make the first model."""
        return fewest_rows(rate)

    def block_rows(self, reservoir: Reservoir, fitted_at: int) -> int:
        return min(max(len(reservoir) // LATEST_BLOCKS, BLOCK_RANGE[0]), BLOCK_RANGE[1])

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Which rows of a history to remember."""
        return np.sort(rng.permutation(n_rows)[: self.capacity])

    def is_sampled(self, arrivals: Array, fitted_at: int) -> Array:
        """Which of the rows that came since the last refit to remember."""
        return sampling_keys(arrivals) * min(fitted_at / self.capacity, GROWTH) < 1

    def retained(
        self, rivals: Reservoir, rows: Array, since: int, limit: int, rng: np.random.Generator
    ) -> Array:
        """Which `rivals` to keep. `rows` holds them scaled; those after `since` are new."""
        return by_region(rows, rivals.arrivals > since, rivals.surprises > UNUSUAL, limit, rng)

    def folds(self, arrivals: Array, fitted_at: int, seed: int) -> Array:
        return random_folds(len(arrivals), np.random.default_rng([seed, arrivals[-1]]))

    def is_plausible(self, surprises: Array, rate: float, expected: float) -> Array:
        """Which rows of a block may be normal. False alarms are, or the threshold would creep.

        `expected` is the share of them that chance and recent drift would explain.
        """
        plausible = surprises <= alarm_level(rate) + MILD_ALARM
        alarms = np.count_nonzero(plausible & (surprises > alarm_level(rate)))
        # Too many are a fault, whose milder rows are no more normal than the rest.
        is_fault = _is_beyond_chance(alarms, expected * len(surprises))
        return plausible & (not is_fault and not is_mostly_odd(surprises, rate))

    def is_refit_due(
        self, reservoir: Reservoir, queue: list[Reservoir], fitted_at: int, n_seen: int, rate: float
    ) -> bool:
        """When the queue is GROWTH times the reservoir, or full, or rows in review pile up."""
        wanted = min(GROWTH * len(reservoir), self.capacity)
        return sum(map(len, queue)) >= wanted or self._is_drifting(reservoir, queue, rate)

    def settings(
        self, vectors: Array, reservoir: Reservoir, is_linear: Array | None
    ) -> FitSettings:
        """How to fit the reservoir's `vectors`, which decide `is_linear` unless it is given."""
        training = vectors if reservoir.is_training.all() else vectors[reservoir.is_training]
        n_numeric = self.profile.n_numeric
        if is_linear is None:
            is_linear = linear_columns(training) & (np.arange(self.profile.width) < n_numeric)
        return FitSettings(Scaling.fit(training, n_numeric, is_linear), PARTICLES, len(training))

    def _is_drifting(self, reservoir: Reservoir, queue: list[Reservoir], rate: float) -> bool:
        """Whether the latest blocks have more rows in review than chance explains."""
        is_training = np.concatenate([block.is_training for block in queue[-LATEST_BLOCKS:]])
        chance = self.tail_factor * (np.exp(-review_level(rate)) + 1 / len(reservoir))
        return _is_beyond_chance(np.count_nonzero(~is_training), chance * len(is_training))


def most_history(n_columns: int) -> int:
    """The rows of a history that are held at once. Any beyond them are learnt as they come."""
    return max(MOST_CELLS // n_columns, 4_096)


def is_mostly_odd(surprises: Array, rate: float) -> bool:
    """Whether a block has moved as a whole, though perhaps not far enough to alarm."""
    return int(np.count_nonzero(surprises > review_level(rate))) > MOSTLY * len(surprises)


def _is_beyond_chance(count: int | np.integer, expected: float) -> bool:
    return bool(count > BEYOND_CHANCE * (expected + 1))
