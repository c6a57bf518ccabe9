"""What federation gains, loses and sends."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import f1_score

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.measures import SEEDS, figures, mean_by
from benchmarks.peers import standardised
from fedgrav import Detector, simulate
from fedgrav.simulation.fleet import Fleet

GATEWAYS = 10
MODES = 10


def skewed(history: pd.DataFrame, seed: int) -> dict[str, pd.DataFrame]:
    """Ten modes by k-means, each dealt to the gateways by a Dirichlet(0.5) draw."""
    rng = np.random.default_rng(seed)
    modes = KMeans(MODES, random_state=seed).fit_predict(standardised(history, history)[0])
    homes = np.empty(len(history), int)
    for mode in range(MODES):
        shares = rng.dirichlet(np.full(GATEWAYS, 0.5))
        homes[modes == mode] = rng.choice(GATEWAYS, np.count_nonzero(modes == mode), p=shares)
    return {f"gateway {n}": history[homes == n] for n in range(GATEWAYS)}


def tested(detector: Detector, split: Split) -> dict[str, float]:
    """The usual figures, F1, and the recall at the threshold that gives 1% of false alarms."""
    scores, is_attack = detector.anomaly_score(split.test), split.is_attack
    recall = np.mean(scores[is_attack] > np.quantile(scores[~is_attack], 0.99))
    return figures(scores, is_attack) | {
        "F1": f1_score(is_attack, scores > 0.5),
        "recall at 1%": recall,
    }


def n_told(fleet: Fleet) -> int:
    """How many gateways have set rows aside."""
    return sum(one.rows_set_aside > 0 for one in fleet.results.gateways.values())


def skewed_fleet(data: Path) -> pd.DataFrame:
    """Ten skewed gateways, tested on the whole fleet's traffic."""
    records = []
    for name in datasets.PAPER_SETS:
        for seed in SEEDS:
            split = datasets.split(datasets.PAPER_SETS[name](data), seed)
            gateways = skewed(split.history, seed)
            fleet = simulate(gateways, random_state=seed)
            alone = [Detector(random_state=seed).fit(X) for X in gateways.values() if len(X) >= 30]
            for who, detectors in {
                "pooled rows": [Detector(random_state=seed).fit(split.history)],
                "newcomer": [fleet.newcomer()],
                "member alone": alone,
                "member, federated": list(fleet.detectors.values()),
            }.items():
                for detector in detectors:
                    records.append({"data": name, "detector": who, **tested(detector, split)})
            records[-1]["kB up"] = fleet.bytes_up / 1000
            records[-1]["told of oddities"] = n_told(fleet)
    return mean_by(records, "data", "detector")


def _young_fleets(data: Path, seed: int) -> Iterator[tuple[str, dict[str, Split]]]:
    for name in "UNSW-NB15", "WSN-DS", "KDD 99":
        yield (
            f"{name}, 100 rows",
            _dealt(datasets.split(datasets.PAPER_SETS[name](data), seed), 100),
        )
    devices = {n: datasets.split(d, seed) for n, d in datasets.nbaiot_devices(data).items()}
    for n_rows in 50, 100, 400, None:
        splits = {name: replace(one, history=one.history[:n_rows]) for name, one in devices.items()}
        yield f"N-BaIoT, {n_rows or 'all'} rows", splits


def _dealt(split: Split, n_rows: int, most: int = 20) -> dict[str, Split]:
    starts = range(0, len(split.history) - n_rows + 1, n_rows)[:most]
    return {str(at): replace(split, history=split.history[at : at + n_rows]) for at in starts}


def _compared(splits: dict[str, Split], seed: int) -> Iterator[dict]:
    histories = {name: split.history for name, split in splits.items()}
    fleet = simulate(histories, rounds=2, random_state=seed)
    rows = pd.concat(histories.values()).sample(frac=1, random_state=seed)
    pooled, newcomer = Detector(random_state=seed).fit(rows), fleet.newcomer()
    for name, split in splits.items():
        alone, member = Detector(random_state=seed).fit(split.history), fleet.detectors[name]
        detectors = {"alone": alone, "pooled rows": pooled, "newcomer": newcomer, "member": member}
        for who, detector in detectors.items():
            yield {"detector": who, **tested(detector, split), "told of oddities": n_told(fleet)}


def young(data: Path) -> pd.DataFrame:
    """20 gateways of one pool's rows, or one for each N-BaIoT device, tested on its own traffic."""
    records = [
        {"data": name, **record}
        for seed in SEEDS
        for name, splits in _young_fleets(data, seed)
        for record in _compared(splits, seed)
    ]
    return mean_by(records, "data", "detector")


def other_data(data: Path) -> pd.DataFrame:
    """Up to ten gateways of 100 rows, on each ADBench set with rows for five. One seed."""
    records = []
    for name, labelled in datasets.adbench(data):
        if len(splits := _dealt(datasets.split(labelled, 0, tested=2000), 100, 10)) >= 5:
            records += [{"data": name, **record} for record in _compared(splits, 0)]
    table = mean_by(records, "data", "detector")[["AUC", "recall", "false alarms, %"]].unstack()
    return pd.concat([table, table.mean().to_frame("mean").T])


def cured(data: Path) -> pd.DataFrame:
    """Three skewed members in turn, with a tenth of attacks shuffled into the history or none."""
    records = []
    for name in datasets.PAPER_SETS:
        for seed in SEEDS:
            split = datasets.split(datasets.PAPER_SETS[name](data), seed)
            honest = skewed(split.history, seed)
            clean = simulate(honest, rounds=2, random_state=seed).detectors
            for gateway in list(honest)[:3]:
                attacks = split.spare_attacks[: len(honest[gateway]) // 9]
                dirty = pd.concat([honest[gateway], attacks]).sample(frac=1, random_state=seed)
                fleet = simulate(honest | {gateway: dirty}, rounds=2, random_state=seed)
                for who, detector in {
                    "clean, federated": clean[gateway],
                    "infected, alone": Detector(random_state=seed).fit(dirty),
                    "infected, federated": fleet.detectors[gateway],
                }.items():
                    records.append({"data": name, "member": who, **tested(detector, split)})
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
    """A newcomer's figures when some of ten skewed gateways take attacks for normal.

    Each gets 2,000 attacks, mixed with its own rows or, ten times over, in place of them.
    """
    records = []
    for name in datasets.PAPER_SETS:
        for seed in SEEDS:
            split = datasets.split(datasets.PAPER_SETS[name](data), seed)
            honest = skewed(split.history, seed)
            for n_bad, how in (0, ""), (3, "mixed"), (3, "scaled up"):
                gateways, bad = dict(honest), list(honest)[:n_bad]
                for n, gateway in enumerate(bad):
                    attacks = split.spare_attacks[2000 * n : 2000 * (n + 1)]
                    parts = [honest[gateway], attacks] if how == "mixed" else [attacks] * 10
                    gateways[gateway] = pd.concat(parts)
                fleet = simulate(gateways, rounds=2, random_state=seed)
                found = figures(fleet.newcomer().anomaly_score(split.test), split.is_attack)
                suspects = fleet.results.suspects.keys()
                found |= {"named": len(suspects & bad), "wrongly named": len(suspects - bad)}
                records.append({"data": name, "infected": f"{n_bad} {how}", **found})
    return mean_by(records, "data", "infected")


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
