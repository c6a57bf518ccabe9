"""What is stored of a stream. A change here that is no new default needs a migration."""

from dataclasses import dataclass

from fedgrav.numerics.compiled import Array


@dataclass
class TimelineRecord:
    width: int
    times: Array
    counts: Array
    values: Array
    flags: Array


@dataclass
class PastRecord:
    timeline: TimelineRecord
    peaks: TimelineRecord
    runs: Array
    run_starts: Array
    n_rows: int
    n_history: int
    pending: list[tuple[Array, Array]]


@dataclass
class TrackerRecord:
    channels: Array
    tracks: Array
    energies: Array
    bucket: Array
    last_stamp: Array
