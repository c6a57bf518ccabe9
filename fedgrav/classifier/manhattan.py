"""Compiled sums over rows and basis points, in a weighted Manhattan distance.

Attacks differ from each other in a few columns at a time. This distance keeps columns apart, as a
tree does, where the Euclidean one lets the largest gap drown the rest.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.federation.messages.classifier import MAX_BASIS
from fedgrav.numerics.compiled import Array, kernel
from fedgrav.numerics.products import TILE_ROWS, manhattan_distances, panel


class Basis(NamedTuple):
    """Basis points. A column in which they all agree tells no class apart, and is skipped."""

    points: Array
    used: Array  # the other columns
    metric: Array  # of those
    columns: Array  # the panel of the points in those, times the metric

    @classmethod
    def of(cls, points: Array, metric: Array) -> "Basis":
        points = np.ascontiguousarray(points, np.float32)
        used = np.flatnonzero(np.ptp(points, axis=0))
        factors = metric[used].astype(np.float32)
        return cls(points, used, factors, panel(points[:, used] * factors))


@kernel
def distances(rows: Array, basis: Basis) -> Array:
    """From each row to each point of the panel, padding included."""
    weighted = np.empty((len(rows), len(basis.used)), np.float32)
    for i in range(len(rows)):
        for k in range(len(basis.used)):
            weighted[i, k] = rows[i, np.uintp(basis.used[k])] * basis.metric[k]
    return manhattan_distances(weighted, basis.columns)


@kernel
def metric_slopes(rows: Array, basis: Basis, slopes: Array) -> Array:
    """For each column, the sum of `slopes[i, j]` times its term in the distance from i to j."""
    out = np.zeros(rows.shape[1])
    for i in range(len(rows)):
        for k, column in enumerate(basis.used):
            total, value = np.float32(0), rows[i, column] * basis.metric[k]
            for j in range(slopes.shape[1]):
                total += slopes[i, j] * abs(value - basis.columns[k, j])
            out[column] += total
    return out


@kernel
def scores_and_gaps(rows: Array, basis: Basis, weights: Array) -> Array:
    """Each row's score for each class, then its root mean square gap from the nearest point.

    The gap is in all columns alike, since a new attack may stand out where no known one does.
    """
    n_classes, n_points = weights.shape
    out = np.empty((len(rows), n_classes + 1), np.float32)
    similarity, one = np.empty(n_points, np.float32), np.float32(1)
    for start in range(0, len(rows), TILE_ROWS):
        tile = distances(rows[start : start + TILE_ROWS], basis)
        # Floats of one sign sort as their bits do. The last bits make room for the point's number.
        bits = tile.view(np.int32)
        for i in range(len(tile)):
            for j in range(n_points):
                similarity[j] = one + one / (one + tile[i, j])
            for k in range(n_classes):
                total, column = np.float32(0), weights[k]
                for j in range(n_points):
                    total += column[j] * similarity[j]
                out[start + i, k] = total
            best = np.int32(0x7FFFFFFF)
            for j in range(n_points):
                best = min(best, np.int32(bits[i, j] & -MAX_BASIS | j))
            row, nearest, total = rows[start + i], basis.points[best % MAX_BASIS], np.float32(0)
            for k in range(len(row)):
                total += (row[k] - nearest[k]) ** 2
            out[start + i, n_classes] = np.sqrt(total / len(row))
    return out
