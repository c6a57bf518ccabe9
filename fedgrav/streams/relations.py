"""What each signal is expected to be given the other signals, and the last values of all.

A linear model gives each signal's residual from a precision matrix. The score is the residuals'
energy, averaged over a few rows, so it finds readings that are each in range but no longer agree.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.calibration import FOLDS, Calibrator, held_out_scores
from fedgrav.numerics.compiled import Array, kernel
from fedgrav.streams.ranks import recurring
from fedgrav.streams.timeline import FEWEST_SEGMENTS
from fedgrav.streams.wander import wander

RUN = 16  # consecutive rows, as they are kept for fitting
GROUP = 64  # the most channels that foretell each other, so that cost grows in line with width
SPAN = 4.0  # rows, over which the energy is averaged
SOFT = 16.0  # an energy beyond this counts by its root, so that one wild value soon fades
RECURRED = 6.0  # the surprise that one which has recurred in the runs is brought down to
LEAST_ENERGY = 0.25  # of all the residuals, that can alarm
LEAST_FILLED = 0.75  # of the runs' rows, for a signal to be related to the others
STEP = 2.0  # deviations: the most by which a residual can exceed the last
RIDGE = 0.1  # over the root of the number of channels, among which close partners are likelier
FEWEST_RUNS = 2 * FOLDS


class Regression(NamedTuple):
    centre: Array  # (n_channels,)
    weights: Array  # (n_channels, 2, group size): of its group's values, and of their last ones


class Relations(NamedTuple):
    regression: Regression
    calibrator: Calibrator
    resolutions: Array  # (n_channels,): the least changes in the runs
    damping: float  # which keeps a surprise that has recurred in the runs below an alarm


def fit_relations(runs: Array, n_rows: float) -> Relations | None:
    """From `runs` (n_runs, RUN, n_channels) of a stream that has had `n_rows`; None if too few."""
    if len(runs) < FEWEST_RUNS:
        return None
    runs = np.where(np.isfinite(runs).mean(axis=(0, 1)) >= LEAST_FILLED, runs, np.nan)
    rows = runs.reshape(-1, runs.shape[2]).astype(float)
    changes = np.abs(np.diff(runs, axis=1)).reshape(-1, runs.shape[2])
    resolutions = np.nan_to_num(
        np.fmin.reduce(np.where(changes > 0, changes, np.nan)), nan=0
    ).astype(float)
    slack = np.tile(resolutions, (len(rows), 1)), np.zeros(rows.shape[1])
    # A signal whose range still grows says ever less about the others.
    drift = wander(runs[:, 0], runs[:, -1], n_rows / RUN)
    folds = np.repeat(np.arange(len(runs)) * 2 * FOLDS // len(runs) % FOLDS, RUN)
    is_settled = np.arange(len(rows)) % RUN >= RUN // 2

    def score_fold(held: Array) -> Array:
        regression = _regression(runs[~held[::RUN]], drift)
        return log_energies(
            rows[held], slack[0], slack[1], regression, fresh_state(rows.shape[1]), RUN
        )

    scores = held_out_scores(folds, score_fold)
    # What has not recurred widens nothing, and what has is no alarm.
    peak = recurring(scores[:, None], FEWEST_SEGMENTS)
    is_usual = np.repeat(scores.reshape(-1, RUN).max(axis=1) <= peak, RUN)
    calibrator = Calibrator.fit(scores[is_settled & is_usual])
    recurred = calibrator.surprise(np.fmax(peak, np.log(LEAST_ENERGY / rows.shape[1]))).item()
    return Relations(
        _regression(runs, drift), calibrator, resolutions, RECURRED / max(recurred, RECURRED)
    )


def fresh_state(n_channels: int) -> Array:
    """Each channel's last value, its running energy, and its last residual."""
    return np.array([np.full(n_channels, np.nan), *np.zeros((2, n_channels))])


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
def log_energies(
    signals: Array, resolutions: Array, slack: Array, model: Regression, state: Array, restart: int
) -> Array:
    """The log of the mean running energy after each row. `state` is moved on.

    A residual counts only beyond its signal's resolution, and beyond the `slack` that accepted
    rows have given it. A missing value counts as the last one. Every `restart` rows, a new run
    begins.
    """
    centre, weights = model
    (n_rows, n_channels), size = signals.shape, weights.shape[2]
    now, last = np.zeros((2, n_channels + size), np.float32)
    out = np.empty(n_rows)
    for i in range(n_rows):
        for k in range(n_channels):
            before = state[0, k] if i % restart or restart > RUN else np.nan
            value = signals[i, k] - centre[k] if abs(signals[i, k]) < np.inf else before
            now[k] = 0 if np.isnan(value) else min(max(value, -1e15), 1e15)
            last[k], state[0, k] = now[k] if np.isnan(before) else before, now[k]
        total = 0.0
        for k in range(n_channels):
            first, residual = k - k % GROUP, np.float32(0)
            for j in range(size):
                residual += weights[k, 0, j] * now[first + j] + weights[k, 1, j] * last[first + j]
            rounding = resolutions[i, k] * abs(weights[k, 0, k - first])
            beyond = abs(residual) - slack[k] - (rounding if rounding > 1 else 0)
            if abs(signals[i, k]) < np.inf:
                # A step is one odd row, and so counts for little.
                energy, state[2, k] = max(min(beyond, max(state[2, k], 0) + STEP), 0.0) ** 2, beyond
                state[1, k] += (energy / np.sqrt(1 + energy / SOFT) - state[1, k]) / SPAN
            total += state[1, k]
        out[i] = np.log(total / n_channels + 1e-3)
    return out


def residuals(state: Array) -> Array:
    """The size of residual that each channel's running energy stands for."""
    squares = state[1] ** 2 / (2 * SOFT)
    sizes: Array = np.sqrt(squares + np.hypot(squares, state[1]))
    return sizes
