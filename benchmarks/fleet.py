"""What federation gains, loses and sends."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.measures import SEEDS, figures, mean_by
from fedgrav import Detector, simulate
from fedgrav.simulation.fleet import Fleet

SKEWED = {"nodes": 10, "partition": "dirichlet:0.5"}
DETECTORS = "alone", "federated", "pooled", "newcomer"
YOUNG_ROWS = 100
SPARE_ATTACKS = 6_000  # from which infections are drawn


def experiment(split: Split, seed: int, **options: Any) -> Fleet:
    """The history, dealt out. Every gateway is tested on all the split's test rows."""
    history, labels = split.history, None
    if "infected" in options:
        history = pd.concat([history, split.spare_attacks[:SPARE_ATTACKS]])
        labels = np.arange(len(history)) >= len(split.history)
    options.setdefault("test", (split.test, split.is_attack))
    return simulate(history, labels, random_state=seed, **options)


def tested(scores: np.ndarray, is_attack: np.ndarray) -> dict[str, float]:
    """The usual figures, F1, and the recall at the threshold that gives 1% of false alarms."""
    recall = np.mean(scores[is_attack] > np.quantile(scores[~is_attack], 0.99))
    return figures(scores, is_attack) | {
        "F1": f1_score(is_attack, scores > 0.5),
        "recall at 1%": recall,
    }


def _records(name: str, fleet: Fleet, splits: Split | Mapping[str, Split]) -> Iterator[dict]:
    """One for each detector at each gateway that can score alone."""
    n_told = sum(one.rows_set_aside > 0 for one in fleet.results.gateways.values())
    sent = {"kB up": fleet.bytes_up / 1000, "told of oddities": n_told}
    scores = {detector: fleet.scores(detector) for detector in DETECTORS}
    for gateway in scores["alone"]:
        split = splits if isinstance(splits, Split) else splits[gateway]
        for detector, own in scores.items():
            found = tested(own[gateway], split.is_attack)
            yield {"data": name, "detector": detector, **found, **sent}


def _splits(data: Path, seeds: range = SEEDS) -> Iterator[tuple[str, int, Split]]:
    for name, load in datasets.PAPER_SETS.items():
        yield from ((name, seed, datasets.split(load(data), seed)) for seed in seeds)


def skewed_fleet(data: Path) -> pd.DataFrame:
    """Ten skewed gateways, tested on the whole fleet's traffic."""
    records = [
        record
        for name, seed, split in _splits(data)
        for record in _records(name, experiment(split, seed, **SKEWED), split)
    ]
    return mean_by(records, "data", "detector")


def _of_one_pool(name: str, split: Split, seed: int, most: int) -> Iterator[dict]:
    n_gateways = min(len(split.history) // YOUNG_ROWS, most)
    split = replace(split, history=split.history[: n_gateways * YOUNG_ROWS])
    return _records(name, experiment(split, seed, nodes=n_gateways, rounds=2), split)


def young(data: Path) -> pd.DataFrame:
    """20 gateways of one pool's rows, or one for each N-BaIoT device, tested on its own traffic."""
    records = []
    for seed in SEEDS:
        for name in "UNSW-NB15", "WSN-DS", "KDD 99":
            split = datasets.split(datasets.PAPER_SETS[name](data), seed)
            records += _of_one_pool(f"{name}, {YOUNG_ROWS} rows", split, seed, 20)
        splits = {n: datasets.split(d, seed) for n, d in datasets.nbaiot_devices(data).items()}
        test = {name: (one.test, one.is_attack) for name, one in splits.items()}
        for n_rows in 50, 100, 400, None:
            histories = {name: one.history[:n_rows] for name, one in splits.items()}
            fleet = simulate(histories, rounds=2, random_state=seed, test=test)
            records += _records(f"N-BaIoT, {n_rows or 'all'} rows", fleet, splits)
    return mean_by(records, "data", "detector")


def other_data(data: Path) -> pd.DataFrame:
    """Up to ten gateways of 100 rows, on each ADBench set with rows for five. One seed."""
    records = []
    for name, labelled in datasets.adbench(data):
        if len((split := datasets.split(labelled, 0, tested=2000)).history) >= 5 * YOUNG_ROWS:
            records += _of_one_pool(name, split, 0, 10)
    table = mean_by(records, "data", "detector")[["AUC", "recall", "false alarms, %"]].unstack()
    return pd.concat([table, table.mean().to_frame("mean").T])


def cured(data: Path) -> pd.DataFrame:
    """A skewed member with a tenth of attacks shuffled into its history, or none. Six seeds."""
    records = []
    for name, seed, split in _splits(data, range(6)):
        clean, dirty = (experiment(split, seed, **SKEWED, rounds=2, infected=k) for k in (0, 1))
        (gateway,) = dirty.results.infected
        for who, scores in {
            "clean, federated": clean.scores(),
            "infected, alone": dirty.scores("alone"),
            "infected, federated": dirty.scores(),
        }.items():
            records.append(
                {"data": name, "member": who, **tested(scores[gateway], split.is_attack)}
            )
    return mean_by(records, "data", "member")


def lasting_fault(data: Path) -> pd.DataFrame:
    """The share of 3,000 readings that alarm once the first device reads as the last one does."""
    records = []
    for name, levels in {
        "freezers and fridges": [-18] * 3 + [4] * 3,
        "rooms": range(18, 28),
    }.items():
        for window in "auto", None:
            rng = np.random.default_rng(0)
            rows = {str(n): rng.normal(level, 0.5, (3000, 1)) for n, level in enumerate(levels)}
            fault = rng.normal(levels[-1], 0.5, (3000, 1))
            member = simulate(rows, random_state=0, window=window).detectors["0"]
            alone = Detector(window=window, random_state=0).fit(rows["0"])
            found = {"alone": alone.watch(fault) > 0.5, "federated": member.watch(fault) > 0.5}
            shares = {who: alarms.mean() for who, alarms in found.items()}
            records.append({"fleet": name, "window": str(window), **shares})
    return mean_by(records, "fleet", "window")


def infected(data: Path) -> pd.DataFrame:
    """A newcomer's figures when attacks are half, or nine tenths, of some skewed gateways' rows."""
    records = []
    for name, seed, split in _splits(data):
        for n_bad, share in (0, 0.5), (3, 0.5), (3, 0.9):
            infection = {"infected": n_bad, "contamination": share}
            fleet = experiment(split, seed, **SKEWED, **infection, rounds=2, test=None)
            found = figures(fleet.newcomer().anomaly_score(split.test), split.is_attack)
            suspects, bad = fleet.results.suspects.keys(), fleet.results.infected
            found |= {"named": len(suspects & bad), "wrongly named": len(suspects - bad)}
            records.append(
                {"data": name, "infected": n_bad, "attacks": share * bool(n_bad), **found}
            )
    return mean_by(records, "data", "infected", "attacks")


def bytes_by_width(data: Path) -> pd.DataFrame:
    """The largest summary of three gateways with 3,000 correlated rows each."""
    records = []
    for width, window in (
        (3, None),
        (40, None),
        (500, None),
        (2000, None),
        (38, "auto"),
        (500, "auto"),
    ):
        rng = np.random.default_rng(0)
        mixing = rng.normal(size=(20, width))
        gateways = {
            name: rng.normal(size=(3000, 20)) @ mixing + rng.normal(size=(3000, width))
            for name in "abc"
        }
        labels = {name: np.where(X[:, 0] > 4, "attack", "normal") for name, X in gateways.items()}
        record = {"columns": width, "window": str(window)}
        for what, classes in ("kB up", None), ("kB up, with labels", labels):
            record[what] = simulate(gateways, classes, 3, 0, window=window).bytes_up / 1000
        records.append(record)
    return mean_by(records, "columns", "window")


TABLES = skewed_fleet, young, other_data, cured, infected, lasting_fault, bytes_by_width
