"""The HTML report of one pipeline's run through a file or a pipe."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from fedgrav.numerics.compiled import Array
from fedgrav.pages import accuracy, overview
from fedgrav.pages.clock import Clock
from fedgrav.pages.device import device_view
from fedgrav.pages.figures import THRESHOLD
from fedgrav.pages.incidents import (
    MOST_CHARTS,
    card,
    details,
    incident_verdict,
    open_state,
    quiet_verdict,
    tone_of,
)
from fedgrav.pages.page import Chart, Fact, HeatMap, Lane, Page, Section, Verdict, some_of, write
from fedgrav.pages.row_store import RowStore
from fedgrav.pages.series import Lanes, Scored, excerpts
from fedgrav.pipeline import Incident, Pipeline
from fedgrav.pipeline.expectations import MOST_STRETCHES
from fedgrav.sources import Batch
from fedgrav.text import counted

MOST_INCIDENTS = 20_000
SAMPLED_PLACES = 10_000  # from which the overview's span is taken
# All devices' views together have about so many charts and stretches, to keep the file small.
VIEW_CHARTS, VIEW_STRETCHES, FEWEST_STRETCHES = 10_000, 60_000, 24


@dataclass(frozen=True)
class Findings:
    """What a run has to tell. `severities` counts all incidents, of which some may not be kept.

    Each of the `caveats` says why finding no incident is no all-clear, as a clause.
    """

    title: str
    incidents: Sequence[Incident] = ()
    severities: Counter[str] = field(default_factory=Counter)
    notes: Sequence[str] = ()
    caveats: Sequence[str] = ()
    is_utc: bool = False  # whether times that have no offset count from the epoch


class RunReport:
    """Collects rows as they are scored, in constant memory, and writes the report at the end."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._rows, self._histogram = (
            folder,
            RowStore(folder),
            accuracy.ScoreHistogram(),
        )
        self._n_rows = self._n_scored = self._n_alarms = self._n_timed = 0
        self._has_offsets = False

    def add(self, batch: Batch, scores: Array) -> None:
        """`scores` are those of the batch's last rows; any before them were for training."""
        scores = np.r_[np.full(len(batch) - len(scores), np.nan), scores]
        self._rows.add(batch, scores)
        self._histogram.add(scored := Scored(batch, scores))
        self._n_rows += len(batch)
        self._n_scored += int(np.count_nonzero(~np.isnan(scores)))
        self._n_alarms += int(np.count_nonzero(scores > THRESHOLD))
        self._n_timed += int(np.count_nonzero(~np.isnan(scored.times)))
        self._has_offsets |= batch.utc_offsets is not None

    def close(self) -> None:
        self._rows.close()

    def write(self, pipeline: Pipeline, findings: Findings) -> Path:
        """Write the report."""
        incidents = sorted(findings.incidents, key=lambda one: one.priority, reverse=True)
        places, own = self._sampled_places(), overview.by_device(incidents)
        is_utc = findings.is_utc or self._has_offsets
        clock = Clock.of(places, pipeline.settings.timezone, is_utc)
        clock = clock if self._is_timed else Clock("line")
        names = list(dict.fromkeys([*pipeline.devices, *pipeline.network.hosts, *own]))
        cards = [card(one, clock) for one in incidents]
        cut = excerpts(incidents[:MOST_CHARTS], self._rows)

        notes, caveats = findings.notes, [*findings.caveats]
        warnings = [note.removeprefix("warning: ") for note in notes if note.startswith("warning")]
        if cards:
            verdict = incident_verdict(findings.severities, cards[0])
        elif self._n_scored:
            detail = f"Nothing in {counted(self._n_scored, 'scored row')} needs your attention."
            doubts, caveats = caveats or ["there is a warning"] * bool(warnings), []
            verdict = quiet_verdict("No incidents", detail, doubts)
        else:
            verdict = _unjudged(pipeline)
        if self._rows.is_cut:
            warnings.append("the run was too long to keep, so charts show only its latest rows")
        if shown := some_of(len(cards), findings.severities.total(), "incidents"):
            warnings.append(f"this page has {shown} All are in incidents.jsonl")
        counts = {"read": self._n_rows, "scored": self._n_scored, "alarmed": self._n_alarms}
        facts = [Fact(f"{count:,}", f"rows {what}") for what, count in counts.items()]
        facts += [Fact(f"{len(names):,}", "devices")] * (len(names) > 1)
        page = Page(
            title=findings.title,
            verdict=verdict,
            warnings=[one[0].upper() + one[1:] + "." for one in caveats + warnings],
            facts=facts,
            overview=self._score_line(places, incidents, clock) if len(names) < 2 else None,
            heat_map=self._heat_map(names, places, pipeline, own, clock),
            cards=cards,
            details={
                str(one.id): details(one, rows, clock) for one, rows in zip_longest(incidents, cut)
            },
            views=self._views(names, pipeline, own, clock),
            has_dates=not clock.counts,
            sections=accuracy.section(self._histogram),
            notes=[note for note in notes if not note.startswith("warning")],
        )
        return write(page, self._folder)

    def _score_line(self, places: Array, incidents: list[Incident], clock: Clock) -> Chart | None:
        if not (self._n_scored and len(places)):
            return None
        lanes = Lanes.blank([""], places, overview.POINTS)
        for scored in self._rows:
            lanes.add(0, self._places(scored), scored.scores)
        return overview.score_line(
            lanes, clock, (one for one in incidents if one.kind == "silence")
        )

    def _heat_map(
        self,
        names: list[str],
        places: Array,
        pipeline: Pipeline,
        own: dict[str, list[Incident]],
        clock: Clock,
    ) -> HeatMap:
        if not (names and len(places)):
            return HeatMap("device")
        lanes = Lanes.blank(names, places, overview.n_cells(self._n_rows / len(names)))
        index, hosts = pd.Index(names, dtype=object), pipeline.network.hosts
        waiting = {
            name: f"needs {counted(n, 'more row')}" for name, n in pipeline.warming_up().items()
        }
        waiting |= {name: "learning its habits" for name in hosts if not hosts[name].is_mature}
        for scored in self._rows:
            lanes.add(
                index.get_indexer(pd.Index(scored.devices)), self._places(scored), scored.scores
            )
        spans = (
            (name, one, *overview.extent(one, self._is_timed)) for name in own for one in own[name]
        )
        rows = [
            _lane(name, own.get(name, []), waiting.get(name))._replace(runs=overview.runs(cells))
            for name, cells in zip(names, overview.marks(lanes, spans), strict=True)
        ]
        return overview.heat_map("device", rows, lanes.edges, clock)

    def _views(
        self, names: list[str], pipeline: Pipeline, own: dict[str, list[Incident]], clock: Clock
    ) -> dict[str, Section]:
        latest, last_places, views = *self._latest(names), {}
        n_charts = max(sum(map(len, latest.values())), 1)
        n_stretches = int(np.clip(VIEW_STRETCHES / n_charts, FEWEST_STRETCHES, MOST_STRETCHES))
        for name in names:
            incidents, traces = own.get(name, []), pipeline.traces(name, n_stretches)
            lead = f"{counted(len(incidents), 'incident')}."
            if name in last_places:
                lead += f" Its last row: {clock.counts} {clock.text(last_places[name])}."
            if len(traces) > (most := max(VIEW_CHARTS // len(names), 1)):
                named = {reason.column for one in incidents for reason in one.reasons}
                lead += f" Charts of {some_of(most, len(traces), 'readings')}"
                traces = sorted(traces, key=lambda trace: trace.column not in named)[:most]
            traffic = pipeline.network.traffic_of(name)
            views[name] = device_view(
                name, lead, latest.get(name, {}), traces, incidents, clock, traffic
            )
        return views

    def _latest(self, names: list[str]) -> tuple[dict[str, dict[str, float]], dict[str, float]]:
        """Each device's last value of each reading, and the place of its last row."""
        values, places = pd.DataFrame(), pd.Series(dtype=float)
        for scored in self._rows:
            own = np.where(pd.Index(scored.devices).isin(names), scored.devices, np.nan)
            newer = scored.batch.readings.groupby(own).last()
            values = pd.concat([values, newer]).groupby(level=0).last()
            places = pd.Series(self._places(scored)).groupby(own).last().combine_first(places)
        rows = values.to_dict("index").items()
        known = {str(name): {str(k): v for k, v in row.items() if v == v} for name, row in rows}
        return known, {str(name): place for name, place in places.dropna().items()}

    def _sampled_places(self) -> Array:
        step = 1 + self._n_rows // SAMPLED_PLACES
        samples = [self._places(one)[np.r_[0 : len(one.scores) : step, -1]] for one in self._rows]
        places = np.concatenate([np.empty(0), *samples])
        known: Array = places[~np.isnan(places)]
        return known

    @property
    def _is_timed(self) -> bool:
        return 2 * self._n_timed > self._n_rows

    def _places(self, scored: Scored) -> Array:
        return scored.times if self._is_timed else scored.batch.lines.astype(float)


def _unjudged(pipeline: Pipeline) -> Verdict:
    needed = min(pipeline.warming_up().values(), default=0)
    more = f"at least {counted(needed, 'more row')}" if needed else "more rows"
    detail = f"Give it {more}, or name a file of normal rows with --train."
    return Verdict("waiting", "Still warming up, so nothing was judged", detail)


def _lane(name: str, incidents: list[Incident], warm_up: str | None) -> Lane:
    """With no cells yet. The `incidents` have the worst first."""
    if incidents:
        still_open = [one for one in incidents if one.is_open]
        state = open_state(still_open) if still_open else "past incidents"
        tone = tone_of(Counter(one.severity for one in incidents))
        return Lane(name, 1 + incidents[0].priority, state, tone, (), f"{len(incidents):,} in all")
    if warm_up:
        return Lane(name, 0.5, "warming up", "waiting", (), warm_up)
    return Lane(name, 0, "no incident", "good", ())
