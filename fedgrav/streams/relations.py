"""What each signal is expected to be given the other signals, and the last values of all.

A linear model gives each signal's residual from a precision matrix. The score is the residuals'
energy, averaged over a few rows, so it finds readings that are each in range but no longer agree.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.calibration import FOLDS, Calibrator, held_out_scores
from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.numerics.internals import borrowed
from fedgrav.streams.ranks import recurring
from fedgrav.streams.timeline import FEWEST_SEGMENTS, HOUR
from fedgrav.streams.wander import wander, youth

RUN = 17  # consecutive rows, as they are kept for fitting: a prime, to be in step with no cycle
GROUP = 64  # the most channels that foretell each other, so that cost grows in line with width
SPAN = 5.0  # rows, over which the energy is averaged
MOST_ENERGY = 64.0  # of one residual, so that a wild value soon fades
LEAST_ENERGY = 0.25  # of all the residuals, that can alarm
LEAST_SCALE, CAUTION = 0.025, 2.0  # of the tail of that energy's log, which clipping has shortened
LEAST_FILLED = 0.75  # of the runs' rows, for a signal to be related to the others
REACH = 2.0  # residual deviations, within which a reading is said to be usual
RIDGE = 0.02  # over the root of the number of channels, among which close partners are likelier
CHANCE = 0.2  # of its range, that a signal past its first hour may miss without wandering
FEWEST_RUNS = 2 * FOLDS
LEAST_LEEWAY = 0.5  # residual deviations; a smaller one is not worth its cost
SWEEPS = 3  # over the masked signals, each of which is foretold from all the rest
FURTHEST = 100.0  # residual deviations from its centre, for a signal that is foretold for long

# The lines of a state: each signal's last value, as seen and as taken, and its running energy.
LAST_SEEN, LAST_TAKEN, ENERGY = range(3)


class Regression(NamedTuple):
    centre: Array  # (n_channels,)
    weights: Array  # (n_channels, 2, group size): of its group's values, and of their last ones


class Disagreement(NamedTuple):
    """Of consecutive rows."""

    surprises: Array  # (n_rows,)
    energies: Array  # (n_rows, n_channels): each signal's running energy,
    excesses: Array  # and how far it is above what the others foretell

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
        """How far a signal usually is from what the others foretell, at most."""
        return float(REACH / max(self.regression.weights[channel, 0, channel % GROUP], 1e-30))


def fit_relations(runs: Array, origin: Array, n_rows: float, age: float) -> Relations | None:
    """From `runs` (n_runs, RUN, n_channels) of a stream that has had `n_rows` in `age` seconds.

    None if they are too few.
    """
    if len(runs) < FEWEST_RUNS:
        return None
    runs = np.where(np.isfinite(runs).mean(axis=(0, 1)) >= LEAST_FILLED, runs, np.nan)
    rows = runs.reshape(-1, runs.shape[2]).astype(float)
    changes = np.abs(np.diff(runs, axis=1))
    resolutions = np.nan_to_num(
        np.fmin.reduce(np.where(changes > 0, changes, np.nan), axis=(0, 1)), nan=0
    ).astype(float)
    lowest, highest = np.fmin.reduce(rows) + origin, np.fmax.reduce(rows) + origin
    is_switch = (np.abs(lowest) < resolutions / 1000) & np.isclose(highest, resolutions)
    resolutions[is_switch] = 0
    leeway = np.tile(resolutions, (len(rows), 1))
    # A signal whose range still grows says ever less about the others.
    drift = youth(age) ** 4 * wander(runs[:, 0], runs[:, -1], n_rows / RUN, CHANCE * (age > HOUR))
    folds = np.repeat(np.arange(len(runs)) * 2 * FOLDS // len(runs) % FOLDS, RUN)
    is_settled = np.arange(len(rows)) % RUN >= RUN // 2

    def score_fold(held: Array) -> Array:
        model, state = _regression(runs[~held[::RUN]], drift), fresh_state(rows.shape[1])
        found: Array = disagreements(rows[held], leeway, model, state, RUN)[0]
        return found

    scores = held_out_scores(folds, score_fold)
    peak = recurring(scores[:, None], FEWEST_SEGMENTS)  # what has not recurred widens nothing
    calibrator = Calibrator.fit(np.minimum(scores[is_settled], peak), None, CAUTION, LEAST_SCALE)
    extremes = np.stack([-runs[:, 1:], runs[:, 1:], changes], -1).reshape(-1, rows.shape[1], 3)
    ranges = recurring(extremes, FEWEST_SEGMENTS) * [-1, 1, 1]
    return Relations(_regression(runs, drift), calibrator, resolutions, is_switch, ranges)


def fresh_state(n_channels: int) -> Array:
    return np.repeat([[np.nan], [np.nan], [0]], n_channels, axis=1)


def _regression(runs: Array, drift: Array) -> Regression:
    n_channels = runs.shape[2]
    is_known = np.isfinite(runs)
    counts = np.maximum(is_known.sum(axis=(0, 1)), 1)
    centre = np.where(is_known, runs, 0).sum(axis=(0, 1), dtype=float) / counts
    centred = np.where(is_known, runs - centre, 0)
    deviations = np.sqrt((centred**2).sum(axis=(0, 1)) / counts)
    gains = 1 / np.where(
        (deviations > 1e-6 * np.abs(centre)) & (counts > 2 * RUN), deviations, np.inf
    )
    weights = np.zeros((n_channels, 2, min(n_channels, GROUP)), np.float32)
    for first in range(0, n_channels, GROUP):
        own = slice(first, first + GROUP)
        scaled, size = centred[:, :, own] * gains[own], len(gains[own])
        pairs = np.concatenate([scaled[:, 1:], scaled[:, :-1]], axis=2).reshape(-1, 2 * size)
        covariance = pairs.T @ pairs / len(pairs) + RIDGE / np.sqrt(size) * np.eye(2 * size)
        covariance += np.tile(np.diag((drift[own] * gains[own]) ** 2), (2, 2))
        precision = np.linalg.inv(covariance)[:size]
        residuals = precision / np.sqrt(precision.diagonal())[:, None] * np.tile(gains[own], 2)
        weights[own, :, :size] = residuals.reshape(size, 2, size)
    return Regression(centre, weights)


@kernel
def disagreements(
    signals: Array, leeway: Array, model: Regression, state: Array, run: int
) -> tuple[Array, Array, Array]:
    """The log of each row's summed energy; each signal's running energy; and by how much each
    exceeds what the rest foretell. `state` is moved on.

    A signal is first moved toward what the others foretell, by at most its `leeway`, which is
    (n_rows, n_channels). With an infinite one, or with no value, it is masked, and the others are
    still judged. If `run` is not 0, the last values are forgotten every so many rows.
    """
    (centre, weights), (n_rows, n_channels) = borrowed(model), signals.shape
    scores, (energies, excesses) = np.empty(n_rows), np.empty((2, *signals.shape), np.float32)
    seen, free, now, last = np.zeros((4, n_channels + weights.shape[2]), np.float32)
    for i in range(n_rows):
        has_last, n_free = not (run and i % run == 0), 0
        for k in range(n_channels):
            value, own = signals[i, k] - centre[k], weights[k, 0, k % GROUP]
            is_known = abs(value) < np.inf
            free[k] = (
                np.inf if not is_known else 0 if leeway[i, k] * own < LEAST_LEEWAY else leeway[i, k]
            )
            before = state[LAST_TAKEN if free[k] else LAST_SEEN, k] if has_last else np.nan
            seen[k] = min(max(value, -1e15), 1e15) if is_known else 0
            now[k] = seen[k] if free[k] < np.inf else 0 if np.isnan(before) else before
            last[k], n_free = now[k] if np.isnan(before) else before, n_free + (free[k] > 0)
            state[LAST_SEEN, k] = seen[k] if is_known else np.nan
        for _ in range(SWEEPS if n_free else 0):
            for k in range(n_channels):
                own = weights[k, 0, k % GROUP]
                if free[k] > 0 and own > 0:
                    foretold = now[k] - _residual(weights, now, last, k) / own
                    foretold = min(max(foretold, -FURTHEST / own), FURTHEST / own)
                    now[k] = min(max(foretold, seen[k] - free[k]), seen[k] + free[k])
        total = 0.0
        for k in range(n_channels):
            residual = _residual(weights, now, last, k) if free[k] < np.inf else 0.0
            energy = residual**2 / (1 + residual**2 / MOST_ENERGY)
            running = state[ENERGY, k] + (energy - state[ENERGY, k]) / SPAN * has_last
            state[LAST_TAKEN, k], state[ENERGY, k] = now[k], running * (free[k] < np.inf)
            total += state[ENERGY, k]
            energies[i, k] = state[ENERGY, k]
            excesses[i, k] = residual / weights[k, 0, k % GROUP] + seen[k] - now[k]
        scores[i] = np.log(np.float32(total + LEAST_ENERGY))
    return scores, energies, excesses


@inlined
def _residual(weights: Array, now: Array, last: Array, k: int) -> float:
    first, residual = np.uintp(k - k % GROUP), np.float32(0)
    for j in range(np.uintp(weights.shape[2])):
        residual += weights[k, 0, j] * now[first + j] + weights[k, 1, j] * last[first + j]
    return float(residual)
