"""What federation gains, loses and sends."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from benchmarks import datasets
from benchmarks.measures import SEEDS, figures, mean_by
from benchmarks.peers import standardised
from fedgrav import Detector, simulate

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


def skewed_fleet(data: Path) -> pd.DataFrame:
    """Ten skewed gateways, tested on the whole fleet's traffic."""
    records = []
    for name in "UNSW-NB15", "KDD 99", "WSN-DS":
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
                    found = figures(detector.anomaly_score(split.test), split.is_attack)
                    records.append({"data": name, "detector": who, **found})
            records[-1]["kB up"] = fleet.bytes_up / 1000
    return mean_by(records, "data", "detector")


def own_traffic(data: Path) -> pd.DataFrame:
    """N-BaIoT, with a gateway for each device, tested on its own traffic."""
    records = []
    for seed in SEEDS:
        splits = {n: datasets.split(d, seed) for n, d in datasets.nbaiot_devices(data).items()}
        fleet = simulate({name: split.history for name, split in splits.items()}, random_state=seed)
        for name, split in splits.items():
            for who, detector in {
                "alone": Detector(random_state=seed).fit(split.history),
                "newcomer": fleet.newcomer(),
                "federated": fleet.detectors[name],
            }.items():
                found = figures(detector.anomaly_score(split.test), split.is_attack)
                records.append({"detector": who, **found})
        records[-1]["kB up"] = fleet.bytes_up / 1000
    return mean_by(records, "detector")


def infected(data: Path) -> pd.DataFrame:
    """A newcomer's figures when some of ten skewed gateways take attacks for normal.

    Each gets 2,000 attacks, mixed with its own rows or, ten times over, in place of them.
    """
    records = []
    for name in datasets.PAPER_SETS:
        for seed in SEEDS:
            split = datasets.split(datasets.PAPER_SETS[name](data), seed)
            honest = skewed(split.history, seed)
            for n_bad, how in (
                (0, ""),
                (1, "mixed"),
                (1, "scaled up"),
                (3, "mixed"),
                (3, "scaled up"),
            ):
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


TABLES = skewed_fleet, own_traffic, infected, bytes_by_width
