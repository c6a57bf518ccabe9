"""Clusters the gateways' devices of one profile into kinds, by their means and deviations."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedgrav.federation.messages.moments import LEAST_DEVIATION, LIKE, Moments
from fedgrav.federation.messages.summary import MAX_KINDS, Groups

MOST_TRIED = 4 * MAX_KINDS  # which bounds the cost where every device is unlike the others


def sort_into_kinds(gateways: Mapping[str, Sequence[Groups]]) -> list[dict[str, Groups]]:
    """The MAX_KINDS kinds with the most gateways, each with one set of groups from each.

    Every member is like the kind's typical device, so no chain of neighbours joins unlike ones.
    """
    left = [(name, one) for name, own in gateways.items() for one in own]
    kinds: list[dict[str, Groups]] = []
    while left and len(kinds) < MOST_TRIED:
        moments = [one.moments for _, one in left]
        seed = moments[_most_central(moments)]
        centre = typical([one for one in moments if one.gap(seed) <= LIKE])
        is_member = [one is seed or one.gap(centre) <= LIKE for one in moments]
        members = [pair for pair, is_in in zip(left, is_member, strict=True) if is_in]
        left = [pair for pair, is_in in zip(left, is_member, strict=True) if not is_in]
        kinds.append(dict(sorted(dict(reversed(members)).items())))  # each one's largest
    kinds.sort(key=lambda kind: (-len(kind), -sum(one.n_rows for one in kind.values())))
    return kinds[:MAX_KINDS]


def typical(moments: Sequence[Moments]) -> Moments:
    """The median of each figure, over those that know the column."""
    unknown = ~np.array([one.known for one in moments], bool)
    mean, deviation = (
        np.ma.median(np.ma.array(values, float, mask=unknown), axis=0).filled(0)
        for values in ([one.mean for one in moments], [one.deviation for one in moments])
    )
    return Moments(mean, deviation, np.asarray(~unknown.all(axis=0)))


def _most_central(moments: Sequence[Moments]) -> int:
    """By the means alone, so that a gateway cannot become the seed by claiming to be wide."""
    centre = typical(moments)
    offsets = np.array([one.known * (one.mean - centre.mean) for one in moments])
    return int(np.abs(offsets / (centre.deviation + LEAST_DEVIATION)).max(axis=1).argmin())
