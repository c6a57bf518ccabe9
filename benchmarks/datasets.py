"""The public data sets, read from one folder, and the splits that every detector gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

DIRTY_SHARE = 0.05


@dataclass(frozen=True)
class Labelled:
    """Readings, and each row's class: "normal" or the name of an attack."""

    readings: pd.DataFrame
    classes: np.ndarray


@dataclass(frozen=True)
class Split:
    history: pd.DataFrame
    test: pd.DataFrame
    is_attack: np.ndarray
    spare_attacks: pd.DataFrame  # in neither the history nor the test


def _labelled(frame: pd.DataFrame, label: str, drop: list[str]) -> Labelled:
    classes = frame[label].str.rstrip(".").str.lower().replace("benign", "normal")
    return Labelled(frame.drop(columns=[label, *drop]), classes.to_numpy(str))


@cache
def nbaiot_devices(data: Path) -> dict[str, Labelled]:
    devices = {}
    for folder in sorted(path for path in (data / "nbaiot").iterdir() if path.is_dir()):
        files = {path.name.split(".")[0]: pd.read_csv(path) for path in sorted(folder.iterdir())}
        frame = pd.concat(files, names=["class"]).copy().reset_index("class")
        devices[folder.name] = _labelled(frame.reset_index(drop=True), "class", [])
    return devices


def nbaiot(data: Path) -> Labelled:
    devices = nbaiot_devices(data).values()
    return Labelled(
        pd.concat([device.readings for device in devices], ignore_index=True),
        np.concatenate([device.classes for device in devices]),
    )


@cache
def unsw_nb15(data: Path) -> Labelled:
    frame = pd.read_csv(data / "unsw-nb15/UNSW_NB15_testing-set.csv.gz")
    return _labelled(frame, "attack_cat", ["id", "label"])


@cache
def kdd99(data: Path) -> Labelled:
    names = (data / "kddcup99/columns.txt").read_text().split()
    frame = pd.read_csv(data / "kddcup99/kddcup.data_10_percent.gz", names=names)
    return _labelled(frame.drop_duplicates(ignore_index=True), names[-1], [])


@cache
def wsn_ds(data: Path) -> Labelled:
    frame = pd.read_csv(data / "wsn-ds/WSN-DS.csv.gz")
    return _labelled(frame, "Attack_type", ["id", "Time", "who_CH"])


PAPER_SETS = {"N-BaIoT": nbaiot, "UNSW-NB15": unsw_nb15, "KDD 99": kdd99, "WSN-DS": wsn_ds}


def adbench(data: Path) -> Iterator[tuple[str, Labelled]]:
    for path in sorted((data / "adbench").glob("*.npz")):
        with np.load(path) as arrays:
            readings, classes = arrays["X"], np.where(arrays["y"], "anomaly", "normal")
        if readings.shape[1] <= 200:
            yield path.stem, Labelled(pd.DataFrame(readings.astype(float)), classes)


def split(
    labelled: Labelled, seed: int, dirty: bool = False, fitted: int = 20_000, tested: int = 6_000
) -> Split:
    """Fit on a random half of the normal rows; test on other normal rows and on attacks."""
    rng = np.random.default_rng(seed)
    normal = rng.permutation(np.flatnonzero(labelled.classes == "normal"))
    attacks = rng.permutation(np.flatnonzero(labelled.classes != "normal"))
    history, unseen = np.split(normal, [min(fitted, len(normal) // 2)])
    if dirty:
        hidden, attacks = np.split(attacks, [int(DIRTY_SHARE * len(history))])
        history = rng.permutation(np.concatenate([history, hidden]))
    test = np.concatenate([unseen[:tested], attacks[:tested]])
    rows = labelled.readings.iloc
    return Split(
        rows[history], rows[test], labelled.classes[test] != "normal", rows[attacks[tested:]]
    )
