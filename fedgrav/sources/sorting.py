"""Puts the rows of a file in the order of their times, in bounded memory."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgrav.sources.batch import Batch, Floats, StoredBatch, concatenate
from fedgrav.storage import codec

# Fewer rows than this that go back in time are no reason to sort a file.
FEWEST_LATE_ROWS = 20

_LONG_FLOW, _LONG_FLOW_SHARE = 900.0, 0.2  # seconds, and the most of all flows that last longer
_SAMPLE_STEP = 16
_YEAR = 365 * 86_400
_MOST_DEVICES = 100_000  # whose latest times are remembered
_LONGEST_RUN = 1e8  # seconds; smaller times count from the start of a run, and start again


class SortPlan(NamedTuple):
    """`cuts` are the times between parts that fit in memory.

    A time outside `earliest` and `latest` is of a wrong clock, such as one that starts at 1970.
    """

    cuts: Floats
    earliest: float
    latest: float

    def keys(self, batch: Batch) -> Floats:
        """The times, in which a missing or wrong one is replaced by that of the row before."""
        times = pd.Series(batch.times)
        return times.where(times.between(self.earliest, self.latest)).ffill().bfill().to_numpy()


class Survey(NamedTuple):
    """The times that the rows cover, or 0 for none. There is no `plan` if they are in order."""

    earliest: float = 0.0
    latest: float = 0.0
    plan: SortPlan | None = None


def survey(batches: Iterable[Batch], stride: int, part_rows: int) -> Survey:
    """Look at one row in every `stride`, and plan any sort in parts of about `part_rows`.

    Rows are in order if each device's are, so one device may come after another. Flows are logged
    when they end, so they are in order unless many are long overdue.
    """
    latest, samples, n_late, fewest = pd.Series(dtype=float), [np.empty(0)], 0, FEWEST_LATE_ROWS
    for batch in batches:
        assert batch.times is not None
        if batch.are_flows:
            late, latest = _count_late(batch.times, None, latest, _LONG_FLOW)
            fewest += int(_LONG_FLOW_SHARE * len(batch) * stride)
        else:
            late, latest = _count_late(batch.times, batch.devices, latest, 0)
        n_late += late * stride
        samples.append(np.sort(batch.times[np.isfinite(batch.times)])[::_SAMPLE_STEP].copy())
    times = np.sort(np.concatenate(samples))
    found = Survey(*times[[0, -1]].tolist()) if len(times) else Survey()
    if n_late < fewest or np.abs(times).max() < _LONGEST_RUN:
        return found
    low, high = times[len(times) // 10], times[-1 - len(times) // 10]
    margin, step = max(10 * (high - low), _YEAR / 2), max(part_rows // stride // _SAMPLE_STEP, 1)
    return found._replace(plan=SortPlan(np.unique(times[step::step]), low - margin, high + margin))


def in_time_order(batches: Iterable[Batch], plan: SortPlan) -> Iterator[Batch]:
    """The rows by time, through a temporary file."""
    pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)  # each part's offsets and sizes
    with tempfile.TemporaryFile() as file:
        for batch in batches:
            parts = pd.Series(np.searchsorted(plan.cuts, plan.keys(batch)))
            for part, rows in parts.groupby(parts).indices.items():
                piece = codec.encode(StoredBatch.of(batch.take(np.asarray(rows))))
                pieces[int(str(part))].append((file.tell(), file.write(piece)))
            if batch.unread or batch.alerts:
                yield replace(batch.take(slice(0)), unread=batch.unread, alerts=batch.alerts)
        for _, places in sorted(pieces.items()):
            stored = []
            for offset, size in places:
                file.seek(offset)
                stored.append(codec.decode(file.read(size), StoredBatch).batch())
            whole = concatenate(stored)
            yield whole.take(np.argsort(plan.keys(whole), kind="stable"))


def _count_late(
    times: Floats, devices: pd.Categorical | None, latest: pd.Series, slack: float
) -> tuple[int, pd.Series]:
    """How many rows go back over `slack` in their device's time, and each device's latest time."""
    names = pd.Index([*([] if devices is None else devices.categories), ""], dtype=object)
    codes = np.full(len(times), -1) if devices is None else devices.codes
    by_device = pd.Series(times).groupby(codes)
    # It takes two rows to move a device's time on, so that one wrong date makes no others late.
    confirmed = pd.Series(np.minimum(times, by_device.shift().to_numpy())).groupby(codes)
    reached = np.fmax(confirmed.cummax().to_numpy(), latest.reindex(names).to_numpy()[codes])
    newest = pd.Series(reached).groupby(names.to_numpy()[codes]).max()
    latest = pd.concat([latest.drop(newest.index, errors="ignore"), newest])
    return int((times < reached - slack).sum()), latest.iloc[-_MOST_DEVICES:]
