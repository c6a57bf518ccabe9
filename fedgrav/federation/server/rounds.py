"""The server's state, and how one round's replies move it on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import MAX_PROFILES, PROFILE_BYTES, ProfileSummary, Summary
from fedgrav.federation.server.aggregation import Aggregation, vote
from fedgrav.federation.server.classifier import ClassifierState
from fedgrav.federation.server.geography import Position
from fedgrav.federation.server.profiles import FleetProfile
from fedgrav.federation.server.records import FleetStateRecord
from fedgrav.storage import codec

MAX_UNPACKED_BYTES = 1 << 25


class Audience(NamedTuple):
    """All that decides which FleetModel a gateway gets, so that like ones share its encoding."""

    fields: tuple[tuple[Profile, frozenset[int]], ...]
    gateway: str  # empty unless the model depends on its position, or tells it of the vote


@codec.stored_as(FleetStateRecord)
@dataclass(frozen=True)
class FleetState:
    """All that the server knows. It keeps using an absent gateway's last summary."""

    seed: int
    round: int = 0
    summaries: dict[str, Summary] = field(default_factory=dict)
    profiles: tuple[FleetProfile, ...] = ()
    refused: dict[str, str] = field(default_factory=dict)  # in the last round, with the reason
    positions: dict[str, Position] = field(default_factory=dict)

    @cached_property
    def by_profile(self) -> dict[Profile, FleetProfile]:
        return {one.profile: one for one in self.profiles}

    def audience(self, gateway: str) -> Audience:
        """The fields for the devices that a gateway has told of, and their columns' classifiers."""
        parts = self.summaries.get(gateway, Summary()).profiles
        known = [(self.by_profile[p.profile], p) for p in parts if p.profile in self.by_profile]
        fields = {one.profile: one.fields_for(gateway, p.has_newcomers) for one, p in known}
        for plain in (Profile(part.profile.columns) for part in parts):
            if plain in self.by_profile:
                fields.setdefault(plain, frozenset())
        is_outvoted = any(gateway in kind.unsupported for one, _ in known for kind in one.published)
        is_personal = is_outvoted or gateway in self.positions
        return Audience(tuple(fields.items())[:MAX_PROFILES], gateway if is_personal else "")

    def model_for(self, audience: Audience) -> FleetModel:
        models = (
            self.by_profile[profile].model(ids, audience.gateway, self.positions)
            for profile, ids in audience.fields
        )
        return FleetModel(self.round, tuple(models))

    def without(self, gateway: str) -> "FleetState":
        """Forget a gateway. What it gave is out of the published fields two rounds later."""
        return replace(self, summaries={k: v for k, v in self.summaries.items() if k != gateway})

    @property
    def suspects(self) -> dict[str, str]:
        """The gateways with much that no like gateway has, and the reason in words."""
        return {
            gateway: f"{share:.0%} of what it calls normal is like nothing at other gateways"
            f" with such devices ({', '.join(state.profile.columns.names[:3])})"
            for state in self.profiles
            for kind in state.candidates
            for gateway, share in kind.suspects.items()
            if gateway in self.summaries
        }

    @property
    def awaits_calibration(self) -> bool:
        """Whether some profile has a field that cannot be published until it is measured."""
        return any(one.candidates and not one.published for one in self.profiles)


def advance(
    state: FleetState, replies: Mapping[str, bytes], aggregation: Aggregation = vote
) -> FleetState:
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
    number = state.round + 1
    states = {
        old.profile: old
        for old in state.profiles
        if old.published or old.classifier.offer.published
    }
    for profile in sorted(parts):
        old = state.by_profile.get(profile) or FleetProfile(
            profile, ClassifierState(profile.columns)
        )
        states[profile] = old.advanced(parts[profile], aggregation, state.seed, number)
        for gateway in replies.keys() & states[profile].classifier.refused:
            refused.setdefault(gateway, "what it says of its labels does not fit the question")
    return FleetState(
        state.seed, number, summaries, tuple(states.values()), refused, state.positions
    )


def read_summary(data: bytes) -> Summary:
    """Decode and check what a gateway sent, or raise ValueError."""
    if len(data) > MAX_PROFILES * PROFILE_BYTES:
        raise ValueError(f"its summary has {len(data)} bytes, which is too many")
    try:
        return codec.decode(data, Summary, MAX_UNPACKED_BYTES)
    except codec.VersionError as error:
        behind = "the server" if error.found > error.own else "the gateway"
        raise ValueError(f"{error}; it detects alone until {behind} is upgraded") from None
