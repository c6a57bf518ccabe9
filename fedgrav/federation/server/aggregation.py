"""The rule by which gateways' groups count in the fleet's field, and the built-in vote."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.summary import Groups
from fedgrav.federation.server.pooling import Pool
from fedgrav.federation.server.robust import capped, n_dishonest
from fedgrav.gravity.particles import whiten
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.products import nearest

MAX_WEIGHT = 2  # times the median gateway's rows
PEERS = 20  # gateways that each group is compared with, so that cost grows in line with the fleet
UNSUPPORTED = 3.0  # times the usual distance from a group to the median gateway's nearest
LEAST_SPREAD = 0.5  # in the metric; groups of identical rows have none of their own


class Aggregation(Protocol):
    """How much each group of rows counts in the field of one kind of device."""

    def __call__(
        self, groups: Mapping[str, Groups], profile: Profile, rng: np.random.Generator
    ) -> Mapping[str, Array]:
        """For each gateway, the weights (n_groups,) of its groups, on any one scale.

        A group of weight 0 is left out, and its gateway is told that no like gateway has it.
        """


def vote(
    groups: Mapping[str, Groups], profile: Profile, rng: np.random.Generator
) -> dict[str, Array]:
    """Cap each gateway's rows, and leave out the groups that too few other gateways come near.

    Up to three gateways in ten may be infected or lie together, and one of two.
    """
    factors = capped([one.n_rows for one in groups.values()], MAX_WEIGHT)
    weights = [one.counts * factor for one, factor in zip(groups.values(), factors, strict=True)]
    if len(groups) > 1:
        pool = Pool.of(list(groups.values()), weights, profile)
        kept = pool.weights * _is_supported(pool, rng)
        weights = np.split(kept, np.cumsum([len(part) for part in weights])[:-1])
    return dict(zip(groups, weights, strict=True))


def _is_supported(pool: Pool, rng: np.random.Generator) -> Array:
    """Whether each group has groups of enough other gateways near it, (n_groups,)."""
    positions, owners = whiten(pool.centres, pool.whitener), pool.owners
    peers = rng.permutation(owners[-1] + 1)[:PEERS]
    squared = [
        np.where(owners == j, np.inf, nearest(positions, positions[owners == j])[1]) for j in peers
    ]
    n_wrong = n_dishonest(len(peers))
    # To the nearest group of enough other gateways, and of the median honest one.
    gaps, typical = np.sort(squared, axis=0)[[n_wrong - 1, (len(peers) - n_wrong) // 2]]
    medians = [
        np.quantile(typical[own], 0.5, weights=pool.weights[own], method="inverted_cdf")
        for own in (owners == j for j in peers)
    ]
    # Of two gateways, the one with the narrower normal must set the scale.
    usual = np.quantile(medians, 0.5, method="lower")
    # A wide group's centre may lie between the modes that its rows came from.
    is_near: Array = gaps <= UNSUPPORTED**2 * max(usual, pool.spread, LEAST_SPREAD) + pool.spreads
    return is_near
