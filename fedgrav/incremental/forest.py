"""An isolation forest kept as complete binary trees, so that scoring has no branches."""

from typing import Any, NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, kernel

TREES = 40
TREE_ROWS = 256
DEPTH = 8
LEAVES = 2**DEPTH
_NEVER = np.finfo(np.float32).max  # a cut that sends every row left


class Forest(NamedTuple):
    """Node n has the children 2n and 2n + 1, and the root is node 1.

    A branch that ends early is carried on to full depth by cuts that send every row left.
    """

    columns: Array  # tree, node
    cuts: Array  # tree, node
    path_lengths: Array  # tree, leaf; as a share of what is usual, summed over the trees

    @classmethod
    def grow(cls, rows: Array, n_trees: int, rng: np.random.Generator) -> "Forest":
        size = min(TREE_ROWS, len(rows))
        # Stretches of one shuffle, from random starts, are samples enough.
        rows = rows[rng.choice(len(rows), min(n_trees * size, len(rows)), replace=False)]
        samples = (rng.integers(len(rows), size=(n_trees, 1)) + np.arange(size)) % len(rows)
        varying = np.flatnonzero((rows != rows[0]).any(axis=0))
        chances = rng.random((n_trees, LEAVES, 2))
        columns, cuts, depths, counts = _grow(rows, samples, varying, chances)
        path_lengths = (depths + usual_path(counts)) / (n_trees * usual_path(max(size, 2)))
        return cls(columns, cuts, path_lengths.astype(np.float32))


def usual_path(n_rows: Array | int) -> Array:
    """The mean depth at which one of `n_rows` rows ends up alone."""
    harmonic = np.cumsum(1 / np.arange(1, TREE_ROWS + 1))
    return np.concatenate([[0], 2 * (harmonic - 1)])[n_rows]


@kernel
def isolation(rows: Array, forest: Forest) -> Array:
    """2 ** -(path length / usual length) (formula 3): near 1 for rows that are easily cut off."""
    columns, cuts, path_lengths = forest
    out, n_trees = np.empty(len(rows)), len(columns)
    nodes = np.empty(n_trees, np.uintp)
    for i in range(len(rows)):
        row = rows[i]
        nodes[:] = 1
        for _ in range(DEPTH):
            for tree in range(n_trees):  # all trees step together, so no load waits for the last
                node = nodes[tree]
                nodes[tree] = node + node + np.uintp(row[columns[tree, node]] > cuts[tree, node])
        total = np.float32(0)
        for tree in range(n_trees):
            total += path_lengths[tree, nodes[tree] - np.uintp(LEAVES)]
        out[i] = np.exp2(-total)
    return out


@kernel
def _grow(
    rows: Array, samples: Array, varying: Array, chances: Array
) -> tuple[Array, Array, Array, Array]:
    n_trees = len(samples)
    columns = np.zeros((n_trees, LEAVES), np.uint16)
    cuts = np.full((n_trees, LEAVES), _NEVER, np.float32)
    depths = np.zeros((n_trees, 2 * LEAVES), np.int64)
    starts, counts = np.zeros_like(depths), np.zeros_like(depths)
    for tree in range(n_trees):
        counts[tree, 1] = samples.shape[1]
        for node in range(1, LEAVES):
            start, count = starts[tree, node], counts[tree, node]
            left = count
            if count > 1:
                members = samples[tree, start : start + count]
                column, cut, left = _split(rows, members, varying, chances[tree, node])
                if left < count:
                    columns[tree, node], cuts[tree, node] = column, cut
            starts[tree, 2 * node], starts[tree, 2 * node + 1] = start, start + left
            counts[tree, 2 * node], counts[tree, 2 * node + 1] = left, count - left
            depth = depths[tree, node] + (left < count)
            depths[tree, 2 * node], depths[tree, 2 * node + 1] = depth, depth
    return columns, cuts, depths[:, LEAVES:], counts[:, LEAVES:]


@kernel
def _split(rows: Array, members: Array, varying: Array, chance: Array) -> tuple[int, Any, int]:
    """Cut a column in which `members` differ, and move those left of the cut to the front."""
    for attempt in range(len(varying)):
        # A prime stride visits every column, and not only the neighbours of a constant one.
        column = varying[(int(chance[0] * len(varying)) + attempt * 7919) % len(varying)]
        low = high = rows[members[0], column]
        for member in members:
            low, high = min(low, rows[member, column]), max(high, rows[member, column])
        if low < high:
            cut, left = np.float32(low + chance[1] * (high - low)), 0
            for i in range(len(members)):
                members[left], members[i] = members[i], members[left]
                left += rows[members[left], column] <= cut
            return column, cut, left
    return 0, 0.0, len(members)
