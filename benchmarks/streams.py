"""Streams: ranking and verdicts on recorded faults, false alarms under drift, and cost."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.metrics import average_precision_score

from benchmarks.measures import SEEDS, best_seconds
from benchmarks.peers import Scorer, forest, k_means, mahalanobis, neighbours, standardised
from benchmarks.recordings import Run, motes, skab, smd
from fedgrav import Detector

DAY = 86_400
Peer = Callable[[np.ndarray, int], Scorer]


STREAM_SETS = {"SKAB": skab, "SMD": smd, "motes": motes}


def _over_windows(peer: Peer, length: int = 16) -> Peer:
    """`peer`, on each row joined with those before it."""

    def joined(rows: np.ndarray) -> np.ndarray:
        return sliding_window_view(rows, length, axis=0).reshape(len(rows) - length + 1, -1)

    def fit(history: np.ndarray, seed: int) -> Scorer:
        score = peer(joined(history), seed)
        return lambda X: score(joined(np.vstack([history[1 - length :], X])))

    return fit


PEERS = {
    "k-means over 16-row windows": _over_windows(k_means),
    "Hotelling's T2": mahalanobis,
    "nearest neighbours": neighbours,
    "isolation forest": forest,
}


def _scores(run: Run, seed: int) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each detector's scores and threshold. A peer's is the top of its scores on the history."""
    detector = Detector(window="auto", random_state=seed).fit(run.history)
    yield "fedgrav", detector.anomaly_score(run.test), 0.5
    history, test = standardised(pd.DataFrame(run.history), pd.DataFrame(run.test))
    for name, peer in PEERS.items():
        score = peer(history, seed)
        yield name, score(test), np.quantile(score(history[-2000:]), 0.999)


@cache
def _results(data: Path) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "set": name,
            "detector": detector,
            "precision": average_precision_score(run.is_fault, scores),
            "caught": (scores > threshold)[run.is_fault].sum(),
            "false": (scores > threshold)[~run.is_fault].sum(),
            "faulty": run.is_fault.sum(),
            "sound": (~run.is_fault).sum(),
        }
        for name, runs in STREAM_SETS.items()
        for run, seed in product(runs(data), SEEDS)
        for detector, scores, threshold in _scores(run, seed)
    )


def precision(data: Path) -> pd.DataFrame:
    """Average precision of causal scores, with no learning after the fit; the mean over runs."""
    table = _results(data).pivot_table("precision", "detector", "set", sort=False)
    return table.assign(mean=table.mean(axis=1))


def verdicts(data: Path) -> pd.DataFrame:
    """F1 and the share of false alarms, pooled over each set's rows."""
    sums = _results(data).groupby(["set", "detector"], sort=False).sum()
    f1 = 2 * sums["caught"] / (sums["caught"] + sums["false"] + sums["faulty"])
    return pd.DataFrame({"F1": f1, "false alarms": sums["false"] / sums["sound"]})


def daily_cycles(data: Path) -> pd.DataFrame:
    """Percent of a healthy device's rows that alarm when 0.1 is asked, over 6 days at 1 Hz."""
    records = []
    for amplitude, correlation, seed in product((0, 5, 20, 60), (0, 0.9, 0.99), SEEDS):
        rng, channels = np.random.default_rng(seed), 2**seed
        white = rng.normal(size=(6 * DAY, channels))
        noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white, axis=0)
        days = np.arange(6 * DAY)[:, None] / DAY + rng.random(channels)
        X = 200 + noise + amplitude * np.sin(2 * np.pi * days)
        alarms = Detector(window="auto", random_state=seed).fit(X[:300]).watch(X[300:]) > 0.5
        early, late = (100 * part.mean() for part in np.split(alarms, [2 * DAY]))
        records.append({"amplitude": amplitude, "days 1-2": early, "days 3-6": late})
    return pd.DataFrame(records).groupby("amplitude").agg(["mean", "max"])


def cost(data: Path) -> pd.DataFrame:
    """Microseconds a row over 50,000 rows from a cold start, and the most kB held meanwhile."""
    records = {}
    for channels in 1, 3, 8, 38:
        X = np.random.default_rng(0).normal(50, 1, (50_000, channels))
        ours = best_seconds(lambda X=X: Detector(window="auto", random_state=0).watch(X))
        theirs = best_seconds(lambda X=X: forest(X[:1000], 0)(X))
        records[channels] = {
            "fedgrav, learning on": ours / len(X) * 1e6,
            "isolation forest, fitted once": theirs / len(X) * 1e6,
            "fedgrav's kB": _most_bytes_held(X) / 1e3,
        }
    return pd.DataFrame(records).T.rename_axis("channels")


def _most_bytes_held(X: np.ndarray) -> int:
    tracemalloc.start()
    detector, most = Detector(window="auto", random_state=0), 0
    for chunk in np.array_split(X, 150):
        detector.watch(chunk)
        most = max(most, tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return most


TABLES = precision, verdicts, daily_cycles, cost
