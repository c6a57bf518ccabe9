"""All that a stream remembers of its past, in bounded memory."""

from dataclasses import dataclass, field, replace

import numpy as np

from fedgrav.numerics.compiled import Array, kernel
from fedgrav.numerics.sampling import HORIZON, stream_keys
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import recurring
from fedgrav.streams.records import PastRecord
from fedgrav.streams.relations import RUN
from fedgrav.streams.timeline import ALARMED, HIGH, LARGEST, Timeline, finite

BUCKETS, BLOCKS = 1536, 128
RUNS_PER_CHANNEL, RUN_RANGE = 6, (64, 256)
N_PEAKS = 4  # for each channel
_MOST_PARTS = 16

# Local times (n_rows,), and (3, n_rows, n_channels): signals, those less their moves, and flags.
Pending = tuple[Array, Array]


@stored_as(PastRecord)
@dataclass
class Past:
    """Rows wait in `pending` until their block ends. Signals are counted from their origin."""

    timeline: Timeline  # of the signals
    peaks: Timeline  # of each block: the channels' longest standstills, and largest changes
    runs: Array  # (n_runs, RUN, n_channels): normal rows, from all of its life
    run_starts: Array  # (n_runs,): the number of each one's first row
    n_rows: int = 0
    n_history: int = 0  # the rows that it was first fitted to
    pending: list[Pending] = field(default_factory=list)

    @classmethod
    def empty(cls, n_channels: int) -> "Past":
        timelines = Timeline.empty(n_channels), Timeline.empty(N_PEAKS * n_channels)
        return cls(*timelines, np.empty((0, RUN, n_channels), np.float32), np.empty(0, np.int64))

    def of(self, channels: Array) -> "Past":
        """The timelines of these channels alone, given as a mask."""
        peaks = self.peaks.of(np.tile(channels, N_PEAKS))
        return replace(self, timeline=self.timeline.of(channels), peaks=peaks)

    def add(self, times: Array, signals: Array, origin: Array, moves: Array, flags: Array) -> None:
        if len(self.pending) == _MOST_PARTS:
            self.pending = [self.waiting()]
        self.pending.append((times, _cells(signals, origin, moves, flags)))

    def waiting(self) -> Pending:
        """All the pending rows, of which there must be some."""
        times, cells = zip(*self.pending, strict=True)
        return np.concatenate(times), np.concatenate(cells, axis=1)

    def rows(self) -> Timeline:
        """The timeline with the pending rows, each in a bucket of its own."""
        if not self.pending:
            return self.timeline
        times, (signals, _, flags) = self.waiting()
        return self.timeline.joined(Timeline.of_rows(times, signals, flags))

    def end_block(self, peaks: Array, is_odd: Array, is_normal: Array) -> int:
        """Take in the pending rows, of which the field found some normal. Returns their number."""
        (times, (signals, steady, flags)), self.pending = self.waiting(), []
        flags[is_odd] = np.maximum(flags[is_odd], ALARMED)
        self.timeline = self.timeline.extended(Timeline.of_rows(times, signals, flags), BUCKETS)
        self._add_peaks(peaks, len(times))
        self._add_runs(steady, is_normal)
        self.n_rows += len(times)
        return len(times)

    def recurring_standstills(self, n_segments: int) -> Array:
        """The longest of each sort that has recurred, or NaN: (N_PEAKS, n_channels)."""
        peaks = self.peaks
        if not (n_parts := min(n_segments, len(peaks))):
            return np.full(peaks.values.shape[2], np.nan).reshape(N_PEAKS, -1)
        return recurring(peaks.values[:, HIGH], n_parts, peaks.counts).reshape(N_PEAKS, -1)

    def forget(self, channels: Array) -> None:
        """Drop the values of these channels, given as a mask."""
        self.timeline = self.timeline.without(channels)
        self.peaks = self.peaks.without(np.tile(channels, N_PEAKS))
        self.drop_runs()

    def drop_runs(self, since: int = 0) -> None:
        """Those from this row on. A run is of all signals, and so cannot lose just one."""
        is_kept = self.run_starts < since
        self.runs, self.run_starts = self.runs[is_kept], self.run_starts[is_kept]

    def _add_peaks(self, peaks: Array, n_rows: int) -> None:
        block = Timeline.of_rows(np.zeros(1), finite(peaks[None]), np.zeros((1, len(peaks))))
        both = self.peaks.extended(replace(block, counts=np.full(1, float(n_rows))), BLOCKS)
        self.peaks = both[both.ages - both.counts < self.timeline.counts.sum()]

    def _add_runs(self, signals: Array, is_normal: Array) -> None:
        n_channels, starts = signals.shape[1], np.arange(0, len(signals) - RUN + 1, RUN)
        starts = starts[is_normal[starts[:, None] + np.arange(RUN)].all(axis=1)]
        numbers = np.concatenate([self.run_starts, self.n_rows + starts])
        # Past the history, runs are ever less likely to stay, so that a flood cannot flush it.
        lateness = np.maximum(numbers / max(self.n_history, 1024), 1) ** 0.75
        keys = np.log(stream_keys(numbers + 1) * lateness) - numbers / HORIZON
        most = min(max(RUNS_PER_CHANNEL * n_channels, RUN_RANGE[0]), RUN_RANGE[1])
        kept, n_old = np.sort(np.argsort(keys)[:most]), len(self.runs)
        if len(new := starts[kept[kept >= n_old] - n_old]):
            runs = signals[new[:, None] + np.arange(RUN)]
            self.runs = np.concatenate([self.runs[kept[kept < n_old]], runs], dtype=np.float32)
            self.run_starts = numbers[kept]


@kernel
def _cells(signals: Array, origin: Array, moves: Array, flags: Array) -> Array:
    """Rows as they wait, in float32, with NaN for any value that it cannot hold."""
    cells = np.empty((3, *signals.shape), np.float32)
    for i in range(len(signals)):
        for k in range(len(origin)):
            value = signals[i, k] - origin[k]
            value = value if abs(value) < LARGEST else np.nan
            cells[0, i, k], cells[1, i, k], cells[2, i, k] = value, value - moves[i, k], flags[i, k]
    return cells
