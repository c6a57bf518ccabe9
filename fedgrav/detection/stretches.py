"""How much each item of a stream's vectors counts in the field, by how it has moved over time."""

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.numerics.compiled import Array
from fedgrav.streams.wander import wander

LEADING = ("reading", "level", "roughness", "change", "text")
MINOR_STRETCH = 4.0  # the many other features would drown these in their noise
SLOW_SHARE = 0.15  # of an item's whole deviation, which for a cycle is far above its noise
EXTREME_SHARE = 0.2  # of its furthest value: a channel that is known to spike counts for less


def stretches(vectors: Array, centre: Array, arrivals: Array, profile: Profile) -> Array:
    """Each item's scale in the model, in its own deviations, from vectors in order of arrival.

    That is its noise from window to window, and more while its range still grows.
    """
    values = (vectors - centre).astype(np.float32)
    values[np.isinf(values)] = np.nan
    places = np.searchsorted(arrivals, arrivals + profile.window)
    later = values[places[places < len(arrivals)]]
    squares, variance = _mean_square(later - values[: len(later)]) / 2, _mean_square(values)
    deviation, drift = np.sqrt(variance), wander(values, later, arrivals[-1] / profile.window)
    scale = np.sqrt(squares + (SLOW_SHARE * deviation) ** 2 + drift**2)
    scale = np.fmax(scale, EXTREME_SHARE * np.fmax.reduce(np.abs(values)))
    factors = np.divide(scale, deviation, np.ones(len(scale)), where=deviation > 0)
    factors[profile.n_numeric :] = 1
    return factors * minor_stretches(profile)


def minor_stretches(profile: Profile) -> Array:
    """The part of each item's scale that is the same for every device, and for the fleet."""
    return np.array([1 if feature in LEADING else MINOR_STRETCH for _, feature in profile.items])


def _mean_square(values: Array) -> Array:
    """Of each column's known values, or 0."""
    is_known = ~np.isnan(values)
    totals: Array = np.square(values).sum(axis=0, dtype=float, where=is_known)
    return totals / np.maximum(is_known.sum(axis=0), 1)
