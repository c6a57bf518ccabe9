"""The public data sets, read from one folder, and the splits that every detector gets.

A set's files may lie at any depth in its subfolder, so a download can be unpacked as it is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

DIRTY_SHARE = 0.05
NBAIOT_FILE_ROWS = 10_000  # the whole set is seven million rows
KDD_COLUMNS = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
    num_failed_logins logged_in num_compromised root_shell su_attempted num_root num_file_creations
    num_shells num_access_files num_outbound_cmds is_host_login is_guest_login count srv_count
    serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate diff_srv_rate
    srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
    dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
    label
"""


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


def find(folder: Path, *patterns: str) -> list[Path]:
    """The files under `folder` that match any of `patterns`, in order."""
    paths = sorted(path for pattern in patterns for path in folder.rglob(pattern) if path.is_file())
    if not paths:
        raise FileNotFoundError(f"there is no {' or '.join(patterns)} under {folder}")
    return paths


def _labelled(frame: pd.DataFrame, label: str, drop: list[str]) -> Labelled:
    classes = frame[label].str.rstrip(".").str.lower().replace("benign", "normal")
    return Labelled(frame.drop(columns=[label, *drop]), classes.to_numpy(str))


@cache
def nbaiot_devices(data: Path) -> dict[str, Labelled]:
    return {
        path.parent.name: _nbaiot_device(path.parent)
        for path in find(data / "nbaiot", "benign*.csv*")
    }


def _nbaiot_device(folder: Path) -> Labelled:
    """`mirai_attacks/ack.csv` and `mirai_ack.csv.gz` are both of the class `mirai_ack`."""
    files = {}
    for path in find(folder, "*.csv*"):
        name = re.sub(r"_attacks|_traffic|\..*", "", "_".join(path.relative_to(folder).parts))
        rows = pd.read_csv(path)
        files[name] = rows.sample(min(len(rows), NBAIOT_FILE_ROWS), random_state=0).sort_index()
    if len(files) == 1:
        raise FileNotFoundError(f"{folder} holds no attacks: unpack its .rar files")
    frame = pd.concat(files, keys=sorted(files), names=["class"]).copy().reset_index("class")
    return _labelled(frame.reset_index(drop=True), "class", [])


def nbaiot(data: Path) -> Labelled:
    devices = nbaiot_devices(data).values()
    return Labelled(
        pd.concat([device.readings for device in devices], ignore_index=True),
        np.concatenate([device.classes for device in devices]),
    )


@cache
def unsw_nb15(data: Path) -> Labelled:
    frame = pd.read_csv(find(data / "unsw-nb15", "UNSW_NB15_testing-set.csv*")[0])
    return _labelled(frame, "attack_cat", ["id", "label"])


@cache
def kdd99(data: Path) -> Labelled:
    path = find(data / "kddcup99", "kddcup.data_10_percent*")[0]
    frame = pd.read_csv(path, names=KDD_COLUMNS.split())
    return _labelled(frame.drop_duplicates(ignore_index=True), "label", [])


@cache
def wsn_ds(data: Path) -> Labelled:
    frame = pd.read_csv(find(data / "wsn-ds", "WSN-DS.csv*")[0])
    frame.columns = frame.columns.str.strip().str.replace(" ", "_")
    return _labelled(frame, "Attack_type", ["id", "Time", "who_CH"])


PAPER_SETS = {"N-BaIoT": nbaiot, "UNSW-NB15": unsw_nb15, "KDD 99": kdd99, "WSN-DS": wsn_ds}


def adbench(data: Path) -> Iterator[tuple[str, Labelled]]:
    for path in find(data / "adbench", "*.npz"):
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
