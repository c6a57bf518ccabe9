"""The detectors that fedgrav is measured against. Each fits to rows and returns its scorer."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import skew
from sklearn.cluster import KMeans
from sklearn.covariance import ShrunkCovariance
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler

from fedgrav.features.encoding import Table, as_frame, infer_columns
from fedgrav.features.scaling import Scaling

Scorer = Callable[[np.ndarray], np.ndarray]


def standardised(history: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """One-hot encoded and standardised, by what the history holds."""
    known = pd.get_dummies(history, dtype=float)
    other = pd.get_dummies(test, dtype=float).reindex(columns=known.columns, fill_value=0)
    scaler = StandardScaler().fit(known.to_numpy())
    return scaler.transform(known.to_numpy()), scaler.transform(other.to_numpy())


def fedgrav_features(history: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    columns = infer_columns(as_frame(history))
    known, other = (Table(as_frame(frame), columns).encode() for frame in (history, test))
    scaling = Scaling.fit(known, len(columns.numeric))
    return scaling.apply(known), scaling.apply(other)


def neighbours(rows: np.ndarray, seed: int) -> Scorer:
    model = NearestNeighbors(n_neighbors=5).fit(rows)
    return lambda X: model.kneighbors(X)[0].mean(axis=1)


def mahalanobis(rows: np.ndarray, seed: int) -> Scorer:
    return ShrunkCovariance(shrinkage=1e-3).fit(rows).mahalanobis


def lof(rows: np.ndarray, seed: int) -> Scorer:
    model = LocalOutlierFactor(novelty=True).fit(rows)
    return lambda X: -model.score_samples(X)


def k_means(rows: np.ndarray, seed: int) -> Scorer:
    model = KMeans(8, random_state=seed).fit(rows)
    return lambda X: model.transform(X).min(axis=1)


def forest(rows: np.ndarray, seed: int) -> Scorer:
    model = IsolationForest(random_state=seed).fit(rows)
    return lambda X: -model.score_samples(X)


def ecod(rows: np.ndarray, seed: int) -> Scorer:
    """ECOD (Li et al. 2022) on the fitted rows alone; PyOD's would look at the test rows too."""
    columns, leans_left = np.sort(rows.T), np.nan_to_num(skew(rows)) < 0

    def score(X: np.ndarray) -> np.ndarray:
        pairs = list(zip(columns, X.T, strict=True))
        below = np.array([column.searchsorted(x, "right") for column, x in pairs])
        above = len(rows) - np.array([column.searchsorted(x, "left") for column, x in pairs])
        left, right = (np.log((len(rows) + 1) / (count + 1)) for count in (below, above))
        by_skew = np.where(leans_left[:, None], left, right)
        return np.max([tail.sum(axis=0) for tail in (left, right, by_skew)], axis=0)

    return score


PEERS = {
    "5 nearest neighbours": (standardised, neighbours),
    "Mahalanobis": (standardised, mahalanobis),
    "LOF": (standardised, lof),
    "k-means, 8 centres": (standardised, k_means),
    "isolation forest": (standardised, forest),
    "ECOD": (standardised, ecod),
    "5 neighbours on fedgrav's features": (fedgrav_features, neighbours),
}
