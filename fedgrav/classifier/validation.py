"""Held-out counts: how a gateway takes them, and what the server concludes from them."""

from collections.abc import Sequence

import numpy as np

from fedgrav.classifier.machine import Scorer
from fedgrav.classifier.naming import attack_margins, likeliest
from fedgrav.classifier.sample import Sample
from fedgrav.features.labels import NORMAL
from fedgrav.federation.messages.classifier import (
    MARGIN_EDGES,
    STRANGENESS_EDGES,
    Confusion,
    Validation,
)
from fedgrav.numerics.compiled import Array

UNKNOWN_RATE = 0.002  # of a known class's rows may be called unknown
PRIOR_ROWS = 5


def places(names: Sequence[str], among: Sequence[str]) -> Array:
    """Where each name stands `among` the others, or -1."""
    return np.array([among.index(name) if name in among else -1 for name in names], np.int64)


def validate(
    held_out: Sample, names: tuple[str, ...], candidate: Scorer, published: Scorer | None
) -> Validation:
    """Count how both machines fare on `held_out`, whose classes are called `names`."""

    def confusion(scorer: Scorer) -> Confusion:
        classes, claimed = scorer.machine.classes, scorer.scores(held_out.vectors)[0].argmax(axis=1)
        is_hit = claimed == places(names, classes)[held_out.classes]
        hits = np.bincount(claimed, held_out.weights * is_hit, len(classes))
        return Confusion(hits, np.bincount(claimed, held_out.weights, len(classes)))

    classes = candidate.machine.classes
    scores, distances = candidate.scores(held_out.vectors)
    best, strangeness = likeliest(scores, distances)
    is_known = places(names, classes)[held_out.classes] >= 0
    bins = np.zeros((len(classes), len(STRANGENESS_EDGES) + 1), np.uint16)
    np.add.at(bins, (best, np.digitize(strangeness, STRANGENESS_EDGES)), is_known)
    margins = attack_margins(scores[held_out.classes == places([NORMAL], names)], classes)
    return Validation(
        held_out.totals(len(names)),
        confusion(candidate),
        confusion(published) if published else None,
        bins,
        np.bincount(np.digitize(margins, MARGIN_EDGES), None, len(MARGIN_EDGES) + 1).astype("u2"),
    )


def reach(strangeness: Array) -> Array:
    """From counts by class and bin, the strangeness that a row of each class seldom passes."""
    sizes, overall = strangeness.sum(axis=1), strangeness.sum(axis=0)
    counts = strangeness + PRIOR_ROWS * overall / max(overall.sum(), 1)
    beyond = counts.sum(axis=1, keepdims=True) - counts.cumsum(axis=1)[:, :-1]
    is_rare = (beyond <= UNKNOWN_RATE * counts.sum(axis=1, keepdims=True)) & overall.any()
    edge = np.where(is_rare, STRANGENESS_EDGES, STRANGENESS_EDGES[-1]).min(axis=1)
    # Few rows have not shown how far their class goes.
    return edge * (1 + 20 / (sizes + 10))
