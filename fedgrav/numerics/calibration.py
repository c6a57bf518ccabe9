"""From a raw score to a surprise: minus the log of how often normal rows score as high."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, inlined, kernel

FOLDS = 3
KNOTS = 49
TRUSTED_RANK = 5  # above the fifth highest score the fitted tail takes over from the count
TAIL_SHARE = 0.02
MIN_TAIL_ROWS = 10
MIN_TAIL_SCALE = 0.005

_STEPS = np.linspace(0, 1, KNOTS - 2)


class Calibrator(NamedTuple):
    """A rising line through KNOTS knots. Its last stretch is an exponential tail, and goes on."""

    knots: Array  # a line of scores, and a line of their surprises

    @classmethod
    def fit(
        cls,
        scores: Array,
        counts: Array | None = None,
        tail_factor: float = 1.0,
        least_scale: float = MIN_TAIL_SCALE,
    ) -> "Calibrator":
        """From held-out normal rows, each seen `counts` times.

        The tail's scale is `tail_factor` times the measured one, or times `least_scale` if more.
        """
        values, positions = np.unique(-scores.astype(float), return_inverse=True)
        values, counts = -values, np.bincount(positions, counts)
        ranks = np.cumsum(counts)  # how many rows score as high as each value
        total = ranks[-1]

        def at_rank(rank: Array | float) -> Array:
            return np.minimum(np.searchsorted(ranks, rank), len(values) - 1)

        top = min(TRUSTED_RANK, total / 2)
        chosen = np.append(len(values) - 1, at_rank(total * (top / total) ** _STEPS))
        tail_rows = min(max(TAIL_SHARE * total, MIN_TAIL_ROWS), total / 2)
        excess = np.maximum(values - values[at_rank(tail_rows + 1)], 0)
        tail_scale = max(float(excess @ counts / tail_rows), least_scale)
        knots = np.array([values[chosen], np.log((total + 1) / ranks[chosen])])
        return cls(np.column_stack([knots, knots[:, -1] + (tail_factor * tail_scale, 1)]))

    def surprise(self, scores: Array) -> Array:
        """The curve's value at each score."""
        return _surprises(scores, self.knots)

    def score_at(self, surprise: float) -> float:
        """The score that is this surprising."""
        scores, surprises = self.knots
        beyond = max(surprise - surprises[-1], 0) * (scores[-1] - scores[-2])
        return float(np.interp(surprise, surprises, scores) + beyond)


@kernel
def _surprises(scores: Array, knots: Array) -> Array:
    out = np.empty(len(scores))
    for i in range(len(scores)):
        out[i] = surprise_at(scores[i], knots)
    return out


@inlined
def surprise_at(score: float, knots: Array) -> Any:
    """A curve's value at one score, for other kernels."""
    after = 0
    for k in range(KNOTS - 1):  # counting beats a search, whose branches cannot be foreseen
        after += knots[0, k] <= score
    if after == 0:
        return knots[1, 0] / (1 + knots[0, 0] - score)
    share = (score - knots[0, after - 1]) / (knots[0, after] - knots[0, after - 1])
    return knots[1, after - 1] + share * (knots[1, after] - knots[1, after - 1])


@kernel
def either(first: Array, second: Array, weight: float) -> Array:
    """Fuse two surprises so that either can raise an alarm; `weight` is the second's share.

    This is the harmonic mean of the tail probabilities, which in the tail is itself a tail
    probability however the two depend on each other.
    """
    out = np.empty(len(first))
    for i in range(len(first)):
        ahead = first[i] > second[i]
        share = 1 - weight if ahead else weight
        fused = np.log(share + (1 - share) * np.exp(-abs(first[i] - second[i])))
        out[i] = max(first[i], second[i]) + fused
    return out


def harmonic_mean(surprises: Sequence[Array]) -> Array:
    """The same fusion of any number of surprises, with equal shares."""
    fused: Array = np.logaddexp.reduce(surprises) - np.log(len(surprises))
    return fused


def held_out_scores(folds: Array, score_fold: Callable[[Array], Array]) -> Array:
    """Each row's scores from `score_fold(is_held_out)`, which fits to the rows of other folds."""
    scores = np.concatenate([score_fold(folds == fold) for fold in np.unique(folds)], axis=-1)
    return scores[..., np.argsort(np.argsort(folds, kind="stable"))]


def random_folds(n_rows: int, rng: np.random.Generator) -> Array:
    """Folds of one size, for rows that are independent."""
    return (rng.permutation(n_rows) % FOLDS).astype(np.uint8)


def blocked_folds(n_rows: int) -> Array:
    """Folds of one size, for rows in the order of time: two blocks of them for each."""
    return (np.arange(n_rows) * 2 * FOLDS // n_rows % FOLDS).astype(np.uint8)
