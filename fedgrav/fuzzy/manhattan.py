"""Compiled sums over rows and basis points, in a weighted Manhattan distance.

Attacks differ from each other in a few columns at a time. This distance keeps columns apart, as a
tree does, where the Euclidean one lets the largest gap drown the rest.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, kernel

TILE_ROWS = 32
BLOCK = 8  # columns summed in registers


class Basis(NamedTuple):
    """Basis points. A column in which they all agree tells no class apart, and is skipped."""

    points: Array
    used: Array  # the other columns, padded to whole blocks
    metric: Array  # of those, and 0 for the padding
    columns: Array  # those of the points, times the metric, one to a row

    @classmethod
    def of(cls, points: Array, metric: Array) -> "Basis":
        points = np.ascontiguousarray(points, np.float32)
        used = np.flatnonzero(np.ptp(points, axis=0))
        padding = 0, -len(used) % BLOCK
        used, factors = np.pad(used, padding), np.pad(metric[used], padding).astype(np.float32)
        return cls(points, used, factors, np.ascontiguousarray((points[:, used] * factors).T))


@kernel
def distances(rows: Array, basis: Basis) -> Array:
    """From each row to each point."""
    columns = basis.columns
    out = np.zeros((len(rows), columns.shape[1]), np.float32)
    block = np.empty((len(rows), BLOCK), np.float32)
    for b in range(len(columns) // BLOCK):
        for i in range(len(rows)):
            for k in range(BLOCK):
                block[i, k] = rows[i, basis.used[BLOCK * b + k]] * basis.metric[BLOCK * b + k]
        for i in range(len(rows)):
            for j in range(columns.shape[1]):
                total = out[i, j]
                for k in range(BLOCK):
                    total += abs(block[i, k] - columns[BLOCK * b + k, j])
                out[i, j] = total
    return out


@kernel
def stretch(rows: Array, basis: Basis, slopes: Array) -> Array:
    """For each column, the sum of `slopes[i, j]` times its term in that distance."""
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
        # Floats of one sign sort as their bits do, and a minimum of integers vectorises.
        bits = tile.view(np.int32)
        for i in range(len(tile)):
            for j in range(n_points):
                similarity[j] = one + one / (one + tile[i, j])
            for k in range(n_classes):
                total, column = np.float32(0), weights[k]
                for j in range(n_points):
                    total += column[j] * similarity[j]
                out[start + i, k] = total
            best = np.int64(1) << 62
            for j in range(n_points):
                best = min(best, (np.int64(bits[i, j]) << 31) | j)
            row, nearest, total = rows[start + i], basis.points[best & 0x7FFFFFFF], np.float32(0)
            for k in range(len(row)):
                total += (row[k] - nearest[k]) ** 2
            out[start + i, n_classes] = np.sqrt(total / len(row))
    return out
