"""DKFCM: density-aware kernel possibilistic fuzzy c-means (formulas 6 to 15)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedgrav.classifier.peaks import Peaks, density_peaks
from fedgrav.numerics.clustering import gather, kmeans
from fedgrav.numerics.compiled import Array, map_chunks
from fedgrav.numerics.products import pairwise

MAX_POINTS = 2048  # more rows than this are first condensed to weighted points
MAX_STEPS = 30
TOLERANCE = 0.01
TINY = 1e-12


class Centres(NamedTuple):
    """Centres in the kernel's space. Each is the weighted mean of the points with its label."""

    labels: Array  # (n_points,)
    weights: Array  # (n_points,)
    norms: Array  # (n_clusters,): squared

    @classmethod
    def of(cls, gram: Array, labels: Array, weights: Array) -> "Centres":
        """`gram` (n_points, n_points) holds the kernel's values between the points."""
        means, totals, _ = gather(gram, labels, weights)
        own = means[labels, np.arange(len(labels))]
        return cls(labels, weights, np.bincount(labels, weights * own) / totals)

    def means(self, values: Array) -> Array:
        """Each cluster's mean (n_clusters, width) of the points' `values` (n_points, width)."""
        return gather(values, self.labels, self.weights).centres

    def distances(self, gram: Array) -> Array:
        """Formula 12: squared, (n_rows, n_clusters), from kernel values (n_points, n_rows)."""
        return np.maximum(1 - 2 * self.means(gram).T + self.norms, TINY)


class Softness(NamedTuple):
    """The exponents of membership and typicality, and the distance that is half typical."""

    m: float
    p: float
    eta: float

    def typicalities(self, distances: Array) -> Array:
        """Formula 9."""
        return np.exp(-np.logaddexp(0, np.log(distances / self.eta) / (self.p - 1)))

    def memberships(self, distances: Array) -> Array:
        """Formula 10."""
        softened = distances / (1 + (distances / self.eta) ** (1 / (self.p - 1))) ** (self.p - 1)
        odds = (softened.min(axis=1, keepdims=True) / softened) ** (1 / (self.m - 1))
        return odds / odds.sum(axis=1, keepdims=True)


class Clusters(NamedTuple):
    """The `points` are rows less their `mean`, in units of the kernel's width `sigma`."""

    mean: Array
    sigma: float
    points: Array
    centres: Centres
    softness: Softness
    n_steps: int

    def centre_rows(self) -> Array:
        """The centres in the rows' own space."""
        return self.centres.means(self.points) * self.sigma + self.mean

    def labels(self, rows: Array) -> Array:
        """The cluster in which each row's membership is highest."""
        return self.map(rows, lambda distances: distances.argmin(axis=1))

    def map(self, rows: Array, of_distances: Callable[[Array], Array]) -> Array:
        """Apply a function to the rows' distances from the centres, a chunk at a time."""

        def chunk(part: slice) -> Array:
            squared = pairwise(self.points, (rows[part] - self.mean) / self.sigma)
            return of_distances(self.centres.distances(np.exp(-squared / 2)))

        return map_chunks(chunk, len(rows))


def cluster(
    rows: Array, weights: Array, n_clusters: int, m: float = 2.0, p: float = 2.0, seed: int = 0
) -> Clusters:
    """Cluster rows, of which one of weight 3 counts as three."""
    rows, weights = np.asarray(rows, float), np.asarray(weights, float)
    mean = np.average(rows, axis=0, weights=weights)
    sigma = float(np.sqrt(np.average(np.square(rows - mean).sum(axis=1), weights=weights))) or 1.0
    scaled = ((rows[weights > 0] - mean) / sigma).astype(np.float32)
    points, weights = _condense(scaled, weights[weights > 0], seed)
    squared = pairwise(points, points)
    peaks = density_peaks(squared, weights, n_clusters)
    return Clusters(mean, sigma, points, *_settle(np.exp(-squared / 2), weights, peaks, m, p))


def _condense(rows: Array, weights: Array, seed: int) -> tuple[Array, Array]:
    if len(rows) > MAX_POINTS:
        rows, weights, _ = kmeans(rows, MAX_POINTS, np.random.default_rng(seed), weights, 1)
    points, which = np.unique(rows, axis=0, return_inverse=True)
    return points, np.bincount(which, weights)


def _settle(
    gram: Array, weights: Array, peaks: Peaks, m: float, p: float
) -> tuple[Centres, Softness, int]:
    """Update centres, typicalities and memberships in turn, until the last stand still."""
    own = np.arange(len(weights)), peaks.labels
    pull, before = np.ones(len(weights)), np.array(np.inf)
    for step in range(1, MAX_STEPS + 1):
        centres = Centres.of(gram, peaks.labels, (pull * peaks.density + TINY) * weights)
        distances = centres.distances(gram)
        if step == 1:
            softness = Softness(m, p, float(np.average(distances[own], weights=weights)))
        memberships = softness.memberships(distances)
        pull = memberships[own] ** m * softness.typicalities(distances[own]) ** p
        if np.abs(memberships - before).max() < TOLERANCE:
            break
        before = memberships
    return centres, softness, step
