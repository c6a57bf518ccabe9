"""Puts the rows of a file in the order of their times, in bounded memory."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fedgrav.sources.batch import Batch, Floats, StoredBatch, concatenate
from fedgrav.storage import codec

# Fewer rows than this that go back in time are a few wrong clocks, which sorting would believe.
FEWEST_LATE_ROWS = 20

_SAMPLES_IN_A_PART = 16
_MOST_DEVICES = 100_000  # whose latest times are remembered
_LONGEST_RUN = 1e8  # seconds; smaller times count from the start of a run, and start again


def find_cuts(batches: Iterable[Batch], part_rows: int) -> Floats | None:
    """The times that cut the rows into parts of about `part_rows`; None if they are in order.

    Rows are in order if each device's are, so one device may come after another.
    """
    latest, samples, n_late, is_dated = pd.Series(dtype=float), [np.empty(0)], 0, False
    step = max(part_rows // _SAMPLES_IN_A_PART, 1)
    for batch in batches:
        assert batch.times is not None
        late, latest = _count_late(batch.times, batch.devices, latest)
        n_late += late
        is_dated |= bool((np.abs(batch.times) > _LONGEST_RUN).any())
        samples.append(np.sort(batch.times)[::step].copy())
    if n_late < FEWEST_LATE_ROWS or not is_dated:
        return None
    return np.unique(np.sort(np.concatenate(samples))[_SAMPLES_IN_A_PART::_SAMPLES_IN_A_PART])


def in_time_order(batches: Iterable[Batch], cuts: Floats) -> Iterator[Batch]:
    """The rows by time, through a temporary file. One with no time stays after the one before."""
    pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)  # each part's offsets and sizes
    with tempfile.TemporaryFile() as file:
        for batch in batches:
            parts = pd.Series(np.searchsorted(cuts, _sort_keys(batch)))
            for part, rows in parts.groupby(parts).indices.items():
                piece = codec.encode(StoredBatch.of(batch.take(np.asarray(rows))))
                pieces[int(str(part))].append((file.tell(), file.write(piece)))
            if batch.unread:
                yield replace(batch.take(slice(0)), unread=batch.unread)
        for _, places in sorted(pieces.items()):
            stored = []
            for offset, size in places:
                file.seek(offset)
                stored.append(codec.decode(file.read(size), StoredBatch).batch())
            whole = concatenate(stored)
            yield whole.take(np.argsort(_sort_keys(whole), kind="stable"))


def _sort_keys(batch: Batch) -> Floats:
    return pd.Series(batch.times).ffill().bfill().to_numpy(np.float64)


def _count_late(
    times: Floats, devices: pd.Categorical | None, latest: pd.Series
) -> tuple[int, pd.Series]:
    """How many rows go back in their device's time, and each device's latest time."""
    names = pd.Index([*([] if devices is None else devices.categories), ""], dtype=object)
    codes = np.full(len(times), -1) if devices is None else devices.codes
    by_device = pd.Series(times).groupby(codes)
    # It takes two rows to move a device's time on, so that one wrong date makes no others late.
    confirmed = pd.Series(np.minimum(times, by_device.shift().to_numpy())).groupby(codes)
    reached = np.fmax(confirmed.cummax().to_numpy(), latest.reindex(names).to_numpy()[codes])
    newest = pd.Series(reached).groupby(names.to_numpy()[codes]).max()
    latest = pd.concat([latest.drop(newest.index, errors="ignore"), newest])
    return int((times < reached).sum()), latest.iloc[-_MOST_DEVICES:]
