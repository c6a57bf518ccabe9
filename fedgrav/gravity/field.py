"""A settled field, laid out for scoring."""

from typing import NamedTuple

import numpy as np

from fedgrav.gravity.feedback import Equilibrium
from fedgrav.gravity.forces import least, steeply
from fedgrav.gravity.particles import Particles
from fedgrav.numerics.compiled import Array, kernel
from fedgrav.numerics.products import (
    TILE_ROWS,
    multiply,
    padded,
    panel,
    squared_distances,
    triangle,
)

AGE_WEIGHT = 0.25  # the oldest particle is this many squared radii further from every row
FILL_SWEEPS = 4
_NOWHERE = 1e30  # the softening that puts a panel's padding out of reach


class Field(NamedTuple):
    """One column of each panel, and one item of each vector, for each particle."""

    whitener: Array
    firsts: Array  # see `triangle`
    centres: Array  # in scaled columns; a row for each particle, and no padding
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
        columns, firsts = triangle(whitener)
        return cls(
            whitener=columns,
            firsts=firsts,
            centres=np.ascontiguousarray(centres, np.float32),
            positions=panel(positions),
            softening=padded(softening, _NOWHERE),
            blind_spots=padded(blind_spots),
            masses=masses.astype(np.float32),
            near_weights=padded(near / near.mean()),
            far_weights=padded(g1 * far / far.sum()),
            exponent=exponent,
        )


@kernel
def shortfalls(rows: Array, field: Field) -> tuple[Array, Array]:
    """How far rows fall short in density and in potential, and the particles they are closest to.

    A shortfall is the log of the distance at which one particle would give as little. Missing
    cells of `rows` are filled in place.
    """
    fill_missing(rows, field)
    whitener, firsts, _, positions, softening, blind_spots, _, near, far, exponent = field
    out, homes = np.empty((2, len(rows))), np.empty(len(rows), np.uint32)
    for start in range(0, len(rows), TILE_ROWS):
        tile = squared_distances(
            multiply(rows[start : start + TILE_ROWS], whitener, firsts), positions
        )
        for i in range(len(tile)):
            squared = tile[i]
            for j in range(len(squared)):  # a row of the history must not vouch for itself
                squared[j] = np.float32(_NOWHERE) if squared[j] < blind_spots[j] else squared[j]
                squared[j] += softening[j]
            # The density is taken relative to the closest particle's, or it would underflow.
            closest, homes[start + i] = least(squared)
            density = potential = np.float32(0)
            for j in range(len(squared)):
                inverse = np.float32(1) / squared[j]
                potential += far[j] * np.sqrt(inverse)
                density += near[j] * steeply(closest * inverse, exponent)
            out[0, start + i] = 0.5 * (np.log(closest) - np.log(density) / exponent)
            out[1, start + i] = -np.log(potential)
    return out, homes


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
    home, closest = 0, np.float32(np.inf)
    for j in range(len(centres)):
        squared = np.float32(0)
        for k in range(len(row)):
            squared += (centres[j, k] - row[k]) ** 2 if row[k] == row[k] else np.float32(0)
        if squared < closest:
            home, closest = j, squared

    missing = np.isnan(row)
    residual = np.zeros(whitener.shape[1], np.float32)
    for k in range(len(row)):
        row[k] = centres[home, k] if missing[k] else row[k]
        for j in range(len(residual)):
            residual[j] += (row[k] - centres[home, k]) * whitener[k, j]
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
