"""How much each gateway is believed. Up to three in ten may be infected, or lie together."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedgrav.federation.messages import weights
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.products import nearest

MAX_SAY = 2  # times the median gateway's rows
MIN_VOTERS = 3
DISHONEST_SHARE = 0.3
JURY = 20  # gateways that each group is compared with, so that cost grows in line with the fleet
LONELY = 2.5  # times the distance at which groups usually find their seconders
LEAST_SPREAD = 0.5  # in the metric; groups of identical rows have none of their own
SUSPECT_SHARE = 0.3
STRAY_FACTOR, STRAY_ROWS, STRAY_SHARE = 4, 8, 0.02


def capped(n_rows: Sequence[float]) -> Array:
    """The factor that holds each gateway's rows to what is usual."""
    return weights.capped(n_rows, MAX_SAY)


def n_dishonest(n_gateways: int) -> int:
    """How many gateways may be wrong together. Of fewer than three, none can be outvoted."""
    return 0 if n_gateways < MIN_VOTERS else max(int(DISHONEST_SHARE * n_gateways), 1)


def seconded(values: Array) -> Array:
    """In each column, the largest value that more gateways reach than may be dishonest."""
    largest: Array = np.sort(values, axis=0)[-1 - n_dishonest(len(values))]
    return largest


def lonely_groups(
    positions: Array, owners: Array, counts: Array, spread: float, rng: np.random.Generator
) -> Array:
    """Which groups too few other gateways have anything like. `spread` is that of their rows."""
    n_gateways = owners[-1] + 1
    if n_gateways < MIN_VOTERS:
        return np.zeros(len(owners), bool)
    jury = rng.permutation(n_gateways)[:JURY]
    gaps = [
        np.where(owners == j, np.inf, nearest(positions, positions[owners == j])[1]) for j in jury
    ]
    to_seconder = np.sort(gaps, axis=0)[n_dishonest(len(jury)) - 1]
    medians = [
        np.quantile(to_seconder[own], 0.5, weights=counts[own], method="inverted_cdf")
        for own in (owners == j for j in jury)
    ]
    is_lonely: Array = to_seconder > LONELY**2 * max(np.median(medians), spread, LEAST_SPREAD)
    return is_lonely


def suspects(lonely_shares: Mapping[str, float]) -> dict[str, float]:
    """The gateways that have many of their rows in lonely groups; the worst, if too many do."""
    worst = sorted(lonely_shares, key=lambda name: -lonely_shares[name])
    chosen = worst[: n_dishonest(len(worst))]
    return {name: lonely_shares[name] for name in chosen if lonely_shares[name] >= SUSPECT_SHARE}


def strays(score_counts: Sequence[Array]) -> Array:
    """The places of gateways with far more high scores than the others', which would lift the
    fleet's threshold above whatever they alone call normal."""
    beyond = np.cumsum(np.array(score_counts)[:, ::-1], axis=1, dtype=np.float32)
    n_rows = beyond[:, -1:]
    excess = (beyond - STRAY_FACTOR * n_rows * seconded(beyond / n_rows)).max(axis=1)
    worst = np.argsort(-excess)[: n_dishonest(len(excess))]
    return worst[excess[worst] > np.maximum(STRAY_ROWS, STRAY_SHARE * n_rows[worst, 0])]
