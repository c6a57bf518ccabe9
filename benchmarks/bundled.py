"""Small labelled tables that come with River and scikit-learn. Never tune on these."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from river import datasets
from sklearn.datasets import load_breast_cancer

Classified = tuple[pd.DataFrame, np.ndarray]  # readings, and each row's class


def sets() -> dict[str, Classified]:
    return {
        "bananas": _of_river(datasets.Bananas()),
        "image segments": _of_river(datasets.ImageSegments()),
        "phishing": _of_river(datasets.Phishing()),
        "solar flares": _of_river(datasets.SolarFlare(), lambda counts: any(counts.values())),
        "yeast": _of_river(datasets.Yeast(), lambda labels: labels["Class1"]),
        "WDBC": load_breast_cancer(as_frame=True, return_X_y=True),
    }


def _of_river(rows: Iterable[tuple[dict, Any]], class_of: Callable = str) -> Classified:
    readings, targets = zip(*rows, strict=True)
    return pd.DataFrame(readings), np.array(list(map(class_of, targets)))
