"""What each signal is expected to be given the other signals, and the last values of all.

This finds readings that are each in range but no longer agree. The model is in regression.py;
here it is fitted to a stream's past, and its score calibrated.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.calibration import FOLDS, Calibrator, blocked_folds, held_out_scores
from fedgrav.numerics.compiled import Array
from fedgrav.streams.ranks import recurring
from fedgrav.streams.regression import Regression, disagreements, fresh_state
from fedgrav.streams.signals import is_switch
from fedgrav.streams.timeline import FEWEST_SEGMENTS
from fedgrav.streams.wander import wander, youth
from fedgrav.units import HOUR

RUN = 17  # consecutive rows, as they are kept for fitting: a prime, to be in step with no cycle
LEAST_SCALE, TAIL_FACTOR = (
    0.025,
    2.0,
)  # of the tail of that energy's log, which clipping has shortened
LEAST_FILLED = 0.75  # of the runs' rows, for a signal to be related to the others
REACH = 2.0  # residual deviations, within which a reading is said to be usual
CHANCE = 0.2  # of its range, that a signal past its first hour may miss without wandering
FEWEST_RUNS = 2 * FOLDS


class Disagreement(NamedTuple):
    """Of consecutive rows."""

    surprises: Array  # (n_rows,)
    energies: Array  # (n_rows, n_channels): each signal's running energy,
    excesses: Array  # and how far it is above what the others predict

    def suspects(self, position: int) -> Array:
        """The signals that might account for a row's energy, worst first."""
        energies = self.energies[position]
        return np.argsort(-energies)[: np.count_nonzero(energies >= energies.max() / 2)]


class Relations(NamedTuple):
    regression: Regression
    calibrator: Calibrator
    resolutions: Array  # (n_channels,): the least changes in the runs
    is_switch: Array  # (n_channels,): it is 0 or one other value, and so is not rounded
    ranges: Array  # (n_channels, 3): the lowest and highest value and largest change that recur

    def rounding(self, resolutions: Array) -> Array:
        """How far signals may be off for their rounding, given their `resolutions` of late."""
        steps: Array = np.maximum(resolutions, self.resolutions) * ~self.is_switch
        return steps

    def judge(self, signals: Array, leeway: Array, state: Array) -> Disagreement:
        """As `disagreements` does."""
        scores, *by_signal = disagreements(signals, leeway, self.regression, state, 0)
        return Disagreement(self.calibrator.surprise(scores), *by_signal)

    def reach(self, channel: int) -> float:
        """How far a signal usually is from what the others predict, at most."""
        return REACH / (self.regression.gains.item(channel) or np.nan)


def fit_relations(
    runs: Array, origin: Array, steps: Array, n_rows: float, age: float
) -> Relations | None:
    """From `runs` (n_runs, RUN, n_channels) of a stream that has had `n_rows` in `age` seconds.

    `steps` are its signals' resolutions of late. None if the runs are too few.
    """
    if len(runs) < FEWEST_RUNS:
        return None
    runs = np.where(np.isfinite(runs).mean(axis=(0, 1)) >= LEAST_FILLED, runs, np.nan)
    rows = runs.reshape(-1, runs.shape[2]).astype(float)
    changes = np.abs(np.diff(runs, axis=1))
    least = changes.min(axis=(0, 1), where=changes > 0, initial=np.inf).astype(float)
    resolutions = np.where(np.isfinite(least), least, 0)
    lowest, highest = np.fmin.reduce(rows) + origin, np.fmax.reduce(rows) + origin
    switches = is_switch(lowest, highest, resolutions)
    resolutions[switches] = 0
    leeway = np.tile(np.maximum(resolutions, steps) * ~switches, (len(rows), 1))
    # A signal whose range still grows says ever less about the others.
    drift = youth(age) ** 4 * wander(runs[:, 0], runs[:, -1], n_rows / RUN, CHANCE * (age > HOUR))
    folds = np.repeat(blocked_folds(len(runs)), RUN)
    is_settled = np.arange(len(rows)) % RUN >= RUN // 2

    def score_fold(held: Array) -> Array:
        model, state = Regression.fit(runs[~held[::RUN]], drift), fresh_state(rows.shape[1])
        found: Array = disagreements(rows[held], leeway, model, state, RUN)[0]
        return found

    scores = held_out_scores(folds, score_fold)
    peak = recurring(scores[:, None], FEWEST_SEGMENTS)  # what has not recurred widens nothing
    calibrator = Calibrator.fit(
        scores[is_settled & ~(scores > peak)], None, TAIL_FACTOR, LEAST_SCALE
    )
    parts = (part.reshape(-1, len(origin)) for part in (-runs[:, 1:], runs[:, 1:], changes))
    ranges = np.column_stack([recurring(part, FEWEST_SEGMENTS) for part in parts]) * [-1.0, 1, 1]
    return Relations(Regression.fit(runs, drift), calibrator, resolutions, switches, ranges)
