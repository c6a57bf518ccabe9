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
    """One device: a history, and the readings that follow it. Any times are their index."""

    history: pd.DataFrame
    test: pd.DataFrame
    is_fault: np.ndarray

    @classmethod
    def cut(cls, readings: pd.DataFrame, labels: pd.Series, n_fitted: int) -> "Run":
        rows = readings.astype(float).iloc
        return cls(rows[:n_fitted], rows[n_fitted:], labels.to_numpy()[n_fitted:] > 0)


def skab(data: Path) -> Iterator[Run]:
    for path in find(data / "skab", "[0-9]*.csv"):
        frame = pd.read_csv(path, sep=";", index_col="datetime", parse_dates=True)
        yield Run.cut(frame.drop(columns=["anomaly", "changepoint"]), frame["anomaly"], 400)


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
        yield Run(pd.DataFrame(history), pd.DataFrame(test), labels > 0)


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


def wsd(data: Path) -> Iterator[Run]:
    """Each series that has a fault in its second half, with its first half for the history."""
    for path in find(data / "wsd", "*.csv*"):
        frame = pd.read_csv(path)
        frame.index = pd.to_datetime(frame["timestamp"], unit="s")
        run = Run.cut(frame[["value"]], frame["label"], len(frame) // 2)
        if run.is_fault.any():
            yield run


def batadal(data: Path) -> tuple[Path, Path, Run]:
    """The files of the normal year and of the half year with attacks, and the run that they make.

    The second file's own labels are partial, so the attacks' times come from `attacks04.csv`.
    """
    paths = [find(data / "batadal", f"BATADAL_dataset{n}.csv*")[0] for n in ("03", "04")]
    options = {"index_col": "DATETIME", "parse_dates": True, "date_format": "%d/%m/%y %H"}
    history, test = (
        pd.read_csv(path, skipinitialspace=True, **options).drop(columns="ATT_FLAG")
        for path in paths
    )
    attacks = pd.read_csv(find(data / "batadal", "attacks04.csv")[0]).to_numpy("datetime64[s]")
    times = test.index.to_numpy()[:, None]
    is_attack = ((times >= attacks[:, 0]) & (times <= attacks[:, 1])).any(axis=1)
    return paths[0], paths[1], Run(history, test, is_attack)


def everyday(data: Path) -> list[Path]:
    """Files with no labels, of sites that are presumed healthy."""
    return find(data / "everyday", "*.csv*", "*.txt*")


def nab(data: Path) -> Iterator[tuple[Path, np.ndarray]]:
    """Each series' file, and the start and end of its labelled windows in seconds."""
    labelled = json.loads(find(data / "nab", "combined_windows.json")[0].read_text())
    for path in find(data / "nab", *labelled):
        stamps = np.array(labelled[f"{path.parent.name}/{path.name}"], "datetime64[us]")
        yield path, stamps.astype(np.int64).reshape(-1, 2) / 1e6


def iot23(data: Path) -> Path:
    """The Zeek log of capture 34-1."""
    return find(data, "*Capture-34-1/bro/conn.log.labeled", "iot23-34-1.conn.log.labeled")[0]
