"""Streams: ranking and verdicts on recorded faults, false alarms under drift, and cost."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.metrics import average_precision_score

from benchmarks.measures import HELD_OUT_SHARE, RATE, SEEDS, best_seconds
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
UNSEEDED = "Hotelling's T2", "nearest neighbours"


def _figures(run: Run, scores: np.ndarray, alarms: np.ndarray) -> dict[str, float]:
    return {
        "precision": average_precision_score(run.is_fault, scores),
        "caught": alarms[run.is_fault].sum(),
        "false": alarms[~run.is_fault].sum(),
        "faulty": run.is_fault.sum(),
        "sound": (~run.is_fault).sum(),
    }


def by_fedgrav(run: Run, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The test rows' scores and alarms."""
    scores = Detector(window="auto", random_state=seed).fit(run.history).anomaly_score(run.test)
    return scores, scores > 0.5


def by_peer(peer: Peer, run: Run, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores after a fit to all the history, and alarms at a threshold from its last quarter.

    The alarms come from a fit to the other three. A gap is filled with the value before it.
    """
    history, test = standardised(*(rows.ffill().bfill() for rows in (run.history, run.test)))
    fitted, held_out = np.split(history, [int((1 - HELD_OUT_SHARE) * len(history))])
    own, later = np.split(peer(fitted, seed)(np.vstack([held_out, test])), [len(held_out)])
    return peer(history, seed)(test), later > np.quantile(own, 1 - RATE)


@cache
def results(runs: Callable[[Path], Iterator[Run]], detector: str, data: Path) -> pd.DataFrame:
    """One detector's figures for each run of a set, and each seed."""
    judge = by_fedgrav if detector == "fedgrav" else partial(by_peer, PEERS[detector])
    seeds = SEEDS[:1] if detector in UNSEEDED else SEEDS
    return pd.DataFrame(_figures(run, *judge(run, seed)) for run in runs(data) for seed in seeds)


def _results(data: Path) -> pd.DataFrame:
    tables = {
        (name, detector): results(runs, detector, data)
        for name, runs in STREAM_SETS.items()
        for detector in ("fedgrav", *PEERS)
    }
    return pd.concat(tables, names=["set", "detector"]).reset_index(["set", "detector"])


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
        X = pd.DataFrame(X, pd.date_range("2026-01-05", periods=len(X), freq="s"))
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
