"""What is stored of a network's hosts. A change here that is no new default needs a migration."""

from dataclasses import dataclass


@dataclass
class PeerRecord:
    address: str
    port: int
    protocol: str
    direction: str
    name: str
    flows: int
    failed: int
    sent: float
    received: float
    first: float
    last: float
    lines: tuple[int, ...]
    ids: tuple[str, ...]


@dataclass
class SignatureRecord:
    text: str
    number: int
    severity: int
    peer: str
    alerts: int
    first: float
    last: float


@dataclass
class TrafficRecord:
    behaviour: str
    peers: tuple[PeerRecord, ...]
    n_peers: int
    network: str
    port: int | None
    flows: int
    failed: int
    sent: float
    received: float
    period: float | None
    signatures: tuple[SignatureRecord, ...]
    limits: tuple[float, ...]
