"""Many gateways' groups in one scale and one metric."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedgrav.detection.stretches import minor_stretches
from fedgrav.features.profile import Profile
from fedgrav.features.scaling import Scaling
from fedgrav.federation.messages.summary import Groups
from fedgrav.federation.server.robust import corroborated
from fedgrav.gravity.metric import whitener
from fedgrav.numerics.compiled import Array

LEEWAY = 2  # times what enough others claim: the most that a gateway adds to a column's spread
LEAD = 1.2  # and times what the second widest claims
MIN_GATEWAYS = 5  # of fewer, the widest may well be the only one to have seen all that is normal
CONSTANT, RARE_SPREAD = 1e-4, 1.0  # after asinh: a column that most find constant may vary so much
MAX_SPREAD = 30  # times the mean group's
FURTHEST = 1e4  # in scaled columns

_OUTWARD = np.array([[-1], [1]])


class Pool(NamedTuple):
    """Arrays have a row for each group, in scaled columns. Spreads are squared, in the metric."""

    mean: Array
    deviation: Array
    whitener: Array
    spread: float  # of rows around their groups
    limits: Array  # (2, width): how low and how high rows go
    owners: Array  # each group's place among the gateways
    weights: Array
    centres: Array
    variances: Array
    spreads: Array

    @classmethod
    def of(cls, gateways: Sequence[Groups], weights: Sequence[Array], profile: Profile) -> "Pool":
        """Each gateway must have a group of some weight."""
        totals = np.array([part.sum() for part in weights], float)
        known = np.array([one.moments.known for one in gateways], bool)
        centres, variances = [one.centres for one in gateways], [one.variances for one in gateways]
        means, between, within = np.transpose(
            list(map(_moments, centres, variances, weights)), (1, 0, 2)
        )
        mean, deviation = _pooled_moments(means, np.sqrt(between + within), known, totals)
        deviation = deviation * minor_stretches(profile)
        scaling = Scaling.of(mean, deviation, profile.n_numeric)

        claimed = known * np.sqrt(within)
        local = np.minimum(claimed, _spread_cap(claimed, known)) / scaling.scale
        scatter = _scatter(gateways, local * np.sqrt(totals / totals.sum())[:, None])
        metric = whitener(scatter)
        spread = float(np.sum(metric * (scatter @ metric)))

        limits = np.array([one.limits for one in gateways])
        reaches = known[:, None] * np.maximum(_OUTWARD * (limits - mean), 0)
        furthest = np.minimum(reaches.max(axis=0), _spread_cap(reaches, known[:, None]))
        limits = _OUTWARD * (furthest / scaling.scale).clip(max=FURTHEST)

        owners = np.repeat(np.arange(len(gateways)), [len(part) for part in weights])
        weight = np.concatenate(weights).astype(float)
        scaled = known[owners] * (np.concatenate(centres) - mean) / scaling.scale
        shrinks = (local / np.where(claimed > 0, claimed, 1)) ** 2
        variance = np.concatenate(variances) * shrinks[owners]
        diagonal = variance @ (metric**2).sum(axis=1)
        spreads = spread * np.minimum(diagonal / (np.average(diagonal, 0, weight) or 1), MAX_SPREAD)
        scaled = scaled.clip(-FURTHEST, FURTHEST)
        groups = owners, weight, scaled, variance, spreads
        return cls(mean, deviation, metric, spread, limits, *groups)


def _moments(centres: Array, variances: Array, weights: Array) -> tuple[Array, Array, Array]:
    """One gateway's mean, and its variance between groups and within them."""
    shares = weights / weights.sum(dtype=float)
    mean = centres[0] + shares @ (centres - centres[0])
    return mean, shares @ (centres - mean) ** 2, shares @ variances


def _pooled_moments(
    means: Array, deviations: Array, known: Array, totals: Array
) -> tuple[Array, Array]:
    """Each column's mean and deviation, over the gateways that know it."""
    weights = totals[:, None] * known / np.maximum(totals @ known, 1e-300)
    middle = np.ma.median(np.ma.array(means, mask=~known), axis=0).filled(0)
    offsets = known * (means - middle)
    reaches = np.hypot(offsets, known * deviations)
    limit = _spread_cap(reaches, known)
    shift = (weights * offsets.clip(-limit, limit)).sum(axis=0)
    variance = (weights * np.minimum(reaches, limit) ** 2).sum(axis=0) - shift**2
    deviation = np.sqrt(np.maximum(variance, 0))
    return middle + shift, deviation


def _spread_cap(spreads: Array, known: Array) -> Array:
    """For each column, the most that a gateway's spread (n_gateways, ..., width) counts for.

    This limits the effect of attacks that are too scattered to fill a group, and so pass the vote.
    Gateways that lack a column, or in whose few rows it has not varied, contradict nobody.
    """
    if len(spreads) < MIN_GATEWAYS:
        widest: Array = spreads.max(axis=0)
        return widest
    claims = np.where(known, spreads, spreads.max(axis=0))
    usual, second = corroborated(claims), np.sort(claims, axis=0)[-2]
    return np.where(usual > CONSTANT, np.minimum(LEEWAY * usual, LEAD * second), RARE_SPREAD)


def _scatter(gateways: Sequence[Groups], deviations: Array) -> Array:
    """The sum of covariances with the gateways' correlations and these deviations."""
    scatter = np.zeros((deviations.shape[1],) * 2)
    for one, own in zip(gateways, deviations, strict=True):
        loadings = one.factors * own
        scatter += loadings.T @ loadings
    np.fill_diagonal(scatter, np.maximum((deviations**2).sum(axis=0), scatter.diagonal()))
    return scatter
