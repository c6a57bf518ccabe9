"""The four feedback loops, which settle each particle's mass, bandwidth and place.

Numbers in brackets are the paper's formulas.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedgrav.gravity import forces
from fedgrav.gravity.particles import Particles
from fedgrav.numerics.compiled import Array

MASS_RANGE = 0.1, 1.0
BANDWIDTH_RANGE = 0.4, 1.2
EXPONENT_RANGE = 7, 10
START_BANDWIDTH = 0.6
START_EXPONENT = 8
NEIGHBOURS = 5
LEAK_RANGE = 0.001, 0.02  # the share of the density that should come from beyond them
MAX_PASSES = 10
TOLERANCE = 0.02


@dataclass(frozen=True)
class Equilibrium:
    """Where the loops came to rest."""

    masses: Array
    positions: Array  # in the coordinates of the metric
    bandwidths: Array  # each particle's own, in the same
    bandwidth: float  # the global one, in particle radii
    exponent: int
    g1: float
    densities: Array  # the rest is what the particles themselves feel
    potentials: Array
    forces: Array
    strengths: Array
    passes: int
    converged: bool

    def imposed_on(self, particles: Particles) -> "Equilibrium":
        """Where other particles rest at this bandwidth, exponent and G1, so that scores compare."""
        rest = settle(particles, bandwidth=self.bandwidth, exponent=self.exponent)
        return replace(rest, g1=self.g1)


def settle(
    particles: Particles,
    masses: Array | None = None,
    bandwidth: float | None = None,
    exponent: int | None = None,
) -> Equilibrium:
    """Run the loops, in the paper's order, until nothing moves (23-25).

    `masses` is where the mass loop starts. A `bandwidth` or an `exponent` that is given is held.
    """
    system = _System(particles, masses, bandwidth or START_BANDWIDTH, exponent or START_EXPONENT)
    passes, converged = 0, False
    while passes < MAX_PASSES and not converged:
        before = system.fingerprint()
        system.adapt_bandwidths(adapt_global=bandwidth is None)
        if exponent is None:
            system.adapt_exponent()
        system.adapt_potential()
        system.adapt_masses()
        system.measure()
        passes, converged = passes + 1, np.abs(system.fingerprint() - before).max() < TOLERANCE
    return system.equilibrium(passes, bool(converged))


def next_bandwidth(bandwidth: float, n_rows: float, sum_p: float, sum_p_log_p: float) -> float:
    """Steer the entropy of the density over the rows toward log N - log log N (16)."""
    entropy = np.log(sum_p) - sum_p_log_p / sum_p
    log_n = np.log(max(n_rows, 3))
    target = log_n - np.log(log_n)
    return float(np.clip(bandwidth * np.exp(-2 * (entropy - target) / target), *BANDWIDTH_RANGE))


class _System:
    """The particles while they settle. Lengths are in particle radii."""

    def __init__(
        self, particles: Particles, masses: Array | None, bandwidth: float, exponent: int
    ) -> None:
        self.radius = radius = particles.radius
        self.homes = self.positions = particles.positions / np.float32(radius)
        self.counts = particles.counts
        self.shares = (self.counts / self.counts.sum()).astype(np.float32)
        # One imagined row at the typical radius gives a lone row's particle a size too.
        spreads = (particles.spreads / radius**2 * self.counts + 1) / (self.counts + 1)
        self.spreads = spreads.astype(np.float32)
        # A tight knot is no narrower than the rest, or it would dig its own well of potential.
        self.sizes = np.sqrt(np.maximum(spreads, 1))
        self.neighbours, self.gaps = forces.neighbours(self.homes, NEIGHBOURS)
        # A row does not count itself, or a lone one would be the densest of all.
        self.own_shares = np.sqrt(np.maximum(1 - 1 / self.counts, 1e-12))

        self.bandwidth, self.exponent = bandwidth, exponent
        self.bandwidths = bandwidth * self.sizes
        self.masses = self._starting_masses() if masses is None else masses
        self.measure()

    def measure(self) -> None:
        """Density (13), potential (10), field strength (12) and force (9) at each particle."""
        weights = self.masses * self.shares / (self.masses @ self.shares)
        felt = forces.among(
            self.positions,
            spreads=self.spreads,
            softening=self.bandwidths**2,
            near=self.masses * np.sqrt(self.shares),
            far=weights,
            own_shares=self.own_shares,
            neighbours=self.neighbours,
            exponent=self.exponent,
        )
        self.log_densities, potentials = felt.log_densities, felt.potentials
        # The last line of (20), on the scale of (11).
        mean_to_max = self.shares @ potentials / potentials.max()
        self.g1 = float(np.exp(-0.3 * mean_to_max) / potentials.max())
        self.potentials, self.strengths = self.g1 * potentials, self.g1 * felt.strengths
        self.forces = self.masses * np.sqrt((self.strengths**2).sum(axis=1))
        self.leak = float(self.shares @ felt.leaks)

    def adapt_bandwidths(self, adapt_global: bool) -> None:
        """Narrow under a strong force (14), wide on a steep potential (17)."""
        if adapt_global:
            log_p = self.log_densities - self.log_densities.max()
            sums = (
                self.counts.sum(),
                self.counts @ np.exp(log_p),
                self.counts @ (np.exp(log_p) * log_p),
            )
            self.bandwidth = next_bandwidth(self.bandwidth, *sums)
        slopes = (self._differences(self.potentials) / (self.gaps + 1e-6)).mean(axis=1)
        slope_term = 0.3 + 0.7 * np.tanh(slopes / (0.5 * slopes.max() + 1e-12))
        force_term = np.exp(-0.5 * np.minimum(self.forces, 2))
        self.bandwidths = self.bandwidth * self.sizes * slope_term * force_term

    def adapt_exponent(self) -> None:
        """Steepen the near field while far particles reach in, and relax it once not (21)."""
        step = (self.leak > LEAK_RANGE[1]) - (self.leak < LEAK_RANGE[0])
        self.exponent = int(np.clip(self.exponent + step, *EXPONENT_RANGE))

    def adapt_potential(self) -> None:
        """Draw each particle a little way toward its neighbours of higher potential (20)."""
        theirs = self.potentials[self.neighbours]
        weights = theirs * (theirs > self.potentials[:, None]) / theirs.sum(axis=1)[:, None]
        steps = 0.05 * np.sqrt(np.minimum(self.spreads, 1))[:, None] / np.maximum(self.gaps, 1)
        directions = self.homes[self.neighbours] - self.homes[:, None]
        self.positions = self.homes + np.einsum("ij,ijk->ik", weights * steps, directions)

    def adapt_masses(self) -> None:
        """Dense particles that agree with their neighbours grow heavy (15)."""
        lightest, heaviest = MASS_RANGE
        density = (self.log_densities - self.log_densities.min()) / (
            np.ptp(self.log_densities) + 1e-6
        )
        fused = 0.3 * self.masses + 0.7 * (lightest + (heaviest - lightest) * density**0.7)
        adjusted = fused * np.exp(-0.6 * self._differences(density).mean(axis=1))
        evened = adjusted * np.exp(-0.1 * np.abs(np.log(adjusted / adjusted.mean())))
        self.masses = np.clip(evened, lightest, heaviest)

    def fingerprint(self) -> Array:
        """What must hold still: density, potential and bandwidth, each on a log scale."""
        per_length = self.log_densities / (2 * self.exponent)
        values = np.stack([per_length, np.log(self.potentials), np.log(self.bandwidths)])
        return np.append(values @ self.shares, self.exponent)

    def equilibrium(self, passes: int, converged: bool) -> Equilibrium:
        return Equilibrium(
            masses=self.masses,
            positions=self.positions * np.float32(self.radius),
            bandwidths=self.bandwidths * self.radius,
            bandwidth=self.bandwidth,
            exponent=self.exponent,
            g1=self.g1 * self.radius,
            densities=np.exp(self.log_densities),
            potentials=self.potentials,
            forces=self.forces,
            strengths=self.strengths,
            passes=passes,
            converged=converged,
        )

    def _starting_masses(self) -> Array:
        """The squared norm, damped by the entropy of the neighbourhood (5)."""
        beyond = self.gaps - self.gaps.min(axis=1, keepdims=True)
        odds = np.exp(-beyond)
        entropy = np.log(odds.sum(axis=1)) + (odds * beyond).sum(axis=1) / odds.sum(axis=1)
        masses = (self.positions**2).sum(axis=1) * np.exp(-0.5 * entropy)
        bounded: Array = np.clip(masses / (2 * np.median(masses) + 1e-12), *MASS_RANGE)
        return bounded

    def _differences(self, values: Array) -> Array:
        differences: Array = np.abs(values[self.neighbours] - values[:, None])
        return differences
