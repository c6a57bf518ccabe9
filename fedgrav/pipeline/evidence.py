"""From alarmed rows to incidents. A stray alarm is expected; a run, or a gross one, is not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.attacks import Opinion, elected
from fedgrav.pipeline.incidents import Incident, Ledger
from fedgrav.pipeline.reasons import Reason
from fedgrav.pipeline.rows import Arrival, Sample

SAMPLE_CELLS = 16_384  # of an incident's first alarmed rows, and a quarter as many of its latest
SAMPLE_ROWS = 1_024
EXPLAIN_AGAIN = 2.0  # when a row is this many times as surprising as the one explained
SURE_ROWS = 3  # of a known attack, close together, are enough
MAX_SUBJECTS = 2_000
OTHERS = "(other sources)"


class Rule(NamedTuple):
    """How much it takes to open an incident, and how long a calm closes one."""

    alarm: float
    floor: float  # an alarm counts for its surprise above this
    leak: float  # what each calm row takes away
    enough: float
    gross: float  # a surprise that is enough by itself
    patience: int

    @classmethod
    def of(cls, alarm: float, window: int) -> "Rule":
        if not window:
            return cls(alarm, alarm - 2, leak=0.25, enough=12, gross=alarm + 8, patience=100)
        # One odd reading shows in every row of its window, so a window counts as one witness.
        return cls(alarm, alarm, 3, enough=12 * window, gross=alarm + 10, patience=4 * window)

    @property
    def suspect(self) -> float:
        """A surprise that is enough if the reading is also far from all earlier ones."""
        return self.alarm + 1

    def score(self, surprise: Any) -> Any:
        """As a detector gives it: from 0 to 1, and above 0.5 for an alarm."""
        return surprise / (surprise + self.alarm)


@dataclass
class Episode:
    """Alarms close together, which are an incident once their evidence is enough."""

    draft: Incident | None  # passes to the ledger on opening
    evidence: float = 0.0
    calm: int = 0  # rows since the last alarm
    explained: float = 0.0
    votes: dict[str, int] = field(default_factory=dict)  # what its rows were called

    def bearable_calm(self, rule: Rule, alarms: int) -> int:
        """How many calm rows in a row end it. A long fault may falter for longer."""
        if self.draft:
            return int(self.evidence / rule.leak) + 1
        return min(max(rule.patience, alarms // 4), 16 * rule.patience)


@dataclass(frozen=True)
class Block:
    """Consecutive rows that one model has scored. `explain` takes a position among them."""

    arrival: Arrival
    rows: Array
    surprises: Array
    is_gross: Array  # enough for an incident by itself
    is_inside: Array  # of an open incident; filled in as the rows are weighed
    rule: Rule
    n_columns: int
    explain: Callable[[int], tuple[Reason, ...]]
    opinion: Opinion | None = None


@dataclass
class Evidence:
    """The episodes of one detector's subjects: its device, or each source of a flow log."""

    name: str
    episodes: dict[str, Episode] = field(default_factory=dict)

    def key(self, subject: str) -> str:
        return f"anomaly/{self.name}/{subject}"

    def weigh_sources(self, block: Block, ledger: Ledger) -> None:
        """Weigh a block of flows by source. Past a limit, further sources count as one."""
        sources = block.arrival.devices[block.rows].tolist()
        alarmed = (block.surprises > block.rule.alarm).tolist()
        positions: dict[str, list[int]] = {}
        for position, source in enumerate(sources):
            if source in self.episodes or source in positions or alarmed[position]:
                positions.setdefault(source, []).append(position)
        for source, own in positions.items():
            if source not in self.episodes and len(self.episodes) >= MAX_SUBJECTS:
                source = self._make_room(source)
            self.weigh(source, block, np.array(own), ledger)

    def weigh(self, subject: str, block: Block, positions: Array, ledger: Ledger) -> None:
        """Take in the rows at these positions of the block, which are all the subject's."""
        alarms = np.flatnonzero(block.surprises[positions] > block.rule.alarm).tolist()
        done = 0
        kept: list[int] = []
        for index in [*alarms, len(positions)]:
            if index > done and subject in self.episodes:
                self._calm(subject, block, positions[done:index], kept, ledger)
            if index < len(positions):
                kept.append(int(positions[index]))
                self._alarm(subject, block, kept[-1], ledger)
            done = index + 1
        self._keep(subject, block, kept, ledger)

    def end(self, subject: str, ledger: Ledger, row: int) -> None:
        if not self.episodes.pop(subject).draft:
            ledger.finish(self.key(subject), row)

    def end_before(self, time: float, ledger: Ledger) -> None:
        """End the episodes that have had no alarm since `time`."""
        for subject in sorted(self.episodes):
            if (end := self._incident(subject, ledger).end) is not None and end < time:
                self.end(subject, ledger, 0)

    def _make_room(self, source: str) -> str:
        """Drop the oldest episode that is no incident, or else pool the source with others."""
        oldest = next((name for name, episode in self.episodes.items() if episode.draft), OTHERS)
        if oldest == OTHERS:
            return OTHERS
        del self.episodes[oldest]
        return source

    def _incident(self, subject: str, ledger: Ledger) -> Incident:
        return self.episodes[subject].draft or ledger.open[self.key(subject)]

    def _calm(
        self, subject: str, block: Block, positions: Array, kept: list[int], ledger: Ledger
    ) -> None:
        episode, alarms = self.episodes[subject], self._incident(subject, ledger).alarms
        left = episode.bearable_calm(block.rule, alarms) - episode.calm
        episode.calm += len(positions)
        block.is_inside[positions[:left]] = not episode.draft
        if len(positions) >= left:
            if not episode.draft:
                self._keep(subject, block, kept, ledger)
            kept.clear()
            self.end(subject, ledger, block.arrival.first_row + block.rows[positions[left - 1]])

    def _alarm(self, subject: str, block: Block, position: int, ledger: Ledger) -> None:
        arrival, rule = block.arrival, block.rule
        row, surprise = block.rows.item(position), block.surprises.item(position)
        if subject not in self.episodes:
            self.episodes[subject] = Episode(Incident.at("anomaly", subject, arrival, row))
        episode, incident = self.episodes[subject], self._incident(subject, ledger)
        incident.reach(arrival, row)
        incident.alarms += 1
        incident.score = max(incident.score or 0, rule.score(surprise))
        episode.evidence += surprise - rule.floor - rule.leak * episode.calm
        episode.calm = 0
        if block.opinion:
            name = block.opinion.names[position]
            episode.votes[name] = episode.votes.get(name, 0) + 1
            episode.evidence += block.opinion.is_sure.item(position) * rule.enough / SURE_ROWS
            incident.attack = incident.attack if incident.is_labelled else elected(episode.votes)
        if episode.draft and episode.evidence < rule.enough and not block.is_gross[position]:
            return
        if surprise > EXPLAIN_AGAIN * episode.explained:
            incident.reasons, episode.explained = block.explain(position), surprise
        if episode.draft:
            episode.draft = None
            ledger.begin(self.key(subject), incident, arrival.first_row + row)

    def _keep(self, subject: str, block: Block, positions: list[int], ledger: Ledger) -> None:
        if positions:
            incident = self._incident(subject, ledger)
            rows = block.arrival.sample(block.rows[positions])
            most = min(SAMPLE_CELLS // block.n_columns, SAMPLE_ROWS)
            incident.samples = _extended(incident.samples, rows, most)


def _extended(samples: tuple[Sample, ...], rows: Sample, most: int) -> tuple[Sample, ...]:
    """The first `most` rows and some of the latest, of those in `samples` and then `rows`."""
    if len(samples) == 2:
        return samples[0], Sample.join([samples[1], rows])[-most // 4 :]
    joined = Sample.join([*samples, rows])
    return (joined,) if len(joined) <= most else (joined[:most], joined[most:][-most // 4 :])
