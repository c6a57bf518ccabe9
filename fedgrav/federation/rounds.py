"""The server's state, and how one round's replies move it on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fedgrav.federation import classifier
from fedgrav.federation.classifier import ClassifierState
from fedgrav.federation.merge import calibrate, merge
from fedgrav.gravity.feedback import START_BANDWIDTH
from fedgrav.messages import wire
from fedgrav.messages.fleet_model import FleetModel, ProfileModel
from fedgrav.messages.profile import Columns, Profile
from fedgrav.messages.summary import MAX_PROFILES, PROFILE_BYTES, ProfileSummary, Summary

MAX_UNPACKED_BYTES = 1 << 24


@dataclass(frozen=True)
class ProfileState:
    """The model of one profile, and what the server needs to improve it."""

    model: ProfileModel
    classifier: ClassifierState
    bandwidth: float = START_BANDWIDTH


@dataclass(frozen=True)
class FleetState:
    """All that the server knows. An absent gateway's last summary stands."""

    seed: int
    round: int = 0
    summaries: dict[str, Summary] = field(default_factory=dict)
    profiles: tuple[ProfileState, ...] = ()
    refused: dict[str, str] = field(default_factory=dict)  # in the last round, with the reason

    def columns_of(self, gateway: str | None) -> frozenset[Columns]:
        """The kinds of device that a gateway has told of."""
        summary = self.summaries.get(gateway or "", Summary())
        return frozenset(part.profile.columns for part in summary.profiles)

    def model_for(self, columns: frozenset[Columns]) -> FleetModel:
        """The models for these columns at any window, since a new device has yet to choose one."""
        models = [state.model for state in self.profiles if state.model.profile.columns in columns]
        return FleetModel(self.round, tuple(models[:MAX_PROFILES]))

    @property
    def awaits_first_trial(self) -> bool:
        """Whether some profile has a field that cannot be published until it is measured."""
        return any(s.model.on_trial and not s.model.published for s in self.profiles)


def advance(state: FleetState, replies: Mapping[str, bytes]) -> FleetState:
    """One round, from each answering gateway's encoded Summary."""
    summaries, refused = dict(state.summaries), {}
    for gateway, data in replies.items():
        try:
            summaries[gateway] = _read(data)
        except ValueError as error:
            refused[gateway] = str(error)

    parts: dict[Profile, dict[str, ProfileSummary]] = defaultdict(dict)
    for gateway in sorted(summaries):
        for part in summaries[gateway].profiles:
            parts[part.profile][gateway] = part
    states = {old.model.profile: old for old in state.profiles if old.model.published}
    earlier = {old.model.profile: old for old in state.profiles}
    for profile in sorted(parts):
        first = ProfileState(ProfileModel(profile), ClassifierState(profile.columns))
        states[profile] = _advance_profile(earlier.get(profile, first), parts[profile], state)
    return FleetState(state.seed, state.round + 1, summaries, tuple(states.values()), refused)


def _read(data: bytes) -> Summary:
    if len(data) > MAX_PROFILES * PROFILE_BYTES:
        raise ValueError(f"its summary has {len(data)} bytes, which is too many")
    return wire.decode(data, Summary, MAX_UNPACKED_BYTES)


def _advance_profile(
    state: ProfileState, parts: Mapping[str, ProfileSummary], fleet: FleetState
) -> ProfileState:
    """Publish the field that gateways have measured, and put the next one on trial."""
    model, bandwidth = state.model, state.bandwidth
    if model.on_trial:
        trials = [part.trial for part in parts.values() if part.trial]
        trials = [trial for trial in trials if trial.field_version == model.on_trial.version]
        if trials:
            published, bandwidth = calibrate(model.on_trial, trials)
            model = replace(model, published=published, on_trial=None)
    groups = [part.groups for part in parts.values() if part.groups]
    if groups and not model.on_trial:
        rng = np.random.default_rng(fleet.seed)  # the same groups give the same particles
        merged = merge(groups, model.profile.n_numeric, bandwidth, fleet.round + 1, rng)
        model = replace(model, on_trial=merged)

    labelled = {gateway: part.classes for gateway, part in parts.items() if part.classes}
    training, offer = classifier.advance(state.classifier, labelled)
    return ProfileState(replace(model, classifier=offer), training, bandwidth)
