"""The fleet's model inside a saved detector, as a versioned record of its own."""

import numpy as np

from fedgrav.detection.fleet import FleetView
from fedgrav.numerics.compiled import Array
from fedgrav.storage import codec


def to_record(fleet: FleetView) -> Array:
    """The fleet's model, as an array of bytes."""
    return np.frombuffer(codec.encode(fleet), np.uint8)


def from_record(data: Array) -> FleetView:
    """The model that `to_record` stored."""
    return codec.decode(data.tobytes(), FleetView)


def record_from_version_1(fleet: codec.Document) -> Array:
    """The record for the `scorer.fleet` part of a version-1 detector."""
    return to_record(codec.build(fleet, FleetView))
