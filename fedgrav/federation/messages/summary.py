"""Everything that leaves a gateway."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.checks import check_array
from fedgrav.federation.messages.classifier import ClassSummary
from fedgrav.federation.messages.moments import Moments
from fedgrav.storage.codec import versioned
from fedgrav.text import printable

VERSION = 2  # of both messages, which change together
MIN_GROUP = 10
MAX_GROUPS = 96
MAX_KINDS = 16  # of device, in one profile
MAX_ROWS = 1e6  # no gateway remembers as many
MAX_NAME = 128
MAX_PROFILES = 64
MAX_TALLIES = 64
PROFILE_BYTES = 100_000
MAX_OFFSET = 1e3  # in deviations

# Scores are counted in fixed bins. G1 keeps every fleet's potential inside them.
SCORE_RANGE = -6.0, 18.0
SCORE_BINS = 24 * 192

_SPREADS = (2 ** (np.arange(64) / 4) - 1) / 256  # what each code stands for, in deviations


@dataclass(frozen=True)
class Groups:
    """The normal rows of a gateway's like devices, as groups of MIN_GROUP rows or more.

    Arrays are (n_groups, width) or (n_groups,) unless noted. The fields are in deviations from
    each column's mean; `centres`, `variances` and `limits` give them in encoded units.
    """

    moments: Moments
    offsets: np.ndarray  # of the groups' centres
    counts: np.ndarray
    masses: np.ndarray
    spread_codes: np.ndarray  # of the rows around their centre, on a log scale
    reach: np.ndarray  # (2, width): how low and how high rows go
    factors: np.ndarray  # (rank, width): factors.T @ factors is the correlation within groups

    def __post_init__(self) -> None:
        width, n_groups = self.moments.mean.size, self.counts.size
        check_array("the number of groups", n_groups, (), 1, MAX_GROUPS)
        check_array("offsets", self.offsets, (n_groups, width), -MAX_OFFSET, MAX_OFFSET)
        check_array("counts", self.counts, (n_groups,), 1e-3, MAX_ROWS)
        check_array("masses", self.masses, (n_groups,), 0.09, 1)
        check_array("spread_codes", self.spread_codes, (n_groups, width), 0, len(_SPREADS) - 1)
        check_array("reach", self.reach, (2, width), -MAX_OFFSET, MAX_OFFSET)
        check_array("factors", self.factors, (None, width), -1.01, 1.01)
        check_array(
            "the factors' squares", (self.factors.astype(float) ** 2).sum(0), (width,), 0, 1.05
        )

    @staticmethod
    def codes_of(spreads: np.ndarray) -> np.ndarray:
        """The `spread_codes` for standard deviations, given in the columns' own."""
        return np.digitize(spreads, (_SPREADS[1:] + _SPREADS[:-1]) / 2).astype(np.uint8)

    @property
    def centres(self) -> np.ndarray:
        return self._decoded(self.offsets)

    @property
    def variances(self) -> np.ndarray:
        return (_SPREADS[self.spread_codes.astype(int)] * self.moments.deviation) ** 2

    @property
    def limits(self) -> np.ndarray:
        return self._decoded(self.reach)

    @cached_property
    def n_rows(self) -> float:
        return float(self.counts.sum())

    def _decoded(self, offsets: np.ndarray) -> np.ndarray:
        return self.moments.mean + offsets.astype(float) * self.moments.deviation


@dataclass(frozen=True)
class CandidateScores:
    """How rows that are in no group score in a field that the server has yet to publish."""

    field_id: int
    score_counts: np.ndarray  # (3, SCORE_BINS): the local score, the envelope and the far field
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
    """What a gateway says of one profile. With nothing but the profile, it asks for the model."""

    profile: Profile
    groups: tuple[Groups, ...] = ()  # for each kind of device, the largest first
    scores: tuple[CandidateScores, ...] = ()
    classes: ClassSummary | None = None
    has_newcomers: bool = False  # devices that may be of any of the fleet's kinds

    def __post_init__(self) -> None:
        check_array("the number of kinds", [len(self.groups), len(self.scores)], (2,), 0, MAX_KINDS)
        if any(groups.moments.mean.size != self.profile.width for groups in self.groups):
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
    warming_up: int = 0  # of the devices
    muted: int = 0  # devices that are silent, with no open incident
    problems: tuple[str, ...] = ()  # the parts of the gateway that fail

    def __post_init__(self) -> None:
        check_array("the number of problems", len(self.problems), (), 0, MAX_TALLIES)
        for name in self.problems:
            check_name(name, "part")
        counts = (
            self.rows,
            self.devices,
            self.warming_up,
            self.muted,
            self.open_incidents,
            *self.incidents.values(),
        )
        versions = self.model_round, self.classifier_version
        check_array("the counts", [float(n) for n in (*counts, *versions)], (None,), 0, 2**53)
        check_array("the number of classes", len(self.incidents), (), 0, MAX_TALLIES)
        for name in self.incidents:
            check_name(name, "class")


@versioned("Summary", VERSION)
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
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and printable(name) == name):
        raise ValueError(
            f"{name!r:.40} cannot name a {of}: use 1 to {MAX_NAME} printable characters"
        )
    return name
