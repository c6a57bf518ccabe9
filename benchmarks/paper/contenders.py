"""fedgrav and the paper's five peers, on the same history and test rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.datasets import Split
from benchmarks.fleet import SKEWED, experiment
from benchmarks.measures import HELD_OUT_SHARE, RATE
from fedgrav import Detector, simulate
from fedgrav.simulation.autoencoder import FedAvgAutoencoder

ROUNDS, POOLED_ROUNDS = 20, 10
PEERS = {"k-means": peers.k_means, "isolation forest": peers.forest, "LOF": peers.lof}
NAMES = {
    "pooled": "fedgrav, pooled",
    "alone": "fedgrav, each alone",
    "federated": "fedgrav, federated",
    "autoencoder": "autoencoder, FedAvg",
}


class Outcome(NamedTuple):
    """One model's scores of the test rows."""

    detector: str
    scores: np.ndarray
    threshold: float = 0.5


def in_a_fleet(split: Split, seed: int) -> Iterator[Outcome]:
    """Those of ten skewed gateways."""
    fleet = experiment(split, seed, **SKEWED, rounds=ROUNDS, baseline="autoencoder")
    for detector, name in NAMES.items():
        yield from (Outcome(name, scores) for scores in fleet.scores(detector).values())


def central(split: Split, seed: int) -> Iterator[Outcome]:
    """Those of the peers that get all rows. Each threshold is from rows that were held out."""
    history, test = peers.standardised(split.history, split.test)
    held_out, rest = np.split(history, [int(HELD_OUT_SHARE * len(history))])
    for name, fit in PEERS.items():
        score = fit(rest, seed)
        yield Outcome(name, score(test), np.quantile(score(held_out), 1 - RATE))
    whole = experiment(split, seed, nodes=1, rounds=POOLED_ROUNDS, baseline="autoencoder")
    yield Outcome("autoencoder", *whole.scores("autoencoder").values())


def jobs(split: Split) -> dict[str, Callable[[], Callable[[], object]]]:
    """For timing: each fits and scores all the test rows, and gives a call that scores one."""
    history, test = peers.standardised(split.history, split.test)
    gateways = simulate(split.history, rounds=1, random_state=0, **SKEWED).histories
    standardised = {name: peers.standardised(split.history, X)[1] for name, X in gateways.items()}

    def ours(fit: Callable[[], list[Detector]]) -> Callable[[], object]:
        for detector in (detectors := fit()):
            detector.anomaly_score(split.test)
        return partial(detectors[0].score_one, split.test.iloc[0].to_dict())

    def theirs(fit: Callable[[np.ndarray, int], peers.Scorer]) -> Callable[[], object]:
        (score := fit(history, 0))(test)
        return partial(score, test[:1])

    def federated(gateways: dict[str, pd.DataFrame]) -> list[Detector]:
        return list(simulate(gateways, rounds=ROUNDS, random_state=0).detectors.values())

    def fedavg(_: np.ndarray, seed: int) -> peers.Scorer:
        autoencoder = FedAvgAutoencoder(standardised, seed)
        for _ in range(ROUNDS):
            autoencoder.train()
        return autoencoder.errors

    return {
        NAMES["pooled"]: partial(ours, lambda: [Detector(random_state=0).fit(split.history)]),
        NAMES["federated"]: partial(ours, partial(federated, gateways)),
        NAMES["autoencoder"]: partial(theirs, fedavg),
    } | {name: partial(theirs, fit) for name, fit in PEERS.items()}
