"""Nearer gateways' particles weigh more: the gravity paper's Matérn term (formula 6)."""

from collections.abc import Mapping

import numpy as np

from fedgrav.numerics.compiled import Array

Position = tuple[float, float]  # latitude and longitude, in degrees

LEAST_WEIGHT = 0.1
UNPLACED = 0.5  # the correlation with a gateway that has no position: about the median one


def nearness(here: Position, sources: Mapping[str, Array], places: Mapping[str, Position]) -> Array:
    """A factor for each particle, from the positions of the gateways that gave it.

    The kernel's smoothness is 1.5, as in the paper, and its length the median distance from `here`.
    """
    points = _on_sphere(np.array([places.get(name, (np.nan, np.nan)) for name in sources]))
    distances = np.linalg.norm(points - _on_sphere(np.array([here])), axis=1)
    elsewhere = distances[distances > 0]
    scaled = np.sqrt(3) * distances / (np.median(elsewhere) if len(elsewhere) else 1)
    correlations = np.nan_to_num((1 + scaled) * np.exp(-scaled), nan=UNPLACED)
    factors: Array = LEAST_WEIGHT + (1 - LEAST_WEIGHT) * correlations @ list(sources.values())
    return factors


def _on_sphere(positions: Array) -> Array:
    latitude, longitude = np.radians(positions).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
