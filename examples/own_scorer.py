"""Put a scorer of your own beside the built-in ones: here, the distance to the nearest rows."""

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import KDTree

from fedgrav import Detector


class Neighbours:
    """A Scorer has these two methods. Its rows are scaled and finite, and higher is worse.

    Scores may have any scale, since the detector calibrates them on rows that it held out.
    """

    def fit(self, X: NDArray[np.floating]) -> None:
        self.tree = KDTree(X)

    def anomaly_score(self, X: NDArray[np.floating]) -> NDArray[np.floating]:
        distances, _ = self.tree.query(X, k=2)
        return distances.mean(axis=1)


def positions(n_rows: int, turn: float, seed: int) -> NDArray[np.floating]:
    """Where a cutter is on its spiral track, or `turn` of the way to the next groove."""
    rng = np.random.default_rng(seed)
    turns = np.sqrt(rng.uniform(1, 20**2, n_rows))
    points = (turns + turn) * np.exp(2j * np.pi * turns)
    return np.c_[points.real, points.imag] / 100 + rng.normal(0, 1e-4, (n_rows, 2))


history = positions(20_000, turn=0, seed=0)
on_track, off_track = positions(5000, turn=0, seed=1), positions(500, turn=0.5, seed=2)
for name, scorers in ("built in", []), ("with neighbours", [Neighbours()]):
    detector = Detector(random_state=0, scorers=scorers).fit(history)
    caught, false = (np.mean(detector.predict(rows) == -1) for rows in (off_track, on_track))
    print(f"{name}: catches {caught:.0%} of the slips, with {false:.2%} false alarms")
