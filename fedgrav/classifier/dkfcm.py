"""The clustering of clusters.py as a scikit-learn estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, _fit_context
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from fedgrav.classifier.clusters import MAX_POINTS, cluster
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.outliers import draw_seed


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
        seed = draw_seed(self.random_state)
        self._clusters = found = cluster(X, weights, self.n_clusters, self.m, self.p, seed)
        self.cluster_centers_, self.labels_ = found.centre_rows(), found.labels(X)
        self.sigma_, self.eta_, self.n_iter_ = found.sigma, found.softness.eta, found.n_steps
        return self

    def predict(self, X: Any) -> Array:
        """The cluster in which each row's membership is highest."""
        X = self._checked(X)
        return self._clusters.labels(X)

    def memberships(self, X: Any) -> Array:
        """Formula 10, for each row and cluster."""
        X = self._checked(X)
        return self._clusters.map(X, self._clusters.softness.memberships)

    def typicalities(self, X: Any) -> Array:
        """Formula 9, for each row and cluster."""
        X = self._checked(X)
        return self._clusters.map(X, self._clusters.softness.typicalities)

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)
