"""What a stream's movement over time says: how much each item should count, and what is drift."""

import numpy as np
import pandas as pd

from fedgrav.messages.profile import Profile
from fedgrav.numerics.compiled import Array

LEADING = ("reading", "mean", "roughness", "change")
MINOR_STRETCH = 4.0  # the many other features would drown these in their noise
SLOW_SHARE = 0.15  # of an item's whole deviation, which for a cycle is far above its noise
EXTREME_SHARE = 0.2  # of its furthest value: a channel that is known to spike counts for less
CHANCE_WANDER = 0.5  # times its noise
WANDER_GAIN = 1.5
SHORT_HISTORY = 200  # windows; a shorter one says ever less about how far a level will go
STAGES = 8


def stretches(vectors: Array, arrivals: Array, profile: Profile) -> Array:
    """Each item's scale, in its own deviations, from vectors in the order of their arrival.

    The scale is near the item's noise if its range is known, and wide while the range still grows.
    """
    finite = np.where(np.isfinite(vectors), vectors, np.nan)
    values = pd.DataFrame(finite).ffill().bfill().fillna(0).to_numpy()
    values = values - values[0]
    deviation, noise = values.std(axis=0), _noise(values, arrivals, profile.window)
    gain = WANDER_GAIN + SHORT_HISTORY * profile.window / arrivals[-1]
    wander = gain * np.maximum(_wander(values) - CHANCE_WANDER * noise, 0)
    scale = np.maximum(
        np.sqrt(noise**2 + (SLOW_SHARE * deviation) ** 2 + wander**2),
        EXTREME_SHARE * np.abs(values - values.mean(axis=0)).max(axis=0),
    )
    ratios: Array = np.divide(scale, deviation, np.ones(len(scale)), where=deviation > 0)
    minor = [1 if feature in LEADING else MINOR_STRETCH for feature in profile.features]
    ratios[: profile.n_numeric] *= np.repeat(minor, len(profile.columns.numeric))
    ratios[profile.n_numeric :] = 1
    return ratios


def is_drift(before: Array, since: Array) -> bool:
    """Whether scaled rows moved away from those `before` with no jump, and are moving still."""
    stages = [before, *np.array_split(since, STAGES)]
    moves = np.abs(np.diff([stage.mean(axis=0) for stage in stages], axis=0))
    has_jumped = (moves.max(axis=0) > 4 * np.median(moves, axis=0) + 2).any()
    is_moving = moves[-1].max() > max(moves.max() / 4, 0.5)
    return bool(is_moving and not has_jumped)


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
