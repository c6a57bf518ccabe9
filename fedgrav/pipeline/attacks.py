"""The fleet's classifier in the pipeline: it names incidents, and raises those it is sure of."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgrav.classifier.predictor import Predictor
from fedgrav.detection.online import OnlineDetector
from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.numerics.compiled import Array

BUDGET_SHARE = 1 / 3  # of the false alarms; the anomaly score keeps the rest
STAGES = 6  # of a stream's life
MIN_VOTE = 0.2  # a stream alarms on for a window after an attack, on readings that are normal


class AttackPrediction(NamedTuple):
    """For each row, its class, and whether that is surely an attack."""

    names: Array
    is_sure: Array
    discount: float  # what the anomaly score gives up, so that both keep to one false alarm rate

    def joined_with(self, surprises: Array, alarm: float) -> Array:
        """The surprises of the same rows, of which every known attack now alarms."""
        return np.maximum(surprises - self.discount, np.where(self.is_sure, alarm + 1, 0))


@dataclass
class MarginCalibrator:
    """Asks the classifier about one detector's rows, at a margin set by that detector's history."""

    margin: float = np.inf
    set_for: tuple[int, int] = (0, 0)  # the classifier's version, and the detector's last refit

    def opinion(
        self, predictor: Predictor, detector: OnlineDetector, encoded: Array, rate: float
    ) -> AttackPrediction:
        rate *= BUDGET_SHARE
        if self.set_for != (now := (predictor.classifier.version, detector.fitted_at)):
            reservoir = detector.reservoir
            normal = (
                detector.readings(reservoir[reservoir.is_training]) if reservoir else encoded[:0]
            )
            if detector.profile.window and len(normal) >= STAGES:
                normal = _wandered(normal, len(detector.profile.columns.numeric))
            self.margin, self.set_for = predictor.sure_margin_among(normal, rate), now
        names, _, is_sure = predictor.name(encoded, rate, self.margin)
        return AttackPrediction(
            names, is_sure, -np.log(1 - BUDGET_SHARE) if self.margin < np.inf else 0.0
        )


def _wandered(readings: Array, n_numeric: int) -> Array:
    """A stream's readings, each moved as its level has moved between two stages of its life.

    The classifier sees no time, and would be sure of an attack where a level merely drifts on.
    """
    numbers = readings[:, :n_numeric]
    stages = np.arange(len(numbers)) * STAGES // len(numbers)
    finite = pd.DataFrame(np.where(np.isfinite(numbers), numbers, np.nan))
    levels = finite.groupby(stages).mean().to_numpy()
    moves = np.nan_to_num(levels[:, None] - levels).reshape(STAGES**2, n_numeric)
    return np.c_[numbers + moves[np.arange(len(numbers)) % len(moves)], readings[:, n_numeric:]]


def elected(votes: dict[str, int]) -> str:
    """The attack that an incident's alarmed rows are most often called, or "unknown"."""
    attacks = {name: count for name, count in votes.items() if name != NORMAL}
    best = max(attacks, key=attacks.__getitem__, default=UNKNOWN)
    return best if attacks.get(best, 0) >= MIN_VOTE * sum(votes.values()) else UNKNOWN
