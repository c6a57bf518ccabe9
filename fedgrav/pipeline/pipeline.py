"""The one pipeline that files, simulations and gateways all drive."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.scorers import check_scorers
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.features.labels import NORMAL
from fedgrav.federation.client.client import FederationClient
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import MAX_TALLIES, Health, Summary
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import records
from fedgrav.pipeline.assumptions import unmatched
from fedgrav.pipeline.decisions import decide
from fedgrav.pipeline.device import MAX_MONITORS, Device
from fedgrav.pipeline.expectations import Trace, traces
from fedgrav.pipeline.host_kinds import waiting_hosts
from fedgrav.pipeline.host_rows import HostRows
from fedgrav.pipeline.incidents import ACCEPT, LABEL, UNDO, Decision, Event, Incident, IncidentLog
from fedgrav.pipeline.monitor import Context, Unusable
from fedgrav.pipeline.network import Network
from fedgrav.pipeline.newcomers import start_newcomers, waiting_profiles
from fedgrav.pipeline.rows import BatchView
from fedgrav.pipeline.settings import Settings
from fedgrav.pipeline.unsupported import apply_vote
from fedgrav.sources import Batch
from fedgrav.storage import codec
from fedgrav.storage.codec import stored_as
from fedgrav.text import listed

MAX_STATE_BYTES = 1 << 33
SWEEP_ROWS = 65_536  # a full pipeline looks this often for devices to forget
IDLE_SOURCE = 3_600.0  # seconds without an alarm, after which a tick ends a source's incident
FAILED = "an error in fedgrav; see the log"
NO_MEMORY = "a new device, while the memory budget is used up"

_log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """A score for each row, NaN while its device warms up or is refused, and what came of them."""

    scores: Array
    events: list[Event]


class Pager(Protocol):
    """Keeps some of a pipeline's devices on disk, which changes none of its output."""

    def fetch(self, devices: Sequence[Device]) -> list[Device]:
        """Have these in memory until the next call. Gives any whose stored state was lost."""


@stored_as(records.PipelineRecord)
@dataclass
class Pipeline:
    """Readings in; scores and incidents out, the same however the rows are batched.

    Each device has a detector of its own, and each inside host of the `network` a baseline. All
    flows also go to one detector, the `flow_log`, whose incidents are by source and of the flows
    that are no host's. `scorers` are as for `Detector`. `refused` counts the rows that were not
    taken, by cause, and `set_aside` has the cause for each such row of the last batch, by its
    position. While it `is_full` it takes no new device or host. One thread drives it at a time.

    Examples
    --------
    >>> import pandas as pd
    >>> bar = np.random.default_rng(0).normal(4, 0.1, 900) + (np.arange(900) >= 800)
    >>> batch = Batch(pd.DataFrame({"bar": bar}), np.arange(1, 901), times=np.arange(900.0))
    >>> [(change, incident.start) for change, incident in Pipeline().feed(batch).events]
    [('opened', 800.0), ('updated', 800.0)]
    """

    settings: Settings = field(default_factory=Settings)
    devices: dict[str, Device] = field(default_factory=dict)
    flow_log: Device | None = None
    log: IncidentLog = field(default_factory=IncidentLog)
    member: FederationClient = field(default_factory=FederationClient)
    n_rows: int = 0
    refused: dict[str, int] = field(default_factory=dict)
    scorers: Sequence[Any] = ()
    set_aside: dict[int, str] = field(default_factory=dict)
    network: Network = field(default_factory=Network)
    pager: Pager | None = None
    is_full: bool = False

    def __post_init__(self) -> None:
        self.log.timezone = self.settings.timezone

    def feed(self, batch: Batch, now: float | None = None) -> Outcome:
        """Score the rows, then learn from them. Labels are not looked at.

        A caller with a clock gives it as `now`, in epoch seconds. It dates rows that have no
        time, and `tick` then measures silence by it, whatever the devices' own clocks say.
        """
        view, context = self._view(batch, now), self._context
        hosts = self._hosts(view, None)
        for device, rows in self._by_device(view):
            try:
                device.feed(view, rows, context)
            except Unusable as error:
                self._refuse(str(error), rows)
            except MemoryError:  # no fault of these rows, which must not count as refused
                raise
            except Exception:  # the other devices' rows must not be lost with these
                _log.exception("%d readings of %r could not be scored", len(rows), device.name)
                self._refuse(FAILED, rows)
        if hosts:
            hosts.finish()
        return Outcome(view.scores, self.log.events())

    def teach(self, batch: Batch) -> None:
        """Take the rows for normal history, in place of a warm-up, unless their labels object."""
        view, context = self._view(batch, None), self._context
        is_normal = np.ones(len(batch), bool)
        if batch.labels is not None:
            is_normal = batch.labels.isna() | (batch.labels == NORMAL)
        hosts = self._hosts(view, is_normal)
        for device, rows in self._by_device(view):
            device.teach(view, rows, is_normal, context)
        if hosts:
            hosts.finish()

    def finish_teaching(self, timed: bool) -> None:
        """Fit to what was taught now, and not when the next rows come."""
        for device in self.all_devices():
            self._fetch(device)
            device.monitors[0].finish_teaching(timed, self._context, device.heartbeat.period)

    def tick(self, now: float) -> list[Event]:
        """Let time pass: overdue devices fall silent, and idle sources' incidents end."""
        for device in self.devices.values():
            device.tick(now, self.log)
        for monitor in self.flow_log.monitors if self.flow_log else ():
            monitor.evidence.end_before(now - IDLE_SOURCE, self.log)
        self.network.tick(now, self.settings.learning, self.log)
        return self.log.events()

    def resume(self, now: float | None = None) -> None:
        """Say that what comes next does not follow on in time, so that the gap is no silence.

        With `now`, a device that does not come back falls silent, counting from then.
        """
        for device in self.all_devices():
            device.heartbeat.restart(now)
        self.network.resume(now)

    def configure(self, settings: Settings) -> None:
        """Go on under other settings. Devices keep what they have learnt."""
        before, self.settings, self.log.timezone = self.settings, settings, settings.timezone
        for device in self.devices.values() if settings != before else ():
            self._fetch(device)
            for monitor in device.monitors:
                monitor.configure(before, self._context, device.heartbeat)

    def decide(self, decision: Decision) -> list[Event]:
        """Carry out an operator's decision, in place of any earlier one on that incident."""
        self._carry_out(decision)
        return self.log.events()

    def accept(self, number: int) -> list[Event]:
        """Take what this incident showed for normal from now on, and close it if it is open."""
        return self.decide(Decision(ACCEPT, number))

    def label(self, number: int, name: str) -> Incident:
        """Say which attack an incident was, so that the whole fleet learns to name it."""
        return self._carry_out(Decision(LABEL, number, name))

    def undo(self, number: int) -> list[Event]:
        """Take back what was decided of an incident, or the routine that it told of."""
        return self.decide(Decision(UNDO, number))

    def exchange(self, model: FleetModel, only: Collection[str] | None = None) -> Summary:
        """Swap in what the fleet has published, and answer with this gateway's summary.

        Each detector takes up the new field with its next rows, so that scoring hardly pauses.
        An incident that the fleet's vote opens is among the events of the next call.
        If `only` some devices take part, what the others have shared before stays in the summary.
        """
        names = self.devices.keys() if only is None else self.devices.keys() & only
        chosen = [device for name, device in self.devices.items() if name in names]
        resting = (device for name, device in self.devices.items() if name not in names)
        self._fetch(*chosen)
        devices, context = [*chosen, *filter(None, [self.flow_log])], self._context
        hosts, kinds = self.network.hosts.values(), self.network.kinds
        kinds.learn(hosts, context)
        waiting = waiting_profiles(devices, context) + waiting_hosts(hosts)
        waiting.update(profile for device in resting for profile in device.outline.profiles)
        summary = self.member.exchange(model, [*_detectors(devices), *kinds.detectors], waiting)
        start_newcomers(devices, context)
        apply_vote(model, devices, context)
        health = Health(
            rows=self.n_rows,
            devices=sum(not self.log.is_retired(device.name) for device in self.all_devices()),
            open_incidents=len(self.log.open),
            warming_up=len(self.warming_up()),
            muted=sum(not self.log.is_retired(name) for name in self.log.muted),
            incidents=dict(self.log.by_class().most_common(MAX_TALLIES)),
            model_round=model.round,
            classifier_version=self.member.classifier_version,
        )
        return replace(summary, health=health)

    def all_devices(self) -> list[Device]:
        """The devices, and the flow log as one more, whose name is empty."""
        return [*self.devices.values(), *filter(None, [self.flow_log])]

    def detectors(self) -> Iterator[OnlineDetector]:
        """The state of each detector that is past its warm-up, and is not on disk."""
        return _detectors(self.all_devices())

    def notices(self) -> list[str]:
        """What is not watched or not shared with the fleet, and why."""
        unwatched = [
            f"{name} of {device.name}" if device.name else name
            for device in self.all_devices()
            for name in device.outline.unwatched
        ]
        cause = f"a device has room for {MAX_MONITORS - 1} sets of columns that come late"
        lines = [f"not watched: {listed(unwatched)}; {cause}"] if unwatched else []
        lines += self.network.notices(self.settings.max_devices)
        if not any(device.on_disk for device in self.devices.values()):
            lines += unmatched(self.settings.kinds, self.detectors())
        return lines + self.member.notices()

    def incidents(self) -> list[Incident]:
        """Those that are open and the latest that closed, by number."""
        return sorted([*self.log.open.values(), *self.log.recent], key=lambda one: one.id)

    def traces(self, name: str, n_stretches: int) -> list[Trace]:
        """A device's last days against what is expected, by its site's clock or else in UTC."""
        if not (device := self.devices.get(name)):
            return []
        self._fetch(device)
        shift = 0.0 if self.settings.timezone else device.heartbeat.utc_offset
        detectors = (monitor.detector for monitor in device.monitors)
        streams = (one.stream for one in detectors if isinstance(one, StreamDetector))
        return [trace for stream in streams for trace in traces(stream, n_stretches, shift)]

    def warming_up(self) -> dict[str, int]:
        """The devices that are not yet scored, and how many more rows each needs."""
        devices = (one for one in self.all_devices() if not self.log.is_retired(one.name))
        return {one.name: one.rows_needed for one in devices if one.rows_needed}

    def latest_time(self) -> float | None:
        """The latest time that any device's rows have borne out."""
        clocks = (device.heartbeat.clock for device in self.all_devices())
        return max((clock for clock in clocks if not np.isnan(clock)), default=None)

    def disorder(self) -> Counter[str]:
        """How many rows were "late", "repeated" or "misdated". All of them were scored."""
        # Flows do not count: they are logged when they end, and dated when they start.
        return sum((Counter(d.heartbeat.disorder) for d in self.devices.values()), Counter())

    def save(self, path: Path) -> None:
        """Write the whole state. It holds readings, so only its owner can read the file."""
        codec.write(path, self)

    @classmethod
    def load(cls, path: Path, scorers: Sequence[Any] = ()) -> "Pipeline":
        """Read what `save` wrote. Raises ValueError if it is damaged, or from a newer fedgrav."""
        pipeline = codec.read(path, cls, MAX_STATE_BYTES)
        pipeline.use_scorers(scorers)
        return pipeline

    def use_scorers(self, scorers: Sequence[Any]) -> None:
        """Give a pipeline that was stored its scorers again. They are fitted at once."""
        self.scorers = check_scorers(scorers)
        for detector in self.detectors() if scorers else ():
            detector.use_scorers(scorers)

    @property
    def _context(self) -> Context:
        scorers = check_scorers(self.scorers)
        return Context(self.settings, self.log, self.member, scorers, self.is_full)

    def _view(self, batch: Batch, now: float | None) -> BatchView:
        return BatchView(batch, self.n_rows, now, self.settings.timezone)

    def _hosts(self, view: BatchView, is_normal: Array | None) -> HostRows | None:
        batch = view.batch
        has_hosts = (batch.flows is not None and batch.times is not None) or batch.alerts
        return HostRows(self.network, view, self._context, is_normal) if has_hosts else None

    def _carry_out(self, decision: Decision) -> Incident:
        incident = self.log.find(decision.number)
        device = self.flow_log if incident.owner.is_flow_log else self.devices.get(incident.device)
        if device:
            self._fetch(device)
        decide(decision, incident, device, self.network, self._context)
        return incident

    def _fetch(self, *devices: Device) -> None:
        """Call this before the monitors of any device but the flow log are used."""
        own = [device for device in devices if device is not self.flow_log]
        for lost in self.pager.fetch(own) if self.pager else ():
            lost.end_incidents(self.log)

    def _by_device(self, view: BatchView) -> Iterator[tuple[Device, Array]]:
        """Each device with its rows. Sweeps fall at fixed row counts, wherever a batch ends."""
        start, size, self.set_aside = 0, len(view.lines), {}
        while start < size:
            rows = np.arange(start, min(start + SWEEP_ROWS - self.n_rows % SWEEP_ROWS, size))
            if view.batch.are_flows or self.settings.flows:
                self.flow_log = self.flow_log or Device.named("", is_flow_log=True)
                yield self.flow_log, rows
            else:
                yield from self._admit(view.by_device(rows))
            start, self.n_rows = start + len(rows), self.n_rows + len(rows)
            if not self.n_rows % SWEEP_ROWS and len(self.devices) >= self.settings.max_devices:
                self._sweep()

    def _admit(self, groups: Iterable[tuple[str, Array]]) -> Iterator[tuple[Device, Array]]:
        most = self.settings.max_devices
        for name, rows in groups:
            if name not in self.devices and len(self.devices) < most and not self.is_full:
                self.devices[name] = Device.named(name)
            if device := self.devices.get(name):
                self._fetch(device)
                yield device, rows
            elif len(self.devices) < most:
                self._refuse(NO_MEMORY, rows)
            else:
                self._refuse(f"more than the limit of {most:,} devices", rows)

    def _sweep(self) -> None:
        """Forget quiet names that are retired or never warmed up, so that real devices get in."""
        self.devices = {
            name: device
            for name, device in self.devices.items()
            if device.is_settled(self.log) or device.last_row >= self.n_rows - SWEEP_ROWS // 2
        }
        known = self.devices.keys() | self.network.hosts.keys()
        self.log.muted = {name: one for name, one in self.log.muted.items() if name in known}

    def _refuse(self, cause: str, rows: Array) -> None:
        self.refused[cause] = self.refused.get(cause, 0) + len(rows)
        self.set_aside |= dict.fromkeys(rows.tolist(), cause)


def _detectors(devices: Iterable[Device]) -> Iterator[OnlineDetector]:
    return (one.detector for device in devices for one in device.monitors if one.detector)
