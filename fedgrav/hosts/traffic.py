"""The evidence of a host's incident: what it did, and with whom.

These are stored as they are, so a change that is no new default needs a migration.
"""

from typing import NamedTuple

OUTBOUND, INSIDE, INBOUND = "outbound", "inside", "inbound"
NEW_HOST, SILENCE = "new host", "silence"  # the two behaviours that are of a host as a whole
PROBERS = "(outside)"  # the one device that stands for all outside hosts that get no answer
EVERYONE = "(all hosts)"  # the device that is silent when no flow comes at all


class Peer(NamedTuple):
    """The flows between a host and one address and port.

    `port` is the one that was called, which for `direction` INBOUND is the host's own, or 0 if the
    protocol has none. `name` is the server's, if known. Bytes are `sent` and `received` by the
    host, and `failed` flows were refused or not answered. `lines` and `ids` find the first flows.
    """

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


class Signature(NamedTuple):
    """Suricata's alerts of one rule, about a host and one peer. Severity 1 is the worst."""

    text: str
    number: int
    severity: int
    peer: str
    alerts: int
    first: float
    last: float


class Traffic(NamedTuple):
    """One behaviour of one host, with the totals of all its flows.

    `peers` are the busiest of its `n_peers`. `network` is the smallest that holds them all, and
    `port` the one that they share, if any. `period` is the seconds between visits, if they are
    regular. `limits` are what accepting it would allow, for each measure of hosts/baseline.py.
    """

    behaviour: str
    peers: tuple[Peer, ...] = ()
    n_peers: int = 0
    network: str = ""
    port: int | None = None
    flows: int = 0
    failed: int = 0
    sent: float = 0.0
    received: float = 0.0
    period: float | None = None
    signatures: tuple[Signature, ...] = ()
    limits: tuple[float, ...] = ()
