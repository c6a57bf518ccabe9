"""A kernel machine's scores (formula 18), and the gradient of its fuzzy loss (16)."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fedgrav.classifier.manhattan import Basis, distances, metric_slopes, scores_and_gaps
from fedgrav.features.scaling import Scaling
from fedgrav.federation.messages.classifier import FOLDED_WIDTH, SvmParameters
from fedgrav.numerics.compiled import CHUNK_ROWS, Array, map_chunks

JITTER = 1e-4  # keeps the Gram matrix invertible where basis points coincide
MAX_SLACK = 2.0  # past this the loss is linear, so that no one row pulls hard


class Sums(NamedTuple):
    """The loss's slope and curvature in the scores at the basis, and its slope in the metric."""

    values: Array
    curvature: Array
    metric: Array  # in its logarithm, with the weights held still


def fold(vectors: Array) -> Array:
    """Add up every 256th column of wider vectors, which bounds all sizes and costs."""
    if vectors.shape[1] <= FOLDED_WIDTH:
        return vectors
    whole = np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % FOLDED_WIDTH)))
    with np.errstate(invalid="ignore"):
        return whole.reshape(len(vectors), -1, FOLDED_WIDTH).sum(axis=1)


class KernelSvm:
    """An SVM's parameters, laid out for computing on folded vectors (n_rows, width)."""

    def __init__(self, machine: SvmParameters) -> None:
        self.machine = machine
        self._scaling = Scaling.plain(machine.centre, machine.scale)
        self._basis = Basis.of(machine.basis, machine.metric)
        self._weights = np.ascontiguousarray(machine.weights.T, np.float32)

    @staticmethod
    @lru_cache(maxsize=2)
    def shared(machine: SvmParameters) -> "KernelSvm":
        """The svm of a machine that many gateways in one process are asked about."""
        return KernelSvm(machine)

    @cached_property
    def gram(self) -> Array:
        return self._kernel(self._basis.points) + 1.0 + JITTER * np.eye(len(self.machine.basis))

    @cached_property
    def inverse(self) -> Array:
        """That of the Gram matrix, which turns scores at the basis into weights."""
        from scipy.linalg import lapack  # only training needs it, and it is slow to load

        upper = lapack.dpotri(lapack.dpotrf(self.gram.T)[0])[0]
        return upper + np.triu(upper, 1).T

    def scores(self, vectors: Array) -> tuple[Array, Array]:
        """Each row's score for each class, and its gap from the nearest basis point."""

        def chunk(rows: slice) -> Array:
            return scores_and_gaps(self._scaling.apply(vectors[rows]), self._basis, self._weights)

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
            similarity = self._kernel(rows)
            active = (weights[chunk] * (slack[chunk] > 0)).astype(np.float32)
            pull = (-active * signs[chunk] * slack[chunk]).astype(np.float32)
            # How the score at each basis point moves the score at each row.
            influence = (similarity + 1) @ self.inverse.astype(np.float32)
            values += influence.T @ pull
            curvature += np.square(influence).T @ active
            metric += self._metric_slope(rows, similarity, pull)
        return Sums(values, curvature, metric)

    def gram_slope(self, left: Array) -> Array:
        """The slope of `sum(left * (gram @ weights))` in the logarithm of the metric."""
        points = self._basis.points
        return self._metric_slope(points, self._kernel(points), left.astype(np.float32))

    def _kernel(self, rows: Array) -> Array:
        return 1 / (1 + distances(rows, self._basis)[:, : len(self.machine.basis)])

    def _metric_slope(self, rows: Array, similarity: Array, pull: Array) -> Array:
        return metric_slopes(rows, self._basis, -np.square(similarity) * (pull @ self._weights))
