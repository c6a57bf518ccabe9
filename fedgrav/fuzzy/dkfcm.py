"""Density-aware kernel possibilistic fuzzy c-means (formulas 6 to 15)."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClusterMixin, _fit_context
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from fedgrav.fuzzy.peaks import density_peaks
from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array, map_chunks
from fedgrav.numerics.outliers import draw_seed
from fedgrav.numerics.products import pairwise

MAX_POINTS = 2048  # more rows than this are first condensed to weighted points
MAX_STEPS = 30
TOLERANCE = 0.01
TINY = 1e-12


class DKFCM(ClusterMixin, BaseEstimator):
    """Fuzzy clusters that start from density peaks, and whose centres outliers cannot drag.

    A row's memberships add up to 1 and say which cluster it leans to. Its typicalities do not,
    and are all low for an outlier.

    Parameters
    ----------
    n_clusters
        There are fewer if there are fewer distinct rows.
    m, p
        How soft the memberships and the typicalities are; both are hard near 1.
    random_state
        Seeds the condensing of more than 2,048 rows.

    Examples
    --------
    >>> DKFCM(2).fit_predict([[0.0], [0.1], [0.2], [5.0], [5.1]]).tolist()
    [0, 0, 0, 1, 1]
    """

    _parameter_constraints: ClassVar = {
        "n_clusters": [Interval(Integral, 1, MAX_POINTS, closed="both")],
        "m": [Interval(Real, 1, None, closed="neither")],
        "p": [Interval(Real, 1, None, closed="neither")],
        "random_state": ["random_state"],
    }

    def __init__(
        self, n_clusters: int = 8, m: float = 2.0, p: float = 2.0, random_state: Any = None
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.p = p
        self.random_state = random_state

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "DKFCM":
        """Cluster `X`, in which a row of weight 3 counts as three rows."""
        X = validate_data(self, X, dtype=np.float64)
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        self._centre = np.average(X, axis=0, weights=weights)
        spread = np.average(np.square(X - self._centre).sum(axis=1), weights=weights)
        self.sigma_ = float(np.sqrt(spread)) or 1.0
        self._points, weights = self._condense(self._scaled(X[weights > 0]), weights[weights > 0])

        squared = pairwise(self._points, self._points)
        peaks = density_peaks(squared, weights, self.n_clusters)
        self._settle(np.exp(-squared / 2), weights, peaks.density, peaks.labels)
        self.cluster_centers_ = self._mixtures @ self._points * self.sigma_ + self._centre
        self.labels_ = self._map(X, lambda distances: distances.argmin(axis=1))
        return self

    def predict(self, X: Any) -> Array:
        """The cluster in which each row's membership is highest."""
        return self._map(self._checked(X), lambda distances: distances.argmin(axis=1))

    def memberships(self, X: Any) -> Array:
        """Formula 10, for each row and cluster."""
        return self._map(self._checked(X), self._memberships)

    def typicalities(self, X: Any) -> Array:
        """Formula 9, for each row and cluster."""
        return self._map(self._checked(X), self._typicalities)

    def _condense(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        if len(rows) > MAX_POINTS:
            rng = np.random.default_rng(draw_seed(self.random_state))
            rows, weights, _ = kmeans(rows, MAX_POINTS, rng, weights, 1)
        points, which = np.unique(rows, axis=0, return_inverse=True)
        return points, np.bincount(which, weights)

    def _settle(self, gram: Array, weights: Array, density: Array, home: Array) -> None:
        """Update centres, typicalities and memberships in turn, until the last stand still."""
        own = np.arange(len(home)), home
        pull, before = np.ones(len(home)), np.array(np.inf)
        for self.n_iter_ in range(1, MAX_STEPS + 1):
            mass = pull * density * weights + TINY * weights
            shares = mass / np.bincount(home, mass)[home]
            self._mixtures = sparse.csr_array((shares, own[::-1]))
            self._norms = np.bincount(home, shares * (self._mixtures @ gram)[own[::-1]])
            distances = self._distances(gram)
            if self.n_iter_ == 1:
                self.eta_ = float(np.average(distances[own], weights=weights))
            memberships = self._memberships(distances)
            pull = memberships[own] ** self.m * self._typicalities(distances[own]) ** self.p
            if np.abs(memberships - before).max() < TOLERANCE:
                break
            before = memberships

    def _distances(self, gram: Array) -> Array:
        """Formula 12: squared distances to the centres, in the kernel's space."""
        return np.maximum(1 - 2 * (self._mixtures @ gram.T).T + self._norms, TINY)

    def _typicalities(self, distances: Array) -> Array:
        return softmax([0 * distances, np.log(distances / self.eta_) / (self.p - 1)], axis=0)[0]

    def _memberships(self, distances: Array) -> Array:
        softened = distances / (1 + (distances / self.eta_) ** (1 / (self.p - 1))) ** (self.p - 1)
        return softmax(-np.log(softened) / (self.m - 1), axis=1)

    def _scaled(self, X: Array) -> Array:
        return ((X - self._centre) / self.sigma_).astype(np.float32)

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _map(self, X: Array, of_distances: Any) -> Array:
        def chunk(rows: slice) -> Array:
            gram = np.exp(-pairwise(self._scaled(X[rows]), self._points) / 2)
            return of_distances(self._distances(gram))

        return map_chunks(chunk, len(X))
