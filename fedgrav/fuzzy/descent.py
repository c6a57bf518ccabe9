"""Training a machine from summed gradients, in as few exchanges as possible.

The unknowns are the scores at the basis points, not the weights. In those the loss's Hessian is
nearly diagonal, so gateways can send it, and the scores keep their meaning as the metric moves.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fedgrav.fuzzy.machine import Scorer, Sums
from fedgrav.fuzzy.sample import Sample
from fedgrav.messages.classifier import Machine
from fedgrav.numerics.compiled import Array

STEPS = 14
WARM_UP_STEPS = 4
PENALTY = 0.005  # 1 / C
MEMORY = 6
METRIC_RATE = 0.6
MAX_SCORE = 100.0
METRIC_RANGE = 1e-4, 1e2


@dataclass(frozen=True)
class Probe:
    """Scores at the basis, with the objective's slope and curvature there."""

    values: Array
    slope: Array
    curvature: Array


@dataclass(frozen=True)
class Descent:
    """A machine in training, and what limited-memory BFGS remembers of the way there."""

    machine: Machine
    steps: int = 0
    last: Probe | None = None
    moves: tuple[tuple[Array, Array], ...] = ()  # changes of the scores, and of their slope
    metric_moments: tuple[Array, Array] | None = None

    @classmethod
    def warm(cls, machine: Machine, points: Sample) -> "Descent":
        """Start from what these points alone can teach, the metric aside."""
        descent = cls(machine)
        for _ in range(WARM_UP_STEPS):
            scorer = Scorer(descent.machine)
            sums = scorer.sums(points.vectors, points.classes, points.weights[:, None])
            descent = replace(descent.step(scorer, sums), steps=0)
        return cls(descent.machine)

    def step(self, scorer: Scorer, sums: Sums) -> "Descent":
        """Move on from `self.machine`, given its scorer and the sums over all rows."""
        weights = self.machine.weights
        probe = Probe(scorer.gram @ weights, sums.values + PENALTY * weights, sums.curvature)
        moves = self.moves
        if self.last:
            moves = (*moves, (probe.values - self.last.values, probe.slope - self.last.slope))[
                -MEMORY:
            ]
            probe = _lowest_between(self.last, probe)
        values = probe.values - _newton_step(probe, moves, scorer.inverse)

        machine, moments = self.machine, self.metric_moments
        if self.steps:
            slope = sums.metric - scorer.gram_slope(PENALTY / 2 * weights)
            machine, moments = self._move_metric(slope)
            scorer = Scorer(machine)
        weights = scorer.inverse @ values.clip(-MAX_SCORE, MAX_SCORE)
        machine = replace(machine, weights=weights.astype(np.float32))
        return Descent(machine, self.steps + 1, probe, moves, moments)

    def _move_metric(self, slope: Array) -> tuple[Machine, tuple[Array, Array]]:
        """One of Adam's steps on the metric's logarithm, trading columns against each other."""
        slope = slope - slope.mean()
        mean, square = self.metric_moments or (0 * slope, 0 * slope)
        mean, square = 0.5 * mean + 0.5 * slope, 0.8 * square + 0.2 * slope**2
        size = np.sqrt(square / (1 - 0.8**self.steps))
        rate = METRIC_RATE * (1 - self.steps / STEPS)
        metric = self.machine.metric * np.exp(-rate * mean / (size + 0.2 * size.mean() + 1e-30))
        return replace(self.machine, metric=metric.clip(*METRIC_RANGE)), (mean, square)


def _lowest_between(last: Probe, probe: Probe) -> Probe:
    """A line search that costs no exchange: where a step overshot, go back along the secant."""
    move, change = probe.values - last.values, probe.slope - last.slope
    bend = (move * change).sum(axis=0)
    reach = np.divide(
        -(last.slope * move).sum(axis=0), bend, np.ones(len(bend)), where=bend > 1e-12
    )
    reach = reach.clip(0.05, 1)
    curvature = (last.curvature + probe.curvature) / 2
    return Probe(last.values + reach * move, last.slope + reach * change, curvature)


def _newton_step(probe: Probe, moves: tuple[tuple[Array, Array], ...], inverse: Array) -> Array:
    """The two loops of limited-memory BFGS, for every class at once."""
    step, history = probe.slope.copy(), []
    for move, change in reversed(moves):
        bend = (move * change).sum(axis=0)
        gain = np.divide(1, bend, np.zeros(len(bend)), where=bend > 1e-12)
        share = gain * (move * step).sum(axis=0)
        step -= share * change
        history.append((move, change, gain, share))
    # The diagonal understates the Hessian, most of all where no row violates the margin yet.
    diagonal = 1.5 * probe.curvature + 0.2 * (probe.curvature.mean(axis=0) + 1)
    for k, column in enumerate(diagonal.T):
        step[:, k] = cho_solve(cho_factor(PENALTY * inverse + np.diag(column)), step[:, k])
    for move, change, gain, share in reversed(history):
        step += move * (share - gain * (change * step).sum(axis=0))
    return step
