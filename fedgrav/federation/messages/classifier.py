"""What travels to train, validate and publish the attack classifier."""

from dataclasses import dataclass

import numpy as np

from fedgrav.features.labels import UNKNOWN
from fedgrav.features.profile import Columns
from fedgrav.federation.messages.checks import check_array

# Together these keep a ClassSummary under 40 kB.
MAX_CLASSES = 48
MAX_NAME_BYTES = 64
FOLDED_WIDTH = 256  # wider vectors are folded to this
MAX_GROUPS = 512
GROUP_BYTES = 28_000
MAX_BASIS = 512  # a power of two
MAX_WEIGHTS = 8192  # basis points times classes

MAX_ROWS = 4e9
MAX_VALUE = 1e6  # far above any sum of folded asinh values
MAX_POINT = 6e4  # fits a float16
MISSING_CODE = 0xFFFF
STRANGENESS_EDGES = 2.0 ** (np.arange(-30, 33) / 6)
MARGIN_EDGES = np.arange(1, 64) / 16


def check_classes(classes: tuple[str, ...]) -> None:
    """Raise ValueError unless these are few enough, distinct, short and printable names."""
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"there are {len(classes)} classes, and room for {MAX_CLASSES}")
    if len(set(classes)) < len(classes):
        raise ValueError("a class is named twice")
    for name in classes:
        if name in ("", UNKNOWN) or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
            raise ValueError(
                f"{name[:MAX_NAME_BYTES]!r} cannot name a class: use 1 to {MAX_NAME_BYTES} bytes "
                f"of printable text other than {UNKNOWN!r}"
            )


def folded_width(columns: Columns) -> int:
    """The length of the vectors that the classifier works on."""
    return min(columns.width, FOLDED_WIDTH)


def _check_counts(
    name: str, values: np.ndarray, shape: tuple[int | None, ...], most: float
) -> None:
    check_array(name, values, shape, 0, most)
    if values.dtype.kind not in "iu":
        raise ValueError(f"{name} must be whole numbers")


@dataclass(frozen=True)
class ClassCentroids:
    """Centroids of at least `min_group` rows of one class each, at 16 bits a column."""

    classes: np.ndarray  # each one's place in the summary's classes
    counts: np.ndarray
    codes: np.ndarray
    origin: np.ndarray
    step: np.ndarray
    spread: np.ndarray  # each column's deviation of rows from their centroids

    def __post_init__(self) -> None:
        _check_counts("the centroids", self.codes, (None, None), MISSING_CODE)
        n_groups, width = self.codes.shape
        if not 0 < n_groups <= MAX_GROUPS or not 0 < width <= FOLDED_WIDTH:
            raise ValueError(f"there is no room for {n_groups} centroids of {width} columns")
        _check_counts("the centroids' classes", self.classes, (n_groups,), MAX_CLASSES - 1)
        check_array("the centroids' counts", self.counts, (n_groups,), 1, MAX_ROWS)
        check_array("the centroids' origin", self.origin, (width,), -MAX_VALUE, MAX_VALUE)
        check_array("the centroids' step", self.step, (width,), 0, MAX_VALUE / MISSING_CODE)
        check_array("the spread", self.spread, (width,), 0, MAX_VALUE)

    @classmethod
    def of(
        cls, centres: np.ndarray, classes: np.ndarray, counts: np.ndarray, spread: np.ndarray
    ) -> "ClassCentroids":
        """Encode `centres`, in which NaN marks a missing value."""
        origin = np.nan_to_num(np.fmin.reduce(centres))
        step = np.nan_to_num((np.fmax.reduce(centres) - origin) / (MISSING_CODE - 1))
        steps = np.rint((centres - origin) / np.where(step > 0, step, 1))
        codes = np.nan_to_num(steps, nan=MISSING_CODE).astype(np.uint16)
        counts, spread = counts.astype(np.float32), spread.astype(np.float32)
        return cls(classes.astype(np.uint8), counts, codes, origin, step, spread)

    @property
    def centres(self) -> np.ndarray:
        return np.where(self.codes == MISSING_CODE, np.nan, self.origin + self.codes * self.step)


@dataclass(frozen=True, eq=False)
class SvmParameters:
    """A kernel machine on a shared basis, with one column of weights for each class."""

    classes: tuple[str, ...]
    centre: np.ndarray
    scale: np.ndarray
    metric: np.ndarray  # what each scaled column counts for in a distance
    basis: np.ndarray  # in scaled columns
    weights: np.ndarray

    def __post_init__(self) -> None:
        check_classes(self.classes)
        check_array("the basis", self.basis, (None, None), -MAX_POINT, MAX_POINT)
        n_points, width = self.basis.shape
        shape = n_points, len(self.classes)
        if min(shape) < 2 or n_points > MAX_BASIS or n_points * shape[1] > MAX_WEIGHTS:
            raise ValueError(f"{n_points} basis points for {shape[1]} classes cannot be used")
        check_array("the centre", self.centre, (width,), -MAX_VALUE, MAX_VALUE)
        check_array("the scale", self.scale, (width,), 1e-300, 10 * MAX_VALUE)
        check_array("the metric", self.metric, (width,), 1e-6, 1e3)
        check_array("the weights", self.weights, shape, -1e9, 1e9)


@dataclass(frozen=True)
class Classifier:
    """A published machine, with what held-out rows have shown of it."""

    version: int
    columns: Columns
    machine: SvmParameters
    witnesses: np.ndarray  # how many gateways gave it each class
    reach: np.ndarray  # the strangeness past which a row is not of each class, but unknown
    normal_margins: np.ndarray  # held-out normal rows, by how far an attack led

    def __post_init__(self) -> None:
        each_class = (len(self.machine.classes),)
        check_array("the version", self.version, (), 1, 2**53)
        check_array(
            "the centre", self.machine.centre, (folded_width(self.columns),), -np.inf, np.inf
        )
        _check_counts("the witnesses", self.witnesses, each_class, MAX_ROWS)
        check_array("the reach", self.reach, each_class, 0, 1e9)
        check_array("the margins", self.normal_margins, (len(MARGIN_EDGES) + 1,), 0, 2**53)


@dataclass(frozen=True)
class ClassifierOffer:
    """What the server sends down: the classifier in force, and its next question."""

    number: int
    published: Classifier | None
    wants_groups: bool = False
    candidate: SvmParameters | None = None  # to be trained and validated

    def __post_init__(self) -> None:
        check_array("the offer's number", self.number, (), 0, 2**53)
        if self.wants_groups and self.candidate:
            raise ValueError("an offer asks for centroids or about a candidate, not both")

    @property
    def is_empty(self) -> bool:
        """Whether the fleet has no classifier, and none in the making."""
        return not (self.published or self.wants_groups or self.candidate)


@dataclass(frozen=True)
class Gradient:
    """Sums over the rows that violate a candidate's margin. A withheld class is all zeros."""

    size: float  # the unit of `values`
    values: np.ndarray
    curvature_codes: np.ndarray  # one byte each, on a log scale
    metric: np.ndarray

    def __post_init__(self) -> None:
        check_array("the gradient's size", self.size, (), 0, 1e15)
        check_array("the gradient", self.values, (None, None), -1, 1)
        _check_counts("the curvature", self.curvature_codes, self.values.shape, 255)
        check_array("the metric's gradient", self.metric, (None,), -1e20, 1e20)

    @classmethod
    def of(cls, values: np.ndarray, curvature: np.ndarray, metric: np.ndarray) -> "Gradient":
        size = float(np.abs(values).max())
        codes = np.ceil(6 * np.log2(1 + 256 * curvature)).clip(max=255).astype(np.uint8)
        return cls(size, (values / (size or 1)).astype(np.float16), codes, metric.astype("f4"))

    @property
    def curvature(self) -> np.ndarray:
        return (2 ** (self.curvature_codes / 6) - 1) / 256


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix's diagonal and column sums, on one gateway's held-out rows."""

    hits: np.ndarray  # by the machine's classes
    claims: np.ndarray

    def __post_init__(self) -> None:
        check_array("the claims", self.claims, (None,), 0, MAX_ROWS)
        check_array("the hits", self.hits, self.claims.shape, 0, MAX_ROWS)
        if (self.hits > self.claims).any():
            raise ValueError("a class has more hits than claims")


@dataclass(frozen=True)
class Validation:
    """How the candidate and the published classifier fare on the same held-out rows."""

    rows: np.ndarray  # by the summary's classes
    candidate: Confusion
    published: Confusion | None
    strangeness: np.ndarray  # the candidate's claims, by class and bin
    normal_margins: np.ndarray

    def __post_init__(self) -> None:
        check_array("the held-out rows", self.rows, (None,), 0, MAX_ROWS)
        shape = len(self.candidate.claims), len(STRANGENESS_EDGES) + 1
        _check_counts("the strangeness", self.strangeness, shape, 0xFFFF)
        _check_counts("the margins", self.normal_margins, (len(MARGIN_EDGES) + 1,), 0xFFFF)
        for confusion in filter(None, [self.candidate, self.published]):
            if not np.isclose(confusion.claims.sum(dtype=float), self.rows.sum(dtype=float)):
                raise ValueError("the claims do not add up to the held-out rows")


@dataclass(frozen=True)
class ClassSummary:
    """What a gateway sends up: its classes, and its answer to the offer with that number."""

    offer: int
    classes: tuple[str, ...]
    counts: np.ndarray  # labelled rows of each
    groups: ClassCentroids | None = None
    gradient: Gradient | None = None
    validation: Validation | None = None

    def __post_init__(self) -> None:
        check_array("the offer's number", self.offer, (), 0, 2**53)
        check_classes(self.classes)
        check_array("the class counts", self.counts, (len(self.classes),), 1, MAX_ROWS)
        if self.groups and set(self.groups.classes.tolist()) != set(range(len(self.classes))):
            raise ValueError("the centroids are not of the classes that the summary names")
        if self.validation and self.validation.rows.shape != self.counts.shape:
            raise ValueError("the held-out rows are not of the classes that the summary names")
