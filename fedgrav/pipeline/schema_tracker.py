"""Which columns a device fills, so that a lasting change is told once and a fickle key never."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import records
from fedgrav.pipeline.rows import BatchView
from fedgrav.sources.limits import MAX_COLUMNS
from fedgrav.storage.codec import stored_as

ROUND = 100  # rows
STEADY = 90  # of which a column must fill this many
WORTH_WATCHING = 30  # values of a column that no detector has


class Changes(NamedTuple):
    """What the round that ended at `position` showed."""

    position: int
    vanished: list[str]
    returned: list[str]
    appeared: list[str]
    unwatched: list[str]
    since: dict[str, tuple[float, int]]  # the time and the line at which each came or went


@stored_as(records.SchemaTrackerRecord)
@dataclass
class SchemaTracker:
    """Counts each column's values in rounds of a fixed number of rows."""

    watched: list[str]
    steady: list[str]  # never yet missed
    missing: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    strangers: dict[str, int] = field(default_factory=dict)  # their values in earlier rounds
    n_rows: int = 0
    since: dict[str, tuple[float, int]] = field(default_factory=dict)

    def follow(self, view: BatchView, rows: Array) -> Iterator[Changes]:
        start = 0
        while start < len(rows):
            if view.is_complete and start >= ROUND and not self.n_rows:
                # After one round in which every row is complete, more of them can tell nothing.
                start += (len(rows) - start - 1) // ROUND * ROUND
            part = rows[start : start + ROUND - self.n_rows]
            start, self.n_rows = start + len(part), self.n_rows + len(part)
            counts = dict(view.counts(part))
            if self.since or not view.is_complete or counts.keys() != set(self.steady):
                self._date(view, part, counts)
            for name, count in counts.items():
                if name in self.counts or len(self.counts) < MAX_COLUMNS:
                    self.counts[name] = self.counts.get(name, 0) + count
            if self.n_rows == ROUND and any((changes := self._close_round(start - 1))[1:-1]):
                yield changes

    def _date(self, view: BatchView, rows: Array, counts: dict[str, int]) -> None:
        """Note the first row without a steady column, and the first with a new or missing one."""

        def note(name: str, position: int) -> None:
            if position < len(rows) and len(self.since) < MAX_COLUMNS:
                row = rows.item(position)
                self.since.setdefault(name, (view.times.item(row), view.lines.item(row)))

        for name in self.steady:
            if count := counts.get(name, 0):
                self.since.pop(name, None)
            if count < len(rows):
                note(name, view.filled(rows, name).item(-1) + 1 if count else 0)
        for name in counts.keys() - self.since.keys() - (set(self.watched) - set(self.missing)):
            note(name, view.filled(rows, name).item(0))

    def _close_round(self, position: int) -> Changes:
        counts, self.counts, self.n_rows = self.counts, {}, 0
        vanished = [name for name in self.steady if name not in counts]
        returned = [name for name in self.missing if name in counts]
        self.steady = [name for name in self.steady if name in counts]
        self.missing = [name for name in self.missing if name not in counts] + vanished
        new = sorted(counts.keys() - self.watched)
        appeared = [name for name in new if counts[name] >= STEADY]
        unwatched = [
            n for n in new if counts[n] >= STEADY or self.strangers.get(n, 0) >= WORTH_WATCHING
        ]
        for name in new[: MAX_COLUMNS - len(self.strangers)]:
            self.strangers[name] = self.strangers.get(name, 0) + counts[name]
        self.watched += unwatched
        self.steady += appeared
        since, going_on = self.since, {*self.steady, *new} - {*unwatched}
        self.since = {name: stamp for name, stamp in since.items() if name in going_on}
        return Changes(position, vanished, returned, appeared, unwatched, since)
