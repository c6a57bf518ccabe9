"""fedgrav and the paper's five peers, each fitted to the same ten clients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.paper import autoencoder
from benchmarks.rows import HELD_OUT_SHARE, RATE
from fedgrav import Detector, simulate
from fedgrav.numerics.levels import fewest_rows

ROUNDS = 5
NUMBER_BYTES = 4

Clients = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Outcome:
    """What came of fitting to the clients and scoring the test rows."""

    scores: list[np.ndarray]  # of each model: one, or one for each client
    threshold: float
    score_one: Callable[[], object]  # scores the first test row
    bytes_sent: float  # by the mean client, in all


def _of_detectors(detectors: list[Detector], test: pd.DataFrame, bytes_sent: float) -> Outcome:
    score_one = partial(detectors[0].score_one, test.iloc[0].to_dict())
    return Outcome([each.anomaly_score(test) for each in detectors], 0.5, score_one, bytes_sent)


def _raw_bytes(clients: Clients) -> float:
    return NUMBER_BYTES * np.mean([rows.size for rows in clients.values()])


def pooled(clients: Clients, test: pd.DataFrame, seed: int) -> Outcome:
    history = pd.concat(clients.values()).sample(frac=1, random_state=seed)
    detector = Detector(RATE, random_state=seed).fit(history)
    return _of_detectors([detector], test, _raw_bytes(clients))


def alone(clients: Clients, test: pd.DataFrame, seed: int) -> Outcome:
    histories = [rows for rows in clients.values() if len(rows) >= fewest_rows(RATE)]
    return _of_detectors([Detector(RATE, random_state=seed).fit(X) for X in histories], test, 0)


def federated(clients: Clients, test: pd.DataFrame, seed: int) -> Outcome:
    """Its bytes are an upper bound: each round is counted as that client's largest."""
    fleet = simulate(clients, rounds=ROUNDS, random_state=seed, false_alarm_rate=RATE)
    sent = ROUNDS * np.mean(list(fleet.results.bytes_up.values()))
    return _of_detectors(list(fleet.detectors.values()), test, sent)


def _prepared(
    clients: Clients, test: pd.DataFrame
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Standardised: what each client fits to, the rows held out for a threshold, and the test."""
    history, tested = peers.standardised(pd.concat(clients.values()), test)
    parts = np.split(history, np.cumsum([len(rows) for rows in clients.values()])[:-1])
    cuts = [np.split(rows, [int(HELD_OUT_SHARE * len(rows))]) for rows in parts if len(rows)]
    return [rest for _, rest in cuts], np.vstack([held_out for held_out, _ in cuts]), tested


def _of_scorer(score: peers.Scorer, held_out: np.ndarray, test: np.ndarray, sent: float) -> Outcome:
    threshold = np.quantile(score(held_out), 1 - RATE)
    return Outcome([score(test)], threshold, partial(score, test[:1]), sent)


def _central(
    fit: Callable[[np.ndarray, int], peers.Scorer], clients: Clients, test: pd.DataFrame, seed: int
) -> Outcome:
    parts, held_out, tested = _prepared(clients, test)
    return _of_scorer(fit(np.vstack(parts), seed), held_out, tested, _raw_bytes(clients))


def fedavg(clients: Clients, test: pd.DataFrame, seed: int) -> Outcome:
    """It is given the pooled scaling and threshold for nothing."""
    parts, held_out, tested = _prepared(clients, test)
    model = autoencoder.federated(parts, seed)
    sent = autoencoder.ROUNDS * NUMBER_BYTES * sum(layer.size for layer in model.weights)
    return _of_scorer(model, held_out, tested, sent)


CONTENDERS = {
    "fedgrav, pooled": pooled,
    "fedgrav, each alone": alone,
    "fedgrav, federated": federated,
    "k-means": partial(_central, peers.k_means),
    "isolation forest": partial(_central, peers.forest),
    "LOF": partial(_central, peers.lof),
    "autoencoder": partial(_central, autoencoder.pooled),
    "autoencoder, FedAvg": fedavg,
}
