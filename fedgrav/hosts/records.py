"""What is stored of a network's hosts. A change here that is no new default needs a migration."""

from dataclasses import dataclass

from fedgrav.hosts.traffic import Signature
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import versioned


@dataclass
class ClockRecord:
    now: float
    offset: float
    uptime: float
    strays: int
    is_resumed: bool


@dataclass
class TallyRecord:
    address: str
    port: int
    name: str
    first: float
    last: float
    flows: int
    failed: int
    sent: float
    received: float
    lines: tuple[int, ...]
    ids: tuple[str, ...]


@dataclass
class ContactRecord:
    tally: TallyRecord
    network: str
    first: float
    last: float
    known_at: float
    visited_at: float
    stayed: float
    burst: float
    hourly: float
    volume: float
    odd: float
    n_gaps: int
    gap: float
    gap_variance: float
    has_failed: bool
    episode: int


@dataclass
class HoursRecord:
    usual: int
    seen: int
    count: int


@dataclass
class BaselineRecord:
    direction: str
    protocol: str
    port: int
    contacts: dict[tuple[str, int], ContactRecord]
    history: Array
    peaks: list[float]
    limits: list[float]
    hours: HoursRecord
    peers: float
    probes: float
    counted_at: float
    read_at: float
    doubt: float


@dataclass
class EpisodeRecord:
    number: int
    direction: str
    protocol: str
    total: TallyRecord
    limits: list[float]
    is_new_port: bool
    is_of_youth: bool
    last: float
    is_new_peer: bool
    n_peers: int
    top: dict[tuple[str, int], TallyRecord]
    ends: list[str]
    port: int | None
    peaks: list[float]
    measure: int
    seen: float
    usual: float
    ratio: float
    is_regular: bool
    gap: float
    told: str


@dataclass
class PermitRecord:
    direction: str
    protocol: str
    port: int | None
    network: str
    domain: str
    is_wide: bool
    limits: tuple[float, ...]


@dataclass
class HabitRecord:
    permit: PermitRecord
    days: int
    last: float


@dataclass
class PermitsRecord:
    accepted: dict[int, PermitRecord]
    barred: dict[int, str]
    habits: dict[str, HabitRecord]


@dataclass
class PresenceRecord:
    heard: float
    since: float
    time: float
    count: int
    longest: float


@dataclass
class ReadingsRecord:
    values: Array
    count: int
    n_shared: int
    kind: int | None


@versioned("Host", 2)
@dataclass
class HostRecord:
    address: str
    born: float
    period_end: float
    is_taught: bool
    is_mature: bool
    services: dict[tuple[str, str, int], BaselineRecord]
    episodes: dict[int, EpisodeRecord]
    n_episodes: int
    permits: PermitsRecord
    readings: ReadingsRecord
    calls: PresenceRecord | None
    answers: PresenceRecord | None
    clients: dict[int, list[str]]
    unanswered: int
    is_missing: bool
    n_days: int


@dataclass
class SiteRecord:
    clock: ClockRecord
    hosts: dict[str, HostRecord]
    names: dict[str, str]
    signatures: dict[str, list[Signature]]
    arrivals: PermitsRecord
    is_taught: bool
