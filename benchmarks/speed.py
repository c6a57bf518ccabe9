"""Speed on one thread, beside the fastest peers."""

from pathlib import Path
from typing import Any

import coniferest.isoforest
import isotree
import numpy as np
import pandas as pd
from pyod.models.knn import KNN
from river import anomaly, preprocessing

from benchmarks import datasets
from benchmarks.measures import best_seconds
from fedgrav import Detector

FITTED, SCORED, LOOPED = 20_000, 200_000, 50_000


def _numeric_rows(data: Path) -> dict[str, np.ndarray]:
    """Raw normal rows, drawn with replacement where a set has too few."""
    rng, sets = np.random.default_rng(0), {}
    sets["noise, 3"] = rng.normal(size=(FITTED + SCORED, 3))
    for name in "WSN-DS", "UNSW-NB15", "N-BaIoT":
        labelled = datasets.PAPER_SETS[name](data)
        rows = (
            labelled.readings[labelled.classes == "normal"].select_dtypes("number").to_numpy(float)
        )
        sets[f"{name}, {rows.shape[1]}"] = rows[rng.integers(len(rows), size=FITTED + SCORED)]
    return sets


def batch(data: Path) -> pd.DataFrame:
    """Thousands of rows a second for the whole `anomaly_score`, and for 100-tree forests."""
    table = {}
    for name, rows in _numeric_rows(data).items():
        history, test = np.split(rows, [FITTED])
        trees = isotree.IsolationForest(256, 100, ndim=1, missing_action="fail", nthreads=1)
        scorers = {
            "fedgrav": Detector(random_state=0).fit(history).anomaly_score,
            "coniferest": coniferest.isoforest.IsolationForest(n_jobs=1).fit(history).score_samples,
            "isotree": trees.fit(history).predict,
        }
        rates = {who: SCORED / best_seconds(score, test) / 1000 for who, score in scorers.items()}
        table[name] = rates | {
            "ratio": rates["fedgrav"] / max(rates["coniferest"], rates["isotree"])
        }
    return pd.DataFrame(table).T.rename_axis("data, columns")


def one_row(data: Path) -> pd.DataFrame:
    """Thousands of rows a second for `score_one` and `learn_one` from cold, refits included."""

    def loop(make: Any, records: list[dict[str, float]]) -> None:
        model = make()
        for record in records:
            model.score_one(record)
            model.learn_one(record)

    makers = {
        "fedgrav": lambda: Detector(random_state=0),
        "River": lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0),
    }
    table = {}
    for name, rows in _numeric_rows(data).items():
        records = pd.DataFrame(rows[:LOOPED]).add_prefix("c").to_dict("records")
        rates = {
            who: LOOPED / best_seconds(loop, make, records, repeats=1) / 1000
            for who, make in makers.items()
        }
        table[name] = rates | {"ratio": rates["fedgrav"] / rates["River"]}
    return pd.DataFrame(table).T.rename_axis("data, columns")


def fit(data: Path) -> pd.DataFrame:
    """Seconds to fit 20,000 rows of 40 correlated columns."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(FITTED, 40)) @ rng.normal(size=(40, 40))
    ours, theirs = best_seconds(Detector().fit, rows), best_seconds(KNN().fit, rows, repeats=1)
    return pd.DataFrame({"fedgrav": ours, "PyOD's KNN": theirs, "ratio": theirs / ours}, ["fit"])


TABLES = batch, one_row, fit
