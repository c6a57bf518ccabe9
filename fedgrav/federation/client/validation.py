"""How a gateway measures a candidate classifier on its held-out labelled rows."""

import numpy as np

from fedgrav.classifier.kernel_svm import KernelSvm
from fedgrav.classifier.predictor import attack_margins, likeliest
from fedgrav.classifier.sample import Sample, places
from fedgrav.features.labels import NORMAL
from fedgrav.federation.messages.classifier import (
    MARGIN_EDGES,
    STRANGENESS_EDGES,
    Confusion,
    Validation,
)


def validate(
    held_out: Sample, names: tuple[str, ...], candidate: KernelSvm, published: KernelSvm | None
) -> Validation:
    """Count how both machines fare on `held_out`, whose classes are called `names`."""

    def confusion(svm: KernelSvm) -> Confusion:
        classes, claimed = svm.machine.classes, svm.scores(held_out.vectors)[0].argmax(axis=1)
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
