"""The patent's claim: under drift, learning on beats a frozen model, and fusion beats each half."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.measures import SEEDS, figures, mean_by
from benchmarks.paper import synthetic
from benchmarks.paper.patches import history_weight
from benchmarks.patching import patched
from fedgrav import Detector, IncrementalDetector

BLOCK_ROWS, BLOCKS = synthetic.SLOT_ROWS, 16
FITTED = 2 * BLOCK_ROWS
ATTACK_SHARE = 0.02
MODES = 8

LEARNERS = {
    "incremental": {},
    "its k-means alone": history_weight(1.0),
    "its forest alone": history_weight(0.0),
}


def shifting(labelled: Labelled, seed: int) -> Labelled:
    """Real rows, in an order in which each mode of the normal ones gives way to the next."""
    rng, numbers = np.random.default_rng(seed), labelled.readings.select_dtypes("number")
    is_normal = labelled.classes == "normal"
    rows = rng.choice(np.flatnonzero(is_normal), BLOCKS * BLOCK_ROWS, replace=False)
    modes = KMeans(MODES, random_state=seed).fit_predict(scale(np.arcsinh(numbers.iloc[rows])))
    rows = rows[np.argsort(modes + rng.normal(size=len(rows)))]
    attacked = rng.random(len(rows)) < ATTACK_SHARE
    rows[attacked] = rng.choice(np.flatnonzero(~is_normal), attacked.sum(), replace=False)
    return Labelled(numbers.iloc[rows], labelled.classes[rows])


def _streams(data: Path, seed: int) -> Iterator[tuple[str, Labelled]]:
    yield "no drift", synthetic.whole_feature(data, seed)
    yield "drifting", synthetic.drifting(data, seed)
    for name in synthetic.SOURCES:
        yield f"{name}, shifting", shifting(datasets.PAPER_SETS[name](data), seed)


def _scores(history: np.ndarray, rows: np.ndarray, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each block is scored before it is learnt."""
    for name, patches in LEARNERS.items():
        with patched(patches):
            detector, scores = IncrementalDetector(random_state=seed).fit(history), []
            for block in rows.reshape(-1, BLOCK_ROWS, rows.shape[1]):
                scores.append(detector.anomaly_score(block))
                detector.partial_fit(block)
        yield name, np.concatenate(scores)
    yield "frozen", IncrementalDetector(random_state=seed).fit(history).anomaly_score(rows)
    yield "Detector.watch", Detector(random_state=seed).fit(history).watch(rows)


def drift(data: Path) -> pd.DataFrame:
    """`IncrementalDetector` on streams, fitted on the normal ones of their first 1,500 rows."""
    records = []
    for seed in SEEDS:
        for name, stream in _streams(data, seed):
            first, rows = np.split(stream.readings.to_numpy(float), [FITTED])
            was_attack, is_attack = np.split(stream.classes != "normal", [FITTED])
            for detector, scores in _scores(first[~was_attack], rows, seed):
                found = figures(scores, is_attack)
                records.append({"stream": name, "detector": detector, **found})
    return mean_by(records, "stream", "detector")


TABLES = (drift,)
