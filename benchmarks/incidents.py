"""Incidents: how few are false, and how many faults they catch."""

import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks import recordings
from benchmarks.measures import SEEDS, mean_by
from fedgrav.detection.stream_rules import WARM_UP_ROWS
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.pipeline.incident_json import from_record
from fedgrav.pipeline.incidents import Incident
from fedgrav.sources import Batch, concatenate, open_source
from tests.rig import FEDGRAV

DAY = 86_400
START = 1_800_000_000.0
PATIENCE = 64  # calm rows that end a peer's incident, as they do fedgrav's


def healthy_rows(
    n_rows: int, channels: int, memory: float, cycle: float, seed: int
) -> pd.DataFrame:
    """A row a second: noise of deviation 1, correlated in time and across channels, on a cycle."""
    rng = np.random.default_rng(seed)
    shocks = rng.normal(size=(n_rows, channels))
    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)
    noise[:, 1:] = 0.6 * noise[:, :1] + 0.8 * noise[:, 1:]
    wave = cycle * np.sin(2 * np.pi * (np.arange(n_rows) / DAY + rng.random()))
    return pd.DataFrame(50 + noise + wave[:, None]).add_prefix("sensor_")


def healthy(data: Path) -> pd.DataFrame:
    """False incidents and notices of a healthy device at 1 Hz, over 14 days with learning on."""
    records, rows = [], np.arange(14 * DAY)
    for channels, memory, cycle in [(1, 0.5, 1), (4, 0.9, 2), (4, 0.99, 2), (8, 0.9, 3)]:
        for seed in SEEDS:
            batch = Batch(
                healthy_rows(len(rows), channels, memory, cycle, seed), rows, START + rows
            )
            scores, events = Pipeline(Settings(seed=seed)).feed(batch)
            late = Counter(
                one.first_line >= 2 * DAY for change, one in events if change == "opened"
            )
            records.append(
                {
                    "device": f"{channels} channels, autocorrelation {memory}, cycle {cycle}",
                    "first two days": late[False],
                    "a week, after them": late[True] * 7 / 12,
                    "alarmed rows a day": np.count_nonzero(scores > 0.5) / 14,
                }
            )
    return mean_by(records, "device")


def incidents_of(batch: Batch, seed: int = 0) -> list[Incident]:
    """All that a new pipeline makes of these rows, each as it ended."""
    pipeline = Pipeline(Settings(seed=seed))
    closed = [one for change, one in pipeline.feed(batch).events if change == "closed"]
    if pipeline.refused:
        raise RuntimeError(f"rows were refused: {pipeline.refused}")
    return closed + [one for one in pipeline.incidents() if one.is_open]


def detected(*arguments: str | Path) -> tuple[pd.DataFrame, list[Incident]]:
    """The scores and the incidents that `fedgrav detect` gives."""
    with tempfile.TemporaryDirectory() as folder:
        scores = Path(folder, "scores.csv")
        command = [*FEDGRAV, "detect", *arguments, "--json", "--scores", scores]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return pd.read_csv(scores), [from_record(json.loads(s)) for s in done.stdout.splitlines()]


def spans_of(incidents: Iterable[Incident]) -> np.ndarray:
    return np.array([(one.start, one.end) for one in incidents], float).reshape(-1, 2)


def overlaps(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `spans` (n, 2) meet which of `others` (m, 2), as (n, m)."""
    return (spans[:, :1] <= others[:, 1]) & (spans[:, 1:] >= others[:, 0])


def is_within(times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return overlaps(np.c_[times, times], spans).any(axis=1)


def _spans_of_fedgrav(batch: Batch, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    found = incidents_of(batch, seed)
    for name, chosen in [
        ("fedgrav, anomalies", [one for one in found if one.kind == "anomaly"]),
        ("fedgrav, every kind", found),
    ]:
        yield name, spans_of(chosen)


def _spans_of_river(batch: Batch, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """A row alarms if its score passes the 99.9% quantile of all those before it."""
    from river import anomaly, preprocessing

    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=seed), []
    for row in batch.readings.to_dict("records"):
        scores.append(model.score_one(row))
        model.learn_one(row)
    thresholds = pd.Series(scores).expanding(WARM_UP_ROWS).quantile(0.999).shift()
    alarms = np.flatnonzero(np.array(scores) > thresholds)
    runs = np.split(alarms, np.flatnonzero(np.diff(alarms) > PATIENCE) + 1)
    spans = [batch.times[run[[0, -1]]] for run in runs if len(run)]
    yield "River's half-space trees", np.array(spans).reshape(-1, 2)


def nab(data: Path) -> pd.DataFrame:
    """NAB: labelled windows that an incident overlaps, and incidents that overlap none."""
    records = []
    for path, windows in recordings.nab(data):
        batch = concatenate(list(open_source(path)))
        for seed in SEEDS:
            for name, spans in [*_spans_of_fedgrav(batch, seed), *_spans_of_river(batch, seed)]:
                meets = overlaps(spans, windows)
                records.append(
                    {
                        "detector": name,
                        "windows": len(windows),
                        "caught": meets.any(axis=0).sum(),
                        "false incidents": (~meets.any(axis=1)).sum(),
                        "days": np.ptp(batch.times) / DAY,
                        "days in incidents": np.diff(spans).sum() / DAY,
                    }
                )
    table = pd.DataFrame(records).groupby("detector", sort=False).sum() / len(SEEDS)
    return table.assign(**{"false a day": table["false incidents"] / table["days"]})


TABLES = healthy, nab
