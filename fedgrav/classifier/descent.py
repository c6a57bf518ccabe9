"""Training a machine from summed gradients, in as few exchanges as possible.

The unknowns are the scores at the basis points, not the weights. In those the loss's Hessian is
nearly diagonal, so gateways can send it, and the scores keep their meaning as the metric moves.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedgrav.classifier.kernel_svm import KernelSvm, Sums
from fedgrav.classifier.sample import Sample
from fedgrav.federation.messages.classifier import SvmParameters
from fedgrav.numerics.compiled import Array

STEPS = 14
WARM_UP_STEPS = 8
PENALTY = 0.002  # 1 / C
MEMORY = 6
MAX_SCORE = 100.0
METRIC_RANGE = 1e-5, 1e2


@dataclass(frozen=True)
class Probe:
    """Scores at the basis, with the objective's slope and curvature there."""

    values: Array
    slope: Array
    curvature: Array


@dataclass(frozen=True)
class Descent:
    """A machine in training, and what limited-memory BFGS remembers of the way there."""

    machine: SvmParameters
    steps: int = 0
    last: Probe | None = None
    moves: tuple[tuple[Array, Array], ...] = ()  # changes of the scores, and of their slope

    @classmethod
    def warm(cls, machine: SvmParameters, points: Sample) -> "Descent":
        """Start from what these points alone can teach, the metric aside."""
        descent = cls(machine)
        for _ in range(WARM_UP_STEPS):
            svm = KernelSvm(descent.machine)
            sums = svm.sums(points.vectors, points.classes, points.weights[:, None])
            descent = replace(descent.step(svm, sums), steps=0)
        return cls(descent.machine)

    def step(self, svm: KernelSvm, sums: Sums) -> "Descent":
        """Move on from `self.machine`, given its svm and the sums over all rows."""
        weights = self.machine.weights
        probe = Probe(svm.gram @ weights, sums.values + PENALTY * weights, sums.curvature)
        moves = self.moves
        if self.last:
            move = probe.values - self.last.values, probe.slope - self.last.slope
            moves = (*moves, move)[-MEMORY:]
            probe = _line_minimum(self.last, probe)
        values = probe.values - _newton_step(probe, moves, svm.inverse)

        machine = self.machine
        if self.steps:
            slope = sums.metric - svm.gram_slope(sums.values + PENALTY / 2 * weights)
            metric = _stepped_metric(machine.metric, slope, rate=1 - self.steps / STEPS)
            machine = replace(machine, metric=metric)
            svm = KernelSvm(machine)
        weights = svm.inverse @ values.clip(-MAX_SCORE, MAX_SCORE)
        machine = replace(machine, weights=weights.astype(np.float32))
        return Descent(machine, self.steps + 1, probe, moves)


def _stepped_metric(metric: Array, slope: Array, rate: float) -> Array:
    """The metric after a step down the slope in its logarithm. Its sum stays the same."""
    slope = slope - slope.sum() * metric / metric.sum()
    moved = metric * np.exp(-rate * slope / (np.abs(slope).max() or 1))
    return (moved * metric.sum() / moved.sum()).clip(*METRIC_RANGE)


def _line_minimum(last: Probe, probe: Probe) -> Probe:
    """A line search that costs no exchange: where a step overshot, go back along the secant."""
    move, change = probe.values - last.values, probe.slope - last.slope
    secant = (move * change).sum(axis=0)
    reach = np.divide(
        -(last.slope * move).sum(axis=0), secant, np.ones(len(secant)), where=secant > 1e-12
    )
    reach = reach.clip(0.05, 1)
    curvature = (last.curvature + probe.curvature) / 2
    return Probe(last.values + reach * move, last.slope + reach * change, curvature)


def _newton_step(probe: Probe, moves: tuple[tuple[Array, Array], ...], inverse: Array) -> Array:
    """The two loops of limited-memory BFGS, for every class at once."""
    step, history = probe.slope.copy(), []
    for move, change in reversed(moves):
        secant = (move * change).sum(axis=0)
        gain = np.divide(1, secant, np.zeros(len(secant)), where=secant > 1e-12)
        share = gain * (move * step).sum(axis=0)
        step -= share * change
        history.append((move, change, gain, share))
    # The diagonal understates the Hessian, most of all where no row violates the margin yet.
    curvature = 4 * probe.curvature + 0.05 * (probe.curvature.mean(axis=0) + 1)
    step /= curvature + PENALTY * inverse.diagonal()[:, None]
    for move, change, gain, share in reversed(history):
        step += move * (share - gain * (change * step).sum(axis=0))
    # The curvature holds only until rows cross the margin, so no score moves by more than that.
    return step / np.maximum(np.abs(step).max(axis=0), 1)
