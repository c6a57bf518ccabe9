"""One run of training: from centroids to a candidate, and from each step's answers to the next."""

from collections.abc import Mapping

import numpy as np

from fedgrav.classifier.basis import choose_basis, untrained_machine
from fedgrav.classifier.descent import Descent
from fedgrav.classifier.kernel_svm import KernelSvm
from fedgrav.classifier.sample import Sample
from fedgrav.features.profile import Columns
from fedgrav.federation.messages.classifier import (
    STRANGENESS_EDGES,
    Classifier,
    ClassSummary,
    SvmParameters,
)
from fedgrav.federation.server.answers import (
    centroids,
    fleet_classes,
    fleet_scaling,
    is_no_worse,
    summed_counts,
    summed_gradient,
)
from fedgrav.numerics.compiled import Array

Summaries = Mapping[str, ClassSummary]

WARM_UP_POINTS = 8192
UNKNOWN_RATE = 0.002  # of a known class's rows may be called unknown
PRIOR_ROWS = 5


def begin(columns: Columns, members: Summaries) -> Descent:
    """A first candidate from the centroids of `members`, who hold two classes or more."""
    names = tuple(fleet_classes(members))
    samples = list(centroids(members, names).values())
    scaling = fleet_scaling([one.groups for one in members.values() if one.groups], columns)
    points = Sample.join(*samples).thinned(WARM_UP_POINTS, np.random.default_rng(0))
    machine = untrained_machine(names, scaling, choose_basis(points, scaling))
    return Descent.warm(machine, points)


def refine(descent: Descent, members: Summaries, answers: Summaries) -> Descent:
    """The next candidate, from the members' answers about this one."""
    svm = KernelSvm.shared(descent.machine)
    samples = centroids(members, descent.machine.classes)
    gradients = {name: a.gradient for name, a in answers.items() if a.gradient and name in samples}
    return descent.step(svm, summed_gradient(svm, samples, gradients))


def judge(
    columns: Columns,
    candidate: SvmParameters,
    published: Classifier | None,
    members: Summaries,
    answers: Summaries,
) -> Classifier | None:
    """The classifier in force: `candidate` if it is no worse on held-out rows, or `published`."""
    reports = [(a.classes, a.validation) for a in answers.values() if a.validation]
    if not reports or (published and not is_no_worse(candidate, published.machine, reports)):
        return published
    return Classifier(
        published.version + 1 if published else 1,
        columns,
        candidate,
        np.array(list(fleet_classes(members).values())),
        reach(summed_counts([report.strangeness for _, report in reports])),
        summed_counts([report.normal_margins for _, report in reports]),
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
