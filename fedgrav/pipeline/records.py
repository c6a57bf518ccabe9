"""What is stored of a pipeline. A change here that is no new default needs a migration."""

from dataclasses import dataclass

from fedgrav.detection.records import OnlineDetectorRecord
from fedgrav.federation.client.records import FederationClientRecord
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


@dataclass
class SampleRecord:
    numeric: tuple[str, ...]
    numbers: Array
    text: dict[str, list[str | None]]


@dataclass
class ReasonRecord:
    column: str
    aspect: str
    seen: float | str | None
    usual: float | str | None
    low: float | None
    high: float | None


@dataclass
class OwnerRecord:
    is_flow_log: bool
    monitor: int


@dataclass
class IncidentKeyRecord:
    topic: str
    device: str
    owner: OwnerRecord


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
    is_labelled: bool
    id: int
    is_open: bool
    samples: tuple[SampleRecord, ...]
    owner: OwnerRecord


@dataclass
class IncidentLogRecord:
    open: dict[IncidentKeyRecord, IncidentRecord]
    recent: list[IncidentRecord]
    count: int
    forgotten: dict[str, int]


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
class ExtremesRecord:
    low: Array
    high: Array
    n_rows: int


@dataclass
class DriftRecord:
    origin: Array
    stretch: Array
    totals: Array
    marks: Array
    accepted: Array
    n_rows: int
    is_adrift: bool


@dataclass
class LevelsRecord:
    key: IncidentKeyRecord
    names: tuple[str, ...]
    extremes: ExtremesRecord
    drift: DriftRecord


@dataclass
class MonitorRecord:
    device: str
    evidence: EvidenceRecord
    names: tuple[str, ...]
    history: WarmUpRecord
    steady: tuple[str, ...]
    period: float
    detector: OnlineDetectorRecord | None
    n_models: int
    levels: LevelsRecord | None


@dataclass
class HeartbeatRecord:
    state: Array
    heard: float | None
    resumed: float | None


@dataclass
class SchemaTrackerRecord:
    watched: list[str]
    steady: list[str]
    missing: list[str]
    counts: dict[str, int]
    strangers: dict[str, int]
    n_rows: int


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
