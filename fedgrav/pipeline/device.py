"""All that is kept for one device: its clock, its columns and its monitors."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fedgrav.detection.reasons import Reason
from fedgrav.features.profile import Profile
from fedgrav.federation.client.unsupported import restore
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import corrections, records
from fedgrav.pipeline.heartbeat import Heartbeat
from fedgrav.pipeline.incidents import Incident, IncidentKey, IncidentLog, Owner
from fedgrav.pipeline.monitor import Context, Monitor
from fedgrav.pipeline.rows import BatchView
from fedgrav.pipeline.schema_tracker import Changes, SchemaTracker
from fedgrav.storage.codec import stored_as

MAX_MONITORS = 4
_OF_READINGS = "anomaly", "burst", "drift", "routine"  # kinds of incident


@stored_as(records.OutlineRecord)
class Outline(NamedTuple):
    """What must be known of a device's monitors while they are on disk."""

    rows_needed: int  # before its rows are scored
    has_learnt: bool  # whether it has a model, or a history that it was taught
    unwatched: list[str]  # the columns that came when there was no room for another monitor
    profiles: list[Profile]


@stored_as(records.DeviceRecord)
@dataclass
class Device:
    """Columns that come late get a monitor of their own, so that nothing learnt is given up.

    `last_row` counts through all the pipeline's rows. While it is `on_disk` it has neither monitors
    nor a schema, and only its clock goes on.
    """

    name: str
    monitors: list[Monitor]
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    schema: SchemaTracker | None = None
    n_rows: int = 0
    last_row: int = 0
    last_line: int = 0
    on_disk: Outline | None = None

    @classmethod
    def named(cls, name: str, is_flow_log: bool = False) -> "Device":
        return cls(name, [Monitor.of(name, Owner(is_flow_log))])

    @property
    def is_flow_log(self) -> bool:
        return not self.on_disk and self.monitors[0].is_flow_log

    @property
    def outline(self) -> Outline:
        if self.on_disk:
            return self.on_disk
        main, names = self.monitors[0], {name for one in self.monitors for name in one.names}
        return Outline(
            0 if main.detector else main.history.needed,
            bool(main.detector) or main.history.is_taught,
            [name for name in self.schema.watched if name not in names] if self.schema else [],
            [one.detector.profile for one in self.monitors if one.detector],
        )

    @property
    def rows_needed(self) -> int:
        """How many more rows it must send before they are scored."""
        return self.outline.rows_needed

    def is_settled(self, log: IncidentLog) -> bool:
        """Whether it is not retired, and has a model, a taught history or an open incident."""
        if log.is_retired(self.name):
            return False
        return self.outline.has_learnt or self._silence_key in log.open

    def outlined(self) -> "Device":
        """A copy, as it would be with its monitors on disk."""
        return replace(self, monitors=[], schema=None, on_disk=self.outline)

    def unload(self) -> None:
        """Let go of what is now on disk."""
        self.monitors, self.schema, self.on_disk = [], None, self.outline

    def load_from(self, stored: "Device") -> None:
        self.monitors, self.schema, self.on_disk = stored.monitors, stored.schema, None

    def teach(self, view: BatchView, rows: Array, is_normal: Array, context: Context) -> None:
        if view.timed:
            self.heartbeat.follow(view, rows)
        self.monitors[0].teach(view, rows[is_normal[rows]], context, self.heartbeat.period)

    def feed(self, view: BatchView, rows: Array, context: Context) -> None:
        main = self.monitors[0]
        while len(rows) and not main.detector:
            # No further than the warm-up, so that a window's duration is settled by its rows alone.
            size = max(main.history.needed, 1)
            first, rows = rows[:size], rows[size:]
            self._follow_clock(view, first, context)
            if len(rest := main.warm_up(view, first, context, self.heartbeat.period)):
                self._watch(view, rest, context)
        if len(rows):
            self._follow_clock(view, rows, context)
            self._watch(view, rows, context)

    def tick(self, now: float, log: IncidentLog) -> None:
        """Open a silence if it is overdue, or carry one on."""
        heartbeat = self.heartbeat
        if self.name in log.muted or not heartbeat.is_overdue(now):
            return
        end = heartbeat.clock + heartbeat.waited(now)
        if silence := log.open.get(self._silence_key):
            silence.end = end
        else:
            due = min(heartbeat.due_after(heartbeat.clock)[0], end)
            log.begin(
                self._silence_key, self._silence(due, end, self.last_line, heartbeat.period), 0
            )

    def accept(self, incident: Incident, context: Context) -> None:
        if incident.kind in _OF_READINGS:
            self.monitors[incident.owner.monitor].accept(incident, context)
        if incident.kind == "unsupported" and (
            owner := self.monitors[incident.owner.monitor].detector
        ):
            restore(owner)
        if incident.kind == "silence" and incident.start is not None and incident.end is not None:
            self.heartbeat.accepted = max(self.heartbeat.accepted, incident.end - incident.start)

    def retract(self, incident: Incident, context: Context) -> None:
        """Take back the accept of this incident, and with it all others of its sort."""
        if incident.kind == "silence":
            self.heartbeat.accepted = 0.0
        elif detector := self.monitors[incident.owner.monitor].detector:
            rate = context.settings.false_alarm_rate
            corrections.retract(detector, incident, rate, context.member)

    def end_incidents(self, log: IncidentLog) -> None:
        for monitor in self.monitors:
            monitor.end(log)
        for key in [key for key in log.open if key.device == self.name]:
            if key.owner.is_flow_log == self.is_flow_log:
                log.finish(key, 0)

    @property
    def _silence_key(self) -> IncidentKey:
        return IncidentKey("silence", self.name)

    def _silence(self, start: float, end: float, line: int, period: float) -> Incident:
        reason = Reason("", "period", usual=period)
        return Incident("silence", self.name, start, end, line, line, (reason,))

    def _follow_clock(self, view: BatchView, rows: Array, context: Context) -> None:
        log, heartbeat, key = context.log, self.heartbeat, self._silence_key
        if self.name in log.muted:
            del log.muted[self.name]
            heartbeat.restart()
        if view.timed and self.is_flow_log:
            heartbeat.follow(view, rows)
        elif view.timed:
            if key in log.open:
                self._end_silence(view, rows.item(0), log)
            for row, start, end, line, period in heartbeat.follow(view, rows):
                log.tell(key, self._silence(start, end, line, period), view.first_row + row)
        self.n_rows += len(rows)
        self.last_row = view.first_row + rows.item(-1)
        self.last_line = view.lines.item(rows.item(-1))

    def _end_silence(self, view: BatchView, row: int, log: IncidentLog) -> None:
        silence, time = log.open[self._silence_key], view.times.item(row)
        silence.last_line = view.lines.item(row)
        if (back := self.heartbeat.come_back(time, view.now)) is not None:
            silence.end = back
        log.finish(self._silence_key, view.first_row + row)

    def _watch(self, view: BatchView, rows: Array, context: Context) -> None:
        main, start = self.monitors[0], 0
        if not self.schema:
            self.schema = SchemaTracker(list(main.names), list(main.steady))
        for monitor in self.monitors if len(self.monitors) < MAX_MONITORS else ():
            self._add_monitor(monitor.give_up_retyped(view, rows))
        for changes in self.schema.follow(view, rows):
            self._score(view, rows[start : changes.position + 1], context)
            start = changes.position + 1
            self._add_monitor(tuple(changes.unwatched))
            if view.timed and not self.is_flow_log:
                self._report_columns(changes, view, rows.item(changes.position), context.log)
        if start < len(rows):
            self._score(view, rows[start:], context)

    def _add_monitor(self, names: tuple[str, ...]) -> None:
        if names and len(self.monitors) < MAX_MONITORS:
            owner = Owner(self.is_flow_log, len(self.monitors))
            self.monitors.append(Monitor.of(self.name, owner, names))

    def _score(self, view: BatchView, rows: Array, context: Context) -> None:
        self.monitors[0].watch(view, rows, context, self.heartbeat.period)
        for monitor in self.monitors[1:]:
            own = view.holding(rows, monitor.names)
            if len(own) and not monitor.detector:
                own = monitor.warm_up(view, own, context, self.heartbeat.period)
            if len(own):
                monitor.watch(view, own, context, self.heartbeat.period)

    def _report_columns(
        self, changes: Changes, view: BatchView, row: int, log: IncidentLog
    ) -> None:
        """Columns that vanish make one notice until all are back; new ones, one with no length."""
        assert self.schema is not None
        gone, new = IncidentKey("missing", self.name), IncidentKey("new", self.name)
        at, now = view.first_row + row, (view.times.item(row), view.lines.item(row))

        def notice_of(names: list[str], aspect: str) -> Incident:
            time, line = min(changes.since.get(name, now) for name in names)
            reasons = tuple(Reason(name, aspect) for name in names)
            return Incident("columns", self.name, time, time, line, line, reasons)

        if changes.vanished and gone in log.open:
            log.open[gone].reasons += notice_of(changes.vanished, "missing").reasons
            log.update(log.open[gone], at, is_news=True)
        elif changes.vanished:
            log.begin(gone, notice_of(changes.vanished, "missing"), at)
        if notice := log.open.get(gone):
            notice.reach(view, row)
            if not self.schema.missing:
                notice.end, notice.last_line = max(
                    changes.since.get(n, now) for n in changes.returned
                )
                log.finish(gone, at)
        if changes.appeared:
            log.tell(new, notice_of(changes.appeared, "new"), at)
