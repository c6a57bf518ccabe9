"""All that a stream remembers of its past, in bounded memory."""

from dataclasses import dataclass, field, replace

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.numerics.sampling import sampling_keys
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import recurring
from fedgrav.streams.records import PastRecord
from fedgrav.streams.relations import RUN
from fedgrav.streams.timeline import ALARMED, HIGH, Timeline, finite

BUCKETS, BLOCKS = 1536, 128
RUNS_PER_CHANNEL, RUN_RANGE = 6, (64, 256)
HORIZON = 2**21  # rows: the age at which a run is 1/e as likely to be kept
LATEST_SEGMENTS = 7
N_PEAKS = 4  # for each channel
_MOST_PARTS = 16


@stored_as(PastRecord)
@dataclass
class Past:
    """Rows wait in `pending` until their block ends. Signals are counted from their origin."""

    timeline: Timeline  # of the signals
    peaks: Timeline  # of each block: the channels' longest standstills, and the field's surprise
    runs: Array  # (n_runs, RUN, n_channels): normal rows, from all of its life
    run_starts: Array  # (n_runs,): the number of each one's first row
    n_rows: int = 0
    n_history: int = 0  # the rows that it was first fitted to
    pending: list[Array] = field(default_factory=list)  # local time, signals, their moves, flags

    @classmethod
    def empty(cls, n_channels: int) -> "Past":
        timelines = Timeline.empty(n_channels), Timeline.empty(N_PEAKS * n_channels + 1)
        return cls(*timelines, np.empty((0, RUN, n_channels), np.float32), np.empty(0, np.int64))

    def add(self, times: Array, signals: Array, moves: Array, flags: Array) -> None:
        if len(self.pending) == _MOST_PARTS:
            self.pending = [np.concatenate(self.pending)]
        self.pending.append(np.concatenate([times[:, None], signals, moves, flags], axis=1))

    def end_block(self, peaks: Array, is_odd: Array, is_normal: Array) -> int:
        """Take in the pending rows, of which the field found some normal. Returns their number."""
        rows, self.pending = np.concatenate(self.pending), []
        signals, moves, flags = np.split(rows[:, 1:], 3, axis=1)
        flags = np.maximum(flags, ALARMED * is_odd[:, None])
        self.timeline = self.timeline.extended(
            Timeline.of_rows(rows[:, 0], signals, flags), BUCKETS
        )
        self._add_peaks(peaks, bool(flags.any()), len(rows))
        self._add_runs(finite(signals - moves), is_normal)
        self.n_rows += len(rows)
        return len(rows)

    def recurring_standstills(self, n_segments: int) -> Array:
        """The longest of each sort that has recurred, or NaN: (N_PEAKS, n_channels)."""
        longest = _recurring(self.peaks, n_segments)[:-1]
        return longest.reshape(N_PEAKS, -1)

    def recurring_surprise(self, segment: float) -> float:
        """The highest that the field has had on three of the last days, of so many rows each."""
        latest = self.peaks[self.peaks.ages - self.peaks.counts < LATEST_SEGMENTS * segment]
        return float(np.nan_to_num(_recurring(latest, LATEST_SEGMENTS)[-1]))

    def settle_surprises(self, longest: float) -> None:
        """Let a run of odd blocks count as having recurred, once it has more rows than this."""
        first = len(self.peaks) - np.cumprod(self.peaks.flags[::-1, -1]).sum()
        if self.peaks.counts[first:].sum() > longest:
            self.peaks.flags[first:, -1] = 0

    def forget(self, channels: Array) -> None:
        """Drop the values of these channels, given as a mask."""
        self.timeline = self.timeline.without(channels)
        self.peaks = self.peaks.without(np.append(np.tile(channels, N_PEAKS), False))
        self.runs = np.where(channels, np.nan, self.runs)

    def _add_peaks(self, peaks: Array, is_odd: bool, n_rows: int) -> None:
        flags = np.append(np.zeros(len(peaks) - 1), is_odd)
        block = Timeline.of_rows(np.zeros(1), peaks[None], flags[None])
        both = self.peaks.extended(replace(block, counts=np.full(1, float(n_rows))), BLOCKS)
        self.peaks = both[both.ages - both.counts < self.timeline.counts.sum()]

    def _add_runs(self, signals: Array, is_normal: Array) -> None:
        # The runs must be in step with no cycle, and a short block has no rows to spare.
        first = int(RUN * sampling_keys(np.array(self.n_rows))) * (len(signals) > 4 * RUN)
        n_channels, starts = signals.shape[1], np.arange(first, len(signals) - RUN + 1, RUN)
        starts = starts[is_normal[starts[:, None] + np.arange(RUN)].all(axis=1)]
        numbers = np.concatenate([self.run_starts, self.n_rows + starts])
        # Past the history, runs are ever less likely to stay, so that a flood cannot flush it.
        lateness = np.maximum(numbers / max(self.n_history, 1024), 1) ** 0.75
        keys = np.log(sampling_keys(numbers + 1) * lateness) - numbers / HORIZON
        most = min(max(RUNS_PER_CHANNEL * n_channels, RUN_RANGE[0]), RUN_RANGE[1])
        kept, n_old = np.sort(np.argsort(keys)[:most]), len(self.runs)
        if len(new := starts[kept[kept >= n_old] - n_old]):
            runs = signals[new[:, None] + np.arange(RUN)]
            self.runs = np.concatenate([self.runs[kept[kept < n_old]], runs], dtype=np.float32)
            self.run_starts = numbers[kept]


def _recurring(peaks: Timeline, n_segments: int) -> Array:
    if not (n_parts := min(n_segments, len(peaks))):
        return np.full(peaks.values.shape[2], np.nan)
    separate = peaks.without(peaks.continuing(n_parts))
    return recurring(separate.values[:, HIGH], n_parts, separate.counts)
