"""A kernel machine's scores (formula 18), and the gradient of its fuzzy loss (16)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fedgrav.features.scaling import Scaling
from fedgrav.messages.classifier import FOLDED_WIDTH, Machine
from fedgrav.numerics.compiled import CHUNK_ROWS, Array, kernel, map_chunks
from fedgrav.numerics.products import TILE_ROWS, pairwise, panel, squared_distances

SMOOTHING = np.float32(1e-6)  # rounds the kernel's peak, so that it has a slope everywhere
JITTER = 1e-4  # keeps the Gram matrix invertible where basis points coincide
MAX_SLACK = 2.0  # past this the loss is linear, so that no one row pulls hard


class Sums(NamedTuple):
    """The loss's slope and curvature in the scores at the basis, and its slope in the metric."""

    values: Array
    curvature: Array
    metric: Array


def fold(vectors: Array) -> Array:
    """Add up every 256th column of wider vectors, which bounds all sizes and costs."""
    if vectors.shape[1] <= FOLDED_WIDTH:
        return vectors
    whole = np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % FOLDED_WIDTH)))
    with np.errstate(invalid="ignore"):
        return whole.reshape(len(vectors), -1, FOLDED_WIDTH).sum(axis=1)


class Scorer:
    """A machine laid out for computing. It takes folded vectors."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._scaling = Scaling.plain(machine.centre, machine.scale / machine.metric)
        self._points = (machine.basis * machine.metric).astype(np.float32)
        self._panel = panel(self._points)
        self._weights = np.ascontiguousarray(machine.weights.T, np.float32)

    @cached_property
    def gram(self) -> Array:
        return self._kernel(self._points)[0] + 1.0 + JITTER * np.eye(len(self._points))

    @cached_property
    def inverse(self) -> Array:
        """Turns scores at the basis into weights."""
        return cho_solve(cho_factor(self.gram), np.eye(len(self._points)))

    def scores(self, vectors: Array) -> tuple[Array, Array]:
        """Each row's score for each class, and its distance to the nearest basis point."""

        def chunk(rows: slice) -> Array:
            return _scores(self._scaling.apply(vectors[rows]), self._panel, self._weights)

        out = map_chunks(chunk, len(vectors))
        return out[:, :-1], out[:, -1]

    def sums(self, vectors: Array, classes: Array, weights: Array, min_group: int = 1) -> Sums:
        """Sum over the rows that violate a class's margin, if `min_group` of them do.

        `weights` has one column for all classes, or one for each.
        """
        signs = np.where(classes[:, None] == np.arange(len(self._weights)), 1, -1)
        slack = np.clip(1 - signs * self.scores(vectors)[0], 0, MAX_SLACK) * (weights > 0)
        slack[:, np.count_nonzero(slack, axis=0) < min_group] = 0
        values, curvature = np.zeros((2, *self.machine.weights.shape))
        metric = np.zeros(len(self.machine.metric))
        violators = np.flatnonzero(slack.any(axis=1))
        for start in range(0, len(violators), CHUNK_ROWS):
            chunk = violators[start : start + CHUNK_ROWS]
            rows = self._scaling.apply(vectors[chunk])
            similarity, slope = self._kernel(rows)
            active = (weights[chunk] * (slack[chunk] > 0)).astype(np.float32)
            pull = (-active * signs[chunk] * slack[chunk]).astype(np.float32)
            # How the score at each basis point moves the score at each row.
            influence = (similarity + 1) @ self.inverse.astype(np.float32)
            values += influence.T @ pull
            curvature += np.square(influence).T @ active
            metric += self._stretch(rows, slope * (pull @ self._weights))
        if len(violators):
            metric -= self.gram_slope(values)
        return Sums(values, curvature, metric)

    def gram_slope(self, left: Array) -> Array:
        """The slope of `sum(left * (gram @ weights))` in the logarithm of the metric."""
        slope = self._kernel(self._points)[1]
        np.fill_diagonal(slope, 0)
        return self._stretch(self._points, slope * (left.astype(np.float32) @ self._weights))

    def _kernel(self, rows: Array) -> tuple[Array, Array]:
        """The kernel to each basis point, and its slope in half the squared distance."""
        distance = np.sqrt(pairwise(rows, self._points) + SMOOTHING)
        similarity = 1 / (1 + distance)
        return similarity, -np.square(similarity) / distance

    def _stretch(self, rows: Array, slopes: Array) -> Array:
        """For each column, the sum of `slopes[i, j] * (rows[i] - points[j]) ** 2`."""
        rows, points, slopes = (a.astype(float) for a in (rows, self._points, slopes))
        squares = slopes.sum(axis=1) @ np.square(rows) + slopes.sum(axis=0) @ np.square(points)
        return squares - 2 * (rows * (slopes @ points)).sum(axis=0)


@kernel
def _scores(rows: Array, columns: Array, weights: Array) -> Array:
    n_classes, n_points = weights.shape
    out = np.empty((len(rows), n_classes + 1), np.float32)
    similarity, one = np.empty(n_points, np.float32), np.float32(1)
    for start in range(0, len(rows), TILE_ROWS):
        tile = squared_distances(rows[start : start + TILE_ROWS], columns)
        # Floats of one sign sort as their bits do, and a minimum of integers vectorises.
        bits = tile.view(np.int32)
        for i in range(len(tile)):
            squared, lowest = tile[i], bits[i, 0]
            for j in range(n_points):
                similarity[j] = one + one / (one + np.sqrt(squared[j] + SMOOTHING))
            for k in range(n_classes):
                total, column = np.float32(0), weights[k]
                for j in range(n_points):
                    total += column[j] * similarity[j]
                out[start + i, k] = total
            for j in range(n_points):
                lowest = min(lowest, bits[i, j])
            bits[i, 0] = lowest
            out[start + i, n_classes] = np.sqrt(tile[i, 0])
    return out
