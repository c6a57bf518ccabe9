"""What is stored of a federation client. A change here that is no new default needs a migration."""

from dataclasses import dataclass

from fedgrav.features.profile import Columns, Profile
from fedgrav.federation.messages.classifier import Classifier
from fedgrav.federation.messages.fleet_model import CalibratedField
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import Derived, Document


@dataclass
class ClusterSummaryRecord:
    known: Array
    centres: Array
    counts: Array
    variances: Array
    limits: Array
    scatter: Array


@dataclass
class CohortRecord:
    clusters: ClusterSummaryRecord
    held_out: Array
    outliers: Array


@dataclass
class SampleRecord:
    vectors: Array
    classes: Array
    weights: Array


@dataclass
class LabelledStateRecord:
    columns: Columns
    min_group: int
    capacity: int
    seed: int
    classes: tuple[str, ...]
    waiting: SampleRecord
    training: SampleRecord
    held_out: SampleRecord
    groups: SampleRecord
    scatter: Array
    admitted: Array


@dataclass
class ProfileStateRecord:
    cohorts: list[CohortRecord]
    labelled: LabelledStateRecord | None
    published: Derived[tuple[CalibratedField, ...]]  # the next round brings them again
    classifier: Classifier | None
    n_stale: int


@dataclass
class FederationClientRecord:
    seed: int
    profiles: dict[Profile, ProfileStateRecord]
    n_models: int


def from_version_1(old: Document) -> Document:
    """Labels and classifiers stay. Groups and fields go, and are made again from the detectors.

    Version 1's groups mixed unlike devices, and could show a stream's single reading.
    """
    profiles = [
        [share["profile"], {name: share[name] for name in ("labelled", "classifier")}]
        for share in old["shares"]
    ]
    return old | {"profiles": profiles}
