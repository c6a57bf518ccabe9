"""Microaggregation: rows leave a gateway only as the statistics of groups of a least size."""

from heapq import heappop, heappush

import numpy as np

from fedgrav.numerics.compiled import Array

POWER_STEPS = 3


def form_groups(rows: Array, n_groups: int, min_group: int) -> Array:
    """Label scaled rows with at most `n_groups` groups, each of `min_group` rows or more.

    The group with the most scatter is split across its principal axis, until none can be.
    """
    labels = np.zeros(len(rows), np.int64)
    splittable: list[tuple[float, int, Array, Array]] = []

    def add(label: int, members: Array) -> None:
        labels[members] = label
        if len(members) >= 2 * min_group:
            residuals = rows[members] - rows[members].mean(axis=0, dtype=float)
            if np.ptp(residuals, axis=0).any():
                heappush(splittable, (-np.vdot(residuals, residuals), label, members, residuals))

    add(0, np.arange(len(rows)))
    for new_label in range(1, n_groups):
        if not splittable:
            break
        _, label, members, residuals = heappop(splittable)
        first, second = _halves(residuals, min_group)
        add(label, members[first])
        add(new_label, members[second])
    return labels


def _halves(residuals: Array, min_group: int) -> list[Array]:
    """The places on either side of the cut along the principal axis that removes most scatter."""
    along = residuals @ residuals[np.einsum("ij,ij->i", residuals, residuals).argmax()]
    for _ in range(POWER_STEPS):
        along = residuals @ (along / np.abs(along).max() @ residuals)
    order, sizes = np.argsort(along), np.arange(min_group, len(along) - min_group + 1)
    removed = np.cumsum(along[order])[sizes - 1] ** 2 / (sizes * (len(along) - sizes))
    return np.split(order, [sizes[removed.argmax()]])
