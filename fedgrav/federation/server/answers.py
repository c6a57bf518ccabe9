"""Adding up the gateways' answers, with a cap on each one's weight."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedgrav.classifier.kernel_svm import KernelSvm, Sums
from fedgrav.classifier.sample import Sample, places
from fedgrav.features.profile import Columns
from fedgrav.features.scaling import Scaling
from fedgrav.federation.messages.classifier import (
    MAX_CLASSES,
    ClassCentroids,
    ClassSummary,
    Gradient,
    SvmParameters,
    Validation,
)
from fedgrav.federation.server.robust import capped
from fedgrav.numerics.clustering import gather
from fedgrav.numerics.compiled import Array

CAP = 1.5  # times the median gateway, so that three liars in ten stay outweighed
MAX_SPREAD = 10  # times the median gateway's, in any column
MAX_EXTRA_ERRORS = 0.01  # of the median gateway's rows


def fleet_classes(summaries: Mapping[str, ClassSummary]) -> dict[str, int]:
    """How many gateways hold each class. If there are too many, the most widely held."""
    held = [name for summary in summaries.values() for name in summary.classes]
    names, witnesses = np.unique(np.array(held, object), return_counts=True)
    kept = np.sort(np.argsort(-witnesses, kind="stable")[:MAX_CLASSES])
    return {names[k]: int(witnesses[k]) for k in kept}


def centroids(members: Mapping[str, ClassSummary], names: tuple[str, ...]) -> dict[str, Sample]:
    """Each gateway's centroids of the classes `names`, with its weight capped."""
    samples = {}
    factors = capped([s.groups.counts.sum() if s.groups else 0 for s in members.values()], CAP)
    for (gateway, summary), factor in zip(members.items(), factors, strict=True):
        if groups := summary.groups:
            classes = places(summary.classes, names)[groups.classes]
            sample = Sample(groups.centres, classes, factor * groups.counts.astype(float))
            if (classes >= 0).any():
                samples[gateway] = sample[classes >= 0]
    return samples


def fleet_scaling(groups: Sequence[ClassCentroids], columns: Columns) -> Scaling:
    """A centre, and each column's spread within classes, that a few gateways cannot bend far.

    The spread over all classes would shrink just those columns that tell them apart.
    """
    tables = [np.ma.masked_invalid(one.centres) for one in groups]
    centre = np.ma.median(np.ma.array([table.mean(axis=0) for table in tables]), axis=0).filled(0)
    overall = _capped_mean([((table - centre) ** 2).mean(axis=0).filled(0) for table in tables])
    within = _capped_mean([_variance_in_classes(one) for one in groups])
    return Scaling.of(centre, np.sqrt(within + 0.1 * overall), len(columns.numeric))


def _variance_in_classes(groups: ClassCentroids) -> Array:
    centres = groups.centres
    means = gather(centres, groups.classes, np.ones(len(centres)))
    squares = np.nan_to_num(np.square(centres - means.centres[means.labels]))
    return squares.mean(axis=0) + np.square(groups.spread, dtype=float)


def _capped_mean(variances: Sequence[Array]) -> Array:
    columns = np.transpose(variances)
    return np.array([np.mean(column * capped(column, MAX_SPREAD**2)) for column in columns])


def summed_gradient(
    svm: KernelSvm, samples: Mapping[str, Sample], gradients: Mapping[str, Gradient]
) -> Sums:
    """The fleet's sums. A gateway's centroids stand in for whatever it did not send."""
    everything = np.ones(len(svm.machine.classes), bool)
    stand_ins = []
    for gateway, sample in samples.items():
        gradient = gradients.get(gateway)
        lacking = ~gradient.curvature_codes.any(axis=0) if gradient else everything
        stand_ins.append(replace(sample, weights=sample.weights[:, None] * lacking))
    rest = Sample.join(*stand_ins)
    rest = rest[np.flatnonzero(rest.weights.any(axis=1))]
    totals = svm.sums(rest.vectors, rest.classes, rest.weights)

    sent = [
        Sums(g.size * g.values.astype(float), g.curvature, g.metric) for g in gradients.values()
    ]
    factors = np.min(
        [capped([np.abs(s[part]).sum() for s in sent], CAP) for part in range(3)], axis=0
    )
    for sums, factor in zip(sent, factors, strict=True):
        for total, part in zip(totals, sums, strict=True):
            total += factor * part
    return totals


def is_no_worse(
    candidate: SvmParameters,
    published: SvmParameters,
    reports: Sequence[tuple[tuple[str, ...], Validation]],
) -> bool:
    """Whether macro-F1 holds up over the fleet, and accuracy at the median gateway.

    A report is a gateway's class names and its counts.
    """
    factors = capped([report.rows.sum() for _, report in reports], CAP)
    f1, accuracy = [], []
    for machine, confusions in [
        (candidate, [report.candidate for _, report in reports]),
        (published, [report.published for _, report in reports if report.published]),
    ]:
        hits = np.array([confusion.hits for confusion in confusions])
        claims = np.array([confusion.claims for confusion in confusions])
        rows = [np.append(r.rows, 0)[places(machine.classes, names)] for names, r in reports]
        each = _f1(factors @ hits, factors @ claims, factors @ rows)
        # A class that the machine lacks counts as 0; one that no gateway holds now, against it.
        f1.append(np.where(places(machine.classes, candidate.classes) >= 0, each, -1).sum())
        accuracy.append(hits.sum(axis=1) / np.maximum(claims.sum(axis=1), 1))
    return bool(f1[0] >= f1[1] and np.median(accuracy[1] - accuracy[0]) <= MAX_EXTRA_ERRORS)


def _f1(hits: Array, claims: Array, rows: Array) -> Array:
    """Each class starts with one hit, so that one with no held-out rows is worth having."""
    return 2 * (np.minimum(hits, rows) + 1) / (claims + rows + 2)


def summed_counts(counts: Sequence[Array]) -> Array:
    """The sum of the gateways' counts in fixed bins."""
    return np.tensordot(capped([part.sum() for part in counts], CAP), counts, 1)
