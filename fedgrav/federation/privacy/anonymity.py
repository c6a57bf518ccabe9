"""Groups of rows whose statistics may leave a gateway without giving one row away."""

import numpy as np

from fedgrav.numerics.clustering import Clusters, gather, kmeans
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.products import nearest


def flatten_rare(rows: Array, min_group: int) -> Array:
    """Clip each column so that fewer than `min_group` rows cannot stand out in it.

    One row alone in a column would otherwise be that column of the scatter matrix, whole. Where
    so few differ from the usual value the column becomes constant; elsewhere a value that is
    over a span beyond what `min_group` rows reach is pulled in to that reach. Give it twice
    `min_group` rows or more, so that enough of them share the usual value.
    """
    ordered = np.sort(rows, axis=0)
    depth = min(min_group, max(len(rows) // 3, 1))
    low, high = ordered[depth - 1], ordered[-depth]
    usual = ordered[len(rows) // 2]
    rare = (rows != usual).sum(axis=0) < min_group
    is_extreme = (rows < 2 * low - high) | (rows > 2 * high - low)
    return np.where(rare, usual, np.where(is_extreme, np.clip(rows, low, high), rows))


def form_groups(rows: Array, n_groups: int, min_group: int, rng: np.random.Generator) -> Array:
    """Label each of at least `min_group` rows with a cluster that holds at least that many."""
    ones = np.ones(len(rows))
    clusters = kmeans(rows, max(min(n_groups, len(rows) // min_group), 1), rng)
    while (too_small := np.flatnonzero(clusters.weights < min_group)).size:
        # Only the smaller half at a time, so that small neighbours can join each other.
        dissolved = too_small[np.argsort(clusters.weights[too_small])][: -(-len(too_small) // 2)]
        kept = np.setdiff1d(np.arange(len(clusters.centres)), dissolved)
        labels, moved = clusters.labels, np.isin(clusters.labels, dissolved)
        labels[moved] = kept[nearest(rows[moved], clusters.centres[kept])[0]]
        clusters = gather(rows, labels, ones)
    return clusters.labels


def group_centres(rows: Array, labels: Array, min_group: int) -> Clusters:
    """Each group's mean, but its usual value where fewer than `min_group` of its rows differ.

    The mean would show what those few hold. A usual value is one that `min_group` rows share.
    """
    clusters = gather(rows, labels, np.ones(len(rows)))
    order = np.argsort(clusters.labels, kind="stable")
    groups = np.split(rows[order], np.cumsum(clusters.weights[:-1]).astype(int))
    usual = np.array([np.sort(group, axis=0)[len(group) // 2] for group in groups])
    differing = np.array([(group != u).sum(axis=0) for group, u in zip(groups, usual, strict=True)])
    sharing = np.transpose(
        [
            column.searchsorted(values, "right") - column.searchsorted(values, "left")
            for column, values in zip(np.sort(rows.T), usual.T, strict=True)
        ]
    )
    flat = (differing < min_group) & (sharing >= min_group)
    return clusters._replace(centres=np.where(flat, usual, clusters.centres))
