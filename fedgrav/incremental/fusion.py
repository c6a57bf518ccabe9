"""History and the latest block, weighed by how alike they are (the patent's steps 2 to 5)."""

from typing import NamedTuple

import numpy as np

from fedgrav.incremental.forest import Forest, isolation
from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array, kernel
from fedgrav.numerics.products import nearest, pairwise

MINOR = 0.5  # a cluster below this share of the mean size may be a knot of attacks, and is dropped
CONFIDENT_SHARE = 0.8
HISTORY_ROWS = 2048
DENSITY_ROWS = 64
WEIGHT_RANGE = 0.1, 0.3


class IncrementalScorer(NamedTuple):
    """The centres of what has been normal, a forest on the latest block, and their weights."""

    centres: Array
    reach: float  # the typical distance of a confident normal from its centre
    forest: Forest
    history_weight: float

    @classmethod
    def fit(
        cls, confident: Array, block: Array, n_clusters: int, n_trees: int, rng: np.random.Generator
    ) -> "IncrementalScorer":
        centres, weights, _ = kmeans(confident, n_clusters, rng)
        centres = centres[weights >= MINOR * weights.mean()]
        reach = max(float(np.sqrt(nearest(confident, centres)[1].mean())), 0.1)
        alike = similarity(confident, sample(block, rng), centres, reach)
        return cls(
            centres, reach, Forest.grow(block, n_trees, rng), float(np.clip(alike, *WEIGHT_RANGE))
        )

    def regrown(self, block: Array, rng: np.random.Generator) -> "IncrementalScorer":
        """With a forest on other rows. So few centres cannot remember a row, but a forest can."""
        return self._replace(forest=Forest.grow(block, len(self.forest.cuts), rng))


def sample(rows: Array, rng: np.random.Generator) -> Array:
    """At most HISTORY_ROWS of `rows`, in a random order."""
    return rows[rng.permutation(len(rows))[:HISTORY_ROWS]]


def confident_normals(rows: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """The densest share of each cluster (formula 1), by a Gaussian kernel estimate."""
    rows = sample(rows, rng)
    clusters = kmeans(rows, n_clusters, rng)
    kept = []
    for label in range(len(clusters.centres)):
        members = rows[clusters.labels == label]
        squared = pairwise(members, members[:DENSITY_ROWS])
        width = squared.mean() / 2 + np.float32(1e-12)
        density = np.exp(-np.minimum(squared / width, 50)).sum(axis=1)
        kept.append(members[np.argsort(-density)[: round(CONFIDENT_SHARE * len(members))]])
    return np.concatenate(kept)


def similarity(history: Array, block: Array, centres: Array, reach: float) -> float:
    """One minus the Jensen-Shannon divergence, over shells around each centre (formula 4)."""
    shells = (reach * np.array([1, 2, 4])) ** 2

    def histogram(rows: Array) -> Array:
        labels, squared = nearest(rows, centres)
        cells = labels * (len(shells) + 1) + np.searchsorted(shells, squared)
        return np.bincount(cells, minlength=len(centres) * (len(shells) + 1)) / len(rows)

    shares = np.array([histogram(history), histogram(block)]) + 1e-12
    return 1 - float((shares * np.log2(shares / shares.mean(axis=0))).sum() / 2)


@kernel
def fused_score(rows: Array, fusion: IncrementalScorer) -> Array:
    """w * PS + (1 - w) * CS, from 0 to 1. PS (formula 2) is 0.5 at twice the typical distance."""
    scores, centres, weight = isolation(rows, fusion.forest), fusion.centres, fusion.history_weight
    for i in range(len(rows)):
        closest = np.float32(np.inf)
        for j in range(len(centres)):
            squared = np.float32(0)
            for k in range(centres.shape[1]):
                squared += (rows[i, k] - centres[j, k]) ** 2
            closest = min(closest, squared)
        distance = np.sqrt(closest)
        scores[i] = weight * distance / (distance + 2 * fusion.reach) + (1 - weight) * scores[i]
    return scores
