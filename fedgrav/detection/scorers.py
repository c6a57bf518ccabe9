"""Other detectors as scorers beside fedgrav's own."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from fedgrav.numerics.calibration import Calibrator, held_out_scores
from fedgrav.numerics.compiled import Array


@runtime_checkable
class Scorer(Protocol):
    """Anything that learns from normal rows and then scores others, such as `GravityField`.

    Rows are (n_rows, n_features), scaled and finite. Scores are (n_rows,), on any scale, and
    higher is worse. A detector of scikit-learn or PyOD can be given in a Scorer's place.
    """

    def fit(self, X: Array) -> Any: ...

    def anomaly_score(self, X: Array) -> Array: ...


class CalibratedScorer(NamedTuple):
    """A fitted copy of a scorer, and the calibration of its scores."""

    scorer: Any
    calibrator: Calibrator

    def surprise(self, rows: Array) -> Array:
        return self.calibrator.surprise(_scores(self.scorer, rows))


def fit_scorer(
    scorer: Any, rows: Array, is_training: Array, folds: Array
) -> tuple[CalibratedScorer, Array]:
    """A copy fitted to the training rows, and each row's surprise under one fitted without it."""

    def fitted(chosen: Array) -> Any:
        (copy := deepcopy(scorer)).fit(rows[chosen])
        return copy

    scores = held_out_scores(folds, lambda held: _scores(fitted(is_training & ~held), rows[held]))
    calibrator = Calibrator.fit(scores)
    return CalibratedScorer(fitted(is_training), calibrator), calibrator.surprise(scores)


def check_scorers(scorers: Sequence[Any]) -> tuple[Any, ...]:
    """The scorers as a tuple. Raises ValueError for one that cannot score new rows."""
    methods = "anomaly_score", "score_samples", "decision_function"
    for scorer in scorers:
        if not (hasattr(scorer, "fit") and any(hasattr(scorer, name) for name in methods)):
            raise ValueError(f"a scorer needs fit and one of {', '.join(methods)}: {scorer!r}")
    return tuple(scorers)


def _scores(scorer: Any, rows: Array) -> Array:
    if isinstance(scorer, Scorer):
        scores = scorer.anomaly_score(rows)
    elif hasattr(scorer, "decision_scores_"):  # PyOD, where higher is worse
        scores = scorer.decision_function(rows)
    elif hasattr(scorer, "score_samples"):  # scikit-learn, where lower is
        scores = -scorer.score_samples(rows)
    else:
        scores = -scorer.decision_function(rows)
    return np.nan_to_num(np.asarray(scores, float), posinf=1e300, neginf=-1e300)
