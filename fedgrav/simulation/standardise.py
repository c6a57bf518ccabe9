"""The usual preparation of rows for k-means or a neural network: one-hot text, and z-scores."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from fedgrav.numerics.compiled import Array

MOST_WORDS = 64  # of a text column, the commonest


class Standardiser:
    """Fitted to a batch's readings. Called with others, it gives finite rows (n_rows, width)."""

    def __init__(self, history: pd.DataFrame) -> None:
        counts = {
            name: cells.value_counts() for name, cells in history.select_dtypes("category").items()
        }
        self._words = {name: own[own > 0].index[:MOST_WORDS] for name, own in counts.items()}
        self._numeric = history.columns.difference(pd.Index(self._words), sort=False)
        with np.errstate(invalid="ignore"):  # a column may be empty
            self._scaler = StandardScaler().fit(self._encoded(history))

    def __call__(self, rows: pd.DataFrame) -> Array:
        return np.nan_to_num(self._scaler.transform(self._encoded(rows)))

    def _encoded(self, rows: pd.DataFrame) -> Array:
        numbers = rows[self._numeric].to_numpy(float)
        flags = [
            (rows[name] == word).to_numpy() for name, words in self._words.items() for word in words
        ]
        return np.column_stack([np.where(np.isfinite(numbers), numbers, np.nan), *flags])
