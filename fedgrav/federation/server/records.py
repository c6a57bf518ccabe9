"""The server's checkpoint. A change here that is no new default needs a migration."""

from dataclasses import dataclass

import numpy as np

from fedgrav.features.profile import Columns, Profile
from fedgrav.federation.messages.classifier import ClassifierOffer, ClassSummary, SvmParameters
from fedgrav.federation.messages.fleet_model import FleetField
from fedgrav.federation.messages.summary import Summary
from fedgrav.storage.codec import Document, versioned


@dataclass
class MergedRecord:
    field: FleetField
    sources: dict[str, np.ndarray]
    excluded: dict[str, float]
    unsupported: dict[str, np.ndarray]
    is_minority: bool
    score_counts: np.ndarray | None


@dataclass
class ProbeRecord:
    values: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray


@dataclass
class DescentRecord:
    machine: SvmParameters
    steps: int
    last: ProbeRecord | None
    moves: tuple[tuple[np.ndarray, np.ndarray], ...]


@dataclass
class ClassifierStateRecord:
    columns: Columns
    offer: ClassifierOffer
    waited: int
    groups: dict[str, ClassSummary]
    members: dict[str, ClassSummary]
    descent: DescentRecord | None
    heard: tuple[str, ...]
    refused: tuple[str, ...]


@dataclass
class FleetProfileRecord:
    profile: Profile
    classifier: ClassifierStateRecord
    candidates: tuple[MergedRecord, ...]
    published: tuple[MergedRecord, ...]


def _from_version_1(old: Document) -> Document:
    """All that is known of labels stays. Groups and fields go, and gateways send them afresh."""
    summaries = {
        gateway: summary | {"profiles": [_only(part, "classes") for part in summary["profiles"]]}
        for gateway, summary in old["summaries"].items()
    }
    profiles = [_only(profile, "classifier") for profile in old["profiles"]]
    return old | {"summaries": summaries, "profiles": profiles}


def _only(old: Document, name: str) -> Document:
    return {"profile": old["profile"], name: old[name]}


@versioned("FleetState", 2, {1: _from_version_1})
@dataclass
class FleetStateRecord:
    seed: int
    round: int
    summaries: dict[str, Summary]
    profiles: tuple[FleetProfileRecord, ...]
    refused: dict[str, str]
    positions: dict[str, tuple[float, float]]
