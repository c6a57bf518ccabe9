"""Sliding windows over a stream, which give the same vectors however its rows are batched."""

from typing import NamedTuple

import numpy as np

from fedgrav.features.profile import WINDOW_FEATURES, Profile
from fedgrav.features.window_kernels import SCRATCH_LINES, describe
from fedgrav.numerics.compiled import Array, exact_kernel, kernel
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
    length = readings.shape[1]
    spare = np.empty(length + TILE_ROWS), np.empty(TILE_ROWS), np.empty((SCRATCH_LINES, length))
    for start in range(0, len(rows), TILE_ROWS):
        tile = slice(start, start + TILE_ROWS)
        _fill(vectors[tile], rows[tile], (readings, counts, latest), sources, step, spare)
    for i in range(len(rows)):
        for k in range(len(readings), rows.shape[1]):
            vectors[i, added + k] = rows[i, k]
    return vectors


@kernel
def _fill(
    vectors: Array, rows: Array, state: tuple, sources: Array, step: int, spare: tuple
) -> None:
    """Write the features of `rows`, one channel after another. `state` is moved on."""
    (readings, counts, latest), (line, levels, scratch) = borrowed((state, spare))
    (channels, length), wanted = readings.shape, 1 << sources[0]
    for source in sources:
        wanted |= 1 << source
    for channel in range(channels):
        features, n_finite = latest[channel], 0
        for k in range(length):
            line[k] = readings[channel, k]
        for i in range(len(rows)):
            line[length + n_finite] = rows[i, channel]
            n_finite += abs(rows[i, channel]) < np.inf
        _recent_means(line, length, levels[:n_finite])
        behind, place = counts[channel] - length, np.uintp(0)
        due = -behind if behind < 0 else step - behind % step
        for i in range(len(rows)):
            value = rows[i, channel]
            if not abs(value) < np.inf:
                for k in range(len(sources)):
                    vectors[i, k * channels + channel] = value if sources[k] == _READING else np.nan
                continue
            features[_LEVEL], change = levels[place], value - line[place + np.uintp(length - 1)]
            place, due = place + np.uintp(1), due - 1
            if due == 0:
                describe(line[place:][:length], wanted, scratch, features[:_READING])
                due = step
            features[_READING], features[_CHANGE] = value, change
            for k in range(len(sources)):
                vectors[i, np.uintp(k * channels + channel)] = features[np.uintp(sources[k])]
        counts[channel] += n_finite
        for k in range(length):
            readings[channel, k] = line[n_finite + k]


@exact_kernel
def _recent_means(line: Array, n: int, out: Array) -> None:
    """Of each window of `n` readings but the first.

    Weights fall in a line from the latest reading, so a mean is quick to rise and to recover.
    """
    latest = line[n:]
    for i in range(len(out)):
        out[i] = 0
    for k in range(1, n):
        earlier, weight = line[k:], 2 * k / (n * (n + 1))
        for i in range(len(out)):
            out[i] += weight * (earlier[i] - latest[i])
    for i in range(len(out)):
        out[i] += latest[i]
