"""The gravity paper's comparison (its section 3.4), and its field diagnostics (3.3)."""

import tracemalloc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.fleet import SKEWED, experiment
from benchmarks.measures import SEEDS, best_seconds, mean_by, timed
from benchmarks.paper import contenders, metrics, synthetic
from benchmarks.paper.contenders import Outcome
from benchmarks.paper.preprocessing import components
from benchmarks.peers import fedgrav_features
from fedgrav import Detector, GravityField

PUBLIC = synthetic.SOURCES
SETS = *PUBLIC, *synthetic.SETS
WINDOW_ROWS = 60  # as in the paper
SHOWN_ROUNDS = [2, 5, 10, 20]


@dataclass(frozen=True)
class Trial(Split):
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
    bursts = metrics.bursts(classes, name not in PUBLIC)
    return Trial(history, test, classes != "normal", test[:0], bursts)


def _judged(name: str, given: Trial, outcomes: Iterable[Outcome]) -> Iterator[dict]:
    for detector, scores, threshold in outcomes:
        found = metrics.quality(scores, given.is_attack, threshold)
        delay = metrics.delay(scores > threshold, given.attacks)
        yield {"data": name, "detector": detector, **found, "delay, rows": delay}


@cache
def _results(data: Path) -> pd.DataFrame:
    records = []
    for name in SETS:
        for seed in SEEDS:
            given = trial(data, name, seed)
            for outcomes in contenders.in_a_fleet, contenders.central:
                records += _judged(name, given, outcomes(given, seed))
    return mean_by(records, "detector", "data")


def by_round(data: Path) -> pd.DataFrame:
    """Ten skewed gateways of each public set, as the rounds go by. Bytes are of all rounds."""
    options = SKEWED | {"rounds": SHOWN_ROUNDS[-1], "baseline": "autoencoder"}
    comparisons = {
        name: pd.concat(experiment(trial(data, name, s), s, **options).comparison for s in SEEDS)
        for name in PUBLIC
    }
    table = pd.concat(comparisons, names=["data"]).groupby(["data", "detector", "round"]).mean()
    return table.loc[:, :, SHOWN_ROUNDS][["auc", "f1", "bytes_up"]].unstack()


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
    """On UNSW-NB15. Run time and the memory that Python traces are of all ten gateways together."""
    table = {}
    for name, job in contenders.jobs(trial(data, "UNSW-NB15", 0)).items():
        tracemalloc.start()
        job()  # which also warms up
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        score_one, seconds = timed(job)
        table[name] = 1000 * best_seconds(score_one, repeats=10), seconds, peak / 1e6
    return pd.DataFrame(table, ["one row, ms", "run time, s", "peak, MB"]).T


def preprocessed(data: Path) -> pd.DataFrame:
    """The central detectors after the paper's correlation filter and PCA."""
    records = []
    for name in PUBLIC:
        for seed in SEEDS:
            given = trial(data, name, seed)
            history, test = components(given.history, given.test)
            cleaned = replace(given, history=history, test=test)
            scores = Detector(random_state=seed).fit(history).anomaly_score(test)
            outcomes = Outcome("fedgrav, pooled", scores), *contenders.central(cleaned, seed)
            records += _judged(name, cleaned, outcomes)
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


TABLES = by_round, auc, f1, best_f1, delay, false_alarms, cost, preprocessed, field
