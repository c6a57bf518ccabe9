"""What the tables have in common."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

SEEDS = range(3)
RATE = 0.001  # the false alarms that are asked for
HELD_OUT_SHARE = 0.25  # of the history, from which a peer's threshold comes


def figures(scores: np.ndarray, is_attack: np.ndarray, threshold: float = 0.5) -> dict[str, float]:
    alarms = scores > threshold
    return {
        "AUC": roc_auc_score(is_attack, scores),
        "recall": alarms[is_attack].mean(),
        "false alarms, %": 100 * alarms[~is_attack].mean(),
    }


def mean_by(records: list[dict[str, Any]], *keys: str) -> pd.DataFrame:
    return pd.DataFrame(records).groupby(list(keys), sort=False).mean()


def timed(action: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    """The result of a call, and its processor time."""
    start = time.process_time()
    return action(*arguments), time.process_time() - start


def best_seconds(action: Callable[..., object], *arguments: object, repeats: int = 3) -> float:
    """The least processor time of a few calls, after one that warms up."""
    return min([timed(action, *arguments)[1] for _ in range(repeats + 1)][1:])
