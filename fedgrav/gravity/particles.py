"""Rows condensed to a few hundred particles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedgrav.gravity import metric
from fedgrav.numerics.clustering import gather, kmeans
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.products import multiply, pairwise, triangle

PARTICLES = 256


@dataclass(frozen=True)
class Particles:
    """Where the rows are. Centres are in scaled columns; every length is in the metric."""

    whitener: Array
    centres: Array
    counts: Array
    spreads: Array  # the mean squared distance of a particle's rows from its centre
    ages: Array  # from 0, just learnt, toward 1

    @classmethod
    def fit(
        cls, rows: Array, ages: Array, rng: np.random.Generator, n_particles: int = PARTICLES
    ) -> tuple["Particles", Array]:
        """Learn the metric from scaled rows, then `condense` them in it."""
        whitener = metric.whitener(metric.local_scatter(rows, rng))
        return condense(rows, whitener, rng, ages, n_particles=n_particles)

    def regathered(self, rows: Array, labels: Array) -> tuple["Particles", Array]:
        """The particles of only some of their rows, and the one that each of those is in."""
        kept = np.bincount(labels, minlength=len(self.counts)) > 0
        centres, counts, labels = gather(rows, labels, np.ones(len(rows)))
        return Particles(
            self.whitener, centres, counts, self.spreads[kept], self.ages[kept]
        ), labels

    @cached_property
    def positions(self) -> Array:
        """The centres in the coordinates of the metric."""
        return whiten(self.centres, self.whitener)

    @cached_property
    def radius(self) -> float:
        """The field's unit of length: how far a row typically lies from its particle."""
        spread = float(self.spreads @ self.counts / self.counts.sum())
        if spread < 1e-6 and len(self.counts) > 1:  # a particle for each row
            gaps = np.sort(pairwise(self.positions, self.positions))[:, 1]
            spread = float(np.median(gaps)) / 2
        return max(spread, 0.01) ** 0.5


def whiten(rows: Array, whitener: Array) -> Array:
    """Scaled rows in the coordinates of the metric."""
    whitened = multiply(np.ascontiguousarray(rows, np.float32), *triangle(whitener))
    return np.ascontiguousarray(whitened[:, : len(whitener)])


def condense(
    rows: Array,
    whitener: Array,
    rng: np.random.Generator,
    ages: Array,
    counts: Array | None = None,
    n_particles: int = PARTICLES,
) -> tuple[Particles, Array]:
    """Cluster `rows` in the metric. Also returns the particle that each row joined."""
    counts = np.ones(len(rows)) if counts is None else counts
    whitened = whiten(rows, whitener)
    positions, totals, labels = kmeans(whitened, n_particles, rng, counts)
    residuals = whitened - positions[labels]

    def mean(values: Array) -> Array:
        return np.bincount(labels, values * counts) / totals

    spreads = mean(np.einsum("ij,ij->i", residuals, residuals))
    centres = gather(rows, labels, counts).centres
    return Particles(whitener, centres, totals, spreads, mean(ages)), labels
