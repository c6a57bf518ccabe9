"""The report of one pipeline's run through a file or a pipe."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.pages import accuracy, overview
from fedgrav.pages.figures import THRESHOLD
from fedgrav.pages.incidents import badness, card, trouble
from fedgrav.pages.page import Chart, Page, Verdict, write
from fedgrav.pages.series import Lanes, Scored, excerpts
from fedgrav.pages.tape import Tape
from fedgrav.pipeline import Incident, Pipeline
from fedgrav.sources import Batch
from fedgrav.text import counted, listed

SAMPLED_PLACES = 10_000  # from which the overview's span is taken


class Recording:
    """Takes rows as they are scored, and holds as little memory after a million as after one."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._tape, self._tally = folder, Tape(folder), accuracy.Tally()
        self._n_rows = self._n_scored = self._n_alarms = self._n_timed = 0

    def add(self, batch: Batch, scores: Array) -> None:
        """`scores` are those of the batch's last rows; any before them were for training."""
        scores = np.r_[np.full(len(batch) - len(scores), np.nan), scores]
        self._tape.add(batch, scores)
        self._tally.add(scored := Scored(batch, scores))
        self._n_rows += len(batch)
        self._n_scored += int(np.count_nonzero(~np.isnan(scores)))
        self._n_alarms += int(np.count_nonzero(scores > THRESHOLD))
        self._n_timed += int(np.count_nonzero(~np.isnan(scored.times)))

    def close(self) -> None:
        self._tape.close()

    def write(
        self,
        title: str,
        pipeline: Pipeline,
        worst: Sequence[Incident],
        severities: Counter[str],
        notes: Sequence[str],
    ) -> Path:
        """Write the report. `severities` counts all incidents, and the `worst` are shown."""
        worst = sorted(worst, key=badness, reverse=True)
        cards = list(map(card, worst, excerpts(worst, self._tape)))
        warnings = [note.removeprefix("warning: ") for note in notes if note.startswith("warning")]
        if self._tape.is_cut:
            warnings.append("the run was too long to keep, so charts show only its latest rows")
        if self._n_scored and (waiting := pipeline.warming_up()):
            warnings.append(f"still warming up, and not judged: {listed([*waiting], 4)}")
        counts = {"read": self._n_rows, "scored": self._n_scored, "alarmed": self._n_alarms}
        facts = [(f"{count:,}", f"rows {what}") for what, count in counts.items()]
        if len(pipeline.devices) > 1:
            facts.append((f"{len(pipeline.devices):,}", "devices"))
        page = Page(
            title=title,
            verdict=trouble(severities, cards[0]) if cards else self._calm(pipeline),
            warnings=[warning[0].upper() + warning[1:] + "." for warning in warnings],
            facts=facts,
            overview=self._overview(pipeline, worst) if self._n_scored else None,
            cards=cards,
            n_incidents=severities.total(),
            sections=accuracy.section(self._tally),
            notes=[note for note in notes if not note.startswith("warning")],
        )
        return write(page, self._folder)

    def _calm(self, pipeline: Pipeline) -> Verdict:
        if self._n_scored:
            detail = f"Nothing in {counted(self._n_scored, 'scored row')} needs your attention."
            return Verdict("good", "No incidents", detail)
        needed = min(pipeline.warming_up().values(), default=0)
        more = f"at least {counted(needed, 'more row')}" if needed else "more rows"
        detail = f"Give it {more}, or name a file of normal rows with --train."
        return Verdict("waiting", "Still warming up, so nothing was judged", detail)

    def _overview(self, pipeline: Pipeline, worst: Sequence[Incident]) -> Chart:
        n_devices, names = len(pipeline.devices), [""]
        if n_devices > 1:
            ranked = dict.fromkeys([*(incident.device for incident in worst), *pipeline.devices])
            names = sorted([*ranked][: overview.MOST_LANES])
        step = 1 + self._n_rows // SAMPLED_PLACES
        samples = [self._places(one)[np.r_[0 : len(one.scores) : step, -1]] for one in self._tape]
        n_stretches = overview.n_stretches(len(names), self._n_rows / n_devices)
        lanes = Lanes.blank(names, np.concatenate(samples), n_stretches)
        for scored in self._tape:
            devices = scored.batch.devices
            which = 0 if n_devices == 1 or devices is None else devices.set_categories(names).codes
            lanes.add(which, self._places(scored), scored.scores)
        counts, zone = None if self._is_timed else "line", pipeline.settings.timezone
        return overview.of_scores(lanes, "device", n_devices, counts, zone)

    @property
    def _is_timed(self) -> bool:
        return 2 * self._n_timed > self._n_rows

    def _places(self, scored: Scored) -> Array:
        return scored.times if self._is_timed else scored.batch.lines.astype(float)
