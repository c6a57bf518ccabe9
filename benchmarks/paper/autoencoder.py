"""A small autoencoder, fitted to pooled rows or by FedAvg (McMahan et al. 2017)."""

from copy import deepcopy

import numpy as np
from sklearn.neural_network import MLPRegressor

LAYERS = 32, 8, 32
EPOCHS = 30
ROUNDS, LOCAL_EPOCHS = 20, 3


class Autoencoder:
    """Called with rows, it gives their squared errors."""

    def __init__(self, width: int, seed: int) -> None:
        blank = np.zeros((1, width))
        self.network = MLPRegressor(
            hidden_layer_sizes=LAYERS,
            learning_rate_init=0.003,
            random_state=np.random.RandomState(seed),  # a number would repeat each shuffle
        ).partial_fit(blank, blank)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return ((self.network.predict(rows) - rows) ** 2).sum(axis=1)

    @property
    def weights(self) -> list[np.ndarray]:
        return self.network.coefs_ + self.network.intercepts_

    def load(self, weights: list[np.ndarray]) -> None:
        for own, given in zip(self.weights, weights, strict=True):
            own[:] = given

    def train(self, rows: np.ndarray, epochs: int) -> None:
        for _ in range(epochs):
            self.network.partial_fit(rows, rows)


def pooled(rows: np.ndarray, seed: int) -> Autoencoder:
    model = Autoencoder(rows.shape[1], seed)
    model.train(rows, EPOCHS)
    return model


def federated(clients: list[np.ndarray], seed: int) -> Autoencoder:
    """Each client keeps its own optimiser, and its weights count by its rows."""
    shared, sizes = Autoencoder(clients[0].shape[1], seed), [len(rows) for rows in clients]
    models = [deepcopy(shared) for _ in clients]
    for _ in range(ROUNDS):
        for model, rows in zip(models, clients, strict=True):
            model.load(shared.weights)
            model.train(rows, LOCAL_EPOCHS)
        layers = zip(*(model.weights for model in models), strict=True)
        shared.load([np.average(layer, axis=0, weights=sizes) for layer in layers])
    return shared
