"""Independent rows: fedgrav on raw frames beside the peers."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import bundled, datasets
from benchmarks.datasets import Labelled, Split
from benchmarks.measures import HELD_OUT_SHARE, RATE, SEEDS, figures, mean_by
from benchmarks.peers import PEERS
from fedgrav import Detector


def compare(split: Split, seed: int, with_threshold: bool = True) -> Iterator[dict]:
    """A peer's AUC comes from all the history, and its threshold from a held-out quarter."""
    scores = Detector(RATE, random_state=seed).fit(split.history).anomaly_score(split.test)
    yield {"detector": "fedgrav", **figures(scores, split.is_attack)}
    for name, (prepare, fit) in PEERS.items():
        history, test = prepare(split.history, split.test)
        record = {"detector": name}
        if with_threshold:
            held_out, rest = np.split(history, [int(HELD_OUT_SHARE * len(history))])
            score = fit(rest, seed)
            record |= figures(score(test), split.is_attack, np.quantile(score(held_out), 1 - RATE))
        yield record | {"AUC": figures(fit(history, seed)(test), split.is_attack)["AUC"]}


@cache
def _paper_sets(data: Path, dirty: bool) -> pd.DataFrame:
    records = [
        {"data": name, **record}
        for name, load in datasets.PAPER_SETS.items()
        for seed in SEEDS
        for record in compare(datasets.split(load(data), seed, dirty), seed)
    ]
    return mean_by(records, "detector", "data")


def _by_set(data: Path, figure: str) -> pd.DataFrame:
    clean, dirty = (_paper_sets(data, d)[figure].unstack(sort=False) for d in (False, True))
    return clean.assign(**{"mean": clean.mean(axis=1), "mean, dirty": dirty.mean(axis=1)})


def auc(data: Path) -> pd.DataFrame:
    """ROC AUC on the four paper sets. Dirty history holds 5% attacks."""
    return _by_set(data, "AUC")


def recall(data: Path) -> pd.DataFrame:
    """Recall when 0.1% false alarms are asked for."""
    return _by_set(data, "recall")


def false_alarms(data: Path) -> pd.DataFrame:
    """False alarms on unseen normal rows, in %, when 0.1% are asked for."""
    return _by_set(data, "false alarms, %")


def correlated_noise(data: Path) -> pd.DataFrame:
    """False alarms, in %, on 200,000 rows of correlated Gaussian noise when 0.1% are asked for."""
    records = []
    for width in 3, 40:
        for n_rows in 100, 1_000, 20_000:
            for seed in SEEDS:
                rng = np.random.default_rng(seed)
                X = rng.normal(size=(n_rows + 200_000, width)) @ rng.normal(size=(width, width))
                scores = Detector(RATE, random_state=seed).fit(X[:n_rows]).anomaly_score(X[n_rows:])
                records.append(
                    {"columns": width, "history": n_rows, "%": 100 * np.mean(scores > 0.5)}
                )
    return mean_by(records, "columns", "history")["%"].unstack()


def without_jitter(data: Path) -> pd.DataFrame:
    """N-BaIoT without its jitter means and variances, which leak capture times."""
    whole = datasets.nbaiot(data)
    leaking = whole.readings.filter(regex="HH_jit_.*(mean|variance)").columns
    honest = Labelled(whole.readings.drop(columns=leaking), whole.classes)
    records = [record for seed in SEEDS for record in compare(datasets.split(honest, seed), seed)]
    return mean_by(records, "detector")


def adbench(data: Path) -> pd.DataFrame:
    """Mean ROC AUC over the ADBench sets."""
    records = [
        {"detector": record["detector"], "AUC": record["AUC"]}
        for _, labelled in datasets.adbench(data)
        for seed in SEEDS
        for record in compare(datasets.split(labelled, seed, False, 10_000, 3_000), seed, False)
    ]
    return mean_by(records, "detector")


def untuned(data: Path) -> pd.DataFrame:
    """ROC AUC on sets that had no part in choosing the defaults. Each class is normal in turn."""
    records = [
        {"data": name, "detector": record["detector"], "AUC": record["AUC"]}
        for name, (readings, classes) in bundled.sets().items()
        for normal in np.unique(classes)
        for seed in SEEDS
        for labelled in [Labelled(readings, np.where(classes == normal, "normal", "other"))]
        for record in compare(datasets.split(labelled, seed), seed, False)
    ]
    table = mean_by(records, "detector", "data")["AUC"].unstack(sort=False)
    return table.assign(mean=table.mean(axis=1))


TABLES = auc, recall, false_alarms, correlated_noise, without_jitter, adbench, untuned
