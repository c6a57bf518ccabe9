"""The public data sets whose rows are in the order of time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import find

MOTE_COLUMNS = ["reading", "mote_id", "humidity", "temperature", "label"]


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
    for path in find(data / "skab", "[0-9]*.csv"):
        frame = pd.read_csv(path, sep=";")
        readings = frame.drop(columns=["datetime", "anomaly", "changepoint"])
        yield Run.cut(readings, frame["anomaly"], 400)


def smd(data: Path) -> Iterator[Run]:
    """A machine is a text file in each of three folders, or one archive of three such arrays."""
    parts = "train", "test", "test_label"
    for path in find(data / "smd", "train/machine-*.txt", "machine-*.npz"):
        if path.suffix == ".txt":
            files = [path.parents[1] / part / path.name for part in parts]
            history, test, labels = (np.loadtxt(file, delimiter=",") for file in files)
        else:
            with np.load(path) as arrays:
                history, test, labels = (arrays[part].astype(float) for part in parts)
        yield Run(history, test, labels > 0)


def motes(data: Path) -> Iterator[Run]:
    """Those with events, from a text file for each mote or a CSV file for each network."""
    for path in find(data / "suthaharan-wsn", "*moteid*.txt", "data.csv"):
        if path.suffix == ".txt":
            frame = pd.read_csv(path, sep=r"\s+", skiprows=1, names=MOTE_COLUMNS)
        else:
            frame = pd.read_csv(path)
        for _, mote in frame.groupby("mote_id"):
            if mote["label"].any():
                yield Run.cut(mote[["humidity", "temperature"]], mote["label"], 1500)


def nab(data: Path) -> Iterator[tuple[Path, np.ndarray]]:
    """Each series' file, and the start and end of its labelled windows in seconds."""
    labelled = json.loads(find(data / "nab", "combined_windows.json")[0].read_text())
    for path in find(data / "nab", *labelled):
        stamps = np.array(labelled[f"{path.parent.name}/{path.name}"], "datetime64[us]")
        yield path, stamps.astype(np.int64).reshape(-1, 2) / 1e6


def iot23(data: Path) -> Path:
    """The Zeek log of capture 34-1."""
    return find(data, "*Capture-34-1/bro/conn.log.labeled", "iot23-34-1.conn.log.labeled")[0]
