"""The file of `--scores`: a line for each input row, in which text stays text in a spreadsheet."""

from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from fedgrav.features.clock import EARLIEST_DATE
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import VERDICTS
from fedgrav.pipeline.cusum import verdict_cuts
from fedgrav.sources import Batch, Roles
from fedgrav.text import printable

_VERDICTS = pa.array([*VERDICTS.tolist(), "warming up", "training", "unread"])
_WARMING_UP, _TRAINING, _UNREAD = 3, 4, 5
_FORMULA_STARTS = tuple("=+-@")


class ScoreFile:
    def __init__(self, file: BinaryIO, roles: Roles, false_alarm_rate: float) -> None:
        self._file, self._cuts = file, verdict_cuts(false_alarm_rate)
        optional = {"time": roles.time, "device": roles.device, "label": roles.label}
        self._names = [
            name
            for name in ("line", "time", "device", "score", "verdict", "label")
            if optional.get(name, True)
        ]
        file.write(",".join(self._names).encode() + b"\n")

    def write(self, batch: Batch, scores: Array) -> None:
        """`scores` are those of the batch's last rows; any before them were for training."""
        n_taught = len(batch) - len(scores)
        verdicts = np.where(np.isnan(scores), _WARMING_UP, np.searchsorted(self._cuts, scores))
        columns = {
            "line": batch.lines,
            "time": _times(batch.times),
            "device": _text(batch.devices),
            "score": pa.array(np.r_[np.full(n_taught, np.nan), scores.round(8)], from_pandas=True),
            "verdict": _VERDICTS.take(np.r_[np.full(n_taught, _TRAINING), verdicts]),
            "label": _text(batch.labels),
        }
        table = pa.table({name: columns[name] for name in self._names})
        if lines := [row.line for row in batch.unread if row.cause != "empty"]:
            unread = pa.table({"line": lines, "verdict": _VERDICTS.take([_UNREAD] * len(lines))})
            table = pa.concat_tables([table, unread], promote_options="default").sort_by("line")
        csv.write_csv(table, self._file, csv.WriteOptions(include_header=False))
        self._file.flush()


def _times(times: Array | None) -> pa.Array | None:
    if times is None:
        return None
    if not (np.abs(times) >= EARLIEST_DATE).any():
        return pa.array(times, from_pandas=True)
    is_unknown = ~(np.abs(times) < 6e10)
    ticks = np.round(np.where(is_unknown, 0, times) * 1000).astype(np.int64)
    return pa.array(ticks, pa.timestamp("ms"), mask=is_unknown)


def _text(values: pd.Categorical | None) -> pa.Array | None:
    if values is None:
        return None
    words = map(printable, values.categories.tolist())
    safe = pa.array(["'" * word.startswith(_FORMULA_STARTS) + word for word in words], pa.string())
    return safe.take(pa.array(values.codes, mask=values.codes < 0))
