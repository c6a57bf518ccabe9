"""Matrix products and distances in float32.

They match BLAS in speed, and unlike it give a row the same bits in any batch. Distances come from
differences, so two close points far from the origin lose no precision.
"""

from typing import Any

import numpy as np

from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.numerics.internals import (
    LANES,
    add_gap,
    add_product,
    add_squared_gap,
    load,
    store,
    zeros,
)

TILE_ROWS = 32  # rows whose distances stay in the first-level cache
_WHOLE = np.empty(0, np.int64)


def panel(points: Array) -> Array:
    """Lay out `points` for the kernels: one to a column, padded with zeros to whole lanes."""
    columns = np.zeros((points.shape[1], -(-len(points) // LANES) * LANES), np.float32)
    columns[:, : len(points)] = points.T
    return columns


def padded(values: Array, fill: float = 0.0) -> Array:
    """One value for each column of a panel."""
    return np.concatenate([values, np.full(-len(values) % LANES, fill)], dtype=np.float32)


def triangle(matrix: Array) -> tuple[Array, Array]:
    """An upper triangular matrix for `multiply`: its panel, and each lane's first row in use."""
    columns = panel(matrix.T)
    return columns, columns.reshape(len(columns), -1, LANES).any(axis=2).argmax(axis=0)


@kernel
def multiply(rows: Array, columns: Array, firsts: Array) -> Array:
    """`rows @ matrix`, given the `triangle` of the matrix."""
    return _sum_terms(rows, columns, add_product, firsts)


@kernel
def squared_distances(rows: Array, columns: Array) -> Array:
    """From each row to each point of a panel, padding included. `rows` may be padded too."""
    return _sum_terms(rows, columns, add_squared_gap, _WHOLE)


@kernel
def manhattan_distances(rows: Array, columns: Array) -> Array:
    """From each row to each point of a panel, padding included."""
    return _sum_terms(rows, columns, add_gap, _WHOLE)


@inlined
def _sum_terms(rows: Array, columns: Array, add: Any, firsts: Array) -> Array:
    """Four rows at a time, so that each load from the panel is used four times."""
    out = np.empty((len(rows), columns.shape[1]), np.float32)
    last = len(rows) - 1
    for j in range(0, columns.shape[1], LANES):
        first, depth = 0, len(columns)
        if len(firsts):
            first, depth = firsts[j // LANES], min(j + LANES, depth)
        for a in range(0, len(rows), 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            sum_a = sum_b = sum_c = sum_d = zeros()
            for k in range(np.uintp(first), np.uintp(depth)):
                values = load(columns, k, j)
                sum_a = add(sum_a, values, rows[np.uintp(a), k])
                sum_b = add(sum_b, values, rows[np.uintp(b), k])
                sum_c = add(sum_c, values, rows[np.uintp(c), k])
                sum_d = add(sum_d, values, rows[np.uintp(d), k])
            store(out, a, j, sum_a)
            store(out, b, j, sum_b)
            store(out, c, j, sum_c)
            store(out, d, j, sum_d)
    return out


def pairwise(rows: Array, points: Array) -> Array:
    """Squared distances from each of `rows` to each of `points`."""
    rows = np.ascontiguousarray(rows, np.float32)
    return squared_distances(rows, panel(points))[:, : len(points)]


def nearest(rows: Array, points: Array) -> tuple[Array, Array]:
    """The index of each row's nearest point, and the squared distance to it."""
    return _nearest(np.ascontiguousarray(rows, np.float32), panel(points), len(points))


@kernel
def _nearest(rows: Array, columns: Array, n_points: int) -> tuple[Array, Array]:
    index = np.empty(len(rows), np.int64)
    distance = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), TILE_ROWS):
        tile = squared_distances(rows[start : start + TILE_ROWS], columns)
        # Floats of one sign sort as their bits do, and a minimum of integers vectorises.
        bits = tile.view(np.int32)
        for i in range(len(tile)):
            best = np.int64(1) << 62
            for j in range(n_points):
                best = min(best, (np.int64(bits[i, j]) << 31) | j)
            index[start + i] = best & 0x7FFFFFFF
            distance[start + i] = tile[i, best & 0x7FFFFFFF]
    return index, distance
