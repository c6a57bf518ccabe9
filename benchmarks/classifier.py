"""The attack classifier across a fleet."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import precision_recall_fscore_support
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.measures import SEEDS, best_seconds, mean_by, timed
from fedgrav import AttackClassifier, simulate
from fedgrav.features.encoding import typed
from fedgrav.pipeline import Settings
from fedgrav.simulation.experiment import run
from fedgrav.simulation.fleet import Fleet
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.site import Holdings, SimulatedSite
from fedgrav.sources import Batch

SVC_ROWS, SLOW_SVC_ROWS = 60_000, 15_000
PEER_TEST_ROWS = 30_000
MIN_CLASS_ROWS = 150


def federate(gateways: list[Labelled], rounds: int, seed: int) -> Fleet:
    rows = {str(n): gateway.readings for n, gateway in enumerate(gateways)}
    labels = {str(n): gateway.classes for n, gateway in enumerate(gateways)}
    return simulate(rows, labels, rounds, seed)


def dealt(train: Labelled, rounds: int, seed: int) -> Fleet:
    return simulate(train.readings, train.classes, rounds, seed, nodes=10)


def take(labelled: Labelled, rows: Any) -> Labelled:
    return Labelled(labelled.readings.iloc[rows], labelled.classes[rows])


def split(labelled: Labelled, seed: int) -> tuple[Labelled, Labelled]:
    """60% to train on and 40% to test on, shuffled, of the classes with 150 rows or more.

    N-BaIoT's gafgyt_tcp and gafgyt_udp are one class. They differ only in the jitter columns,
    which hold the time of capture.
    """
    classes = np.where(labelled.classes == "gafgyt_udp", "gafgyt_tcp", labelled.classes)
    _, which, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(sizes[which] >= MIN_CLASS_ROWS))
    merged, cut = Labelled(labelled.readings, classes), int(0.6 * len(rows))
    return take(merged, rows[:cut]), take(merged, rows[cut:])


def deal(train: Labelled, n_gateways: int) -> list[Labelled]:
    return [take(train, slice(n, None, n_gateways)) for n in range(n_gateways)]


def peer(model: Any, train: Labelled, rows: int | None = None) -> Any:
    """`model` fitted on pooled rows, one-hot encoded and standardised."""
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    text = one_hot, make_column_selector(dtype_exclude="number")
    steps = make_column_transformer(text, remainder="passthrough"), StandardScaler(), model
    return make_pipeline(*steps).fit(train.readings[:rows], train.classes[:rows])


def figures(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Calling a row "unknown" counts as a miss."""
    precision, _, f1, _ = precision_recall_fscore_support(
        truth, predicted.astype(str), labels=np.unique(truth), average="macro", zero_division=0
    )
    return {"accuracy": np.mean(truth == predicted), "macro precision": precision, "macro-F1": f1}


def accuracy(data: Path) -> pd.DataFrame:
    """Each data set over 10 gateways, with how often the classifier is sure."""
    records = []
    for name, load in datasets.PAPER_SETS.items():
        for seed in SEEDS:
            train, test = split(load(data), seed)
            for rounds in 5, 15:
                fleet, is_normal = dealt(train, rounds, seed), test.classes == "normal"
                found = fleet.classifier.identify(test.readings)
                record = figures(test.classes, found["name"].to_numpy())
                record["sure, normal"] = found["is_sure"][is_normal].mean()
                record["sure, attacks"] = found["is_sure"][~is_normal].mean()
                record["kB up"] = fleet.bytes_up / 1e3
                records.append({"data": name, "rounds": rounds, **record})
    return mean_by(records, "data", "rounds")


def peers(data: Path) -> pd.DataFrame:
    """SVC and a random forest on the pooled rows of the first seed, and everyone's speed."""
    records = []
    for name, load in datasets.PAPER_SETS.items():
        train, test = split(load(data), 0)
        test = take(test, slice(PEER_TEST_ROWS))
        models = {
            "SVC": peer(SVC(), train, SLOW_SVC_ROWS if name == "UNSW-NB15" else SVC_ROWS),
            "random forest": peer(RandomForestClassifier(random_state=0), train),
            "fedgrav, 15 rounds": dealt(train, 15, 0).classifier,
        }
        for label, model in models.items():
            model.predict(test.readings[:10])
            predicted, seconds = timed(model.predict, test.readings)
            record = figures(test.classes, predicted) | {"rows/s": len(predicted) / seconds}
            records.append({"data": name, "model": label, **record})
    return mean_by(records, "data", "model")


def speed(data: Path) -> pd.DataFrame:
    """`fit`, and `predict` on as many other rows. Three classes overlap in correlated columns."""
    records = []
    for width, n_rows in product((3, 40, 500), (2_000, 20_000)):
        rng = np.random.default_rng(0)
        causes, mixing = rng.normal(size=(2 * n_rows, 3)), rng.normal(size=(3, width))
        X, unseen = np.split(causes @ mixing + rng.normal(0, 0.3, (2 * n_rows, width)), 2)
        kinds = [causes[:, 0] > 1, causes[:, 1] ** 2 + causes[:, 2] ** 2 > 4]
        y, truth = np.split(np.select(kinds, ["flood", "scan"], "normal"), 2)
        AttackClassifier().fit(X[:200], y[:200])  # loads the kernels
        for label, model in ("fedgrav", AttackClassifier(random_state=0)), ("SVC", SVC()):
            fit_seconds = timed(model.fit, X, y)[1]
            tested = unseen[:2000] if label == "SVC" else unseen
            rate = len(tested) / best_seconds(model.predict, tested, repeats=1)
            hits = np.mean(model.predict(tested) == truth[: len(tested)])
            cost = {"fit, s": fit_seconds, "rows/s": rate, "accuracy": hits}
            records.append({"columns": width, "rows": n_rows, "model": label, **cost})
    return mean_by(records, "columns", "rows", "model")


def few_witnesses(data: Path) -> pd.DataFrame:
    """KDD 99 over 5 gateways, of which only 2 have seen each attack."""
    records = []
    for seed in SEEDS:
        train, test = split(datasets.kdd99(data), seed)
        rng = np.random.default_rng(seed)
        home = np.arange(len(train.classes)) % 5
        for attack in np.setdiff1d(train.classes, ["normal"]):
            rows = train.classes == attack
            home[rows] = rng.choice(rng.choice(5, 2, replace=False), rows.sum())
        gateways = [take(train, home == n) for n in range(5)]
        models = {f"fedgrav, {n} rounds": federate(gateways, n, seed).classifier for n in (5, 15)}
        for label, model in (models | {"pooled SVC": peer(SVC(), train)}).items():
            records.append({"model": label, **figures(test.classes, model.predict(test.readings))})
    return mean_by(records, "model")


def left_out(data: Path) -> pd.DataFrame:
    """What each attack is called by 10 gateways that have never seen it, on the first seed."""
    records = []
    for name in "WSN-DS", "KDD 99":
        train, test = split(datasets.PAPER_SETS[name](data), 0)
        for attack in np.setdiff1d(train.classes, ["normal"]):
            fleet = dealt(take(train, train.classes != attack), 15, 0)
            called = fleet.classifier.predict(test.readings[test.classes == attack])
            shares = {word: np.mean(called == word) for word in ("unknown", "normal")}
            shares["another attack"] = 1 - sum(shares.values())
            records.append({"data": name, "left out": attack, **shares})
    table = mean_by(records, "data", "left out")
    table.loc[("mean", ""), :] = table.mean()
    return table


def from_incidents(data: Path) -> pd.DataFrame:
    """The path of real gateways, on the first seed: only labelled incidents teach the classifier.

    Ten gateways learn 10,000 normal rows at most. Two of them then meet a burst of 500 rows at most
    of each attack, and an operator labels the largest incident that it opens, if it opens one.
    """
    records = []
    for name, load in datasets.PAPER_SETS.items():
        train, test = split(load(data), 0)
        test, sites, n_labelled = take(test, slice(PEER_TEST_ROWS)), [], 0
        for n, own in enumerate(deal(take(train, train.classes == "normal"), 10)):
            history = _batch(own.readings[:10_000])
            sites.append(
                SimulatedSite(Holdings(str(n), history, history.take(slice(0))), Settings())
            )
        attacks = np.setdiff1d(train.classes, ["normal"])
        for k, attack in enumerate(attacks):
            for n, burst in enumerate(deal(take(train, train.classes == attack), 2)):
                site = sites[(2 * k + n) % len(sites)]
                rows = pd.concat([burst.readings[:500], site.history.readings[:500]])
                events = site.pipeline.feed(_batch(rows)).events
                if found := [event.incident for event in events]:
                    site.pipeline.label(max(found, key=lambda one: one.alarms).id, attack)
                    n_labelled += 1
        run(sites, SimulationHooks(rounds=18, seed=0))
        called = (
            sites[0]
            .classifier(sites[0].pipeline.member.views(sites[0].profile))
            .predict(test.readings)
        )
        is_attack = test.classes != "normal"
        record = {"data": name, "bursts": 2 * len(attacks), "labelled": n_labelled}
        record |= figures(test.classes, called)
        records.append(record | {"attacks called normal": np.mean(called[is_attack] == "normal")})
    return mean_by(records, "data")


def _batch(readings: pd.DataFrame) -> Batch:
    return Batch(typed(readings), np.arange(len(readings)))


def liars(data: Path) -> pd.DataFrame:
    """WSN-DS over 10 gateways for 15 rounds, of which some lie about every label. One seed."""
    train, test = split(datasets.wsn_ds(data), 0)
    names = np.unique(train.classes)
    lies = {
        "all is normal": lambda classes: np.full(len(classes), "normal"),
        "each class is the next": lambda classes: np.roll(names, 1)[names.searchsorted(classes)],
    }
    records = []
    for n_liars, lie, times in [(0, "", 1), *product((1, 3), lies, (1, 5))]:
        gateways = deal(train, 10)
        for n in range(n_liars):
            many = take(gateways[n], np.tile(np.arange(len(gateways[n].classes)), times))
            gateways[n] = Labelled(many.readings, lies[lie](many.classes))
        predicted = federate(gateways, 15, 0).classifier.predict(test.readings)
        record = {"liars": n_liars, "lie": lie, "rows, times": times}
        records.append(record | figures(test.classes, predicted))
    return mean_by(records, "liars", "lie", "rows, times")


TABLES = accuracy, peers, speed, few_witnesses, left_out, from_incidents, liars
