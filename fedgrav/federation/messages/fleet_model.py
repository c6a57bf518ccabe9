"""Everything that the server sends to a gateway."""

from dataclasses import dataclass

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.checks import MAX_LEVEL, check_array
from fedgrav.federation.messages.classifier import ClassifierOffer
from fedgrav.federation.messages.moments import Moments
from fedgrav.federation.messages.summary import MAX_KINDS, MAX_PROFILES, SCORE_BINS, VERSION
from fedgrav.storage.codec import versioned

MAX_PARTICLES = 1024


@dataclass(frozen=True)
class FleetField:
    """The particles of one kind of device, with their metric.

    `mean` and `deviation` scale the columns, and the other arrays are in scaled columns.
    """

    id: int
    kind: Moments  # of a typical device of the kind
    n_gateways: int
    mean: np.ndarray
    deviation: np.ndarray
    whitener: np.ndarray
    limits: np.ndarray  # (2, width): how low and how high rows go
    centres: np.ndarray
    spreads: np.ndarray  # (n_particles, width): the deviation of a particle's rows in each column
    counts: np.ndarray
    masses: np.ndarray
    bandwidths: np.ndarray  # as multiples of the global one
    radius: float  # the length in which the global bandwidth is given
    bandwidth: float
    exponent: int
    g1: float

    def __post_init__(self) -> None:
        width, n = self.mean.size, self.counts.size
        check_array("the number of particles", n, (), 1, MAX_PARTICLES)
        check_array("mean", self.mean, (width,), -MAX_LEVEL, MAX_LEVEL)
        check_array("deviation", self.deviation, (width,), 0, 2 * MAX_LEVEL)
        check_array("whitener", self.whitener, (width, width), -1e3, 1e3)
        check_array("the whitener's diagonal", self.whitener.diagonal(), (width,), 1e-4, 1e3)
        check_array("centres", self.centres, (n, width), -1e8, 1e8)
        check_array("spreads", self.spreads, (n, width), 1e-3, 1e4)
        check_array("limits", self.limits, (2, width), -1e8, 1e8)
        check_array("the kind's mean", self.kind.mean, (width,), -MAX_LEVEL, MAX_LEVEL)
        check_array("counts", self.counts, (n,), 1e-9, 1e12)
        check_array("masses", self.masses, (n,), 0.09, 1)
        check_array("bandwidths", self.bandwidths, (n,), 1e-6, 1e6)
        check_array("radius", self.radius, (), 0.09, 1e9)
        check_array("bandwidth", self.bandwidth, (), 0.1, 10)
        check_array("exponent", self.exponent, (), 4, 11)
        check_array("g1", self.g1, (), 1e-9, 1e12)


@dataclass(frozen=True)
class CalibratedField:
    """A field, and the scores that the fleet's held-out rows got in it."""

    field: FleetField
    score_counts: np.ndarray
    is_minority: bool = False  # most gateways agree on a normal that is unlike this kind's

    def __post_init__(self) -> None:
        check_array("score_counts", self.score_counts, (3, SCORE_BINS), 0, 1e12)
        check_array("the rows counted", self.score_counts.sum(axis=1), (3,), 1, 1e15)


@dataclass(frozen=True)
class ProfileModel:
    """Gateways score with the published fields, and only measure the candidates."""

    profile: Profile
    published: tuple[CalibratedField, ...] = ()  # for each kind of device, the largest first
    candidates: tuple[FleetField, ...] = ()
    classifier: ClassifierOffer | None = None
    unsupported: np.ndarray | None = None  # centres of this gateway's groups that no like one has

    def __post_init__(self) -> None:
        sizes = len(self.published), len(self.candidates)
        check_array("the number of kinds", sizes, (2,), 0, MAX_KINDS)
        for field in (*(one.field for one in self.published), *self.candidates):
            if field.mean.size != self.profile.width:
                raise ValueError("a field is not as wide as its profile")
        if self.unsupported is not None:
            check_array("unsupported", self.unsupported, (None, self.profile.width), -1e10, 1e10)


@versioned("FleetModel", VERSION)
@dataclass(frozen=True)
class FleetModel:
    """The fleet's model for each profile that a gateway has asked about."""

    round: int
    profiles: tuple[ProfileModel, ...] = ()

    def __post_init__(self) -> None:
        check_array("the number of profiles", len(self.profiles), (), 0, MAX_PROFILES)
