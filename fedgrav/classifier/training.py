"""One run of training: from centroids to a candidate, and from each step's answers to the next."""

from collections.abc import Mapping

import numpy as np

from fedgrav.classifier import merging
from fedgrav.classifier.basis import choose_basis, untrained_machine
from fedgrav.classifier.descent import Descent
from fedgrav.classifier.machine import Scorer
from fedgrav.classifier.sample import Sample
from fedgrav.classifier.validation import reach
from fedgrav.features.profile import Columns
from fedgrav.federation.messages.classifier import Classifier, ClassSummary, Machine

Summaries = Mapping[str, ClassSummary]

WARM_UP_POINTS = 8192


def begin(columns: Columns, members: Summaries) -> Descent:
    """A first candidate from the centroids of `members`, who hold two classes or more."""
    names = tuple(merging.fleet_classes(members))
    samples = list(merging.centroids(members, names).values())
    scaling = merging.fleet_scaling([one.groups for one in members.values() if one.groups], columns)
    points = Sample.join(*samples).thinned(WARM_UP_POINTS, np.random.default_rng(0))
    machine = untrained_machine(names, scaling, choose_basis(points, scaling))
    return Descent.warm(machine, points)


def refine(descent: Descent, members: Summaries, answers: Summaries) -> Descent:
    """The next candidate, from the members' answers about this one."""
    scorer = Scorer.shared(descent.machine)
    samples = merging.centroids(members, descent.machine.classes)
    gradients = {name: a.gradient for name, a in answers.items() if a.gradient and name in samples}
    return descent.step(scorer, merging.summed_gradient(scorer, samples, gradients))


def judge(
    columns: Columns,
    candidate: Machine,
    published: Classifier | None,
    members: Summaries,
    answers: Summaries,
) -> Classifier | None:
    """The classifier in force: `candidate` if it is no worse on held-out rows, or `published`."""
    reports = [(a.classes, a.validation) for a in answers.values() if a.validation]
    if not reports or (
        published and not merging.is_no_worse(candidate, published.machine, reports)
    ):
        return published
    return Classifier(
        published.version + 1 if published else 1,
        columns,
        candidate,
        np.array(list(merging.fleet_classes(members).values())),
        reach(merging.summed_counts([report.strangeness for _, report in reports])),
        merging.summed_counts([report.normal_margins for _, report in reports]),
    )
