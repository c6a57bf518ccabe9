"""The server's model of one profile: a field for each kind of device, and the classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.fleet_model import CalibratedField, ProfileModel
from fedgrav.federation.messages.summary import MAX_KINDS, CandidateScores, Groups, ProfileSummary
from fedgrav.federation.server import classifier
from fedgrav.federation.server.aggregation import Aggregation
from fedgrav.federation.server.classifier import ClassifierState
from fedgrav.federation.server.geography import Position, nearness
from fedgrav.federation.server.kinds import sort_into_kinds
from fedgrav.federation.server.merge import (
    MIN_VOTERS,
    SUSPECT_SHARE,
    Merged,
    calibrate,
    checked_weights,
    merge,
    unsupported_shares,
)
from fedgrav.federation.server.records import FleetProfileRecord
from fedgrav.gravity.feedback import START_BANDWIDTH
from fedgrav.storage.codec import stored_as


@stored_as(FleetProfileRecord)
@dataclass(frozen=True)
class FleetProfile:
    """Gateways score with the `published` fields, and measure the `candidates` to follow them."""

    profile: Profile
    classifier: ClassifierState
    candidates: tuple[Merged, ...] = ()
    published: tuple[Merged, ...] = ()

    def fields_for(self, gateway: str, has_newcomers: bool) -> frozenset[int]:
        """The ids of the fields of a gateway's own kinds, and of all published if it needs them."""
        kinds = self.candidates + self.published
        own = [kind for kind in kinds if gateway in kind.sources or gateway in kind.excluded]
        others = self.published if has_newcomers or not own else ()
        return frozenset(kind.field.id for kind in (*own, *others))

    def model(
        self, ids: frozenset[int] | None, gateway: str, positions: Mapping[str, Position]
    ) -> ProfileModel:
        """The model with the fields `ids`, or all, as `gateway` gets it."""
        published, candidates = (
            [kind for kind in kinds if ids is None or kind.field.id in ids]
            for kinds in (self.published, self.candidates)
        )
        unsupported = [one.unsupported[gateway] for one in published if gateway in one.unsupported]
        return ProfileModel(
            self.profile,
            tuple(_as_sent(kind, positions.get(gateway), positions) for kind in published),
            tuple(kind.field for kind in candidates),
            self.classifier.offer,
            np.concatenate(unsupported) if unsupported else None,
        )

    def advanced(
        self, parts: Mapping[str, ProfileSummary], aggregation: Aggregation, seed: int, number: int
    ) -> "FleetProfile":
        """Publish the fields that have been measured, and make round `number`'s candidates."""
        labelled = {gateway: part.classes for gateway, part in parts.items() if part.classes}
        state = replace(self, classifier=classifier.advance(self.classifier, labelled))
        groups = {gateway: part.groups for gateway, part in parts.items() if part.groups}
        measured = [calibrate(kind, _scores_in(kind, parts)) for kind in self.candidates]
        if any(measured):
            state = replace(state, published=self._publishing(measured))
        elif any(gateway in groups for kind in self.candidates for gateway in kind.sources):
            return state  # their scores may yet come

        candidates, kinds = [], sort_into_kinds(groups)
        asked = [found for found in measured if found]
        minority = _outvoted(groups, self.profile, aggregation, seed) if len(kinds) > 1 else set()
        for place, members in enumerate(kinds):
            first = next(iter(members.values())).moments
            earlier = first.nearest([kind.field.kind for kind, _ in asked])
            bandwidth = START_BANDWIDTH if earlier is None else asked[earlier][1]
            rng = np.random.default_rng(seed)  # the same groups give the same particles
            kind = merge(
                members, self.profile, aggregation, bandwidth, number * MAX_KINDS + place, rng
            )
            if kind:
                candidates.append(replace(kind, is_minority=members.keys() <= minority))
        return replace(state, candidates=tuple(candidates))

    def _publishing(self, measured: list[tuple[Merged, float] | None]) -> tuple[Merged, ...]:
        """The measured candidates. A kind whose gateways were all away keeps its last field."""
        kinds, earlier = {}, [kind.field.kind for kind in self.published]
        for candidate, found in zip(self.candidates, measured, strict=True):
            if found:
                kinds[candidate.field.id] = found[0]
            elif (place := candidate.field.kind.nearest(earlier)) is not None:
                kinds[self.published[place].field.id] = self.published[place]
        return tuple(kinds.values())


def _scores_in(kind: Merged, parts: Mapping[str, ProfileSummary]) -> dict[str, CandidateScores]:
    scores = ((gateway, one) for gateway, part in parts.items() for one in part.scores)
    return {gateway: one for gateway, one in scores if one.field_id == kind.field.id}


def _outvoted(
    groups: Mapping[str, tuple[Groups, ...]], profile: Profile, aggregation: Aggregation, seed: int
) -> set[str]:
    """The gateways that would be suspect if all the profile's devices were of one kind."""
    if len(groups) < MIN_VOTERS:
        return set()
    largest = {gateway: own[0] for gateway, own in groups.items()}
    weights = checked_weights(largest, aggregation(largest, profile, np.random.default_rng(seed)))
    return set(unsupported_shares(largest, weights, SUSPECT_SHARE))


def _as_sent(
    kind: Merged, here: Position | None, positions: Mapping[str, Position]
) -> CalibratedField:
    field = kind.field
    if here:
        field = replace(field, counts=field.counts * nearness(here, kind.sources, positions))
    assert kind.score_counts is not None
    return CalibratedField(field, kind.score_counts, kind.is_minority)
