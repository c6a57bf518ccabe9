"""Where scores and incidents go. Each incident is written once, when all of it is known."""

import json
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TextIO

from fedgrav.detect.report import Report
from fedgrav.detect.scores import ScoreFile
from fedgrav.detect.table import headline
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import Event, Incident
from fedgrav.pipeline.incident_json import as_record
from fedgrav.sources import Batch

INCIDENT_FILE = "incidents.jsonl"


class Outputs:
    """Its files are closed by `stack`. With `as_json`, incidents also go to standard output."""

    def __init__(
        self, report: Report, scores: Path | None, out: Path | None, as_json: bool, stack: ExitStack
    ) -> None:
        self._report, self._scores, self._page = report, None, None
        self._files: list[TextIO] = [sys.stdout] if as_json else []
        if out:
            from fedgrav.pages.run_report import (
                MOST_INCIDENTS,
                RunReport,
            )  # only --out waits for it

            report.n_kept = MOST_INCIDENTS
            out.mkdir(parents=True, exist_ok=True)
            self._page = stack.enter_context(closing(RunReport(out)))
            self._files.append(stack.enter_context((out / INCIDENT_FILE).open("w")))
        if scores:
            file, settings = stack.enter_context(scores.open("wb")), report.pipeline.settings
            self._scores = ScoreFile(file, report.source.roles, settings.false_alarm_rate)

    def add(self, batch: Batch, scores: Array) -> None:
        """`scores` are those of the batch's last rows; any before them were for training."""
        if self._scores:
            self._scores.write(batch, scores)
        if self._page:
            self._page.add(batch, scores)

    def tell(self, events: list[Event]) -> None:
        for change, incident in events:
            if change == "closed":
                self._write(incident)
            elif self._report.source.size is None:
                print(headline(change, incident), file=sys.stderr)

    def finish(self) -> Path | None:
        """Write the incidents that are still open, and any page, whose path it gives."""
        report, pipeline = self._report, self._report.pipeline
        for incident in pipeline.incidents():
            if incident.is_open:
                self._write(incident)
        if not self._page:
            return None
        from fedgrav.pages.clock import counts_from_epoch
        from fedgrav.pages.run_report import Findings

        findings = Findings(
            report.source.name,
            [incident for _, incident in report.worst],
            report.severities,
            report.notes(),
            report.caveats(),
            counts_from_epoch(report.source.roles),
        )
        return self._page.write(pipeline, findings)

    def _write(self, incident: Incident) -> None:
        self._report.note(incident)
        for file in self._files:
            print(json.dumps(as_record(incident)), file=file, flush=True)
