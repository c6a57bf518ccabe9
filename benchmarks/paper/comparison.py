"""The gravity paper's comparison (its section 3.4), and its field diagnostics (3.3)."""

import tracemalloc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.fleet import skewed
from benchmarks.measures import SEEDS, best_seconds, mean_by, timed
from benchmarks.paper import metrics, synthetic
from benchmarks.paper.contenders import CONTENDERS
from benchmarks.paper.preprocessing import components
from benchmarks.peers import fedgrav_features
from fedgrav import GravityField

PUBLIC = synthetic.SOURCES
SETS = *PUBLIC, *synthetic.SETS
WINDOW_ROWS = 60  # as in the paper


@dataclass(frozen=True)
class Trial:
    history: pd.DataFrame
    test: pd.DataFrame
    is_attack: np.ndarray
    attacks: list[np.ndarray]  # the test rows of each


def trial(data: Path, name: str, seed: int) -> Trial:
    """A public set is split at random. A synthetic one is fitted on its first normal rows."""
    if name in PUBLIC:
        labelled = datasets.PAPER_SETS[name](data)
        split = datasets.split(labelled, seed)
        history, test = split.history, split.test
    else:
        labelled = synthetic.SETS[name](data, seed)
        first, test = labelled.readings[: synthetic.HISTORY], labelled.readings[synthetic.HISTORY :]
        history = first[labelled.classes[first.index] == "normal"].sample(frac=1, random_state=seed)
    classes = labelled.classes[test.index]
    return Trial(history, test, classes != "normal", metrics.bursts(classes, name not in PUBLIC))


def _compare(given: Trial, seed: int, names: list[str]) -> Iterator[dict]:
    clients = skewed(given.history, seed)
    for name in names:
        outcome, seconds = timed(CONTENDERS[name], clients, given.test, seed)
        spent = {
            "one row, ms": 1000 * best_seconds(outcome.score_one, repeats=10),
            "run time, s": seconds,
            "sent, kB": outcome.bytes_sent / 1000,
        }
        for scores in outcome.scores:
            found = metrics.quality(scores, given.is_attack, outcome.threshold)
            delay = metrics.delay(scores > outcome.threshold, given.attacks)
            yield {"detector": name, **found, "delay, rows": delay, **spent}


@cache
def _results(data: Path) -> pd.DataFrame:
    small = trial(data, PUBLIC[0], 0)
    list(_compare(replace(small, history=small.history[:1000]), 0, list(CONTENDERS)))  # warms up
    records = [
        {"data": name, **record}
        for name in SETS
        for seed in SEEDS
        for record in _compare(trial(data, name, seed), seed, list(CONTENDERS))
    ]
    return mean_by(records, "detector", "data")


def auc(data: Path) -> pd.DataFrame:
    """ROC AUC. Where each of the ten clients has its own model, a figure is their mean."""
    return _results(data)["AUC"].unstack(sort=False)


def f1(data: Path) -> pd.DataFrame:
    """F1 when 0.1% false alarms are asked for."""
    return _results(data)["F1"].unstack(sort=False)


def best_f1(data: Path) -> pd.DataFrame:
    """F1 at the best threshold, which is chosen with the test labels."""
    return _results(data)["best F1"].unstack(sort=False)


def delay(data: Path) -> pd.DataFrame:
    """Rows of an attack that pass before its first alarm, when 0.1% false alarms are asked for."""
    return _results(data)["delay, rows"].unstack(sort=False)


def false_alarms(data: Path) -> pd.DataFrame:
    """False alarms, in %, when 0.1% are asked for."""
    return _results(data)["false alarms, %"].unstack(sort=False)


def cost(data: Path) -> pd.DataFrame:
    """Means over the sets. Run time and memory are for all ten clients, to fit and to score.

    Memory is the peak that Python traces, on UNSW-NB15. Pooling sends rows as 4-byte numbers.
    """
    table = _results(data).groupby("detector", sort=False).mean()
    given = trial(data, "UNSW-NB15", 0)
    clients = skewed(given.history, 0)
    for name, contender in CONTENDERS.items():
        tracemalloc.start()
        contender(clients, given.test, 0)
        table.loc[name, "peak, MB"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return table[["one row, ms", "run time, s", "peak, MB", "sent, kB"]]


def preprocessed(data: Path) -> pd.DataFrame:
    """The central detectors after the paper's correlation filter and PCA."""
    names, records = ["fedgrav, pooled", "k-means", "isolation forest", "LOF", "autoencoder"], []
    for name in PUBLIC:
        for seed in SEEDS:
            given = trial(data, name, seed)
            history, test = components(given.history, given.test)
            cleaned = replace(given, history=history, test=test)
            records += [{"data": name, **record} for record in _compare(cleaned, seed, names)]
    return mean_by(records, "data", "detector")[["AUC", "F1", "best F1"]]


def field(data: Path) -> pd.DataFrame:
    """The medians of formulas 32-37 over 60-row windows: normal, half anomalous, all anomalous."""
    records = []
    for name in SETS:
        given = trial(data, name, 0)
        history, test = fedgrav_features(given.history, given.test)
        usual, fitted = np.split(history, [1000])
        gravity, normal = GravityField(random_state=0).fit(fitted), test[~given.is_attack]
        attacks = [test[rows] for rows in given.attacks if len(rows) >= WINDOW_ROWS]
        for number, attack in enumerate(attacks):
            before = normal[number * WINDOW_ROWS :][:WINDOW_ROWS]
            for kind, share in ("normal", 0), ("half", 0.5), ("anomalous", 1):
                window = np.vstack([before, attack])[int(share * WINDOW_ROWS) :][:WINDOW_ROWS]
                found = gravity.diagnose(window, usual)._asdict()
                records.append({"data": name, "window": kind, **found})
    return pd.DataFrame(records).groupby(["data", "window"], sort=False).median()


TABLES = auc, f1, best_f1, delay, false_alarms, cost, preprocessed, field
