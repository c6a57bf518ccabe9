"""Everything that leaves a gateway."""

from dataclasses import dataclass

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.checks import check_array
from fedgrav.federation.messages.classifier import ClassSummary

MIN_GROUP = 10
MAX_GROUPS = 96
MAX_ROWS = 1e6  # no gateway remembers as many
MAX_LEVEL = 1e6
MAX_NAME = 128
MAX_PROFILES = 64
MAX_TALLIES = 64
PROFILE_BYTES = 100_000

# Scores are counted in fixed bins. G1 keeps every fleet's potential inside them.
SCORE_RANGE = -6.0, 18.0
SCORE_BINS = 24 * 192


@dataclass(frozen=True)
class Groups:
    """Groups of at least MIN_GROUP rows. Lengths are in deviations of each column."""

    mean: np.ndarray
    deviation: np.ndarray
    known: np.ndarray  # false for a column that too few rows have
    centres: np.ndarray  # from the mean
    counts: np.ndarray
    masses: np.ndarray
    spreads: np.ndarray  # squared radii, as multiples of their mean
    local_deviation: np.ndarray  # of rows around the centres of their groups
    factors: np.ndarray  # factors.T @ factors is their correlation, off its diagonal

    def __post_init__(self) -> None:
        width, n_groups = self.mean.size, self.counts.size
        check_array("the number of groups", n_groups, (), 1, MAX_GROUPS)
        check_array("mean", self.mean, (width,), -MAX_LEVEL, MAX_LEVEL)
        check_array("deviation", self.deviation, (width,), 0, MAX_LEVEL)
        check_array("known", self.known, (width,), 0, 1)
        check_array("centres", self.centres, (n_groups, width), -1e3, 1e3)
        check_array("counts", self.counts, (n_groups,), 1e-3, MAX_ROWS)
        check_array("masses", self.masses, (n_groups,), 0.09, 1)
        check_array("spreads", self.spreads, (n_groups,), 0, 1e3)
        check_array("local_deviation", self.local_deviation, (width,), 0, 1.01)
        check_array("factors", self.factors, (None, width), -1.01, 1.01)
        check_array(
            "the factors' squares", (self.factors.astype(float) ** 2).sum(0), (width,), 0, 1.05
        )


@dataclass(frozen=True)
class Trial:
    """How rows that are in no group fare in the field that the server has on trial."""

    field_version: int
    score_counts: np.ndarray  # in the fixed bins: what is close by, envelope and far field
    sum_p: float  # of the density, for the global bandwidth
    sum_p_log_p: float

    def __post_init__(self) -> None:
        check_array("score_counts", self.score_counts, (3, SCORE_BINS), 0, MAX_ROWS)
        check_array("the rows counted", self.score_counts.sum(axis=1), (3,), MIN_GROUP, MAX_ROWS)
        check_array("sum_p", self.sum_p, (), 1e-300, 1e100)
        check_array("sum_p_log_p", self.sum_p_log_p / self.sum_p, (), -800, 800)

    @property
    def n_rows(self) -> float:
        return float(self.score_counts[0].sum())


@dataclass(frozen=True)
class ProfileSummary:
    """A gateway's word on one profile. With no groups it only asks for the fleet's model."""

    profile: Profile
    groups: Groups | None = None
    trial: Trial | None = None
    classes: ClassSummary | None = None

    def __post_init__(self) -> None:
        if self.groups is not None and self.groups.mean.size != self.profile.width:
            raise ValueError("the groups are not as wide as their profile")


@dataclass(frozen=True)
class Health:
    """Plain counts, for the operator of the fleet."""

    rows: int
    devices: int
    open_incidents: int
    incidents: dict[str, int]  # all so far, by the attack's name or else by their kind
    model_round: int
    classifier_version: int

    def __post_init__(self) -> None:
        counts = self.rows, self.devices, self.open_incidents, *self.incidents.values()
        versions = self.model_round, self.classifier_version
        check_array("the counts", [float(n) for n in (*counts, *versions)], (None,), 0, 2**53)
        check_array("the number of classes", len(self.incidents), (), 0, MAX_TALLIES)
        for name in self.incidents:
            check_name(name, "class")


@dataclass(frozen=True)
class Summary:
    """It replaces the gateway's previous one, so a repeat or a lost reply does no harm."""

    profiles: tuple[ProfileSummary, ...] = ()
    health: Health | None = None

    def __post_init__(self) -> None:
        check_array("the number of profiles", len(self.profiles), (), 0, MAX_PROFILES)
        if len({part.profile for part in self.profiles}) < len(self.profiles):
            raise ValueError("a profile appears twice")


def check_gateway_name(name: object) -> str:
    return check_name(name, "gateway")


def check_name(name: object, of: str) -> str:
    """`name`, if it is fit to show to an operator."""
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and name.isprintable()):
        raise ValueError(
            f"{name!r:.40} cannot name a {of}: use 1 to {MAX_NAME} printable characters"
        )
    return name
