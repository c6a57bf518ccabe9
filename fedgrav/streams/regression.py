"""A linear model of each signal on the other signals and on the last values of all.

Residuals come from a precision matrix, in deviations. A row's score is their energy, averaged over
a few rows.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.numerics.internals import LANES, add_product, borrowed, load, store, zeros

GROUP = 64  # the most channels that predict each other, so that cost grows in line with width
RIDGE = 0.02  # over the root of the number of channels, among which close partners are likelier
SPAN = 5.0  # rows, over which the energy is averaged
MOST_ENERGY = 64.0  # of one residual, so that a wild value soon fades
LEAST_ENERGY = 0.25  # of all the residuals, that can alarm. Leeway worth less than that is ignored
SWEEPS = 3  # over the masked signals, each of which is predicted from all the rest
FURTHEST = 100.0  # deviations from its centre, for a signal that is predicted for long
LARGEST = 1e15  # so that a residual fits a float32

# The lines of a state: each signal's last value, as seen and as taken, and its running energy.
LAST_SEEN, LAST_TAKEN, ENERGY = range(3)


class Regression(NamedTuple):
    """A signal that never varied has no weights, and a gain of 0."""

    centre: Array  # (n_channels,)
    weights: Array  # (n_channels, 2, group size): of a value and of its last one, on each residual
    gains: Array  # (n_channels,): the weight of each signal's value on its own residual

    @classmethod
    def fit(cls, runs: Array, drift: Array) -> "Regression":
        """To `runs` (n_runs, n_rows, n_channels) of signals that may yet move by `drift`."""
        n_channels, is_known = runs.shape[2], np.isfinite(runs)
        counts = np.maximum(is_known.sum(axis=(0, 1)), 1)
        centre = np.where(is_known, runs, 0).sum(axis=(0, 1), dtype=float) / counts
        centred = np.where(is_known, runs - centre, 0)
        deviations = np.sqrt(np.einsum("ijk,ijk->k", centred, centred) / counts)
        is_varying = (deviations > 1e-6 * np.abs(centre)) & (counts > 2 * runs.shape[1])
        is_varying &= deviations > 1 / LARGEST  # or its weights would not fit a float32
        scales = 1 / np.where(is_varying, deviations, np.inf)
        weights = np.zeros((n_channels, 2, min(n_channels, GROUP)))
        for first in range(0, n_channels, GROUP):
            own = slice(first, first + GROUP)
            scaled, size = centred[:, :, own] * scales[own], len(scales[own])
            pairs = np.concatenate([scaled[:, 1:], scaled[:, :-1]], axis=2).reshape(-1, 2 * size)
            covariance = pairs.T @ pairs / len(pairs) + RIDGE / np.sqrt(size) * np.eye(2 * size)
            covariance += np.tile(np.diag((drift[own] * scales[own]) ** 2), (2, 2))
            precision = np.linalg.solve(covariance, np.eye(2 * size, size))
            terms = precision / np.sqrt(precision.diagonal()) * np.tile(scales[own], 2)[:, None]
            weights[own, :, :size] = terms.reshape(2, size, size).swapaxes(0, 1)
        return cls.of(centre, weights)

    @classmethod
    def of(cls, centre: Array, weights: Array) -> "Regression":
        """With the weights in float32, padded to whole lanes."""
        padded = np.zeros((len(centre), 2, -(-weights.shape[2] // LANES) * LANES), np.float32)
        padded[..., : weights.shape[2]], channels = weights, np.arange(len(centre))
        return cls(centre, padded, padded[channels, 0, channels % GROUP])


def fresh_state(n_channels: int) -> Array:
    return np.repeat([[np.nan], [np.nan], [0]], n_channels, axis=1)


@kernel
def disagreements(
    signals: Array, leeway: Array, model: Regression, state: Array, run: int
) -> tuple[Array, Array, Array]:
    """The log of each row's summed energy; each signal's running energy; and by how much each
    exceeds what the rest predict. `state` is moved on.

    A signal is first moved toward what the others predict, by at most its `leeway`, which is
    (n_rows, n_channels). With an infinite one, or with no value, it is masked, and the others are
    still judged. If `run` is not 0, the last values are forgotten every so many rows.
    """
    (centre, weights, gains), (n_rows, n_channels) = borrowed(model), signals.shape
    scores, (energies, excesses) = np.empty(n_rows), np.empty((2, *signals.shape), np.float32)
    scratch = np.zeros((5, n_channels + GROUP), np.float32)
    residuals, seen, free, now, last = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for i in range(n_rows):
        has_last, n_free = not (run and i % run == 0), 0
        for k in range(n_channels):
            value = signals[i, k] - centre[k]
            is_known, is_slight = abs(value) < np.inf, (leeway[i, k] * gains[k]) ** 2 < LEAST_ENERGY
            free[k] = np.inf if not is_known else 0 if is_slight else leeway[i, k]
            before = state[LAST_TAKEN if free[k] else LAST_SEEN, k] if has_last else np.nan
            seen[k] = min(max(value, -LARGEST), LARGEST) if is_known else 0
            now[k] = seen[k] if free[k] < np.inf else 0 if np.isnan(before) else before
            last[k], n_free = now[k] if np.isnan(before) else before, n_free + (free[k] > 0)
            state[LAST_SEEN, k] = seen[k] if is_known else np.nan
        _write_residuals(weights, now, last, scratch)
        for _ in range(SWEEPS if n_free else 0):
            for k in range(n_channels):
                if free[k] > 0 and gains[k] > 0:
                    predicted, furthest = now[k] - residuals[k] / gains[k], FURTHEST / gains[k]
                    predicted = min(max(predicted, -furthest), furthest)
                    taken = min(max(predicted, seen[k] - free[k]), seen[k] + free[k])
                    step, now[k], first = np.float32(taken - now[k]), taken, np.uintp(k - k % GROUP)
                    for j in range(np.uintp(weights.shape[2])):
                        residuals[first + j] += weights[k, 0, j] * step
        total, rate = np.float32(LEAST_ENERGY), has_last / SPAN
        for k in range(n_channels):
            is_judged = np.float32(free[k] < np.inf)
            residual = np.float64(residuals[k] * is_judged)
            energy = residual**2 / (1 + residual**2 / MOST_ENERGY)
            state[ENERGY, k] = (state[ENERGY, k] + (energy - state[ENERGY, k]) * rate) * is_judged
            state[LAST_TAKEN, k], energies[i, k] = now[k], state[ENERGY, k]
            excesses[i, k] = residual / gains[k] + (seen[k] - now[k])
        for k in range(n_channels):
            total += energies[i, k]
        scores[i] = np.log(total)
    return scores, energies, excesses


@inlined
def _write_residuals(weights: Array, now: Array, last: Array, out: Array) -> None:
    """To the first line of `out`, a vector of them at a time."""
    for lane in range(0, len(weights), LANES):
        first, place, total, lagged = lane - lane % GROUP, lane % GROUP, zeros(), zeros()
        for k in range(np.uintp(first), np.uintp(min(first + GROUP, len(weights)))):
            total = add_product(total, load(weights[k], 0, place), now[k])
            lagged = add_product(lagged, load(weights[k], 1, place), last[k])
        store(out, 0, lane, add_product(total, lagged, np.float32(1)))
