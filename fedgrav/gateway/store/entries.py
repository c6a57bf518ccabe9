"""A step of the journal, as it is stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.gateway.steps import Step
from fedgrav.gateway.store import migrations
from fedgrav.pipeline import Settings
from fedgrav.pipeline.incidents import Decision
from fedgrav.sources.batch import StoredBatch
from fedgrav.storage import codec


@codec.versioned("Step", 2, {1: migrations.step})
@dataclass(frozen=True)
class Entry:
    """`model` holds the bytes of an encoded FleetModel, which has a version of its own."""

    now: float
    settings: Settings | None
    resume: bool
    batches: tuple[StoredBatch, ...]
    tick: bool
    decision: Decision | None
    model: NDArray[np.uint8] | None
    is_full: bool = False
    devices: tuple[str, ...] | None = None


def encode(step: Step) -> bytes:
    batches = tuple(map(StoredBatch.of, step.batches))
    model = np.frombuffer(codec.encode(step.model), np.uint8) if step.model else None
    stored: dict[str, Any] = {"batches": batches, "model": model}
    return codec.encode(Entry(**vars(step) | stored))


def decode(data: bytes) -> Step:
    """Raises VersionError if the entry is from a newer fedgrav, and ValueError if it is damaged."""
    entry = codec.decode(data, Entry)
    batches = tuple(stored.batch() for stored in entry.batches)
    model = None if entry.model is None else _model(entry.model.tobytes())
    restored: dict[str, Any] = {"batches": batches, "model": model}
    return Step(**vars(entry) | restored)


def _model(encoded: bytes) -> FleetModel | None:
    """One in an older format is dropped, since the next round brings another."""
    try:
        return codec.decode(encoded, FleetModel)
    except codec.VersionError as error:
        if error.found > error.own:
            raise
        return None
