"""The commands as whole processes, start-up included. It needs no data."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.incidents import healthy_rows
from tests.rig import FEDGRAV, Gateway, on_cores

DETECT = [*FEDGRAV, "detect"]
FOREST = [
    sys.executable,
    "-c",
    "import sys, pandas; from sklearn.ensemble import IsolationForest;"
    "X = pandas.read_csv(sys.argv[1]).select_dtypes('number');"
    "IsolationForest().fit(X).score_samples(X)",
]
# Rows, columns and devices.
LARGE_FILES = (1_000_000, 8, 1), (1_000_000, 8, 20), (200_000, 40, 1), (20_000, 500, 1)
TENFOLD = (
    *((400_000, 8, 1), (4_000_000, 8, 1)),
    *((20_000, 50, 1), (20_000, 500, 1)),
    *((100_000, 8, 20), (1_000_000, 8, 200)),
)

# A child's peak memory starts at its parent's, hence this small go-between.
_METER = """
import resource, subprocess, sys, time
start = time.monotonic()
subprocess.check_output(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost(*command: str | Path) -> Cost:
    printed = subprocess.check_output([sys.executable, "-c", _METER, *command])
    return Cost(*map(float, printed.split()))


def _plant(folder: str, n_rows: int, n_columns: int, n_devices: int = 1) -> Path:
    """A CSV of healthy devices that report each second."""
    each, path = n_rows // n_devices, Path(folder, "readings.csv")
    times = pd.date_range("2026-01-01", periods=each, freq="s", unit="s")
    frames = [
        healthy_rows(each, n_columns, 0.8, 1, seed)
        .round(3)
        .assign(time=times, device=f"pump-{seed}")
        for seed in range(n_devices)
    ]
    table = pd.concat(frames).sort_index(kind="stable")
    csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path)
    return path


def _compile(folder: str) -> None:
    cost(*DETECT, _plant(folder, 10_000, 3))


def start_up(data: Path) -> pd.DataFrame:
    """The best of three, with kernels compiled. The gateway is timed until it takes readings."""
    with TemporaryDirectory() as folder:
        _compile(folder)
        tiny = _plant(folder, 1_000, 3)
        runs = {
            "--help": lambda: cost(*FEDGRAV, "--help"),
            "detect, 1,000 rows": lambda: cost(*DETECT, tiny),
            "pandas and forest, 1,000 rows": lambda: cost(*FOREST, tiny),
            "gateway": lambda: _gateway_start(Path(folder)),
        }
        costs = {name: min(run() for _ in range(3)) for name, run in runs.items()}
    return pd.DataFrame(costs.values(), list(costs)).set_axis(["s", "CPU s", "MB"], axis=1)


def _gateway_start(folder: Path) -> Cost:
    start = time.monotonic()
    with Gateway(folder) as gateway:
        return Cost(time.monotonic() - start, gateway.cpu_seconds, gateway.megabytes("VmHWM"))


def scaling(data: Path) -> pd.DataFrame:
    """`detect` on one core at ten times the rows, the columns and the devices."""
    table = {}
    with TemporaryDirectory() as folder:
        _compile(folder)
        for shape in TENFOLD:
            used = cost(*on_cores(1), *DETECT, _plant(folder, *shape))
            table[shape] = {"CPU s": used.cpu_seconds, "MB": used.megabytes}
    return pd.DataFrame(table).T.rename_axis(["rows", "columns", "devices"])


def large(data: Path) -> pd.DataFrame:
    """The same pair on large files, in CPU seconds on one core, with their peak memory."""
    table = {}
    with TemporaryDirectory() as folder:
        _compile(folder)
        for shape in LARGE_FILES:
            path = _plant(folder, *shape)
            ours, peer = (cost(*on_cores(1), *command, path) for command in (DETECT, FOREST))
            table[shape] = {
                "detect, s": ours.cpu_seconds,
                "detect, MB": ours.megabytes,
                "forest, s": peer.cpu_seconds,
                "forest, MB": peer.megabytes,
                "ratio": peer.cpu_seconds / ours.cpu_seconds,
            }
    return pd.DataFrame(table).T.rename_axis(["rows", "columns", "devices"])


TABLES = start_up, large, scaling
