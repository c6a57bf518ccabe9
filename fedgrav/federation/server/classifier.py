"""The server's side of the attack classifier: when to gather, train, wait and train again."""

from collections import Counter
from dataclasses import dataclass, field, replace

from fedgrav.classifier.descent import STEPS, Descent, Probe
from fedgrav.features.labels import NORMAL
from fedgrav.features.profile import Columns
from fedgrav.federation.messages.classifier import ClassifierOffer, ClassSummary, folded_width
from fedgrav.federation.server.answers import fleet_classes
from fedgrav.federation.server.records import ClassifierStateRecord, DescentRecord, ProbeRecord
from fedgrav.federation.server.training import Summaries, begin, judge, refine
from fedgrav.storage.codec import stored_as

# The share of active gateways whose answers suffice, by how many rounds an offer has stood.
QUORUMS = 0.9, 0.5, 0.5, 0.0
MIN_STEPS = 4  # before a new class may cut a run short
NORMAL_GROWTH = 2  # normal rows never stop coming, so only a doubling of them is news
CHURN = 0.1  # if more of those who answer change, earlier gradients no longer compare

stored_as(DescentRecord)(Descent)
stored_as(ProbeRecord)(Probe)


@stored_as(ClassifierStateRecord)
@dataclass(frozen=True)
class ClassifierState:
    """What the server keeps for one profile. `ClassifierState(columns)` is the first."""

    columns: Columns
    offer: ClassifierOffer = field(default_factory=lambda: ClassifierOffer(0, None, True))
    waited: int = 0
    groups: dict[str, ClassSummary] = field(default_factory=dict)  # each one's latest centroids
    members: dict[str, ClassSummary] = field(default_factory=dict)  # those of the latest run
    descent: Descent | None = None
    heard: tuple[str, ...] = ()  # whose answers made the latest step
    refused: tuple[str, ...] = ()  # whose summaries did not fit the offer that they answered


def advance(state: ClassifierState, summaries: Summaries) -> ClassifierState:
    """One round. `summaries` has the latest of every gateway still in the fleet, however old."""
    refused = tuple(sorted(name for name, one in summaries.items() if not _fits(one, state)))
    usable = {name: summaries[name] for name in sorted(summaries) if name not in refused}
    groups = {name: one for name, one in state.groups.items() if name in summaries}
    groups |= {name: one for name, one in usable.items() if one.groups}
    groups = {name: one for name, one in groups.items() if summaries[name].classes}
    state = replace(state, groups=dict(sorted(groups.items())), refused=refused)

    offer = state.offer
    answers = {name: one for name, one in usable.items() if one.offer == offer.number}
    active = {name: one for name, one in usable.items() if one.offer >= offer.number - 1}
    # Labels that an absent gateway never sent centroids for cannot be trained on.
    labels = groups | active
    quorum = QUORUMS[min(state.waited, len(QUORUMS) - 1)]
    if offer.published and labels and len(fleet_classes(labels)) < 2:  # they were undone
        return _gather(replace(state, offer=replace(offer, published=None)))
    if not offer.wants_groups and not state.descent:
        return _gather(state) if _has_news(state, labels) else state
    if not answers or len(answers) < quorum * len(active):
        return replace(state, waited=state.waited + 1)
    return _train(state, state.descent, labels, answers) if state.descent else _begin(state)


def _fits(summary: ClassSummary, state: ClassifierState) -> bool:
    """Whether the summary's shapes are those that the profile and the offer call for."""
    offer, width = state.offer, folded_width(state.columns)
    if summary.groups and summary.groups.codes.shape[1] != width:
        return False
    gradient, validation = summary.gradient, summary.validation
    if summary.offer != offer.number or not offer.candidate or not (gradient or validation):
        return True
    if not (gradient and validation):
        return False
    n_published = len(offer.published.machine.classes) if offer.published else None
    return (
        gradient.values.shape == offer.candidate.weights.shape
        and len(gradient.metric) == width
        and len(validation.candidate.hits) == len(offer.candidate.classes)
        and (len(validation.published.hits) if validation.published else None) == n_published
    )


def _has_news(state: ClassifierState, summaries: Summaries) -> bool:
    """Whether the fleet's labels differ from those that the latest run began with."""
    before, now = _counts(state.members), _counts(summaries)
    if len(fleet_classes(summaries)) < 2:
        return False
    normal_before, normal_now = before.pop(NORMAL, 0), now.pop(NORMAL, 0)
    has_joined = any(one.classes and name not in state.members for name, one in summaries.items())
    return has_joined or before != now or normal_now > NORMAL_GROWTH * normal_before


def _counts(summaries: Summaries) -> Counter[str]:
    counts: Counter[str] = Counter()
    for summary in summaries.values():
        counts.update(dict(zip(summary.classes, summary.counts.tolist(), strict=True)))
    return counts


def _gather(state: ClassifierState) -> ClassifierState:
    return _offer(state, None, wants_groups=True)


def _begin(state: ClassifierState) -> ClassifierState:
    is_trainable = len(fleet_classes(state.groups)) >= 2
    descent = begin(state.columns, state.groups) if is_trainable else None
    return _offer(replace(state, members=state.groups, heard=()), descent)


def _train(
    state: ClassifierState, descent: Descent, summaries: Summaries, answers: Summaries
) -> ClassifierState:
    candidate = descent.machine
    published = judge(state.columns, candidate, state.offer.published, state.members, answers)
    state = replace(state, offer=replace(state.offer, published=published))
    if descent.steps + 1 >= STEPS:
        return _offer(state, None)
    if descent.steps >= MIN_STEPS and set(fleet_classes(summaries)) != set(candidate.classes):
        return _gather(state)
    if len(set(answers) ^ set(state.heard)) > CHURN * len(answers):
        descent = replace(descent, last=None)
    return _offer(replace(state, heard=tuple(answers)), refine(descent, state.members, answers))


def _offer(
    state: ClassifierState, descent: Descent | None, wants_groups: bool = False
) -> ClassifierState:
    candidate = descent.machine if descent else None
    offer = ClassifierOffer(state.offer.number + 1, state.offer.published, wants_groups, candidate)
    return replace(state, offer=offer, descent=descent, waited=0)
