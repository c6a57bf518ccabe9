"""What is stored of a detector. A change here that is no new default needs a migration."""

from dataclasses import dataclass

from fedgrav.detection import migrations
from fedgrav.detection.model import Model
from fedgrav.features.profile import Profile
from fedgrav.features.windows import Windows
from fedgrav.federation.messages.fleet_model import CalibratedField
from fedgrav.numerics.calibration import Calibrator
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import Derived, versioned
from fedgrav.streams.stream import StreamRecord


@dataclass
class ReasonRecord:
    column: str
    aspect: str
    seen: float | str | None
    usual: float | str | None
    low: float | None
    high: float | None
    per: str
    when: str


@dataclass
class ReservoirRecord:
    offsets: Array
    arrivals: Array
    folds: Array
    surprises: Array
    is_training: Array


@dataclass
class PendingBlockRecord:
    n_rows: int
    n_waiting: int
    waiting: list[Array]
    sampled: list[Array]
    surprises: list[Array]


@dataclass
class AcceptedPatternsRecord:
    centres: Array
    spreads: Array
    is_linear: Array


@dataclass
class FleetViewRecord:
    published: CalibratedField
    n_numeric: int


@dataclass
class SharingRecord:
    shared: int
    taught: int
    set_aside: ReservoirRecord | None
    kept: Array | None
    excursion_began: float | None


@dataclass
class EnsembleRecord:
    model: Derived[Model]
    fleet: tuple[FleetViewRecord, ...]
    accepted: AcceptedPatternsRecord | None
    calibrator: Calibrator | None
    fleet_weight: float
    fleet_vouches: bool = False


@dataclass
class OnlineDetectorRecord:
    profile: Profile
    seed: int
    words: dict[str, list[str]]
    n_seen: int
    fitted_at: int
    warm_up: list[Array] | None
    block: PendingBlockRecord
    queue: list[ReservoirRecord]
    origin: Array | None
    reservoir: ReservoirRecord | None
    ensemble: EnsembleRecord
    alarm_share: float
    sharing: SharingRecord


@dataclass
class StreamDetectorRecord(OnlineDetectorRecord):
    stream: StreamRecord
    windows: Windows
    first_rows: list[Array]


DetectorRecord = OnlineDetectorRecord | StreamDetectorRecord


@versioned("SavedDetector", 2, {1: migrations.saved_detector})
@dataclass
class SavedDetectorRecord:
    false_alarm_rate: float
    window: int | str | None
    random_state: int | None
    scorers: tuple[str, ...]
    names: tuple[str, ...]
    detector: DetectorRecord
    kinds: dict[str, str] | None
