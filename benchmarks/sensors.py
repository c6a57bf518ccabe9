"""Real sites: attacks on a water network, daily cycles, healthy weeks, and a burst in a history."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from benchmarks import datasets, recordings, streams
from benchmarks.incidents import DAY, detected, is_within, overlaps, spans_of
from benchmarks.measures import SEEDS, figures, mean_by
from benchmarks.peers import mahalanobis
from fedgrav import Detector
from fedgrav.sources import concatenate, open_source

WEEK = 7 * DAY


def runs_of(is_marked: np.ndarray) -> np.ndarray:
    """The first position of each run of marked rows, and the one after its last."""
    return np.flatnonzero(np.diff(np.r_[0, is_marked, 0])).reshape(-1, 2)


def batadal_score(alarms: np.ndarray, is_attack: np.ndarray) -> float:
    """S: the mean of balanced accuracy, and of the share of an attack left at its first alarm."""
    during = [alarms[start:stop] for start, stop in runs_of(is_attack)]
    left = [1 - own.argmax() / len(own) if own.any() else 0 for own in during]
    return (np.mean(left) + balanced_accuracy_score(is_attack, alarms)) / 2


def batadal(data: Path) -> pd.DataFrame:
    """BATADAL 04, by `fedgrav detect --train` on 03. The peer has verdicts, and no incidents."""
    history, test, run = recordings.batadal(data)
    rows, incidents = detected(test, "--train", history)
    scores = rows["score"].fillna(0).to_numpy()
    judged = {
        "fedgrav": (scores, scores > 0.5),
        "Hotelling's T2": streams.by_peer(mahalanobis, run, 0),
    }
    table = {
        name: {
            "S": batadal_score(alarms, run.is_fault),
            "average precision": average_precision_score(run.is_fault, scores),
            **figures(alarms, run.is_fault),
        }
        for name, (scores, alarms) in judged.items()
    }
    attacks = rows["line"].to_numpy()[runs_of(run.is_fault) - [0, 1]]
    lines = np.array(
        [(one.first_line, one.last_line) for one in incidents if one.kind == "anomaly"]
    )
    meets = overlaps(lines.reshape(-1, 2), attacks)
    table["fedgrav"] |= {
        # One long incident counts for the first attack that it meets.
        "attacks with an incident": len({own.argmax() for own in meets if own.any()}),
        "other incidents": (~meets.any(axis=1)).sum(),
    }
    return pd.DataFrame(table).T.drop(columns="AUC")


def wsd(data: Path) -> pd.DataFrame:
    """Mean average precision on web services, each fitted on its first half, with its times."""
    names = "fedgrav", *streams.PEERS
    table = {name: streams.results(recordings.wsd, name, data)["precision"] for name in names}
    return pd.DataFrame(table).mean().to_frame("average precision")


def everyday(data: Path) -> pd.DataFrame:
    """Incidents of any kind from `fedgrav detect` on healthy sites, after two weeks or half."""
    table = {}
    for path in recordings.everyday(data):
        times = concatenate(list(open_source(path))).times
        since = times[0] + min(2 * WEEK, np.ptp(times) / 2)
        spans, minutes = spans_of(detected(path)[1]), np.arange(since, times[-1], 60)
        table[path.name.partition(".")[0]] = {
            "weeks": (times[-1] - since) / WEEK,
            "incidents": (spans[:, 0] >= since).sum(),
            "weeks inside": is_within(minutes, spans).sum() * 60 / WEEK,
        }
    sums = pd.DataFrame(table).T
    sums.loc["all"] = sums.sum()
    return sums.assign(
        **{
            "a week": sums["incidents"] / sums["weeks"],
            "time inside, %": 100 * sums.pop("weeks inside") / sums["weeks"],
        }
    )


def burst(data: Path) -> pd.DataFrame:
    """Recall after a timed history of independent rows that is clean, or 5% one run of attacks."""
    records = []
    for name, load in datasets.PAPER_SETS.items():
        for seed in SEEDS:
            split = datasets.split(load(data), seed)
            clean, at = split.history, np.random.default_rng(seed).integers(len(split.history))
            attacks = split.spare_attacks[: int(datasets.DIRTY_SHARE * len(clean))]
            record = {"data": name}
            for kind, history in (
                ("clean", clean),
                ("burst", pd.concat([clean[:at], attacks, clean[at:]])),
            ):
                timed = history.set_axis(
                    pd.date_range("2026-01-05", periods=len(history), freq="s")
                )
                scores = Detector(random_state=seed).fit(timed).anomaly_score(split.test)
                found = figures(scores, split.is_attack)
                record |= {f"{key}, {kind}": found[key] for key in ("recall", "false alarms, %")}
            records.append(record)
    table = mean_by(records, "data")
    table.loc["mean"] = table.mean()
    return table.assign(ratio=table["recall, burst"] / table["recall, clean"])


TABLES = batadal, wsd, everyday, burst
