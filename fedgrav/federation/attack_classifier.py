"""`AttackClassifier`: DKFCM-FSVM as a scikit-learn estimator on raw frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fedgrav.classifier.descent import STEPS
from fedgrav.classifier.predictor import MIN_WITNESSES, Predictor, probabilities
from fedgrav.detection.ensemble import Ensemble
from fedgrav.detection.fleet import FleetView, of_the_majority
from fedgrav.features.encoding import Table, as_frame, infer_columns
from fedgrav.features.labels import UNKNOWN
from fedgrav.federation.client.labelled import LabelledRows, class_names
from fedgrav.federation.messages.classifier import Classifier, ClassifierOffer, check_classes
from fedgrav.federation.server.training import begin, judge, refine
from fedgrav.numerics.compiled import Array, map_chunks
from fedgrav.numerics.levels import alarm_level
from fedgrav.numerics.outliers import draw_seed

BATCH_ROWS = 1 << 15
ROWS_PER_SITE = 2000
MAX_SITES = 10


class AttackClassifier(ClassifierMixin, BaseEstimator):
    """Says of each row which attack it is, or that it is normal, or like nothing known.

    `X` is raw: unscaled, with text columns, NaN and inf. `fit` runs the federated training in one
    process, and `from_message` takes what a fleet has trained.

    Parameters
    ----------
    false_alarm_rate
        The share of normal rows that `identify` may be sure are an attack.
    random_state
        Seeds the choice of held-out rows and the grouping.

    Examples
    --------
    >>> X = pd.DataFrame({"packets": [3, 4, 5, 900, 950, 990], "port": ["mqtt"] * 6})
    >>> model = AttackClassifier(random_state=0).fit(X, ["normal"] * 3 + ["flood"] * 3)
    >>> model.predict(pd.DataFrame({"packets": [4, 920], "port": "mqtt"})).tolist()
    ['normal', 'flood']
    """

    def __init__(self, false_alarm_rate: float = 0.001, random_state: Any = None) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state

    @classmethod
    def from_message(
        cls, message: Classifier, false_alarm_rate: float = 0.001, fleet: Sequence[FleetView] = ()
    ) -> "AttackClassifier":
        """The estimator for a published classifier. Its `message_` gives that back.

        A row that the `fleet`'s fields alarm on is "unknown" where it would be called normal.
        """
        labels = np.array(message.machine.classes, object)
        classifier = cls(false_alarm_rate)._adopt(message, labels, message.columns.names)
        classifier._fleet = Ensemble(fleet=tuple(of_the_majority(fleet)))
        return classifier

    def fit(self, X: Any, y: Any) -> "AttackClassifier":
        """Learn the classes in `y`. Rows whose label is missing, empty or "unknown" are skipped."""
        frame = as_frame(X)
        table = Table(frame, infer_columns(frame))
        y = _checked_labels(y, len(table))
        which, names = class_names(y)
        found = tuple(set(names) - {UNKNOWN})
        check_classes(found)
        if len(found) < 2:
            raise ValueError(
                f"y has {'one class' if found else 'no class'}; at least two are needed"
            )

        message = _train(table, y, draw_seed(self.random_state))
        first_rows = [np.argmax(which == names.index(name)) for name in message.machine.classes]
        return self._adopt(message, y[first_rows], frame.columns)

    def predict(self, X: Any) -> Array:
        """Each row's class. If the labels were text, "unknown" for a row like none of them."""
        check_is_fitted(self)
        if isinstance(self._labels[0], str):
            best = self._map(
                X, lambda vectors: self._predictor.classify(vectors, self._alarms(vectors))[0]
            )
            return np.append(self._labels, UNKNOWN)[best]
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> Array:
        """Each row's chance of being of each of `classes_`, supposing that it is of one."""
        chances = self._map(X, lambda vectors: probabilities(self._predictor.classify(vectors)[1]))
        return chances[:, np.argsort(self._labels)]

    def identify(self, X: Any) -> pd.DataFrame:
        """For each row its `name`, a `confidence`, and whether it `is_sure` to be an attack."""
        if not 0 < (rate := self.false_alarm_rate) < 1:
            raise ValueError(f"false_alarm_rate must lie between 0 and 1: {rate}")
        found = self._map(
            X,
            lambda vectors: np.rec.fromarrays(
                self._predictor.name(vectors, rate, None, self._alarms(vectors))
            ),
        )
        columns = {"name": found["f0"], "confidence": found["f1"], "is_sure": found["f2"]}
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    def _adopt(self, message: Classifier, labels: Array, names: Any) -> "AttackClassifier":
        self.message_, self._labels, self._predictor = message, labels, Predictor(message)
        self._fleet = Ensemble()
        self.classes_ = np.sort(labels)
        self.names_, self.n_features_in_ = list(names), len(names)
        return self

    def _alarms(self, vectors: Array) -> Array | bool:
        if not self._fleet.fleet:
            return False
        return self._fleet.surprise(vectors) > alarm_level(self.false_alarm_rate)

    def _map(self, X: Any, of_vectors: Callable[[Array], Array]) -> Array:
        check_is_fitted(self)
        if isinstance(X, np.ndarray) and X.ndim == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
        table = Table(as_frame(X, self), self.message_.columns)
        return map_chunks(lambda rows: of_vectors(table.encode(rows)), len(table))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _checked_labels(y: Any, n_rows: int) -> Array:
    if y is None:
        raise ValueError("AttackClassifier requires y to be passed, but the target y is None")
    labels: Array = column_or_1d(np.asarray(y), warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"there are {n_rows} rows but {len(labels)} labels")
    check_classification_targets(labels[pd.notna(labels)])
    return labels


def _train(table: Table, labels: Array, seed: int) -> Classifier:
    """Deal the rows to a fleet of our own. Nothing leaves it, so one row may be a group."""
    n_sites = min(len(table) // ROWS_PER_SITE + 1, MAX_SITES)
    sites = {str(n): LabelledRows.empty(table.columns, 1, seed) for n in range(n_sites)}
    for start in range(0, len(table), BATCH_ROWS):
        vectors = table.encode(slice(start, start + BATCH_ROWS))
        for n, site in enumerate(sites.values()):
            site.add(vectors[n::n_sites], labels[start : start + BATCH_ROWS][n::n_sites])

    members = {name: site.answer(None) for name, site in sites.items()}
    descent, published = begin(table.columns, members), None
    for number in range(1, STEPS + 1):
        offer = ClassifierOffer(number, published, candidate=descent.machine)
        answers = {name: site.answer(offer) for name, site in sites.items()}
        published = judge(table.columns, descent.machine, published, members, answers)
        descent = refine(descent, members, answers)
    assert published
    # The caller vouches for every class.
    return replace(published, witnesses=np.full_like(published.witnesses, MIN_WITNESSES))
