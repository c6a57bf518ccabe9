"""What a stream's movement over time says: how much each item should count, and what is drift."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgrav.features.profile import Profile
from fedgrav.numerics.compiled import Array

LEADING = ("reading", "level", "roughness", "change")
MINOR_STRETCH = 4.0  # the many other features would drown these in their noise
SLOW_SHARE = 0.15  # of an item's whole deviation, which for a cycle is far above its noise
EXTREME_SHARE = 0.2  # of its furthest value: a channel that is known to spike counts for less
CHANCE_WANDER = 0.5  # times its noise
WANDER_GAIN = 1.5
SHORT_HISTORY = 200  # windows; a shorter one says ever less about how far a level will go
TAIL_SHARE = 0.05
NORMAL_EXCESS = 0.42  # deviations: the mean excess of a normal distribution's tail of that share
NORMAL_RANGE = 3.29  # deviations between its two tails
SURE_EDGE = 25  # windows; the more there are, the sharper an edge may be,
SHARPEST = 0.2  # down to this share of the item's scale
FURTHEST_SHARE = 0.3  # of the furthest excess, which is the least that a tail is taken to reach
BEND = 2.0  # past this, asinh is a logarithm
STAGES = 8


class Tolerance(NamedTuple):
    """How far each item usually moves. That is much while its range still grows."""

    stretches: Array  # its scale in the model, in its own deviations
    low: Array  # its usual range
    high: Array
    below: Array  # and its scale outside that range, which is short where the range has an edge
    above: Array

    @classmethod
    def of(cls, vectors: Array, arrivals: Array, profile: Profile, horizon: int) -> "Tolerance":
        """From vectors in the order of their arrival. Wandering counts for `horizon` rows."""
        finite = np.where(np.isfinite(vectors), vectors, np.nan)
        values = pd.DataFrame(finite).ffill().bfill().fillna(0).to_numpy()
        origin, values = values[0], values - values[0]
        n_windows, deviation = arrivals[-1] / profile.window, values.std(axis=0)
        noise = _noise(values, arrivals, profile.window)
        ticks = np.linspace(max(arrivals[0], arrivals[-1] - horizon), arrivals[-1], len(arrivals))
        wander = _wander(values[np.searchsorted(arrivals, ticks)]) - CHANCE_WANDER * noise
        wander = (WANDER_GAIN + SHORT_HISTORY / n_windows) * np.maximum(wander, 0)
        spikes = EXTREME_SHARE * np.abs(values - values.mean(axis=0)).max(axis=0)
        scale = np.maximum(np.sqrt(noise**2 + (SLOW_SHARE * deviation) ** 2 + wander**2), spikes)

        minor = minor_stretches(profile)
        stretches = minor * np.divide(scale, deviation, np.ones(len(scale)), where=deviation > 0)
        stretches[profile.n_numeric :] = 1
        ordered = np.sort(values, axis=0)
        (low, below), (high, above) = _tail(ordered), _tail(ordered[::-1])
        least = np.maximum(scale * np.clip((SURE_EDGE / n_windows) ** 0.5, SHARPEST, 1), wander)
        edges = np.array([low, high]) + origin
        least = least * _sharpening(values + origin, edges, len(profile.columns.numeric))
        below, above = minor * np.maximum([below, above], least)
        return cls(stretches, edges[0], edges[1], below, above)


def minor_stretches(profile: Profile) -> Array:
    """The part of each item's scale that is the same for every device, and for the fleet."""
    major = (*LEADING, "text")
    return np.array([1 if feature in major else MINOR_STRETCH for _, feature in profile.items])


def is_drift(before: Array, since: Array) -> bool:
    """Whether scaled rows moved away from those `before` with no jump, and are moving still."""
    stages = [before, *np.array_split(since, STAGES)]
    moves = np.abs(np.diff([stage.mean(axis=0) for stage in stages], axis=0))
    has_jumped = (moves.max(axis=0) > 4 * np.median(moves, axis=0) + 2).any()
    is_moving = moves[-1].max() > max(moves.max() / 4, 0.5)
    return bool(is_moving and not has_jumped)


def _tail(ordered: Array) -> tuple[Array, Array]:
    """Where the tail at the start of `ordered` begins, and the deviation of a normal one like it.

    Readings that come in whole steps may always take one more.
    """
    count = max(int(TAIL_SHARE * len(ordered)), 1)
    excess = np.abs(ordered[:count] - ordered[count]).mean(axis=0)
    gaps = np.abs(ordered - ordered[count])
    step = gaps[(gaps[count:] > 0).argmax(axis=0) + count, np.arange(ordered.shape[1])]
    return ordered[count], np.max(
        [excess / NORMAL_EXCESS, step / 2, gaps[0] * FURTHEST_SHARE], axis=0
    )


def _sharpening(values: Array, edges: Array, n_readings: int) -> Array:
    """What a deviation of each reading comes to at its two edges, over what it is on the whole.

    One that swings far to both sides of zero, such as an acceleration, leaps from one branch of
    asinh to the other. Beside those leaps no spike would count.
    """
    swings = np.flatnonzero((edges[0, :n_readings] < -BEND) & (edges[1, :n_readings] > BEND))
    low, high = edges[:, swings]
    deviation = (np.sinh(high) - np.sinh(low)) / NORMAL_RANGE
    factors = np.ones(edges.shape)
    factors[:, swings] = deviation / np.cosh([low, high]) / values[:, swings].std(axis=0)
    return np.minimum(factors, 1)


def _noise(values: Array, arrivals: Array, window: int) -> Array:
    """The deviation between neighbouring windows that do not overlap."""
    later = np.searchsorted(arrivals, arrivals + window)
    is_paired = later < len(arrivals)
    steps = values[later[is_paired]] - values[is_paired]
    noise: Array = np.sqrt((steps**2).sum(axis=0) / (2 * max(len(steps), 1)))
    return noise


def _wander(values: Array) -> Array:
    """How much of its range an item misses in some third of the history.

    That is nothing for a cycle seen three times. A single step is no wandering either, so it
    counts for no more than the item's usual pace would cover.
    """

    def reach(part: Array) -> Array:
        ordered, trim = np.sort(part, axis=0), len(part) // 10
        span: Array = ordered[-1 - trim] - ordered[trim]
        return span

    missed = reach(values) - np.min([reach(third) for third in np.array_split(values, 3)], axis=0)
    means = [sixth.mean(axis=0) for sixth in np.array_split(values, 6)]
    wander: Array = np.minimum(missed, 6 * np.median(np.abs(np.diff(means, axis=0)), axis=0))
    return wander
