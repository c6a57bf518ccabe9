"""All that is kept for one device: its clock, its columns and its monitors."""

from dataclasses import dataclass, field

from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.evidence import Evidence
from fedgrav.pipeline.heartbeat import Heartbeat
from fedgrav.pipeline.incidents import Incident, IncidentLog
from fedgrav.pipeline.monitor import Monitor, Shared
from fedgrav.pipeline.reasons import Reason
from fedgrav.pipeline.rows import BatchView
from fedgrav.pipeline.schema_tracker import Changes, SchemaTracker

MAX_MONITORS = 4


@dataclass
class Device:
    """Columns that come late get a monitor of their own, so that nothing learnt is given up.

    `last_row` counts through all the pipeline's rows.
    """

    name: str
    monitors: list[Monitor]
    cadence: Heartbeat = field(default_factory=Heartbeat)
    census: SchemaTracker | None = None
    n_rows: int = 0
    last_row: int = 0
    last_line: int = 0

    @classmethod
    def named(cls, name: str) -> "Device":
        return cls(name, [Monitor(name, Evidence("0"))])

    @property
    def rows_needed(self) -> int:
        """How many more rows it must send before they are scored."""
        return 0 if self.monitors[0].learner else self.monitors[0].history.needed

    def is_settled(self, ledger: IncidentLog) -> bool:
        """Whether it has a model, a history that it was taught, or an open incident."""
        main = self.monitors[0]
        return bool(main.learner) or main.history.is_taught or self._silence_key in ledger.open

    def teach(self, arrival: BatchView, rows: Array, is_normal: Array, shared: Shared) -> None:
        if arrival.timed:
            self.cadence.follow(arrival, rows)
        self.monitors[0].teach(arrival, rows[is_normal[rows]], shared, self.cadence.period)

    def feed(self, arrival: BatchView, rows: Array, shared: Shared) -> None:
        main = self.monitors[0]
        while len(rows) and not main.learner:
            # No further than the warm-up, so that a window's duration is settled by its rows alone.
            size = max(main.history.needed, 1)
            first, rows = rows[:size], rows[size:]
            self._follow_clock(arrival, first, shared)
            if len(rest := main.warm_up(arrival, first, shared, self.cadence.period)):
                self._watch(arrival, rest, shared)
        if len(rows):
            self._follow_clock(arrival, rows, shared)
            self._watch(arrival, rows, shared)

    def tick(self, now: float, ledger: IncidentLog) -> None:
        """Open a silence if it is overdue, or carry one on."""
        cadence = self.cadence
        if not cadence.is_overdue(now):
            return
        end = cadence.clock + cadence.waited(now)
        if silence := ledger.open.get(self._silence_key):
            silence.end = end
        else:
            silence = self._silence(cadence.clock, end, self.last_line, cadence.period)
            ledger.begin(self._silence_key, silence, 0)

    def accept(self, incident: Incident, shared: Shared) -> None:
        if incident.kind in ("anomaly", "drift"):
            for monitor in self.monitors:
                monitor.accept(incident, shared)
        if incident.kind == "silence" and incident.start is not None and incident.end is not None:
            self.cadence.excuse(incident.end - incident.start)
            if incident.is_open:
                self.cadence.restart()
        for key in [key for key, other in shared.ledger.open.items() if other is incident]:
            shared.ledger.finish(key, 0)

    @property
    def _silence_key(self) -> str:
        return f"silence/{self.name}"

    def _silence(self, start: float, end: float, line: int, period: float) -> Incident:
        reason = Reason("", "period", usual=period)
        return Incident("silence", self.name, start, end, line, line, (reason,))

    def _follow_clock(self, arrival: BatchView, rows: Array, shared: Shared) -> None:
        ledger, cadence, key = shared.ledger, self.cadence, self._silence_key
        if arrival.timed and shared.settings.flows:
            cadence.follow(arrival, rows)
        elif arrival.timed:
            if key in ledger.open:
                self._break_silence(arrival, rows.item(0), ledger)
            for row, start, end, line, period in cadence.follow(arrival, rows):
                ledger.begin(key, self._silence(start, end, line, period), arrival.first_row + row)
                ledger.finish(key, arrival.first_row + row)
        self.n_rows += len(rows)
        self.last_row = arrival.first_row + rows.item(-1)
        self.last_line = arrival.lines.item(rows.item(-1))

    def _break_silence(self, arrival: BatchView, row: int, ledger: IncidentLog) -> None:
        silence, time = ledger.open[self._silence_key], arrival.times.item(row)
        silence.last_line = arrival.lines.item(row)
        if (back := self.cadence.come_back(time, arrival.now)) is not None:
            silence.end = back
        ledger.finish(self._silence_key, arrival.first_row + row)

    def _watch(self, arrival: BatchView, rows: Array, shared: Shared) -> None:
        main, start = self.monitors[0], 0
        if not self.census:
            self.census = SchemaTracker(list(main.names), list(main.steady))
        for changes in self.census.follow(arrival, rows):
            self._score(arrival, rows[start : changes.position + 1], shared)
            start = changes.position + 1
            if changes.unwatched and len(self.monitors) < MAX_MONITORS:
                evidence = Evidence(str(len(self.monitors)))
                self.monitors.append(Monitor(self.name, evidence, tuple(changes.unwatched)))
            if arrival.timed and not shared.settings.flows:
                self._tell(changes, arrival, rows.item(changes.position), shared.ledger)
        if start < len(rows):
            self._score(arrival, rows[start:], shared)

    def _score(self, arrival: BatchView, rows: Array, shared: Shared) -> None:
        self.monitors[0].watch(arrival, rows, shared)
        for monitor in self.monitors[1:]:
            own = arrival.holding(rows, monitor.names)
            if len(own) and not monitor.learner:
                own = monitor.warm_up(arrival, own, shared, self.cadence.period)
            if len(own):
                monitor.watch(arrival, own, shared)

    def _tell(self, changes: Changes, arrival: BatchView, row: int, ledger: IncidentLog) -> None:
        """Columns that vanish make one notice until all are back; new ones, one with no length."""
        assert self.census is not None
        gone, new, at = f"missing/{self.name}", f"new/{self.name}", arrival.first_row + row
        if changes.vanished and gone not in ledger.open:
            ledger.begin(gone, Incident.at("columns", self.name, arrival, row, ()), at)
        if notice := ledger.open.get(gone):
            notice.reasons += tuple(Reason(name, "missing") for name in changes.vanished)
            notice.reach(arrival, row)
            if not self.census.missing:
                ledger.finish(gone, at)
        if changes.appeared:
            reasons = tuple(Reason(name, "new") for name in changes.appeared)
            ledger.begin(new, Incident.at("columns", self.name, arrival, row, reasons), at)
            ledger.finish(new, at)
