"""Several files, or folders of them, as one source in the order of time."""

import heapq
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fedgrav.sources import zeek
from fedgrav.sources.batch import Alert, Batch, Floats, concatenate
from fedgrav.sources.files import STANDARD_INPUT, FileSource, cells_of, open_source
from fedgrav.sources.flows import SourceActivity
from fedgrav.sources.gateways import files_in
from fedgrav.sources.problems import Problems
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.roles import Roles
from fedgrav.sources.server_names import Named, ServerNames
from fedgrav.text import counted, listed, printable


def open_sources(
    paths: Sequence[str | os.PathLike[str]],
    overrides: Overrides | None = None,
    like: Roles | None = None,
) -> "Input":
    """As `open_source`, for any number of files and folders."""
    if len(paths) == 1 and not Path(paths[0]).is_dir():
        return open_source(paths[0], overrides, like)
    if STANDARD_INPUT in paths:
        raise ValueError("standard input cannot be read together with files")
    return JoinedSource(list(map(Path, paths)), overrides or Overrides(), like)


class _Part(NamedTuple):
    """A file with rows. Its `source` stays open if to open it again would be slow."""

    earliest: float
    latest: float
    path: Path
    size: int
    source: FileSource | None


@dataclass
class _Reading:
    """A file that is being read, with the `rows` that wait and their times, which never fall."""

    part: _Part
    source: FileSource
    batches: Iterator[Batch]
    rows: Batch | None = None
    times: Floats | None = None


class JoinedSource:
    """Has the members of a `FileSource`. Files with no times come one after another.

    Rows are numbered afresh, and a flow that has no id gets its file's name and its line as one.
    Of Zeek's logs, those of connections are read, and those of DNS and TLS name their servers.
    """

    def __init__(self, paths: list[Path], overrides: Overrides, like: Roles | None) -> None:
        self.name = listed([str(path) for path in paths], 2)
        self.problems, self.roles, self.bytes_read = Problems(), Roles(), 0
        self._overrides, self._like = overrides, like
        self._notes: list[str] = []
        self._parts: list[_Part] = []
        self._open: list[_Reading] = []
        self._alerts: list[Alert] = []
        try:
            for path in self._choose(paths):
                self._look_at(path)
        except Exception:
            self.close()
            raise
        if not self._parts:
            raise ValueError(self._notes[-1] if self._notes else f"{self.name}: it holds no rows")
        self._parts.sort(key=lambda part: part.earliest)
        self.size: int | None = sum(part.size for part in self._parts)
        self.span: float | None = max(one.latest for one in self._parts) - self._parts[0].earliest
        self._notes.insert(0, f"read as one: {counted(len(self._parts), 'file')}")

    def describe(self) -> list[str]:
        return self.roles.describe() + list(dict.fromkeys(self._notes))

    def __iter__(self) -> Iterator[Batch]:
        waiting, activity, n_rows = self._parts[::-1], SourceActivity(), 0
        names = ServerNames(heapq.merge(*map(self._names_in, self._name_logs)))
        batch = concatenate([])
        while waiting or self._open:
            self._open = [one for one in self._open if self._refill(one)]
            ends = [one.times[-1] for one in self._open if one.times is not None]
            horizon = min(ends, default=np.inf)
            if waiting and (not ends or waiting[-1].earliest < horizon):
                part = waiting.pop()
                source = part.source or self._source(part.path)
                source.count_activity_in(activity)
                self._open.append(_Reading(part, source, iter(source)))
            elif ends:
                batch = self._rows_until(horizon, n_rows)
                if batch.flows is not None and batch.times is not None:
                    batch = replace(batch, flows=names.fill(batch.flows, batch.times))
                n_rows += len(batch)
                yield batch
        if self._alerts:
            yield replace(batch.take(slice(0)), alerts=self._alerts)

    def close(self) -> None:
        for source in *(one.source for one in self._parts), *(one.source for one in self._open):
            if source:
                source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _choose(self, paths: list[Path]) -> list[Path]:
        """The files that hold rows, each once."""
        found = [one for path in paths for one in (files_in(path) if path.is_dir() else [path])]
        files = list({file.resolve(): file for file in found}.values())
        if not any(zeek.log_name(file) == zeek.FLOWS for file in files):
            self._name_logs: list[list[Path]] = []
            return files
        self._name_logs = [[f for f in files if zeek.log_name(f) == name] for name in zeek.NAMES]
        if n_logs := sum(map(len, self._name_logs)):
            self._notes.append(f"server names come from {counted(n_logs, 'log')} of DNS and TLS")
        given = [path for path in paths if not zeek.log_name(path)]
        return [file for file in files if zeek.log_name(file) == zeek.FLOWS or file in given]

    def _source(self, path: Path) -> FileSource:
        like = self.roles if self._parts else self._like
        return FileSource(str(path), self._overrides, like, is_alone=False)

    def _look_at(self, path: Path) -> None:
        """Find a file's times. One that cannot be read costs the others nothing."""
        try:
            source = self._source(path)
        except ValueError as error:
            self._notes.append(f"not read: {error}")
            return
        if not source.roles.readings:
            self._alerts += (alert for batch in source for alert in batch.alerts)
            self._end(source)
            return
        survey, is_slow = source.survey, source.is_converted
        size, first = source.size or 0, source.roles if not self._parts else self.roles
        self._parts.append(_Part(*survey[:2], path, size, source if is_slow else None))
        if not is_slow:
            source.close()
        if (source.roles.is_flow_log, source.roles.timed) != (first.is_flow_log, first.timed):
            other = printable(str(self._parts[0].path))
            raise ValueError(f"{source.name}: its rows are of another kind than those of {other}")
        self.roles = first
        self.roles.readings |= source.roles.readings

    def _refill(self, file: _Reading) -> bool:
        """See that some of its rows wait, and say whether there were any left."""
        while file.rows is None or not len(file.rows):
            if (batch := next(file.batches, None)) is None:
                self.bytes_read += file.part.size
                self._end(file.source)
                return False
            self._alerts += batch.alerts
            if batch.flows is not None:
                places = f"{file.part.path.name}:" + pd.Series(batch.lines).astype("str")
                ids = batch.flows["id"].astype("str")
                batch = replace(batch, flows=batch.flows.assign(id=ids.where(ids != "", places)))
            times = pd.Series(np.zeros(len(batch)) if batch.times is None else batch.times)
            # It takes two rows to move the time on, so that one wrong date holds up no others.
            times = times.clip(upper=times.shift(-1)).cummax().ffill().fillna(file.part.earliest)
            file.rows, file.times = batch.take(slice(None)), np.asarray(times, np.float64)
        return True

    def _rows_until(self, horizon: float, n_before: int) -> Batch:
        """The rows that wait and are no later than this, with the alerts among them."""
        parts, times = [], []
        for file in self._open:
            assert file.rows is not None and file.times is not None
            if n_due := int(np.searchsorted(file.times, horizon, "right")):
                parts.append(file.rows.take(slice(n_due)))
                times.append(file.times[:n_due])
                file.rows, file.times = file.rows.take(slice(n_due, None)), file.times[n_due:]
        order = np.argsort(whole := np.concatenate(times), kind="stable")
        batch = parts[0] if len(parts) == 1 else concatenate(parts).take(order)
        due = sorted((one for one in self._alerts if one.time <= horizon), key=lambda one: one.time)
        self._alerts = [one for one in self._alerts if one.time > horizon]
        places = n_before + np.searchsorted(whole[order], [one.time for one in due])
        alerts = [one._replace(line=line) for one, line in zip(due, places.tolist(), strict=True)]
        return replace(batch, lines=n_before + 1 + np.arange(len(batch)), alerts=alerts)

    def _end(self, source: FileSource) -> None:
        self.problems.absorb(source.problems, Path(source.name).name)
        self._notes += (f"{source.name}: {note}" for note in source.notes)

    def _names_in(self, logs: list[Path]) -> Iterator[Named]:
        """From logs of one kind, in the order of their first rows."""

        def names_of(log: Path) -> Iterator[Named]:
            try:
                yield from (name for cells in cells_of(log) for name in zeek.names_in(cells))
            except ValueError as error:
                self._notes.append(f"not read: {printable(str(log))}: {error}")

        firsts = [(first.since, log) for log in logs if (first := next(names_of(log), None))]
        return (name for _, log in sorted(firsts) for name in names_of(log))


Input = FileSource | JoinedSource
