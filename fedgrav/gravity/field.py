"""A settled field, laid out for scoring."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedgrav.gravity.feedback import Equilibrium, settle
from fedgrav.gravity.particles import Particles
from fedgrav.numerics.compiled import Array, kernel
from fedgrav.numerics.products import TILE_ROWS, multiply, padded, panel, squared_distances

AGE_WEIGHT = 0.25  # the oldest particle is this many squared radii further from every row
FAR_SHARE = 0.15  # of the false alarms, where the two fields decide alone
FILL_SWEEPS = 4
_NOWHERE = 1e30  # the softening that puts a panel's padding out of reach


class Field(NamedTuple):
    """One column of each panel, and one item of each vector, for each particle."""

    whitener: Array
    centres: Array  # in scaled columns
    positions: Array  # in the coordinates of the metric
    softening: Array  # the squared bandwidth, plus the age term
    blind_spots: Array  # within this squared distance, a row is the particle's one row
    masses: Array
    near_weights: Array
    far_weights: Array
    exponent: int

    @classmethod
    def of(cls, particles: Particles, rest: Equilibrium) -> "Field":
        softening = rest.bandwidths**2 + AGE_WEIGHT * particles.radius**2 * particles.ages
        moved = ((rest.positions - particles.positions) ** 2).sum(axis=1)
        return cls.lay_out(
            whitener=particles.whitener,
            centres=particles.centres,
            positions=rest.positions,
            counts=particles.counts,
            masses=rest.masses,
            softening=softening,
            blind_spots=np.where(particles.counts == 1, moved * 1.01 + 1e-6, 0),
            exponent=rest.exponent,
            g1=rest.g1,
        )

    @classmethod
    def lay_out(
        cls,
        *,
        whitener: Array,
        centres: Array,
        positions: Array,
        counts: Array,
        masses: Array,
        softening: Array,
        blind_spots: Array,
        exponent: int,
        g1: float,
    ) -> "Field":
        near, far = masses * np.sqrt(counts), masses * counts
        return cls(
            whitener=panel(whitener.T),
            centres=panel(centres),
            positions=panel(positions),
            softening=padded(softening, _NOWHERE),
            blind_spots=padded(blind_spots),
            masses=padded(masses),
            near_weights=padded(near / near.mean()),
            far_weights=padded(g1 * far / far.sum()),
            exponent=exponent,
        )

    @classmethod
    def like(cls, particles: Particles, other: Equilibrium) -> "Field":
        """With the other field's bandwidth, exponent and G1, so that their scores compare."""
        rest = settle(particles, bandwidth=other.bandwidth, exponent=other.exponent)
        return cls.of(particles, replace(rest, g1=other.g1))


@kernel
def shortfalls(rows: Array, field: Field) -> Array:
    """How far each row falls short in density (first line) and in potential (second).

    Each is the log of the distance at which one particle would give as little. Missing cells of
    `rows` are filled in place.
    """
    fill_missing(rows, field)
    out = np.empty((2, len(rows)))
    for start in range(0, len(rows), TILE_ROWS):
        whitened = multiply(rows[start : start + TILE_ROWS], field.whitener)
        tile = squared_distances(whitened, field.positions)
        for i in range(len(tile)):
            closest, density, potential = _sum_fields(tile[i], field)
            out[0, start + i] = 0.5 * (np.log(closest) - np.log(density) / field.exponent)
            out[1, start + i] = -np.log(potential)
    return out


@kernel
def _sum_fields(squared: Array, field: Field) -> tuple[np.float32, np.float32, np.float32]:
    """The density is taken relative to the closest particle's, or it would underflow."""
    softening, near, far = field.softening, field.near_weights, field.far_weights
    blind_spots = field.blind_spots
    for j in range(len(squared)):  # a row of the history must not vouch for itself
        squared[j] = np.float32(_NOWHERE) if squared[j] < blind_spots[j] else squared[j]
        squared[j] += softening[j]
    bits = squared.view(np.int32)
    lowest = bits[0]
    for j in range(len(bits)):
        lowest = min(lowest, bits[j])
    closest = np.int32(lowest).view(np.float32)

    one, tiny = np.float32(1), np.float32(1e-3)
    exponent = field.exponent
    density = potential = np.float32(0)
    for j in range(len(squared)):
        inverse = one / squared[j]
        potential += far[j] * np.sqrt(inverse)
        q = closest * inverse
        q = q if q > tiny else tiny
        q2 = q * q
        q4 = q2 * q2
        low = (q if exponent & 1 else one) * (q2 if exponent & 2 else one)
        density += near[j] * low * (q4 * q4 if exponent & 8 else q4)  # any exponent from 4 to 11
    return closest, density, potential


@kernel
def fill_missing(rows: Array, field: Field) -> None:
    """Give each missing cell the value that the row's other cells make likeliest, in place."""
    for i in range(len(rows)):
        missing = 0
        for k in range(rows.shape[1]):
            missing += rows[i, k] != rows[i, k]
        if missing:
            _fill_row(rows[i], field)


@kernel
def _fill_row(row: Array, field: Field) -> None:
    """Start from the nearest particle, then slide along the metric one cell at a time."""
    centres, whitener = field.centres, field.whitener
    squared = np.zeros(centres.shape[1], np.float32)
    for k in range(len(row)):
        if row[k] == row[k]:
            for j in range(len(squared)):
                squared[j] += (centres[k, j] - row[k]) ** 2
    home = 0
    for j in range(len(squared)):
        if field.masses[j] > 0 and squared[j] < squared[home]:
            home = j

    missing = np.isnan(row)
    residual = np.zeros(whitener.shape[1], np.float32)
    for k in range(len(row)):
        row[k] = centres[k, home] if missing[k] else row[k]
        for j in range(len(residual)):
            residual[j] += (row[k] - centres[k, home]) * whitener[k, j]
    for _ in range(FILL_SWEEPS):
        for k in range(len(row)):
            if missing[k]:
                along = length = np.float32(0)
                for j in range(len(residual)):
                    along += residual[j] * whitener[k, j]
                    length += whitener[k, j] ** 2
                row[k] -= along / length
                for j in range(len(residual)):
                    residual[j] -= along / length * whitener[k, j]
