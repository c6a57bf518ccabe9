"""What every detector offers once it can say how surprising a row is."""

from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags, check_random_state

from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import VERDICTS, alarm_level, fewest_rows, review_level

# How an estimator that takes only numbers asks scikit-learn to check them.
NUMBERS: dict[str, Any] = {"dtype": np.float64, "order": "C", "ensure_all_finite": False}


def draw_seed(random_state: Any) -> int:
    """A seed from anything that scikit-learn takes for a `random_state`."""
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)  # as the commands take --seed
    return int(check_random_state(random_state).randint(2**31))


class OutlierDetector(OutlierMixin, BaseEstimator):
    """Scores, verdicts and scikit-learn's outlier interface, all from `surprise`."""

    false_alarm_rate: float
    offset_ = -0.5

    def surprise(self, X: Any) -> Array:
        """For each row, minus the log of the share of normal rows that are as odd."""
        raise NotImplementedError

    def anomaly_score(self, X: Any) -> Array:
        """From 0 to 1, where higher is worse and above 0.5 is an alarm."""
        scores: Array = self._to_score(self.surprise(X))
        return scores

    def verdict(self, X: Any) -> Array:
        """Each row's band: "normal", "review" (odd, but no alarm) or "anomaly"."""
        levels = review_level(self.false_alarm_rate), alarm_level(self.false_alarm_rate)
        return VERDICTS[np.searchsorted(levels, self.surprise(X))]

    def score_samples(self, X: Any) -> Array:
        """Minus `anomaly_score`: in scikit-learn, lower is worse."""
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> Array:
        """Negative for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """-1 for anomalies and 1 for all other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _to_score(self, surprise: Any) -> Any:
        return surprise / (surprise + alarm_level(self.false_alarm_rate))

    def _check_history(self, n_rows: int) -> None:
        if (needed := fewest_rows(self.false_alarm_rate)) > n_rows:
            raise ValueError(
                f"warming up: fit needs {needed} rows and got {n_rows} sample(s), "
                f"so {needed - n_rows} more are needed"
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Read-only arrays, as joblib maps them, would have every kernel compiled a second time.
        super().__setstate__(deepcopy(state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
