"""A bounded summary of a stream's past: the lowest, mean and highest value in each bucket."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedgrav.numerics.compiled import Array, kernel
from fedgrav.storage.codec import stored_as
from fedgrav.streams.records import TimelineRecord
from fedgrav.units import DAY, HOUR

SLOT = HOUR / 2  # no bucket spans two slots of the day
FEWEST_SEGMENTS = 12
LARGEST, PRECISION = 1e37, 1e-5  # that its float32 values safely hold; the second is relative

LOW, MEAN, HIGH = range(3)
# What a bucket's flag says of a channel: no alarm, an alarm, or an alarm that is not to be learnt.
CALM, ALARMED, LEFT_OUT = range(3)


@stored_as(TimelineRecord)
@dataclass(frozen=True)
class Timeline:
    """Buckets in the order of their arrival. They widen as rows add up, and then old ones go."""

    width: int  # the most rows in a bucket
    times: Array  # (n_buckets,): the local time of each one's first row, in seconds
    counts: Array  # (n_buckets,): its rows
    values: Array  # (n_buckets, 3, n_channels), float32; NaN where there was no finite value
    flags: Array  # (n_buckets, n_channels), int8

    @classmethod
    def of_rows(cls, times: Array, values: Array, flags: Array) -> "Timeline":
        """A bucket for each row, of `finite` values and of flags, both (n_rows, n_channels)."""
        cells = values.astype(np.float32, copy=False)[:, None].repeat(3, axis=1)
        return cls(1, times, np.ones(len(times)), cells, flags.astype(np.int8))

    @classmethod
    def empty(cls, n_channels: int) -> "Timeline":
        return cls.of_rows(np.empty(0), *[np.empty((0, n_channels))] * 2)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, buckets: slice | Array) -> "Timeline":
        return Timeline(self.width, *(part[buckets] for part in self._parts))

    @cached_property
    def n_segments(self) -> int:
        """The parts in which a thing can recur: days, or shorter ones while there are few days."""
        return min(max(len(np.unique(self.times // DAY)), FEWEST_SEGMENTS), len(self))

    @property
    def ages(self) -> Array:
        """How many rows ago each bucket began."""
        return self.counts[::-1].cumsum()[::-1]

    def extended(self, later: "Timeline", capacity: int) -> "Timeline":
        """With the `later` buckets, and at most `capacity` in all."""
        both = self[:-1].joined(self[-1:].joined(later).at_width(self.width))
        while len(both) > capacity and (np.diff(both.times // SLOT) == 0).mean() > 0.01:
            both = both.at_width(2 * both.width)
        return both[max(len(both) - capacity, 0) :]

    def at_width(self, width: int) -> "Timeline":
        """With neighbours in one slot merged, into buckets of at most `width` rows."""
        return Timeline(width, *_merged(self.times, self.counts, self.values, self.flags, width))

    def continuing(self, n_segments: int) -> Array:
        """Where (n_buckets, n_channels) an excursion is from an earlier segment, or not over."""
        places = np.arange(len(self))[:, None]
        last_calm = np.maximum.accumulate(np.where(self.flags == CALM, places, -1), axis=0)
        starts = np.arange(n_segments) * len(self) // n_segments
        is_continuing: Array = last_calm + 1 < starts[np.searchsorted(starts, places, "right") - 1]
        is_continuing |= places > last_calm[-1]
        return is_continuing

    def of(self, channels: Array) -> "Timeline":
        """Of these channels alone, given as a mask."""
        values, flags = (part.compress(channels, axis=-1) for part in (self.values, self.flags))
        return replace(self, values=values, flags=flags)

    def without(self, is_unwanted: Array) -> "Timeline":
        """With no values where `is_unwanted`, which is (n_buckets, n_channels) or (n_channels,)."""
        if not is_unwanted.any():
            return self
        return replace(self, values=np.where(is_unwanted[..., None, :], np.nan, self.values))

    @property
    def _parts(self) -> tuple[Array, ...]:
        return self.times, self.counts, self.values, self.flags

    def joined(self, later: "Timeline") -> "Timeline":
        pairs = zip(self._parts, later._parts, strict=True)
        return Timeline(self.width, *map(np.concatenate, pairs))


def finite(values: Array) -> Array:
    """With NaN for any value that a timeline's float32 cannot hold."""
    return np.where(np.abs(values) < LARGEST, values, np.nan)


@kernel
def _merged(
    times: Array, counts: Array, values: Array, flags: Array, width: int
) -> tuple[Array, Array, Array, Array]:
    homes, size, n_buckets = np.empty(len(times), np.int64), 0.0, 0
    for i in range(len(times)):
        is_later = np.floor(times[i] / SLOT) != np.floor(times[i - 1] / SLOT)
        if i == 0 or size + counts[i] > width or is_later:
            size, n_buckets = 0.0, n_buckets + 1
        homes[i], size = n_buckets - 1, size + counts[i]
    n_channels = values.shape[2]
    firsts, totals = np.empty(n_buckets), np.zeros(n_buckets)
    out = np.full((n_buckets, 3, n_channels), np.nan, np.float32)
    worst, weights = np.zeros((n_buckets, n_channels), np.int8), np.zeros(n_channels)
    for i, b in enumerate(homes):
        if not totals[b]:
            firsts[b], weights[:] = times[i], 0
        totals[b] += counts[i]
        for k in range(n_channels):
            worst[b, k] = max(worst[b, k], flags[i, k])
            low, mean, high = values[i, LOW, k], values[i, MEAN, k], values[i, HIGH, k]
            if np.isnan(mean):
                continue
            if weights[k]:
                low, high = min(low, out[b, LOW, k]), max(high, out[b, HIGH, k])
                mean += (out[b, MEAN, k] - mean) * weights[k] / (weights[k] + counts[i])
            out[b, LOW, k], out[b, MEAN, k], out[b, HIGH, k] = low, mean, high
            weights[k] += counts[i]
    return firsts, totals, out, worst
