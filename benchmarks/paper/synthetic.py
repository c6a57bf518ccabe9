"""The paper's synthetic sets: generated normal rows, with the demo's faults planted in them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import wasserstein_distance
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.paper.preprocessing import distinct_columns
from fedgrav.simulation import synthetic as demo

SOURCES = "N-BaIoT", "KDD 99", "UNSW-NB15"
MODES = 16
ROWS, HISTORY = 22_500, 7_500
PUMP = {  # the mean and the deviation of each reading
    "flow": (71.435, 17.197),
    "pressure": (4.3856, 0.57363),
    "vibration": (2.1942, 0.30369),
    "temperature": (46.453, 2.0089),
    "requests": (40.396, 6.1772),
}
SLOT_ROWS = 750  # each has one fault
DRIFT_ROWS = 60_000  # the period of the drift


@dataclass(frozen=True)
class Source:
    """Normal rows of a public set, after asinh, z-scores and the correlation filter."""

    learnt: np.ndarray
    held_out: np.ndarray
    conditions: np.ndarray  # of each learnt row
    generate: Callable[[np.ndarray, int], np.ndarray]

    def sample(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        return self.bounded(self.generate(rng.choice(self.conditions, n_rows), rng.integers(2**31)))

    def bounded(self, rows: np.ndarray) -> np.ndarray:
        return rows.clip(self.learnt.min(axis=0), self.learnt.max(axis=0))


@cache
def source(data: Path, name: str) -> Source:
    from benchmarks.paper import wgan  # only the bench extra has JAX

    normal = datasets.split(datasets.PAPER_SETS[name](data), 0).history.select_dtypes("number")
    rows = scale(np.arcsinh(normal.to_numpy(float)))
    held_out, learnt = np.split(rows[:, distinct_columns(rows)], [len(rows) // 4])
    by_mode = pd.DataFrame(learnt).groupby(KMeans(MODES, random_state=0).fit_predict(learnt))
    conditions = np.hstack([by_mode.transform("mean"), by_mode.transform("std", ddof=0)])
    return Source(learnt, held_out, conditions, wgan.fit(learnt, conditions))


def with_faults(rows: np.ndarray, rng: np.random.Generator) -> Labelled:
    """For each fault, five columns drawn at random are put in the units of the demo's pump."""
    usual, deviation = np.transpose(list(PUMP.values()))
    rows, classes, faults = rows.copy(), np.full(len(rows), "normal", object), list(demo.FAULTS)
    for slot in range(len(rows) // SLOT_ROWS):
        inject = faults[slot % len(faults)]
        start = slot * SLOT_ROWS + rng.integers(1, SLOT_ROWS - demo.FAULTS[inject])
        span = slice(start, start + demo.FAULTS[inject])
        columns = rng.choice(rows.shape[1], len(PUMP), replace=False)
        readings = pd.DataFrame(usual + deviation * rows[span, columns], columns=list(PUMP))
        rows[span, columns] = (inject(readings, rng).to_numpy() - usual) / deviation
        classes[span] = inject.__name__
    return Labelled(pd.DataFrame(rows), classes.astype(str))


def drifted(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each column's mean follows a sine, with an amplitude of one deviation and its own phase."""
    turns = np.arange(len(rows))[:, None] / DRIFT_ROWS + rng.random(rows.shape[1])
    return rows + np.sin(2 * np.pi * turns)


def whole_feature(data: Path, seed: int) -> Labelled:
    rng = np.random.default_rng(seed)
    return with_faults(source(data, "UNSW-NB15").sample(ROWS, rng), rng)


def drifting(data: Path, seed: int) -> Labelled:
    rng = np.random.default_rng(seed)
    return with_faults(drifted(source(data, "UNSW-NB15").sample(ROWS, rng), rng), rng)


def multi_source(data: Path, seed: int) -> Labelled:
    rng = np.random.default_rng(seed)
    return with_faults(np.hstack([source(data, name).sample(ROWS, rng) for name in SOURCES]), rng)


SETS = {"whole-feature": whole_feature, "drifting": drifting, "multi-source": multi_source}


def generator(data: Path) -> pd.DataFrame:
    """How far generated rows are from held-out real ones, beside the real rows that were learnt.

    The Gaussians have the means and deviations that the generator is given. `columns` is the mean
    Wasserstein distance, `correlations` their mean error, and `nearest` the median distance from a
    row to a held-out one.
    """
    table, rng = {}, np.random.default_rng(0)
    for name in SOURCES:
        fitted = source(data, name)
        real = fitted.held_out
        neighbours = NearestNeighbors(n_neighbors=1).fit(real)
        for maker, rows in {
            "real": fitted.learnt,
            "WGAN-GP": fitted.sample(len(fitted.learnt), rng),
            "Gaussians": fitted.bounded(rng.normal(*np.hsplit(fitted.conditions, 2))),
        }.items():
            table[name, maker] = {
                "columns": np.mean(list(map(wasserstein_distance, rows.T, real.T))),
                "correlations": np.nanmean(np.abs(np.corrcoef(rows.T) - np.corrcoef(real.T))),
                "nearest": np.median(neighbours.kneighbors(rows)[0]),
            }
    return pd.DataFrame(table).T.rename_axis(["data", "rows"])


TABLES = (generator,)
