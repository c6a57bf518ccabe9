"""The shape score: a row's distance from its nearest particle, in that particle's deviations.

The field has one metric for all. But each kind of traffic holds some columns still and lets
others vary, and an attack that hides beside one kind seldom keeps the same ones still.
"""

import numpy as np

from fedgrav.gravity.particles import Particles
from fedgrav.numerics.clustering import gather
from fedgrav.numerics.compiled import Array, kernel

PRIOR_ROWS = 10  # the weight of the mean variance, toward which each particle's is shrunk
LEAST_SHARE = 0.2  # of the mean variance, which every column has on top of its own
GUESSED_SHARE = 0.3  # of the variance between particles, where they hold too few rows to tell


def shapes_of(particles: Particles, rows: Array, labels: Array) -> Array:
    """Inverse variances (n_particles, width), from scaled rows and each one's particle."""
    centres, counts = particles.centres, particles.counts[:, None]
    squares = counts * gather((rows - centres[labels]) ** 2, labels, np.ones(len(rows))).centres
    shares = particles.counts / len(rows)
    guess, n_guessed = GUESSED_SHARE * shares @ (centres - shares @ centres) ** 2, len(centres) / 2
    usual = (squares.sum(axis=0) + n_guessed * guess) / (len(rows) - n_guessed)
    variances = (squares + PRIOR_ROWS * usual) / (counts + PRIOR_ROWS)
    shapes: Array = 1 / (variances + LEAST_SHARE * usual.mean() + 1e-4)
    return shapes.astype(np.float32)


@kernel
def misfits(rows: Array, homes: Array, centres: Array, shapes: Array) -> Array:
    """The log of each row's distance from its particle in `homes`, weighted by `shapes`."""
    out = np.empty(len(rows))
    for i, home in enumerate(homes):
        squared = np.float32(1e-6)
        for k in range(rows.shape[1]):
            squared += (rows[i, k] - centres[home, k]) ** 2 * shapes[home, k]
        out[i] = np.log(squared) / 2
    return out
