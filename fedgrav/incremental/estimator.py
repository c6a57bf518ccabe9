"""The incremental detector as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from fedgrav.features.scaling import Scaling
from fedgrav.incremental.forest import TREE_ROWS, TREES
from fedgrav.incremental.fusion import IncrementalScorer, confident_normals, fused_score, sample
from fedgrav.numerics.calibration import Calibrator, held_out_scores, random_folds
from fedgrav.numerics.compiled import Array, map_chunks
from fedgrav.numerics.outliers import NUMBERS, OutlierDetector, draw_seed


class IncrementalDetector(OutlierDetector):
    """Follows a changing source block by block.

    A row is scored by its distance from the centres of the history's confident normals, and by an
    isolation forest on the latest block. The more alike block and history are, the more the
    history counts. It believes each block, so a fault that fills one becomes normal; `Detector`
    keeps alarmed rows out.

    Parameters
    ----------
    false_alarm_rate
        The share of normal rows that may alarm.
    n_clusters
        The centres that stand for the history.
    random_state
        Seeds the clustering, the forest and the calibration.

    Attributes
    ----------
    confident_
        A bounded sample of the confident normals so far, scaled.
    fusion_
        The centres, the forest and the history's weight.

    Examples
    --------
    >>> first, second = np.random.default_rng(0).normal(size=(2, 500, 2))
    >>> detector = IncrementalDetector(0.01, random_state=0).fit(first).partial_fit(second + 1)
    >>> detector.predict([[1, 1], [9, 9]])
    array([ 1, -1])
    """

    def __init__(
        self, false_alarm_rate: float = 0.001, n_clusters: int = 8, random_state: Any = None
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.n_clusters = n_clusters
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Start afresh, with `X` as both the history and the latest block."""
        vectors = validate_data(self, X, **NUMBERS)
        self._check_history(len(vectors))
        check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        self._rng = np.random.default_rng(draw_seed(self.random_state))
        self.scaling_ = Scaling.fit(vectors, vectors.shape[1])
        self.block_ = self.scaling_.apply(vectors)
        self.confident_ = confident_normals(self.block_, self.n_clusters, self._rng)
        self._fuse()
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Take `X` as the latest block. A short one is topped up from the block before."""
        if not hasattr(self, "fusion_"):
            return self.fit(X)
        new = self.scaling_.apply(validate_data(self, X, reset=False, **NUMBERS))
        self.block_ = np.concatenate([self.block_, new])[-max(len(new), TREE_ROWS) :]
        self._fuse()
        confident = confident_normals(new, self.n_clusters, self._rng)
        self.confident_ = sample(np.concatenate([self.confident_, confident]), self._rng)
        return self

    def surprise(self, X: Any) -> Array:
        """For each row, minus the log of the share of normal rows that are as odd."""
        check_is_fitted(self)
        vectors = validate_data(self, X, reset=False, **NUMBERS)

        def score(chunk: slice) -> Array:
            rows = self.scaling_.apply(vectors[chunk])
            return self.curve_.surprise(fused_score(rows, self.fusion_))

        return map_chunks(score, len(vectors))

    def _fuse(self) -> None:
        block, rng = self.block_, self._rng
        self.fusion_ = IncrementalScorer.fit(self.confident_, block, self.n_clusters, TREES, rng)

        def score_fold(held: Array) -> Array:
            return fused_score(block[held], self.fusion_.regrown(block[~held], rng))

        self.curve_ = Calibrator.fit(held_out_scores(random_folds(len(block), rng), score_fold))
        self.block_ = block[-TREE_ROWS:].copy()
