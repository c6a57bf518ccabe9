"""How much each item of a stream's vectors should count, by how it has moved over time."""

import numpy as np
import pandas as pd

from fedgrav.messages.profile import Profile
from fedgrav.numerics.compiled import Array

SLOW_SHARE = 0.3
WANDER = 1.5
MINOR = 2.0
MAJOR = ("reading", "level", "roughness", "change")


def stretches(vectors: Array, arrivals: Array, profile: Profile) -> Array:
    """Each item's scale, in its own deviations."""
    values = np.where(np.isfinite(vectors), vectors, np.nan)
    values = pd.DataFrame(values).ffill().bfill().fillna(0).to_numpy()
    values = values - values[0]
    deviation = values.std(axis=0)
    later = np.searchsorted(arrivals, arrivals + profile.window)
    paired = later < len(arrivals)
    steps = values[later[paired]] - values[paired]
    quick = (steps**2).sum(axis=0) / (2 * max(len(steps), 1))
    variance = quick + (SLOW_SHARE * deviation) ** 2 + (WANDER * _wander(values)) ** 2
    ratio = np.divide(np.sqrt(variance), deviation, np.ones(len(deviation)), where=deviation > 0)
    weights = [1 if feature in MAJOR else MINOR for feature in profile.features]
    ratio[: profile.n_numeric] *= np.repeat(weights, len(profile.columns.numeric))
    ratio[profile.n_numeric :] = 1
    return ratio


def _wander(values: Array) -> Array:
    def reach(part: Array) -> Array:
        ordered, trim = np.sort(part, axis=0), len(part) // 10
        return ordered[-1 - trim] - ordered[trim]

    growth = reach(values) - np.min([reach(third) for third in np.array_split(values, 3)], axis=0)
    means = np.array([part.mean(axis=0) for part in np.array_split(values, 6)])
    pace = np.median(np.abs(np.diff(means, axis=0)), axis=0)
    return np.clip(growth, 0, 6 * pace)
