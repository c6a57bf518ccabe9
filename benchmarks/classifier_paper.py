"""The paper's comparison on WSN-DS."""

import pickle
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import multilabel_confusion_matrix
from sklearn.svm import SVC

from benchmarks import datasets
from benchmarks.classifier import deal, federate, figures, split
from benchmarks.datasets import Labelled
from benchmarks.measures import SEEDS, mean_by, timed
from fedgrav.classifier import weights
from fedgrav.classifier.dkfcm import DKFCM
from fedgrav.classifier.sample import Sample
from fedgrav.classifier.svm import FuzzySVM
from fedgrav.features.encoding import Table, infer_columns
from fedgrav.features.scaling import Scaling
from fedgrav.numerics.products import nearest, pairwise
from fedgrav.storage import codec

TRAIN_ROWS, TEST_ROWS = 20_000, 40_000  # SVC is slow once labels are flipped
CLUSTERS = 100  # in each class
LABELS = {"clean": 0.0, "10% flipped": 0.1}


def flipped(train: Labelled, share: float, seed: int) -> Labelled:
    """With `share` of the labels changed to any other class."""
    rng = np.random.default_rng([seed, 1])
    names, classes = np.unique(train.classes, return_inverse=True)
    shift = rng.integers(1, len(names), len(classes)) * (rng.random(len(classes)) < share)
    return Labelled(train.readings, names[(classes + shift) % len(names)])


def fcm(rows: np.ndarray, seed: int, with_kernel: bool = False) -> np.ndarray:
    """The centres of fuzzy c-means with m = 2, or of its form with a Gaussian kernel."""
    centres = np.random.default_rng(seed).permutation(rows)[:CLUSTERS]
    for _ in range(30):
        distances, similarity = pairwise(rows, centres).astype(float), 1.0
        if with_kernel:
            similarity = np.exp(-distances / (2 * rows.var(axis=0).sum()))
            distances = 1 - similarity
        memberships = 1 / (distances + 1e-9)
        pull = (memberships / memberships.sum(axis=1, keepdims=True)) ** 2 * similarity
        centres = pull.T @ rows / pull.sum(axis=0)[:, None]
    return centres


CLUSTERINGS = {
    "FCM": fcm,
    "KFCM": lambda rows, seed: fcm(rows, seed, with_kernel=True),
    "DKFCM": lambda rows, seed: DKFCM(CLUSTERS, random_state=seed).fit(rows).cluster_centers_,
}
METHODS = "SVM", "FCM-SVM", "FCM-FSVM", "KFCM-FSVM", "DKFCM-SVM", "DKFCM-FSVM", "random forest"


def fit(method: str, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
    """The hybrids differ only in the clustering that gives the basis, and in using weights."""
    if method == "SVM":
        return SVC(C=2).fit(rows, labels)
    if method == "random forest":
        return RandomForestClassifier(random_state=seed).fit(rows, labels)
    clustering, machine = method.split("-")
    names, classes = np.unique(labels, return_inverse=True)
    centres = np.vstack([CLUSTERINGS[clustering](rows[labels == name], seed) for name in names])
    memberships = np.ones(len(rows))
    if machine == "FSVM":
        clusters = nearest(rows, CLUSTERINGS[clustering](rows, seed))[0]
        memberships = weights.weights_in(clusters, Sample(rows, classes, memberships))
    return FuzzySVM().fit(rows, labels, memberships, basis=centres)


def by_class(truth: np.ndarray, predicted: np.ndarray) -> list[dict[str, Any]]:
    """Precision, false alarms and misses (formulas 19 to 21), for each class and on average."""
    names = np.unique(truth)
    counts = multilabel_confusion_matrix(truth, predicted.astype(str), labels=names)
    true_no, false_yes, false_no, true_yes = counts.reshape(-1, 4).T
    rates = {
        "precision": true_yes / np.maximum(true_yes + false_yes, 1),
        "false alarms": false_yes / (false_yes + true_no),
        "misses": false_no / (false_no + true_yes),
        "F1": 2 * true_yes / (2 * true_yes + false_yes + false_no),
    }
    table = pd.DataFrame(rates, names)
    table.loc["mean"] = table.mean()
    return table.reset_index(names="class").to_dict("records")


def comparison(data: Path) -> pd.DataFrame:
    """The paper's five methods, its own without weights, and a forest, all on the same rows."""
    records = []
    for seed in SEEDS:
        train, test = split(datasets.wsn_ds(data), seed)
        columns = infer_columns(train.readings)
        vectors = Table(train.readings[:TRAIN_ROWS], columns).encode()
        scaling = Scaling.fit(vectors, columns.width)
        rows = scaling.apply(vectors)
        unseen = scaling.apply(Table(test.readings[:TEST_ROWS], columns).encode())
        for labels, share in LABELS.items():
            classes = flipped(train, share, seed).classes[:TRAIN_ROWS]
            for method in METHODS:
                model, fit_seconds = timed(fit, method, rows, classes, seed)
                predicted, seconds = timed(model.predict, unseen)
                saved = codec.encode(model.machine_) if "-" in method else pickle.dumps(model)
                cost = {
                    "fit, s": fit_seconds,
                    "rows/s": TEST_ROWS / seconds,
                    "kB": len(saved) / 1e3,
                }
                for rates in by_class(test.classes[:TEST_ROWS], predicted):
                    records.append({"labels": labels, "method": method, **rates, **cost})
    return mean_by(records, "labels", "method", "class")


def fuzzy_weights(data: Path) -> pd.DataFrame:
    """All of WSN-DS over 10 gateways for 15 rounds, with the fuzzy weights and with all at 1."""
    records = []
    for seed in SEEDS:
        train, test = split(datasets.wsn_ds(data), seed)
        for labels, share in LABELS.items():
            gateways = deal(flipped(train, share, seed), 10)
            for kind, doubt in {"fuzzy": weights.DOUBT, "equal": 0.0}.items():
                with mock.patch.object(weights, "DOUBT", doubt):
                    fleet, seconds = timed(federate, gateways, 15, seed)
                record = figures(test.classes, fleet.classifier.predict(test.readings))
                records.append({"labels": labels, "weights": kind, **record, "fit, s": seconds})
    return mean_by(records, "labels", "weights")


TABLES = comparison, fuzzy_weights
