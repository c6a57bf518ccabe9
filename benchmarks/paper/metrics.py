"""The paper's measures of a detector's scores."""

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve

from benchmarks.measures import figures

BURST_ROWS = 100


def quality(scores: np.ndarray, is_attack: np.ndarray, threshold: float = 0.5) -> dict[str, float]:
    """The best F1 is over all thresholds, so it takes the test labels to find."""
    alarms = scores > threshold
    precision, recall, _ = precision_recall_curve(is_attack, scores)
    return figures(scores, is_attack, threshold) | {
        "F1": 2 * (alarms & is_attack).sum() / (alarms.sum() + is_attack.sum()),
        "best F1": np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12)),
    }


def bursts(classes: np.ndarray, is_ordered: bool) -> list[np.ndarray]:
    """The rows of each attack: a run of one class, or a hundred where there is no order."""
    frame = pd.DataFrame({"class": classes})
    if is_ordered:
        frame["burst"] = (frame["class"] != frame["class"].shift()).cumsum()
    else:
        frame["burst"] = frame.groupby("class").cumcount() // BURST_ROWS
    groups = frame.groupby(["class", "burst"]).indices
    return [rows for (name, _), rows in groups.items() if name != "normal"]


def delay(alarms: np.ndarray, attacks: list[np.ndarray]) -> float:
    """The mean rows of an attack that pass before its first alarm: all of them, if it has none."""
    return np.mean([np.append(alarms[rows], True).argmax() for rows in attacks])
