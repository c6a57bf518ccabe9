"""From the groups of one kind of device to its field, and from scores to its calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.fleet_model import FleetField
from fedgrav.federation.messages.summary import CandidateScores, Groups
from fedgrav.federation.server.aggregation import MAX_WEIGHT, Aggregation
from fedgrav.federation.server.kinds import typical
from fedgrav.federation.server.pooling import FURTHEST, Pool
from fedgrav.federation.server.records import MergedRecord
from fedgrav.federation.server.robust import capped, corroborated, n_dishonest
from fedgrav.gravity.feedback import next_bandwidth, settle
from fedgrav.gravity.particles import Particles, condense
from fedgrav.numerics.clustering import gather
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import stored_as

EXCLUDED_SHARE = 0.03  # of a gateway's rows; with more unsupported, none of its groups are used
SUSPECT_SHARE = 0.2  # and with more, it is named to the operator
MIN_VOTERS = 3  # of two gateways, neither can be told that it is the one in the wrong
PRIOR_ROWS = 2  # imagined rows of the usual shape, in each particle
LEAST_SHARE = 0.03  # of the mean variance, which every column has on top of its own
# A gateway's score counts are not used if, beyond so many times the others' share of high scores,
# it has this many rows and this share of its rows.
TAIL_FACTOR, TAIL_ROWS, TAIL_SHARE = 4, 3, 0.02


@stored_as(MergedRecord)
@dataclass(frozen=True)
class Merged:
    """The field of one kind of device, and where it came from."""

    field: FleetField
    sources: dict[str, Array]  # each gateway's share of each particle
    excluded: dict[str, float]  # gateways, with the share of their rows that was left out
    unsupported: dict[str, Array]  # the centres of those groups, where the gateway is outvoted
    is_minority: bool = False
    score_counts: Array | None = None  # once gateways have measured it

    @property
    def suspects(self) -> dict[str, float]:
        shares = {name: self.excluded[name] for name in self.unsupported}
        return {name: share for name, share in shares.items() if share >= SUSPECT_SHARE}


def unsupported_shares(
    groups: Mapping[str, Groups], weights: Mapping[str, Array], least: float
) -> dict[str, float]:
    """The shares of rows in groups of weight 0, of `least` or more, for the worst gateways."""
    shares = {name: one.counts @ (weights[name] == 0) / one.n_rows for name, one in groups.items()}
    worst = sorted(shares, key=lambda name: -shares[name])[: n_dishonest(len(shares))]
    return {name: float(shares[name]) for name in worst if shares[name] >= least}


def merge(
    groups: Mapping[str, Groups],
    profile: Profile,
    aggregation: Aggregation,
    bandwidth: float,
    field_id: int,
    rng: np.random.Generator,
) -> Merged | None:
    """The kind's particles, settled at the given global bandwidth. None if no group counts."""
    weights = checked_weights(groups, aggregation(groups, profile, rng))
    excluded = unsupported_shares(groups, weights, EXCLUDED_SHARE)
    outvoted = excluded if len(groups) >= MIN_VOTERS else {}
    unsupported = {name: groups[name].centres[weights[name] == 0] for name in outvoted}
    used = {name: one for name, one in groups.items() if name not in excluded}
    if len(used) < len(groups):  # they have had a part in the scale, and have supported each other
        weights = checked_weights(used, aggregation(used, profile, rng))
    used = {name: one for name, one in used.items() if weights[name].any()}
    if not used:
        return None
    pool = Pool.of(list(used.values()), [weights[name] for name in used], profile)

    kept = pool.weights > 0
    centres, counts = pool.centres[kept], pool.weights[kept]
    particles, labels = condense(centres, pool.whitener, rng, np.zeros(len(counts)), counts)
    shares = counts / particles.counts[labels]
    within = np.bincount(labels, shares * pool.spreads[kept])
    particles = replace(particles, spreads=particles.spreads + within)
    masses = np.concatenate([one.masses for one in used.values()])[kept]
    rest = settle(particles, np.bincount(labels, shares * masses), bandwidth)
    variances = (centres - particles.centres[labels]) ** 2 + pool.variances[kept]
    field = FleetField(
        id=field_id,
        kind=typical([one.moments for one in used.values()]),
        n_gateways=len(used),
        mean=pool.mean,
        deviation=pool.deviation,
        whitener=pool.whitener,
        limits=pool.limits.astype(np.float32),
        centres=particles.centres.astype(np.float32),
        spreads=_spreads(particles, gather(variances, labels, counts).centres),
        counts=particles.counts,
        masses=rest.masses,
        bandwidths=rest.bandwidths / (bandwidth * particles.radius),
        radius=particles.radius,
        bandwidth=bandwidth,
        exponent=rest.exponent,
        g1=rest.g1,
    )
    given = np.zeros((len(used), len(particles.counts)), np.float32)
    np.add.at(given, (pool.owners[kept], labels), shares)
    return Merged(field, dict(zip(used, given, strict=True)), excluded, unsupported)


def checked_weights(groups: Mapping[str, Groups], weights: Mapping[str, Array]) -> dict[str, Array]:
    """What an Aggregation gave, scaled so that the median gateway's weights are its rows.

    Raises ValueError if they are not weights.
    """
    checked, units = {name: np.asarray(weights.get(name, ()), float) for name in groups}, []
    for name, own in checked.items():
        if own.shape != groups[name].counts.shape or not ((own >= 0) & (own < np.inf)).all():
            raise ValueError(f"the aggregation must give each group of {name!r} a weight from 0 up")
        if own.any():
            units.append(own.sum() / groups[name].counts[own > 0].sum(dtype=float))
    unit = np.quantile(units or 1.0, 0.5, method="higher")
    return {name: own / unit for name, own in checked.items()}


def calibrate(
    candidate: Merged, scores: Mapping[str, CandidateScores]
) -> tuple[Merged, float] | None:
    """The candidate with the gateways' counts of scores, and the next global bandwidth."""
    usable = [one for name, one in scores.items() if name in candidate.sources]
    if not usable:
        return None
    outliers = _heavy_tailed([one.score_counts[0] for one in usable])
    usable = [one for place, one in enumerate(usable) if place not in outliers]
    counts = np.zeros(usable[0].score_counts.shape, np.float32)
    for one, factor in zip(usable, capped([one.n_rows for one in usable], MAX_WEIGHT), strict=True):
        counts += np.float32(factor) * one.score_counts
    # One gateway could dominate the pooled sums, but not the median of what each asks for.
    bandwidth = candidate.field.bandwidth
    asked = [next_bandwidth(bandwidth, one.n_rows, one.sum_p, one.sum_p_log_p) for one in usable]
    return replace(candidate, score_counts=counts), float(np.median(asked))


def _spreads(particles: Particles, variances: Array) -> Array:
    """Each particle's deviation in each column, drawn toward the usual ones if its rows are few."""
    counts = particles.counts[:, None]
    usual = np.average(variances, axis=0, weights=particles.counts)
    shrunk = (counts * variances + PRIOR_ROWS * usual) / (counts + PRIOR_ROWS)
    spreads: Array = np.sqrt(shrunk + LEAST_SHARE * usual.mean() + 1e-4)
    return spreads.clip(max=FURTHEST).astype(np.float16)


def _heavy_tailed(score_counts: Sequence[Array]) -> Array:
    """The places of gateways with far more high scores than the others have."""
    beyond = np.cumsum(np.array(score_counts)[:, ::-1], axis=1, dtype=np.float32)
    n_rows = beyond[:, -1:]
    excess = (beyond - TAIL_FACTOR * n_rows * corroborated(beyond / n_rows)).max(axis=1)
    worst = np.argsort(-excess)[: n_dishonest(len(excess))]
    return worst[excess[worst] > np.maximum(TAIL_ROWS, TAIL_SHARE * n_rows[worst, 0])]
