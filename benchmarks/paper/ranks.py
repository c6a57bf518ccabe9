"""Friedman's test and Nemenyi's critical difference, as in Demšar (2006)."""

import numpy as np
import pandas as pd
from scipy.stats import friedmanchisquare, studentized_range

LEVEL = 0.05


def critical_difference(n_variants: int, n_runs: int) -> float:
    """Two mean ranks differ significantly if they are further apart than this."""
    quantile = studentized_range.ppf(1 - LEVEL, n_variants, np.inf)
    return quantile * np.sqrt(n_variants * (n_variants + 1) / (12 * n_runs))


def ranked(figures: pd.DataFrame) -> pd.DataFrame:
    """From a row for each run and a column for each variant. The highest figure has rank 1."""
    n_runs, n_variants = figures.shape
    return pd.DataFrame(
        {
            "mean rank": figures.rank(axis=1, ascending=False).mean(),
            "critical difference": critical_difference(n_variants, n_runs),
            "Friedman's p": friedmanchisquare(*figures.to_numpy().T).pvalue,
        }
    )
