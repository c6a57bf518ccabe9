"""The usual federated baseline: a small autoencoder, trained by FedAvg (McMahan et al. 2017)."""

from collections.abc import Collection, Mapping
from copy import deepcopy

import numpy as np
from sklearn.neural_network import MLPRegressor

from fedgrav.numerics.compiled import Array

LAYERS = 32, 8, 32
LEARNING_RATE = 0.003
LOCAL_EPOCHS = 3
HELD_OUT_SHARE = 0.25  # of each gateway's rows, from which the threshold comes


class FedAvgAutoencoder:
    """For each gateway's standardised rows. Each keeps its own optimiser, Adam."""

    def __init__(self, gateways: Mapping[str, Array], seed: int) -> None:
        cuts = {
            name: np.split(rows, [int(HELD_OUT_SHARE * len(rows))])
            for name, rows in gateways.items()
            if len(rows)
        }
        self._rows = {name: rest for name, (_, rest) in cuts.items()}
        self.held_out = np.vstack([held_out for held_out, _ in cuts.values()])
        blank = np.zeros((1, self.held_out.shape[1]))
        self._network = MLPRegressor(
            hidden_layer_sizes=LAYERS,
            learning_rate_init=LEARNING_RATE,
            random_state=np.random.RandomState(seed),  # a number would repeat each shuffle
        )
        _train(self._network, blank, 1)  # which makes the weights
        self._local = {name: deepcopy(self._network) for name in self._rows}

    @property
    def n_weights(self) -> int:
        return sum(layer.size for layer in _weights(self._network))

    def train(self, participants: Collection[str] | None = None) -> int:
        """One round, with these gateways or all. Gives how many of them had rows."""
        names = [name for name in self._rows if participants is None or name in participants]
        for name in names:
            for own, shared in zip(
                _weights(self._local[name]), _weights(self._network), strict=True
            ):
                own[:] = shared
            _train(self._local[name], self._rows[name], LOCAL_EPOCHS)
        sizes = [len(self._rows[name]) for name in names]
        trained = (_weights(self._local[name]) for name in names)
        for shared, *layers in zip(_weights(self._network), *trained, strict=True) if names else ():
            shared[:] = np.average(layers, axis=0, weights=sizes)
        return len(names)

    def errors(self, rows: Array) -> Array:
        """Each row's squared error of reconstruction."""
        errors: Array = ((self._network.predict(rows).reshape(rows.shape) - rows) ** 2).sum(axis=1)
        return errors


def _weights(network: MLPRegressor) -> list[Array]:
    return [*network.coefs_, *network.intercepts_]


def _train(network: MLPRegressor, rows: Array, epochs: int) -> None:
    for _ in range(epochs):
        network.partial_fit(rows, rows if rows.shape[1] > 1 else rows.ravel())
