"""From a raw score to a surprise: minus the log of how often normal rows score as high."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, kernel

FOLDS = 3
KNOTS = 48
TRUSTED_RANK = 5  # above the fifth highest score the fitted tail takes over from the count
TAIL_SHARE = 0.02
MIN_TAIL_ROWS = 10
MIN_TAIL_SCALE = 0.005


class Curve(NamedTuple):
    """A rising line through knots, continued by an exponential tail."""

    scores: Array
    surprises: Array
    tail_scale: float

    @classmethod
    def fit(cls, scores: Array, counts: Array | None = None) -> "Curve":
        """From the scores of held-out normal rows, each seen `counts` times."""
        values, positions = np.unique(-scores.astype(float), return_inverse=True)
        values, counts = -values, np.bincount(positions, counts)
        ranks = np.cumsum(counts)  # how many rows score as high as each value
        total = ranks[-1]

        def at_rank(rank: Array | float) -> Array:
            return np.minimum(np.searchsorted(ranks, rank), len(values) - 1)

        top = min(TRUSTED_RANK, total / 2)
        knots = np.unique([*at_rank(np.geomspace(top, total, KNOTS - 1)), len(values) - 1])[::-1]
        tail_rows = min(max(TAIL_SHARE * total, MIN_TAIL_ROWS), total / 2)
        excess = np.maximum(values - values[at_rank(tail_rows + 1)], 0)
        tail_scale = max(float(excess @ counts / tail_rows), MIN_TAIL_SCALE)
        return cls(values[knots], np.log((total + 1) / ranks[knots]), tail_scale)

    def score_at(self, surprise: float) -> float:
        """The score that is this surprising."""
        beyond = max(surprise - self.surprises[-1], 0) * self.tail_scale
        return float(np.interp(surprise, self.surprises, self.scores) + beyond)


@kernel
def surprise_of(scores: Array, curve: Curve) -> Array:
    """The curve's value at each score."""
    knots, heights = curve.scores, curve.surprises
    out = np.empty(len(scores))
    for i in range(len(scores)):
        score, above = scores[i], 0
        for k in range(len(knots)):  # counting beats a search, whose branches cannot be foreseen
            above += knots[k] <= score
        if above == 0:
            out[i] = heights[0] / (1 + knots[0] - score)
        elif above == len(knots):
            out[i] = heights[-1] + (score - knots[-1]) / curve.tail_scale
        else:
            share = (score - knots[above - 1]) / (knots[above] - knots[above - 1])
            out[i] = heights[above - 1] + share * (heights[above] - heights[above - 1])
    return out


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


def held_out_scores(folds: Array, score_fold: Callable[[Array], Array]) -> Array:
    """Each row's scores from `score_fold(is_held_out)`, which fits to the rows of other folds."""
    scores = np.concatenate([score_fold(folds == fold) for fold in np.unique(folds)], axis=-1)
    return scores[..., np.argsort(np.argsort(folds, kind="stable"))]


def random_folds(n_rows: int, rng: np.random.Generator) -> Array:
    """Folds of one size, for rows that are independent."""
    return (rng.permutation(n_rows) % FOLDS).astype(np.uint8)
