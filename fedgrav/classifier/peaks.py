"""Density peaks: the partition that DKFCM starts from (formulas 1 to 5)."""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array

CUTOFF_SHARE = 0.02  # of all distances lie below the cutoff


class Peaks(NamedTuple):
    density: Array
    separation: Array  # the distance to the nearest denser point
    labels: Array


def density_peaks(squared: Array, weights: Array, n_clusters: int) -> Peaks:
    """Split weighted points into `n_clusters`, given their squared distances to each other."""
    apart = squared[squared > 0]
    cutoff = np.quantile(apart, CUTOFF_SHARE) if apart.size else 1.0
    density = np.exp(-squared / cutoff) @ weights
    order = np.argsort(-density, kind="stable")
    rank = np.argsort(order)
    to_denser = np.where(rank < rank[:, None], squared, np.inf)
    neighbour, gap = to_denser.argmin(axis=1), to_denser.min(axis=1)
    gap[order[0]] = squared[order[0]].max()
    separation = np.sqrt(gap)

    # An edge longer than the cutoff ends a temporary cluster. Their centres are preferred.
    is_centre = gap > cutoff
    is_centre[order[0]] = True
    kept = np.lexsort((rank, -density * separation, ~is_centre))[:n_clusters]
    labels = np.full(len(weights), -1)
    labels[kept] = np.arange(len(kept))
    for point in order:
        if labels[point] < 0:
            labels[point] = labels[neighbour[point]]
    return Peaks(density, separation, labels)
