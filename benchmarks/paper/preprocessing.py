"""The paper's cleaning: z-scores, a correlation filter, then principal components."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from benchmarks.peers import standardised

MOST_CORRELATION = 0.95
VARIANCE_KEPT = 0.95


def distinct_columns(rows: np.ndarray) -> list[int]:
    """The columns that vary, less each that all but repeats one kept before it."""
    varying = np.flatnonzero(np.ptp(rows, axis=0))
    correlations, kept = np.abs(np.corrcoef(rows[:, varying].T)), []
    for column in range(len(varying)):
        if (correlations[column, kept] <= MOST_CORRELATION).all():
            kept.append(column)
    return varying[kept].tolist()


def components(history: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both frames, cleaned by what the history holds."""
    known, other = standardised(history, test)
    kept = distinct_columns(known)
    pca = PCA(VARIANCE_KEPT).fit(known[:, kept])
    return (
        pd.DataFrame(pca.transform(known[:, kept]), history.index),
        pd.DataFrame(pca.transform(other[:, kept]), test.index),
    )
