"""What is stored of a pipeline. A change here that is no new default needs a migration."""

from dataclasses import dataclass

from fedgrav.detection.records import DetectorRecord, ReasonRecord
from fedgrav.features.profile import Profile
from fedgrav.federation.client.records import FederationClientRecord
from fedgrav.federation.messages.moments import Moments
from fedgrav.hosts.records import PresenceRecord, SiteRecord
from fedgrav.hosts.traffic import Traffic
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import migrations
from fedgrav.storage.codec import versioned


@dataclass
class SettingsRecord:
    false_alarm_rate: float
    window: str
    flows: bool
    warm_up: int | None
    seed: int
    max_devices: int
    profiles: tuple[tuple[str, str], ...]
    timezone: str
    kinds: tuple[tuple[str, str], ...]
    inside: tuple[str, ...]
    learning: float


@dataclass
class SampleRecord:
    numeric: tuple[str, ...]
    numbers: Array
    text: dict[str, list[str | None]]
    stamps: Array | None


@dataclass
class OwnerRecord:
    is_flow_log: bool
    monitor: int


@dataclass
class IncidentKeyRecord:
    topic: str
    device: str
    owner: OwnerRecord
    number: int


@dataclass
class BandRecord:
    column: str
    times: Array
    limits: Array


@dataclass
class DecisionRecord:
    action: str
    number: int
    attack: str
    by: str
    time: float | None


@dataclass
class IncidentRecord:
    kind: str
    device: str
    start: float | None
    end: float | None
    first_line: int
    last_line: int
    reasons: tuple[ReasonRecord, ...]
    alarms: int
    score: float | None
    attack: str | None
    decision: DecisionRecord | None
    id: int
    is_open: bool
    samples: tuple[SampleRecord, ...]
    owner: OwnerRecord
    sides: tuple[tuple[str, float], ...]
    rank: int
    timezone: str
    bands: tuple[BandRecord, ...]
    accepted_at: int
    traffic: Traffic | None


@dataclass
class IncidentLogRecord:
    open: dict[IncidentKeyRecord, IncidentRecord]
    recent: list[IncidentRecord]
    count: int
    forgotten: dict[str, int]
    decided: list[IncidentRecord]
    muted: dict[str, DecisionRecord]


@dataclass
class EpisodeRecord:
    draft: IncidentRecord | None
    evidence: float
    calm: int
    plain: int
    explained: float
    votes: dict[str, int]


@dataclass
class EvidenceRecord:
    owner: OwnerRecord
    episodes: dict[str, EpisodeRecord]


@dataclass
class WarmUpRecord:
    parts: list[SampleRecord]
    n_rows: int
    needed: int
    is_taught: bool


@dataclass
class ExcursionRecord:
    draft: IncidentRecord | None
    began: float
    peaks: dict[str, float]
    evidence: float
    calm: int
    idle: int
    told: float
    is_unexplained: bool
    votes: dict[str, int]


@dataclass
class RoutinesRecord:
    ends: dict[tuple[str, str, float], list[tuple[int, float]]]


@dataclass
class ExcursionsRecord:
    device: str
    owner: OwnerRecord
    open: dict[int, ExcursionRecord]
    count: int
    routines: RoutinesRecord
    drifted: list[str]


@dataclass
class MonitorRecord:
    device: str
    evidence: EvidenceRecord
    excursions: ExcursionsRecord
    names: tuple[str, ...]
    history: WarmUpRecord
    steady: tuple[str, ...]
    detector: DetectorRecord | None
    n_models: int
    retyped: tuple[str, ...]
    next_history: WarmUpRecord | None


@dataclass
class HeartbeatRecord:
    state: Array
    heard: float | None
    resumed: float | None
    naps: Array
    utc_offset: float
    accepted: float


@dataclass
class SchemaTrackerRecord:
    watched: list[str]
    steady: list[str]
    missing: list[str]
    counts: dict[str, int]
    strangers: dict[str, int]
    n_rows: int
    since: dict[str, tuple[float, int]]


@dataclass
class HostKindsRecord:
    detectors: list[DetectorRecord]
    moments: list[Moments]


@dataclass
class NetworkRecord:
    site: SiteRecord
    kinds: HostKindsRecord
    next_sweep: float
    feed: PresenceRecord | None
    is_teaching: bool


@dataclass
class OutlineRecord:
    rows_needed: int
    has_learnt: bool
    unwatched: list[str]
    profiles: list[Profile]


@versioned("Device", 2, {1: migrations.device})
@dataclass
class DeviceRecord:
    name: str
    monitors: list[MonitorRecord]
    heartbeat: HeartbeatRecord
    schema: SchemaTrackerRecord | None
    n_rows: int
    last_row: int
    last_line: int
    on_disk: OutlineRecord | None


@versioned("Pipeline", 2, {1: migrations.pipeline})
@dataclass
class PipelineRecord:
    settings: SettingsRecord
    devices: dict[str, DeviceRecord]
    flow_log: DeviceRecord | None
    log: IncidentLogRecord
    member: FederationClientRecord
    n_rows: int
    refused: dict[str, int]
    network: NetworkRecord
