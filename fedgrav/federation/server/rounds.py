"""The server's state, and how one round's replies move it on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fedgrav.features.profile import Columns, Profile
from fedgrav.federation.messages.fleet_model import CalibratedField, FleetModel, ProfileModel
from fedgrav.federation.messages.summary import MAX_PROFILES, PROFILE_BYTES, ProfileSummary, Summary
from fedgrav.federation.server import classifier
from fedgrav.federation.server.classifier import ClassifierState
from fedgrav.federation.server.geography import Position, nearness
from fedgrav.federation.server.merge import Merged, calibrate, merge
from fedgrav.gravity.feedback import START_BANDWIDTH
from fedgrav.storage import codec

MAX_UNPACKED_BYTES = 1 << 24


@dataclass(frozen=True)
class FleetProfile:
    """The model of one profile, and what the server needs to improve it."""

    profile: Profile
    classifier: ClassifierState
    bandwidth: float = START_BANDWIDTH
    candidate: Merged | None = None
    published: CalibratedField | None = None
    sources: dict[str, np.ndarray] = field(default_factory=dict)  # of the published particles

    def model(self, here: Position | None, positions: Mapping[str, Position]) -> ProfileModel:
        """The model as a gateway at the position `here` gets it."""
        published = self.published
        if published and here:
            counts = published.field.counts * nearness(here, self.sources, positions)
            published = replace(published, field=replace(published.field, counts=counts))
        candidate = self.candidate.field if self.candidate else None
        return ProfileModel(self.profile, published, candidate, self.classifier.offer)


class Audience(NamedTuple):
    """All that decides which FleetModel a gateway gets."""

    columns: frozenset[Columns]
    position: Position | None


@dataclass(frozen=True)
class FleetState:
    """All that the server knows. An absent gateway's last summary stands."""

    seed: int
    round: int = 0
    summaries: dict[str, Summary] = field(default_factory=dict)
    profiles: tuple[FleetProfile, ...] = ()
    refused: dict[str, str] = field(default_factory=dict)  # in the last round, with the reason
    positions: dict[str, Position] = field(default_factory=dict)

    def audience(self, gateway: str | None) -> Audience:
        """The kinds of device that a gateway has told of, and where it is."""
        summary = self.summaries.get(gateway or "", Summary())
        columns = frozenset(part.profile.columns for part in summary.profiles)
        return Audience(columns, self.positions.get(gateway or ""))

    def model_for(self, audience: Audience) -> FleetModel:
        """The models for its columns at any window, since a new device has yet to choose one."""
        wanted = [state for state in self.profiles if state.profile.columns in audience.columns]
        models = (state.model(audience.position, self.positions) for state in wanted[:MAX_PROFILES])
        return FleetModel(self.round, tuple(models))

    def without(self, gateway: str) -> "FleetState":
        """Forget a gateway. What it gave is out of the published fields two rounds later."""
        return replace(self, summaries={k: v for k, v in self.summaries.items() if k != gateway})

    @property
    def suspects(self) -> dict[str, str]:
        """The gateways whose normal looks like nothing else in a profile, with the reason."""
        return {
            gateway: f"{share:.0%} of what it calls normal is like nothing at other gateways"
            f" with such columns ({', '.join(state.profile.columns.names[:3])})"
            for state in self.profiles
            if state.candidate
            for gateway, share in state.candidate.suspects.items()
            if gateway in self.summaries
        }

    @property
    def awaits_calibration(self) -> bool:
        """Whether some profile has a field that cannot be published until it is measured."""
        return any(s.candidate and not s.published for s in self.profiles)


def advance(state: FleetState, replies: Mapping[str, bytes]) -> FleetState:
    """One round, from each answering gateway's encoded Summary."""
    summaries, refused = dict(state.summaries), {}
    for gateway, data in replies.items():
        try:
            summaries[gateway] = read_summary(data)
        except ValueError as error:
            refused[gateway] = str(error)

    parts: dict[Profile, dict[str, ProfileSummary]] = defaultdict(dict)
    for gateway in sorted(summaries):
        for part in summaries[gateway].profiles:
            parts[part.profile][gateway] = part
    states = {old.profile: old for old in state.profiles if old.published}
    earlier = {old.profile: old for old in state.profiles}
    for profile in sorted(parts):
        first = FleetProfile(profile, ClassifierState(profile.columns))
        states[profile] = _advance_profile(earlier.get(profile, first), parts[profile], state)
        for gateway in replies.keys() & states[profile].classifier.refused:
            refused.setdefault(gateway, "what it says of its labels does not fit the question")
    return FleetState(
        state.seed, state.round + 1, summaries, tuple(states.values()), refused, state.positions
    )


def read_summary(data: bytes) -> Summary:
    """Decode and check what a gateway sent, or raise ValueError."""
    if len(data) > MAX_PROFILES * PROFILE_BYTES:
        raise ValueError(f"its summary has {len(data)} bytes, which is too many")
    return codec.decode(data, Summary, MAX_UNPACKED_BYTES)


def _advance_profile(
    state: FleetProfile, parts: Mapping[str, ProfileSummary], fleet: FleetState
) -> FleetProfile:
    """Publish the field that gateways have measured, and put the next one on trial."""
    if tried := state.candidate:
        trials = [p.trial for name, p in parts.items() if p.trial and name not in tried.suspects]
        if trials := [trial for trial in trials if trial.field_version == tried.field.version]:
            published, bandwidth = calibrate(tried.field, trials)
            state = replace(state, published=published, sources=tried.sources)
            state = replace(state, bandwidth=bandwidth, candidate=None)
    groups = {gateway: part.groups for gateway, part in parts.items() if part.groups}
    if groups and not state.candidate:
        rng = np.random.default_rng(fleet.seed)  # the same groups give the same particles
        merged = merge(groups, state.profile, state.bandwidth, fleet.round + 1, rng)
        state = replace(state, candidate=merged)

    labelled = {gateway: part.classes for gateway, part in parts.items() if part.classes}
    return replace(state, classifier=classifier.advance(state.classifier, labelled))
