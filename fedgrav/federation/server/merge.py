"""From the groups of many gateways to one field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedgrav.detection.wander import minor_stretches
from fedgrav.features.profile import Profile
from fedgrav.features.scaling import ROUNDING, Scaling
from fedgrav.federation.messages.fleet_model import CalibratedField, FleetField
from fedgrav.federation.messages.summary import Groups, Trial
from fedgrav.federation.server import vote
from fedgrav.gravity.feedback import next_bandwidth, settle
from fedgrav.gravity.metric import whitener
from fedgrav.gravity.particles import condense, whiten
from fedgrav.numerics.compiled import Array

FLAT_DEVIATION = 1.0  # a column that arrives constant may only have had its rare values flattened
LEEWAY = 2  # times what enough others claim: the most that a gateway adds to a column's spread
MAX_SPREAD = 30


@dataclass(frozen=True)
class Merged:
    """A field, and where it came from."""

    field: FleetField
    sources: dict[str, Array]  # each gateway's share of each particle
    suspects: dict[str, float]  # left out, with the share of their rows that no one seconds


class _Survey:
    """Gateways' groups in one scale and one metric, and which of them too few others second."""

    def __init__(
        self, groups: Mapping[str, Groups], profile: Profile, rng: np.random.Generator
    ) -> None:
        self.names, gateways = list(groups), list(groups.values())
        factors = vote.capped([float(g.counts.sum()) for g in gateways])
        counts = [g.counts.astype(float) * k for g, k in zip(gateways, factors, strict=True)]
        says = np.array([part.sum() for part in counts])
        self.mean, deviation = _moments(gateways, says)
        self.deviation = deviation * minor_stretches(profile)
        scale = Scaling.of(self.mean, self.deviation, profile.n_numeric).scale
        scatter = _scatter(gateways, says, scale)
        self.metric = whitener(scatter)
        spread = float(np.sum(self.metric * (scatter @ self.metric)))

        # From here on there is one item for each group.
        offsets = [g.known * (g.mean - self.mean + g.centres * g.deviation) for g in gateways]
        self.centres = (np.concatenate(offsets) / scale).clip(-1e4, 1e4)
        self.owners = np.repeat(np.arange(len(gateways)), [len(part) for part in counts])
        self.counts = np.concatenate(counts)
        self.masses = np.concatenate([g.masses for g in gateways])
        relative = [g.spreads / max(np.average(g.spreads, weights=g.counts), 1) for g in gateways]
        self.spreads = spread * np.concatenate(relative).clip(max=MAX_SPREAD)
        positions = whiten(self.centres, self.metric)
        self.is_lonely = vote.lonely_groups(positions, self.owners, self.counts, spread, rng)
        shares = np.bincount(self.owners, self.counts * self.is_lonely) / says
        self.lonely_shares = dict(zip(self.names, shares.tolist(), strict=True))


def merge(
    groups: Mapping[str, Groups],
    profile: Profile,
    bandwidth: float,
    version: int,
    rng: np.random.Generator,
) -> Merged:
    """The fleet's particles in the fleet's metric, settled at the given global bandwidth."""
    survey = _Survey(groups, profile, rng)
    if suspects := vote.suspects(survey.lonely_shares):
        survey = _Survey({k: v for k, v in groups.items() if k not in suspects}, profile, rng)
    kept = ~survey.is_lonely
    counts, ages = survey.counts[kept], np.zeros(kept.sum())
    particles, labels = condense(survey.centres[kept], survey.metric, rng, ages, counts)
    shares = counts / particles.counts[labels]
    within = np.bincount(labels, shares * survey.spreads[kept])
    particles = replace(particles, spreads=particles.spreads + within)
    rest = settle(particles, np.bincount(labels, shares * survey.masses[kept]), bandwidth)
    field = FleetField(
        version=version,
        mean=survey.mean,
        deviation=survey.deviation,
        whitener=survey.metric,
        centres=particles.centres.astype(np.float32),
        counts=particles.counts,
        masses=rest.masses,
        bandwidths=rest.bandwidths / (bandwidth * particles.radius),
        radius=particles.radius,
        bandwidth=bandwidth,
        exponent=rest.exponent,
        g1=rest.g1,
    )
    given = np.zeros((len(survey.names), len(particles.counts)), np.float32)
    np.add.at(given, (survey.owners[kept], labels), shares)
    return Merged(field, dict(zip(survey.names, given, strict=True)), suspects)


def calibrate(field: FleetField, trials: Sequence[Trial]) -> tuple[CalibratedField, float]:
    """The field with the scores that gateways counted in it, and the next global bandwidth."""
    strays = vote.strays([trial.score_counts[0] for trial in trials])
    trials = [trial for place, trial in enumerate(trials) if place not in strays]
    counts = np.zeros(trials[0].score_counts.shape, np.float32)
    for trial, factor in zip(trials, vote.capped([t.n_rows for t in trials]), strict=True):
        counts += np.float32(factor) * trial.score_counts
    # One gateway could dominate the pooled sums, but not the median of what each asks for.
    asked = [next_bandwidth(field.bandwidth, t.n_rows, t.sum_p, t.sum_p_log_p) for t in trials]
    return CalibratedField(field, counts), float(np.median(asked))


def _moments(gateways: Sequence[Groups], says: Array) -> tuple[Array, Array]:
    """Each column's mean and deviation, over the gateways that know it."""
    known = np.array([g.known for g in gateways], bool)
    weights = says[:, None] * known / np.maximum(says @ known, 1e-300)
    means: np.ma.MaskedArray = np.ma.array([g.mean for g in gateways], float, mask=~known)
    middle = np.ma.median(means, axis=0).filled(0)
    offsets = (means - middle).filled(0)
    reaches = np.hypot(offsets, known * np.array([g.deviation for g in gateways], float))
    limit = LEEWAY * vote.seconded(reaches)
    shift = (weights * offsets.clip(-limit, limit)).sum(axis=0)
    variance = (weights * np.minimum(reaches, limit) ** 2).sum(axis=0) - shift**2
    deviation = np.sqrt(np.maximum(variance, 0))
    return middle + shift, np.where(deviation > ROUNDING * abs(middle), deviation, FLAT_DEVIATION)


def _scatter(gateways: Sequence[Groups], says: Array, scale: Array) -> Array:
    """The covariance of rows around their groups, in the fleet's scaled columns."""
    local = np.array([g.known * g.local_deviation * g.deviation / scale for g in gateways])
    local = np.minimum(local, LEEWAY * vote.seconded(local)) * np.sqrt(says / says.sum())[:, None]
    scatter = np.zeros((len(scale), len(scale)))
    for g, deviations in zip(gateways, local, strict=True):
        loadings = g.factors * deviations
        scatter += loadings.T @ loadings
    np.fill_diagonal(scatter, np.maximum((local**2).sum(axis=0), scatter.diagonal()))
    return scatter
