"""The G1, bandwidth and classifier version of each round, for logs and charts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedgrav.features.profile import Profile

if TYPE_CHECKING:  # reading a server's history needs no numba
    from fedgrav.federation.server.rounds import FleetState


@dataclass(frozen=True)
class ProfileFigures:
    """For one kind of device."""

    columns: tuple[str, ...]
    window: int
    gateways: int
    g1: float
    bandwidth: float
    classifier_version: int
    name: str = ""


def profile_figures(state: "FleetState") -> tuple[ProfileFigures, ...]:
    """Of the latest field of each kind of device."""
    classifiers = {one.profile: one.classifier.offer.published for one in state.profiles}
    figures = []
    for one in state.profiles:
        profile, classifier = one.profile, classifiers.get(Profile(one.profile.columns))
        for field in (kind.field for kind in one.candidates):
            fed_back = field.g1, field.bandwidth, classifier.version if classifier else 0
            kind = profile.columns.names, profile.window, field.n_gateways
            figures.append(ProfileFigures(*kind, *fed_back, profile.name))
    return tuple(figures)
