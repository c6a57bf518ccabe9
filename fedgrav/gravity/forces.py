"""What particles feel of each other, and the arithmetic that scoring shares with them."""

from typing import Any, NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.numerics.products import panel, squared_distances


class Felt(NamedTuple):
    """One item of each array for each particle."""

    log_densities: Array
    potentials: Array
    strengths: Array
    leaks: Array  # the share of the density that comes from beyond its neighbours


def among(
    positions: Array,
    *,
    spreads: Array,
    softening: Array,
    near: Array,
    far: Array,
    own_shares: Array,
    neighbours: Array,
    exponent: int,
) -> Felt:
    """`near` and `far` are the particles' weights. Each feels `own_shares` of its own density."""
    traits = tuple(np.array([spreads, softening, near, far, own_shares], np.float32))
    pulls = squared_distances(positions, panel(positions))
    log_densities, potentials, leaks, total_pulls = _sum_rows(pulls, traits, neighbours, exponent)
    strengths = pulls[:, : len(positions)] @ positions - total_pulls[:, None] * positions
    return Felt(log_densities, potentials, strengths, leaks)


def neighbours(positions: Array, n_wanted: int) -> tuple[Array, Array]:
    """Each particle's nearest others, and the distances to them. A lone one has itself."""
    squared = squared_distances(positions, panel(positions))
    return _nearest_others(squared, max(min(n_wanted, len(positions) - 1), 1))


@inlined
def least(values: Array) -> tuple[Any, Any]:
    """The least of float32 values from 0 up, and its place. Their bits sort alike, and quicker."""
    bits = values.view(np.int32)
    lowest, place = bits[0], np.int32(len(bits))
    for j in range(len(bits)):
        lowest = min(lowest, bits[j])
    for j in range(len(bits)):
        place = min(place, np.int32(j if bits[j] == lowest else len(bits)))
    return values[place], place


@inlined
def steeply(closeness: Any, exponent: int) -> Any:
    """`closeness ** exponent`, for an exponent from 4 to 11, kept clear of underflow."""
    one, tiny = np.float32(1), np.float32(1e-3)
    q = closeness if closeness > tiny else tiny
    q2 = q * q
    q4 = q2 * q2
    low = (q if exponent & 1 else one) * (q2 if exponent & 2 else one)
    return low * (q4 * q4 if exponent & 8 else q4)


@kernel
def _sum_rows(squared: Array, traits: tuple, neighbours: Array, exponent: int) -> Array:
    """Turns each squared distance into a pull, in place."""
    spreads, softening, near, far, own_shares = traits
    n = len(squared)
    sums, steep = np.empty((4, n)), np.empty(n, np.float32)
    for i in range(n):
        row, spread = squared[i, :n], spreads[i]
        for j in range(n):
            row[j] += spread + softening[j]
        closest = least(row)[0]
        for j in range(n):
            row[j] = np.float32(1) / row[j]
        for j in range(n):
            steep[j] = steeply(closest * row[j], exponent)
        steep[i] *= own_shares[i]
        density = potential = reaching = pull = np.float32(0)
        for j in range(n):
            share = far[j] * np.sqrt(row[j])
            potential, row[j] = potential + share, share * row[j]
        row[i] = 0
        for j in range(n):
            density, reaching, pull = (
                density + near[j] * steep[j],
                reaching + steep[j],
                pull + row[j],
            )
        local = steep[i]
        for j in neighbours[i]:
            local += steep[j]
        sums[0, i] = np.log(np.float64(density)) - exponent * np.log(closest)
        sums[1, i], sums[2, i], sums[3, i] = potential, max(1 - local / reaching, 0), pull
    return sums


@kernel
def _nearest_others(squared: Array, n_wanted: int) -> tuple[Array, Array]:
    n = len(squared)
    places, gaps = np.empty((n, n_wanted), np.int64), np.empty((n, n_wanted), np.float32)
    for i in range(n):
        row = squared[i, :n]
        row[i] = np.inf if n > 1 else 0
        for k in range(n_wanted):
            gap, place = least(row)
            places[i, k], gaps[i, k], row[place] = place, np.sqrt(gap), np.inf
    return places, gaps
