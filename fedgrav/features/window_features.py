"""The paper's window features and their normalised fusion (26-31), as a transformer."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.special import entr
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from fedgrav.features.profile import FEATURE_GROUPS, WINDOW_FEATURES, check_window
from fedgrav.features.scaling import Scaling
from fedgrav.features.windows import Windows
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.outliers import NUMBERS

SATURATION = 0.4
_GROUP_SIZES = [len(group) for group in FEATURE_GROUPS]
_GROUP_STARTS = np.cumsum([0, *_GROUP_SIZES[:-1]])


class WindowFeatures(TransformerMixin, BaseEstimator):
    """5 statistical, 6 temporal and 4 Walsh-Hadamard features of each column's latest window.

    Each call takes `X` as a stream of its own and gives a row for each of its rows, which depends
    on no later one. Until a window is full, and for a missing reading, the features are 0, their
    usual value, or NaN if they are not fused.

    Parameters
    ----------
    length
        The readings in a window, from 8 to 1024.
    step
        The features are worked out anew every `step` readings, and held in between.
    fuse
        Whether to normalise and fuse the features, by what `fit` saw, or leave them in their units.

    Examples
    --------
    >>> wave = np.sin(np.arange(200) / 3)[:, None]
    >>> WindowFeatures(length=16, step=4).fit_transform(wave).shape
    (200, 15)
    """

    def __init__(self, length: int = 32, step: int = 1, fuse: bool = True) -> None:
        self.length = length
        self.step = step
        self.fuse = fuse

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the mean and the deviation of each feature, before and after its weighting."""
        features = self._features(validate_data(self, X, **NUMBERS))
        self.scaling_ = Scaling.fit(features, features.shape[1])
        self.fused_scaling_ = Scaling.fit(self._weighted(features), features.shape[1])
        return self

    def transform(self, X: Any) -> Array:
        """15 features for each column of `X`, column by column."""
        check_is_fitted(self)
        features = self._features(validate_data(self, X, reset=False, **NUMBERS))
        if not self.fuse:
            return features
        return self.fused_scaling_.apply(self._weighted(features)).astype(float)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Such as "pressure_spread"."""
        check_is_fitted(self)
        columns = _check_feature_names_in(self, input_features)
        return np.array([f"{c}_{feature}" for c in columns for feature in WINDOW_FEATURES], object)

    def _features(self, X: Array) -> Array:
        length, (n_rows, channels) = check_window(self.length), X.shape
        if not (isinstance(self.step, Integral) and 1 <= self.step <= length):
            raise ValueError(f"step must be 1 to {length} rows, not {self.step!r}")
        vectors, _ = Windows.empty(channels, length, int(self.step), WINDOW_FEATURES).slide(X)
        return vectors.reshape(n_rows, -1, channels).transpose(0, 2, 1).reshape(n_rows, -1)

    def _weighted(self, features: Array) -> Array:
        """Damp small departures (29), and weigh each group by the entropy of its shares (30)."""
        z = self.scaling_.apply(features).astype(float).reshape(-1, len(WINDOW_FEATURES))
        damped = z * np.tanh(SATURATION * np.abs(z))

        def group_sums(values: Array) -> Array:
            return np.add.reduceat(values, _GROUP_STARTS, axis=1).repeat(_GROUP_SIZES, axis=1)

        shares = np.abs(damped) / np.maximum(group_sums(np.abs(damped)), 1e-300)
        weighted = (damped * group_sums(entr(shares))).reshape(features.shape)
        return np.where(np.isnan(features), np.nan, weighted)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
