"""From the groups of many gateways to one field."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedgrav.features.scaling import ROUNDING, Scaling
from fedgrav.gravity.feedback import next_bandwidth, settle
from fedgrav.gravity.metric import whitener
from fedgrav.gravity.particles import Particles, condense
from fedgrav.messages.fleet_model import CalibratedField, FleetField
from fedgrav.messages.summary import Groups, Trial
from fedgrav.numerics.compiled import Array

MAX_SAY = 3  # times the median gateway's
MIN_VOTERS = 3
FLAT_DEVIATION = 1.0  # a column that arrives constant may only have had its rare values flattened
LONE_SAY = 0.05  # what is left of the largest gateway's count at a particle


def capped(n_rows: Sequence[float]) -> Array:
    """The factor that holds each gateway's rows to a few times what is usual."""
    usual = np.quantile(n_rows, 0.5, method="lower")
    factors: Array = np.minimum(MAX_SAY * usual / np.asarray(n_rows), 1)
    return factors


def merge(
    gateways: Sequence[Groups],
    n_numeric: int,
    bandwidth: float,
    version: int,
    rng: np.random.Generator,
) -> FleetField:
    """The fleet's particles in the fleet's metric, settled at the given global bandwidth."""
    factors = capped([float(groups.counts.sum()) for groups in gateways])
    counts = [groups.counts * factor for groups, factor in zip(gateways, factors, strict=True)]
    says = np.array([part.sum() for part in counts])
    mean, deviation = _moments(gateways, says)
    deviation = np.where(deviation > ROUNDING * np.abs(mean), deviation, FLAT_DEVIATION)
    scale = Scaling.of(mean, deviation, n_numeric).scale
    scatter = _scatter(gateways, says, scale)
    metric = whitener(scatter)

    centres = np.concatenate(
        [g.known * (g.mean - mean + g.centres * g.deviation) / scale for g in gateways]
    ).clip(-1e6, 1e6)
    weights = np.concatenate(counts)
    particles, labels = condense(centres, metric, rng, np.zeros(len(centres)), weights)

    def mean_of(values: list[Array]) -> Array:
        means: Array = np.bincount(labels, np.concatenate(values) * weights) / particles.counts
        return means

    within = np.sum(metric * (scatter @ metric)) * mean_of([g.spreads for g in gateways])
    owners = np.repeat(np.arange(len(gateways)), [len(part) for part in counts])
    particles = replace(
        particles,
        counts=_vote(particles, labels, owners, weights),
        spreads=particles.spreads + within,
    )
    rest = settle(particles, mean_of([g.masses for g in gateways]), bandwidth)
    return FleetField(
        version=version,
        mean=mean,
        deviation=deviation,
        whitener=metric,
        centres=particles.centres.astype(np.float32),
        counts=particles.counts,
        masses=rest.masses,
        bandwidths=rest.bandwidths / (bandwidth * particles.radius),
        radius=particles.radius,
        bandwidth=bandwidth,
        exponent=rest.exponent,
        g1=rest.g1,
    )


def calibrate(field: FleetField, trials: Sequence[Trial]) -> tuple[CalibratedField, float]:
    """The field with the scores that gateways counted in it, and the next global bandwidth."""
    factors = capped([trial.n_rows for trial in trials])
    counts = np.zeros(trials[0].score_counts.shape, np.float32)
    for trial, factor in zip(trials, factors, strict=True):
        counts += np.float32(factor) * trial.score_counts
    sums = factors @ [(trial.n_rows, trial.sum_p, trial.sum_p_log_p) for trial in trials]
    return CalibratedField(field, counts), next_bandwidth(field.bandwidth, *sums)


def _moments(gateways: Sequence[Groups], says: Array) -> tuple[Array, Array]:
    """Each column's mean and deviation, over the gateways that know it."""
    weights = says[:, None] * np.array([groups.known for groups in gateways])
    weights /= np.maximum(weights.sum(axis=0), 1e-300)
    means = np.array([groups.mean for groups in gateways], float)
    deviations = np.array([groups.deviation for groups in gateways], float)
    mean = (weights * means).sum(axis=0)
    return mean, np.sqrt((weights * (deviations**2 + (means - mean) ** 2)).sum(axis=0))


def _scatter(gateways: Sequence[Groups], says: Array, scale: Array) -> Array:
    """The covariance of rows around their groups, in the fleet's scaled columns."""
    scatter, variances = np.zeros((len(scale), len(scale))), np.zeros(len(scale))
    for groups, share in zip(gateways, says / says.sum(), strict=True):
        local = groups.known * groups.local_deviation * groups.deviation / scale
        loadings = groups.factors * local
        scatter += share * loadings.T @ loadings
        variances += share * local**2
    np.fill_diagonal(scatter, np.maximum(variances, scatter.diagonal()))
    return scatter


def _vote(particles: Particles, labels: Array, owners: Array, weights: Array) -> Array:
    """Each particle's count, with little left of the gateway that gave it the most."""
    if owners[-1] + 1 < MIN_VOTERS:
        return particles.counts
    given = np.zeros((len(particles.counts), owners[-1] + 1))
    np.add.at(given, (labels, owners), weights)
    counts: Array = particles.counts - (1 - LONE_SAY) * given.max(axis=1)
    return counts
