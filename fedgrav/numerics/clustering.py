"""Weighted k-means, quick enough to run at every refit."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, kernel
from fedgrav.numerics.products import nearest

SEEDING_ROUNDS = 6
ROWS_PER_CLUSTER = 16


class Clusters(NamedTuple):
    """A partition of rows with no empty cluster."""

    centres: Array
    weights: Array
    labels: Array


def kmeans(
    rows: Array,
    n_clusters: int,
    rng: np.random.Generator,
    weights: Array | None = None,
    steps: int = 3,
) -> Clusters:
    """At most `n_clusters` clusters. Few enough rows each keep their own, but for repeats."""
    weights = np.ones(len(rows)) if weights is None else weights
    if len(rows) <= n_clusters:
        return refine(rows, rows, weights, 1)
    sample = rng.permutation(len(rows))[: ROWS_PER_CLUSTER * n_clusters]
    some, their_weights = rows[sample], weights[sample]
    centres = _seed(some, their_weights, n_clusters, rng)
    if steps > 1:  # only the last step needs every row
        centres = refine(some, centres, their_weights, steps - 1).centres
    return refine(rows, centres, weights, 1)


def refine(rows: Array, centres: Array, weights: Array, steps: int) -> Clusters:
    """Lloyd's steps from the given centres."""
    for _ in range(steps):
        clusters = gather(rows, nearest(rows, centres)[0], weights)
        centres = clusters.centres
    return clusters


def gather(rows: Array, labels: Array, weights: Array) -> Clusters:
    """The weighted mean of each label's rows, with the labels in use numbered from 0."""
    totals = np.bincount(labels, weights)
    used = totals > 0
    labels = (np.cumsum(used) - 1)[labels]
    sums = _sum_by_label(np.ascontiguousarray(rows), labels, weights.astype(float), used.sum())
    return Clusters((sums / totals[used, None]).astype(rows.dtype), totals[used], labels)


def _seed(rows: Array, weights: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """k-means++, drawing many seeds in each round."""
    sizes = sorted({round(n_clusters ** (k / SEEDING_ROUNDS)) for k in range(SEEDING_ROUNDS + 1)})
    gap = np.full(len(rows), np.finfo(np.float32).max, float)
    seeds = []
    for before, size in pairwise([0, *sizes]):
        # The largest of chance / Exp(1) are a weighted draw without replacement.
        keys = weights * gap / rng.standard_exponential(len(rows))
        seeds.append(rows[(-keys).argpartition(size - before - 1)[: size - before]])
        if size < n_clusters:
            gap = np.minimum(gap, nearest(rows, seeds[-1])[1])
    return np.concatenate(seeds)


@kernel
def _sum_by_label(rows: Array, labels: Array, weights: Array, n_labels: int) -> Array:
    sums = np.zeros((n_labels, rows.shape[1]))
    for i in range(len(rows)):
        total, row, weight = sums[labels[i]], rows[i], weights[i]
        for k in range(len(row)):
            total[k] += weight * row[k]
    return sums
