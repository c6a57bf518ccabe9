"""How independent rows are dealt to gateways, and how gateways are infected."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from fedgrav.numerics.compiled import Array
from fedgrav.simulation.site import Holdings, attacks_and_normals
from fedgrav.simulation.standardise import Standardiser
from fedgrav.sources import Batch, concatenate
from fedgrav.text import counted

MODES = 10  # into which k-means cuts the normal rows, for a Dirichlet partition
MOST_CLUSTERED = 20_000  # rows


def concentration(partition: str) -> float | None:
    """The ALPHA of "dirichlet:ALPHA", or None for another partition. Raises ValueError."""
    if partition in ("iid", "class"):
        return None
    kind, _, number = partition.partition(":")
    try:
        if kind == "dirichlet" and 0 < float(number) < math.inf:
            return float(number)
    except ValueError:
        pass
    raise ValueError(
        f"a partition is iid, class, or dirichlet:ALPHA with ALPHA above 0, not {partition!r}"
    )


def deal(
    rows: Batch, n_gateways: int, partition: str, rng: np.random.Generator, seed: int
) -> Array:
    """Each row's gateway, (n_rows,).

    "iid" deals evenly at random. "dirichlet:ALPHA" deals each mode of the normal rows, and each
    class of attack, by shares of its own. "class" gives a gateway one class of attack, or several
    if there are more classes than gateways, and an even share of the other rows.
    """
    is_attack = attacks_and_normals(rows)[0]
    attacks = [] if rows.labels is None else sorted(set(rows.labels[is_attack]))
    classes = [np.flatnonzero(np.asarray(rows.labels == name)) for name in attacks]
    if alpha := concentration(partition):
        homes, others = np.empty(len(rows), int), np.flatnonzero(~is_attack)
        for group in *(others[mode] for mode in _modes(rows.readings.iloc[others], seed)), *classes:
            shares = rng.dirichlet(np.full(n_gateways, alpha))
            homes[group] = rng.choice(n_gateways, len(group), p=shares)
        return homes
    homes = rng.permutation(len(rows)) * n_gateways // len(rows)
    if partition == "class":
        if not classes:
            raise ValueError("a partition by class needs rows that are labelled as attacks")
        for number, group in enumerate(classes):
            holders = np.arange(number % n_gateways, n_gateways, len(classes))
            homes[group] = rng.choice(holders, len(group))
    return homes


def infect(
    fleet: Sequence[Holdings], count: int, contamination: float, rng: np.random.Generator
) -> list[Holdings]:
    """`count` gateways get attacks with no label, until those are that share of what they learn.

    The attacks are copies of labelled ones from the whole fleet's histories, and never test rows.
    """
    n_learnt = [np.count_nonzero(~attacks_and_normals(one.history)[0]) for one in fleet]
    if count > len(able := np.flatnonzero(n_learnt)):
        those = counted(len(able), "gateway") + " with normal rows" * (len(able) < len(fleet))
        raise ValueError(f"{count:,} gateways cannot be infected in a fleet of {those}")
    attacks = concatenate([one.history.take(attacks_and_normals(one.history)[0]) for one in fleet])
    if not len(attacks):
        raise ValueError("to infect a gateway, some rows must be labelled as attacks")
    infected = list(fleet)
    for place in rng.permutation(able)[:count]:
        own, n_rows = fleet[place], math.ceil(n_learnt[place] * contamination / (1 - contamination))
        hidden = attacks.take(rng.choice(len(attacks), n_rows, replace=n_rows > len(attacks)))
        readings = hidden.readings[own.history.readings.columns]
        history = concatenate([own.history, replace(hidden, readings=readings, labels=None)])
        history = history.take(rng.permutation(len(history)))
        infected[place] = replace(own, history=history, is_infected=True)
    return infected


def _modes(rows: pd.DataFrame, seed: int) -> list[Array]:
    """The positions of each mode's rows."""
    if not len(rows):
        return []
    standardise = Standardiser(sample := rows[:: math.ceil(len(rows) / MOST_CLUSTERED)])
    points = standardise(sample)
    k_means = KMeans(min(MODES, len(np.unique(points, axis=0))), random_state=seed).fit(points)
    modes = k_means.predict(standardise(rows))
    return [np.flatnonzero(modes == mode) for mode in range(k_means.n_clusters)]
