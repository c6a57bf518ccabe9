"""Which readings of a stream a detector learns, and when it refits. docs/methods.md says why."""

from functools import cached_property

import numpy as np

from fedgrav.detection.fitting import FitSettings
from fedgrav.detection.reservoir import Reservoir
from fedgrav.detection.rules import GROWTH, MILD_ALARM, RowRules, is_mostly_odd
from fedgrav.detection.stretches import stretches
from fedgrav.features.scaling import Scaling
from fedgrav.numerics.calibration import FOLDS, blocked_folds
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import alarm_level, fewest_rows, review_level
from fedgrav.numerics.sampling import HORIZON, stream_keys

PARTICLES = 64
WARM_UP_ROWS = 400
MEMORY_RANGE = 1024, 4096
ROWS_PER_CHANNEL = 100

# These are counted in windows.
WARM_UP_WINDOWS = 8
WAIT_RANGE = 64, 8192  # the longest wait for a refit: under drift, and without


class StreamRules(RowRules):
    """Neighbouring rows say much the same: few are remembered, and folds are blocks of time."""

    tail_factor = 1.5  # a stream's false alarms come in runs, which no fit foresees

    @cached_property
    def capacity(self) -> int:
        fewest, most = MEMORY_RANGE
        wanted = ROWS_PER_CHANNEL * len(self.profile.columns.numeric)
        return min(max(wanted, fewest), most, super().capacity)

    @property
    def warm_up_rows(self) -> int:
        return warm_up_rows(self.profile.window)

    def first_fit(self, rate: float) -> int:
        return max(WARM_UP_WINDOWS * self.profile.window, fewest_rows(rate))

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        whole = np.arange(self.profile.window - 1, n_rows)
        return whole[stream_keys(whole + 1) < self.capacity / len(whole)]

    def is_sampled(self, arrivals: Array, fitted_at: int) -> Array:
        """Half a reservoir from one refit to the next, which is enough for drift to show."""
        return stream_keys(arrivals) < self.capacity / 2 / self._wait(fitted_at)

    def retained(
        self, rivals: Reservoir, rows: Array, since: int, limit: int, rng: np.random.Generator
    ) -> Array:
        """Evenly over time, so that all of a cycle stays known, until old rows fade."""
        ages = (rivals.arrivals[-1] - rivals.arrivals) / HORIZON
        return np.argsort(np.log(stream_keys(rivals.arrivals)) + ages)[:limit]

    def folds(self, arrivals: Array, fitted_at: int, seed: int) -> Array:
        if not fitted_at:
            return blocked_folds(len(arrivals))
        return (arrivals * 2 * FOLDS // self._wait(fitted_at) % FOLDS).astype(np.uint8)

    def is_plausible(self, surprises: Array, rate: float, expected: float) -> Array:
        alarm, window = alarm_level(rate), self.profile.window
        if surprises.max() <= review_level(rate):
            return np.ones(len(surprises), bool)
        is_lasting = ~_is_within(window, surprises <= alarm)
        is_fault = is_lasting | (surprises > alarm + MILD_ALARM)
        # The windows that lead up to a fault, or still hold it, are no better.
        return ~_is_within(2 * window, is_fault) & (not is_mostly_odd(surprises, rate))

    def is_refit_due(
        self, reservoir: Reservoir, queue: list[Reservoir], fitted_at: int, n_seen: int, rate: float
    ) -> bool:
        waited = n_seen - fitted_at
        if waited < min(fitted_at / (1 + GROWTH), WAIT_RANGE[0] * self.profile.window):
            return False
        return waited >= self._wait(fitted_at) or self._is_drifting(reservoir, queue, rate)

    def settings(
        self, vectors: Array, reservoir: Reservoir, is_linear: Array | None
    ) -> FitSettings:
        """Each item counts by how it has moved over time."""
        scaling = Scaling.fit(vectors[reservoir.is_training], self.profile.n_numeric)
        scale = scaling.scale * stretches(vectors, scaling.centre, reservoir.arrivals, self.profile)
        n_windows = min(len(reservoir), reservoir.arrivals[-1] / self.profile.window)
        return FitSettings(scaling._replace(scale=scale), PARTICLES, n_windows)

    def _wait(self, fitted_at: int) -> int:
        return min(GROWTH * fitted_at, WAIT_RANGE[1] * self.profile.window)


def warm_up_rows(window: int) -> int:
    return max(WARM_UP_ROWS, WARM_UP_WINDOWS * window)


def _is_within(reach: int, is_marked: Array) -> Array:
    """Which rows lie no further than `reach` from a marked one."""
    return np.convolve(is_marked, np.ones(2 * reach + 1))[reach:-reach] > 0
