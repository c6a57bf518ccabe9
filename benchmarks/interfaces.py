"""Each call of `Detector` at three widths and two sizes, on one thread and two."""

import time
from collections.abc import Callable
from copy import deepcopy
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fedgrav import Detector

WIDTHS = 3, 40, 500
HISTORY = 5_000


def _loop(detector: Detector, X: pd.DataFrame) -> None:
    for values in X.to_numpy().tolist():
        record = dict(zip(detector.names_, values, strict=True))
        detector.score_one(record)
        detector.learn_one(record)


# Each call with its window and its small size.
CALLS: dict[str, tuple[Callable, str | None, int]] = {
    "anomaly_score": (Detector.anomaly_score, None, 10_000),
    "fit": (Detector.fit, None, 2_000),
    "partial_fit": (Detector.partial_fit, None, 10_000),
    "score_one and learn_one": (_loop, None, 1_000),
    "explain": (Detector.explain, None, 100),
    "watch, a stream": (Detector.watch, "auto", 5_000),
}


def _readings(n_rows: int, width: int) -> pd.DataFrame:
    """Skewed and correlated columns, which no default was chosen on."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(n_rows, 8)) @ rng.normal(size=(8, width))
    return pd.DataFrame(np.exp(5 + 0.1 * causes + 0.1 * rng.normal(size=causes.shape)))


def _seconds(call: Callable, fitted: Detector, X: pd.DataFrame, threads: int) -> float:
    """By the clock, since two threads spend no less processor time."""
    detector = deepcopy(fitted)
    with patch("numba.config.NUMBA_NUM_THREADS", threads), threadpool_limits(threads):
        start = time.perf_counter()
        call(detector, X)
        return time.perf_counter() - start


def calls(data: Path) -> pd.DataFrame:
    """Microseconds a row, the better of two runs, after a fit on 5,000 rows."""
    table: dict[tuple, dict] = {}
    for width, (name, (call, window, small)) in product(WIDTHS, CALLS.items()):
        X = _readings(HISTORY + 10 * small, width)
        fitted = Detector(window=window, random_state=0).fit(X[:HISTORY])
        for n_rows, threads in (small, 1), (10 * small, 1), (10 * small, 2):
            rows = X[HISTORY : HISTORY + n_rows]
            seconds = min(_seconds(call, fitted, rows, threads) for _ in range(2))
            size = "small" if n_rows == small else f"x10, {threads} thread{'s' * (threads > 1)}"
            table.setdefault((name, small), {})[width, size] = 1e6 * seconds / n_rows
    return pd.DataFrame(table).T.rename_axis(["call", "small"])


TABLES = (calls,)
