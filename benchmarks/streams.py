"""Streams: ranking and verdicts on recorded faults, false incidents, and speed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Run:
    """One device: a normal history, and the readings that follow it."""

    history: np.ndarray
    test: np.ndarray
    is_fault: np.ndarray

    @classmethod
    def cut(cls, readings: pd.DataFrame, labels: pd.Series, n_fitted: int) -> "Run":
        values = readings.to_numpy(float)
        return cls(values[:n_fitted], values[n_fitted:], labels.to_numpy()[n_fitted:] > 0)


def skab(data: Path) -> Iterator[Run]:
    for path in sorted((data / "skab").glob("*/[0-9]*.csv")):
        frame = pd.read_csv(path, sep=";")
        readings = frame.drop(columns=["datetime", "anomaly", "changepoint"])
        yield Run.cut(readings, frame["anomaly"], 400)


def smd(data: Path) -> Iterator[Run]:
    for path in sorted((data / "smd").glob("*.npz")):
        with np.load(path) as arrays:
            history, test = arrays["train"].astype(float), arrays["test"].astype(float)
            yield Run(history, test, arrays["test_label"] > 0)


def motes(data: Path) -> Iterator[Run]:
    for path in sorted((data / "suthaharan-wsn").glob("*/data.csv")):
        for _, mote in pd.read_csv(path).groupby("mote_id"):
            if mote["label"].any():
                yield Run.cut(mote[["humidity", "temperature"]], mote["label"], 1500)


STREAM_SETS = {"SKAB": skab, "SMD": smd, "motes": motes}
