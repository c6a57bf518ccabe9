"""Which readings of a stream a detector learns, and when it refits. docs/streams.md says why."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from fedgrav.detection.memory import Memory, by_rank
from fedgrav.detection.rules import MILD_ALARM, RowRules, are_odd
from fedgrav.detection.wander import stretches
from fedgrav.numerics.calibration import FOLDS
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.outliers import alarm_level, fewest_rows

MEMORY_RANGE = 1024, 4096
ROWS_PER_CHANNEL = 100
HELD_ROWS = 256
LONGEST_BLOCK = 512
TIME_BLOCKS = 6  # in a history, dealt to the folds in turn
GROWTH_RANGE = 1 / 4, 3  # the wait for a refit, in ages of the stream: under drift, and without

# These are counted in windows.
WARM_UP_WINDOWS = 8
TRUSTED_WINDOWS = 32
WAIT_RANGE = 64, 2048  # what those two waits grow to
DRIFT_WINDOWS = 256  # how long an alarm must go on moving to be taken for drift,
YOUTH = 2**13  # and until when: a day and a half of readings each second
HORIZON = 2**17  # the age at which a reading is 1/e as likely to be remembered

_GOLDEN = (5**0.5 - 1) / 2


class StreamRules(RowRules):
    """Neighbouring rows say much the same: few are remembered, and folds are blocks of time."""

    n_particles = 64
    caution = 2.0  # its false alarms come in runs, and its future is never quite like its past

    @property
    def capacity(self) -> int:
        fewest, most = MEMORY_RANGE
        wanted = ROWS_PER_CHANNEL * len(self.profile.columns.numeric)
        return min(max(wanted, fewest), most, super().capacity)

    @property
    def trusted_rows(self) -> int:
        return TRUSTED_WINDOWS * self.profile.window

    def warm_up(self, rate: float) -> int:
        return max(WARM_UP_WINDOWS * self.profile.window, fewest_rows(rate))

    def block_rows(self, memory: Memory, fitted_at: int) -> int:
        return min(max(fitted_at // 4, self.profile.window), LONGEST_BLOCK)

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        whole = np.arange(self.profile.window - 1, n_rows)
        return whole[_turns(whole + 1) < self.capacity / len(whole)]

    def is_sampled(self, arrivals: Array, fitted_at: int) -> Array:
        return _turns(arrivals) < 0.75 * self.capacity / self._wait(fitted_at)

    def retained(self, both: Memory, rows: Array, n_old: int, rng: np.random.Generator) -> Array:
        """Evenly over time, so that all of a cycle stays known, until old rows fade."""
        ages = (both.arrivals[-1] - both.arrivals) / (HORIZON * self.profile.window)
        return by_rank(rows, np.log(_turns(both.arrivals)) + ages, self.capacity, rng)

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
        waited = n_seen - fitted_at
        if waited < min(fitted_at * GROWTH_RANGE[0], WAIT_RANGE[0] * self.profile.window):
            return False
        return waited >= self._wait(fitted_at) or are_odd(queue[-4:], rate, len(memory))

    def stretches(self, vectors: Array, arrivals: Array) -> Array:
        return stretches(vectors, arrivals, self.profile)

    def may_drift(self, n_seen: int) -> bool:
        return n_seen < YOUTH * self.profile.window

    def _wait(self, fitted_at: int) -> int:
        return min(int(GROWTH_RANGE[1] * fitted_at), WAIT_RANGE[1] * self.profile.window)


def thinned(rows: Memory) -> Memory:
    """About HELD_ROWS of `rows` at most, evenly over the time that they span."""
    if len(rows) <= HELD_ROWS:
        return rows
    return rows[_turns(rows.arrivals) < HELD_ROWS / (np.ptp(rows.arrivals) + 1)]


def _turns(arrivals: Array) -> Array:
    """From 0 to 1. Rows below any cut are evenly spread, and in step with no machine's cycle."""
    turns: Array = arrivals * _GOLDEN % 1
    return turns
