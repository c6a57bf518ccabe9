"""The federation client's state as a versioned record of its own, which a pipeline embeds."""

from dataclasses import dataclass

import numpy as np

from fedgrav.federation.client.client import FederationClient, ProfileState
from fedgrav.numerics.compiled import Array
from fedgrav.storage import codec

MAX_BYTES = 1 << 32


@codec.versioned("FederationClient", 2)
@dataclass(frozen=True)
class ClientRecord:
    seed: int
    shares: list[ProfileState]
    n_models: int


def to_record(client: FederationClient) -> Array:
    """The client's state, as an array of bytes."""
    record = ClientRecord(client.seed, client.shares, client.n_models)
    return np.frombuffer(codec.encode(record), np.uint8)


def from_record(data: Array) -> FederationClient:
    """The client that `to_record` stored."""
    record = codec.decode(data.tobytes(), ClientRecord, MAX_BYTES)
    return FederationClient(record.seed, record.shares, record.n_models)


def record_from_version_1(member: codec.Document) -> Array:
    """The record for the `member` part of a version-1 pipeline."""
    return np.frombuffer(codec.encode(codec.build(member, ClientRecord)), np.uint8)
