"""What `fedgrav detect` prints: how it read the input, what it assumed, and the incidents."""

import heapq
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from fedgrav.detect.table import table
from fedgrav.features.clock import EARLIEST_DATE
from fedgrav.features.labels import NORMAL
from fedgrav.numerics.calibration import TRUSTED_RANK
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import Incident, Pipeline
from fedgrav.pipeline.assumptions import assumptions
from fedgrav.pipeline.wording import by_severity
from fedgrav.sources import Batch
from fedgrav.sources.joined import Input
from fedgrav.text import counted, listed
from fedgrav.units import DAY

LISTED = 25
STRAY_SHARE = 0.01  # of a column's cells may be bad, and cast no doubt on the result
SUSPECT_SHARE = 0.7  # of the rows; if more alarm, the warm-up was probably not typical
YOUNG_SECONDS = 14 * DAY  # until a stream has seen two weekends


@dataclass
class Stretch:
    """Rows that were learnt and not scored, and how many of them were labelled anomalous."""

    n_rows: int = 0
    n_anomalous: int = 0
    first_line: int = 0
    last_line: int = 0

    def add(self, batch: Batch, chosen: Array) -> None:
        if len(lines := batch.lines[chosen]):
            self.n_rows += len(lines)
            self.n_anomalous += int(_is_anomalous(batch)[chosen].sum())
            self.first_line, self.last_line = self.first_line or int(lines[0]), int(lines[-1])

    @property
    def span(self) -> str:
        return f"lines {self.first_line:,} to {self.last_line:,}"


@dataclass
class Report:
    """Counts rows and incidents in bounded memory, and words what is printed at the end."""

    source: Input
    pipeline: Pipeline
    has_model: bool
    history: Input | None = None
    n_rows: int = 0
    n_scored: int = 0
    n_alarms: int = 0
    blame: Counter[str] = field(default_factory=Counter)  # alarms, by their incident's first reason
    taught: Stretch = field(default_factory=Stretch)
    warm_up: Stretch = field(default_factory=Stretch)
    confusion: Array = field(default_factory=lambda: np.zeros(4, int))  # 2 * anomalous + alarmed
    severities: Counter[str] = field(default_factory=Counter)
    unusable: dict[str, dict[str, None]] = field(default_factory=dict)  # devices, by the cause
    worst: list[tuple[tuple[float, int], Incident]] = field(default_factory=list)
    first_time: float = np.inf  # of the dated rows
    n_early: int = 0  # anomalies that began within YOUNG_SECONDS of that
    n_kept: int = LISTED  # of the worst incidents

    def count_history(self, batch: Batch) -> None:
        self.taught.add(batch, np.ones(len(batch), bool))
        self._note_unusable(batch)

    def _note_unusable(self, batch: Batch) -> None:
        for row, cause in self.pipeline.set_aside.items():
            name = None if batch.devices is None else batch.devices[row]
            names = self.unusable.setdefault(cause, {})
            names[name if isinstance(name, str) else "(no name)"] = None

    def count(self, batch: Batch, scores: Array) -> None:
        is_scored = ~np.isnan(scores)
        self.n_scored += int(is_scored.sum())
        self.n_alarms += int(np.count_nonzero(scores > 0.5))
        self.warm_up.add(batch, ~is_scored)
        if batch.times is not None and np.isinf(self.first_time):
            self.first_time = batch.times[batch.times > EARLIEST_DATE].min(initial=np.inf)
        self._note_unusable(batch)
        if batch.labels is not None:
            cells = 2 * _is_anomalous(batch) + (scores > 0.5)
            self.confusion += np.bincount(cells[is_scored & ~batch.labels.isna()], minlength=4)

    def note(self, incident: Incident) -> None:
        self.severities[incident.severity] += 1
        if incident.kind == "anomaly" and incident.start is not None:
            self.n_early += bool(incident.start < self.first_time + YOUNG_SECONDS)
        if not incident.is_of_host:
            self.blame.update({reason.column: incident.alarms for reason in incident.reasons[:1]})
        push = heapq.heappush if len(self.worst) < self.n_kept else heapq.heappushpop
        push(self.worst, ((incident.priority, -incident.id), replace(incident, samples=())))

    def lines(self) -> list[str]:
        source, devices = self.source, len(self.pipeline.devices)
        title = f"{source.name}: {counted(self.n_rows, 'row')}"
        title += f" from {devices:,} devices" if devices > 1 and not self.has_model else ""
        notes = (f"  {note}" for note in self.notes())
        return [title, *notes, "", *self._findings(), *self._accuracy()]

    def notes(self) -> list[str]:
        notes = [*(self.source.describe() if self.n_rows else ()), *self._problems()]
        notes += (
            [f"times are shown for {zone}"] if (zone := self.pipeline.settings.timezone) else []
        )
        return notes + (self._assumptions() + self._doubts() if self.n_scored else [])

    def caveats(self) -> list[str]:
        """Why finding no incident would be no all-clear, each as a clause."""
        problems, (*_, missed, caught), clauses = self.source.problems, self.confusion.tolist(), []
        if n_bad := problems.bad_lines:
            clauses.append(f"{n_bad:,} of {counted(self.n_rows + n_bad, 'line')} could not be read")
        missed += self.warm_up.n_anomalous
        if missed > caught or (missed and not self.severities):
            labelled = counted(missed + caught, "row")
            clauses.append(f"{missed:,} of the {labelled} labelled anomalous raised no alarm")
        if n_unusable := sum(map(len, self.unusable.values())):
            clauses.append(f"{counted(n_unusable, 'device')} could not be watched")
        if unwatched := [
            name for one in self.pipeline.all_devices() for name in one.outline.unwatched
        ]:
            clauses.append(f"{listed(unwatched, 3)} came too late to be watched")
        n_cells = max((cells.count for cells in problems.bad_cells.values()), default=0)
        if n_cells > STRAY_SHARE * self.n_rows:
            clauses.append(f"a column had {counted(n_cells, 'bad cell')}")
        if self.n_scored and (waiting := self.pipeline.warming_up()):
            clauses.append(f"there were too few rows to judge {listed([*waiting], 4)}")
        if (hosts := self.pipeline.network.hosts) and not any(h.is_mature for h in hosts.values()):
            clauses.append("all hosts were still learning")
        return clauses

    def _problems(self) -> list[str]:
        lines = self.source.problems.describe() + self.pipeline.notices()
        lines += [f"not watched: {listed(list(who))}: {why}" for why, who in self.unusable.items()]
        if self.history:
            lines += [f"{self.history.name}: {line}" for line in self.history.problems.describe()]
        if disorder := self.pipeline.disorder():
            counts = ", ".join(f"{count:,} {kind}" for kind, count in disorder.items())
            lines.append(f"rows out of time order, scored as they came: {counts}")
            if disorder["late"] > self.n_rows / 2:
                lines.append("warning: most rows are late; sort the file by time, oldest first")
        return lines

    def _assumptions(self) -> list[str]:
        lines, taught, warm_up = [], self.taught, self.warm_up
        if taught.n_rows:
            where = f"of {self.history.name}" if self.history else f"on {taught.span}"
            left_out = ""
            if taught.n_anomalous:
                left_out = f", less {taught.n_anomalous:,} labelled anomalous"
            lines.append(f"assumed normal: the {counted(taught.n_rows, 'row')} {where}{left_out}")
        if warm_up.n_rows:
            whose = "each new device's" if taught.n_rows or self.has_model else "each device's"
            whose = whose if len(self.pipeline.devices) > 1 else "the"
            size = max(self._history_sizes(taught=False), default=warm_up.n_rows)
            lines.append(f"assumed normal: {whose} first {counted(size, 'row')} ({warm_up.span})")
        if warm_up.n_anomalous:
            lines.append(
                f"warning: {warm_up.n_anomalous:,} of the {warm_up.n_rows:,} rows assumed normal"
                " are labelled anomalous, so similar ones will be missed; give normal rows with"
                " --train"
            )
        lines += self.pipeline.network.assumptions(self.pipeline.settings.learning)
        return lines + assumptions(self.pipeline.detectors())

    def _doubts(self) -> list[str]:
        lines, taught = [], self.taught
        settings, rate = self.pipeline.settings, self.pipeline.settings.false_alarm_rate
        if not (self.source.roles.time or settings.flows or settings.window):
            lines.append("with no time, rows are taken as independent; --window auto links them")
        fewest = min([*self._history_sizes(True), *self._history_sizes(False)], default=np.inf)
        if fewest < TRUSTED_RANK / rate and not self.has_model:
            lines.append(
                f"the threshold starts out extrapolated: {fewest:,} rows are too few to measure"
                f" a false alarm rate of {rate * 100:g}%"
            )
        is_untaught = not (self.has_model or taught.n_rows or settings.flows)
        is_long = (self.pipeline.latest_time() or 0) > self.first_time + YOUNG_SECONDS
        if self.n_early and is_untaught and is_long:
            lines.append(
                f"{self.n_early:,} of the incidents began in the first two weeks, when shifts and"
                " weekends were still being learnt; to avoid that, give earlier rows with --train"
            )
        if self.n_alarms > SUSPECT_SHARE * self.n_scored and +self.blame and not taught.n_rows:
            [(column, _)] = self.blame.most_common(1)
            lines.append(
                f"warning: {self.n_alarms / self.n_scored:.0%} of the rows alarmed, most for"
                f" {column!r}; if that is no fault, --ignore it or give more history with --train"
            )
        return lines

    def _history_sizes(self, taught: bool) -> list[int]:
        mains = [device.monitors[0] for device in self.pipeline.all_devices()]
        return [m.history.n_rows for m in mains if m.detector and m.history.is_taught == taught]

    def _findings(self) -> list[str]:
        waiting = self.pipeline.warming_up()
        if not self.n_scored and self.n_rows and not waiting and self.taught.n_rows:
            return ["Nothing was judged: no row is left after the history."]
        if not self.n_scored:
            settings = self.pipeline.settings
            needed = min(waiting.values(), default=1 if self.n_rows else settings.history_for(None))
            whose = " of one device" if len(self.pipeline.devices) > 1 else ""
            more = counted(needed, "more row")
            return [f"Still warming up, so nothing was judged: it needs {more}{whose}."]
        total = self.severities.total()
        but = "".join(f", but {clause}" for clause in self.caveats()[:1] if not waiting)
        lines = [f"No incidents in {counted(self.n_scored, 'scored row')}{but}."]
        if total:
            cut = f"; the worst {LISTED} follow, and --json lists all" * (total > LISTED)
            incidents = sorted((one for _, one in heapq.nlargest(LISTED, self.worst)), key=_when)
            role = "source" if self.source.roles.is_flow_log else "device"
            lines = [
                f"{counted(total, 'incident')} ({by_severity(self.severities)}){cut}",
                "",
                *table(incidents, role),
            ]
        if waiting:
            needs = [f"{name} ({counted(n, 'more row')} needed)" for name, n in waiting.items()]
            lines += ["", f"Still warming up, and not judged: {listed(needs, 4)}"]
        return lines

    def _accuracy(self) -> list[str]:
        quiet, false, missed, caught = self.confusion.tolist()
        figures = [
            f"{name} {part / whole:.1%} ({part:,} of {whole:,})"
            for name, part, whole in [
                ("precision", caught, caught + false),
                ("recall", caught, caught + missed),
                ("false alarms", false, false + quiet),
            ]
            if whole
        ]
        return ["", f"Rows against their labels: {', '.join(figures)}"] if figures else []


def _when(incident: Incident) -> tuple[float, int, int]:
    return incident.start or 0, incident.first_line, incident.id


def _is_anomalous(batch: Batch) -> Array:
    if batch.labels is None:
        return np.zeros(len(batch), bool)
    is_anomalous: Array = ~batch.labels.isna() & (batch.labels != NORMAL)
    return is_anomalous
