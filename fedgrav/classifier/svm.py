"""The fuzzy support vector machine (formulas 16 to 18), on rows that are all in one place."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_is_fitted,
    validate_data,
)

from fedgrav.classifier.basis import choose_basis, untrained_machine
from fedgrav.classifier.descent import PENALTY, STEPS, Descent
from fedgrav.classifier.kernel_svm import KernelSvm
from fedgrav.classifier.sample import Sample
from fedgrav.features.scaling import Scaling
from fedgrav.federation.messages.classifier import MAX_POINT
from fedgrav.numerics.compiled import Array

NOISE = 0.1  # of its class's mean membership; a row below it does not shape the basis


class FuzzySVM(ClassifierMixin, BaseEstimator):
    """A kernel SVM in which a row's slack costs in proportion to its membership.

    Pass the memberships, from 0 for noise to 1, as `sample_weight`. The machine rests on at most
    512 basis points and not on support vectors, so fitting takes time in line with the rows. It
    scales the columns and learns their metric.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [4.0], [5.0], [0.4]], ["a", "a", "b", "b", "b"]
    >>> FuzzySVM().fit(X, y, sample_weight=[1, 1, 1, 1, 0.001]).predict([[0.4]]).tolist()
    ['a']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, basis: Any = None) -> "FuzzySVM":
        """Fit on the points `basis`, which by default are DKFCM's centres in each class."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        memberships = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        X, y, memberships = X[memberships > 0], y[memberships > 0], memberships[memberships > 0]
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {str(y[0])!r}, and at least two are needed")
        names, rows = tuple(map(str, range(len(self.classes_)))), Sample(X, classes, memberships)
        scaling = Scaling.fit(X, X.shape[1])
        if basis is None:
            usual = np.bincount(classes, memberships) / np.bincount(classes)
            points = choose_basis(rows[memberships > NOISE * usual[classes]], scaling)
        elif (basis := check_array(basis, input_name="basis")).shape[1] == X.shape[1]:
            points = scaling.apply(basis).clip(-MAX_POINT, MAX_POINT)
        else:
            raise ValueError(f"basis has {basis.shape[1]} columns, and X has {X.shape[1]}")

        descent = Descent.warm(untrained_machine(names, scaling, points), rows)
        tried = [KernelSvm(descent.machine)]
        for _ in range(STEPS):
            descent = descent.step(tried[-1], tried[-1].sums(X, classes, memberships[:, None]))
            tried.append(KernelSvm(descent.machine))
        # A step can overshoot, and here no held-out rows stand guard over the last one.
        self._svm = min(tried, key=lambda svm: _objective(svm, rows))
        self.machine_, self.n_iter_ = self._svm.machine, STEPS
        return self

    def decision_function(self, X: Any) -> Array:
        """Each class's score. With two classes, by how much the second leads."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._svm.scores(validate_data(self, X, dtype=np.float64, reset=False))[0]


def _objective(svm: KernelSvm, rows: Sample) -> float:
    """Formula 16, with squared slack."""
    weights = svm.machine.weights
    signs = np.where(rows.classes[:, None] == np.arange(weights.shape[1]), 1, -1)
    slack = np.maximum(1 - signs * svm.scores(rows.vectors)[0], 0)
    norm = np.sum(weights * (svm.gram @ weights))
    return float(rows.weights @ np.square(slack).sum(axis=1) + PENALTY * norm)
