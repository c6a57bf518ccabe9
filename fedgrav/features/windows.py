"""Sliding windows over a stream, which give the same vectors however its rows are batched."""

from typing import NamedTuple

import numpy as np

from fedgrav.features.profile import WINDOW_FEATURES, Profile
from fedgrav.features.window_kernels import SCRATCH_LINES, describe
from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.numerics.internals import borrowed

STEPS_PER_WINDOW = 4
TILE_ROWS = 128  # whose vectors stay in cache from one channel to the next
_SOURCES = (*WINDOW_FEATURES, "reading", "change", "level")
_READING, _CHANGE, _LEVEL = range(len(WINDOW_FEATURES), len(_SOURCES))


class Windows(NamedTuple):
    """Where a stream stands: a window of the latest finite readings of each channel.

    A gap is passed over, so it cannot look like a stuck or a jumping sensor.
    """

    readings: Array  # channel, position; the latest comes last
    counts: Array  # how many finite readings each channel has had
    latest: Array  # channel, feature; held from one step to the next
    sources: Array  # which features go into a vector
    step: int

    @classmethod
    def empty(cls, channels: int, length: int, step: int, features: tuple[str, ...]) -> "Windows":
        return cls(
            readings=np.full((channels, length), np.nan),
            counts=np.zeros(channels, np.int64),
            latest=np.full((channels, len(_SOURCES)), np.nan),
            sources=np.array([_SOURCES.index(name) for name in features]),
            step=step,
        )

    @classmethod
    def of(cls, profile: Profile) -> "Windows":
        """The start of a stream of this profile."""
        step = profile.window // STEPS_PER_WINDOW
        return cls.empty(len(profile.columns.numeric), profile.window, step, profile.features)

    def slide(self, rows: Array) -> tuple[Array, "Windows"]:
        """The vectors of encoded `rows`, and where the stream stands after them.

        Features are NaN until a window is full, and for a reading that is not finite. Cells past
        the channels are passed on as they are.
        """
        state = self.readings.copy(), self.counts.copy(), self.latest.copy()
        vectors = _slide(np.ascontiguousarray(rows), *state, self.sources, self.step)
        return vectors, Windows(*state, self.sources, self.step)


@kernel
def _slide(
    rows: Array, readings: Array, counts: Array, latest: Array, sources: Array, step: int
) -> Array:
    added = len(readings) * (len(sources) - 1)
    vectors = np.empty((len(rows), rows.shape[1] + added))
    for start in range(0, len(rows), TILE_ROWS):
        tile = slice(start, start + TILE_ROWS)
        _fill(vectors[tile], rows[tile], (readings, counts, latest), sources, step)
    for i in range(len(rows)):
        for k in range(len(readings), rows.shape[1]):
            vectors[i, added + k] = rows[i, k]
    return vectors


@kernel
def _fill(vectors: Array, rows: Array, state: tuple, sources: Array, step: int) -> None:
    """Write the features of `rows`, one channel after another. `state` is moved on."""
    readings, counts, latest = borrowed(state)
    (channels, length), wanted = readings.shape, 0
    for source in sources:
        wanted |= 1 << source
    line, scratch = np.empty(length + len(rows)), np.empty((SCRATCH_LINES, length))
    for channel in range(channels):
        features, end = latest[channel], length
        for k in range(length):
            line[k] = readings[channel, k]
        behind = counts[channel] - length
        due = -behind if behind < 0 else step - behind % step
        for i in range(len(rows)):
            value = rows[i, channel]
            if not abs(value) < np.inf:
                for k in range(len(sources)):
                    vectors[i, k * channels + channel] = value if sources[k] == _READING else np.nan
                continue
            line[end], end, due = value, end + 1, due - 1
            if due == 0:
                window, spare, out = borrowed((line[end - length : end], scratch, features))
                describe(window, wanted, spare, out)
                due = step
            features[_READING], features[_CHANGE] = value, value - line[end - 2]
            features[_LEVEL] = _recent_mean(line, end, length)
            for k in range(len(sources)):
                vectors[i, k * channels + channel] = features[sources[k]]
        counts[channel] += end - length
        for k in range(length):
            readings[channel, k] = line[end - length + k]


@inlined
def _recent_mean(line: Array, end: int, n: int) -> float:
    """Weights fall in a line from the latest reading, so it is quick to rise and to recover."""
    start, total = np.uintp(end - n), 0.0
    for k in range(np.uintp(n)):
        total += (np.int32(k) + 1.0) * (line[start + k] - line[end - 1])
    mean: float = line[end - 1] + total / (n * (n + 1) / 2)
    return mean
