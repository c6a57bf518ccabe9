"""The page of a fleet's server."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np

from fedgrav.deploy.history import Gateway, Round, ServerHistory
from fedgrav.pages import federation, overview
from fedgrav.pages.field_map import field_maps
from fedgrav.pages.figures import Clock
from fedgrav.pages.page import Cell, Chart, Page, Section, Table, Tone, Verdict, some_of
from fedgrav.pipeline.wording import ago
from fedgrav.text import counted, listed

MOST_GATEWAYS = 200
MISSED_ROUNDS = 2  # in a row, after which a gateway is silent
_OPEN = overview.Scale("open incidents", 0.5, 5, ("no open incident", "one", "five or more"))
# Each kind of trouble, worst first, with what to do about it.
_ADVICE = {
    "suspect": "Inspect the site; if it is not to be trusted, run `fedgrav fleet remove NAME`.",
    "failing": "Look in that gateway's log.",
    "silent": "Check its link, and that `fedgrav gateway --join` runs there.",
    "open incidents": "To see why, run `fedgrav dashboard` at the site.",
}
_STATES = [*_ADVICE, "never heard", "healthy"]


class ServerPages:
    """For one thread at a time."""

    def __init__(self, state: Path) -> None:
        self._state, self._history = state, ServerHistory(state)
        self._charts: tuple[Chart | None, list[Section]] = None, []
        self._charts_of: object = None

    def page(self, expanded: Collection[int]) -> Page:
        """It has no incidents to expand: they stay on their gateways."""
        last = self._history.last_round()
        gateways = self._history.gateways()
        states = {one.name: _state(one, last) for one in gateways}
        gateways.sort(key=lambda one: _STATES.index(states[one.name]))
        if last and (subject := (last.number, [*states])) != self._charts_of:
            self._charts, self._charts_of = self._draw(gateways), subject
        n_open = sum(one.health.open_incidents for one in gateways if one.health)
        warnings = [f"{one.name} is suspect: {one.suspect}." for one in gateways if one.suspect]
        warnings += [f"{one.name} is failing: {one.problem}." for one in gateways if one.problem]
        if last and last.answered and not last.had_quorum:
            warnings.append("Too few gateways answered the last round for the model to move on.")
        model = f"round {last.model_round:,}" if last and last.model_round else "none"
        return Page(
            title=f"server {self._state}",
            verdict=_verdict(states, last, self._history.is_overdue()),
            warnings=warnings[: overview.MOST_LANES],
            facts=[
                (f"{last.answered if last else 0:,} of {len(gateways):,}", "gateways answered"),
                (f"{n_open:,}", "open incidents"),
                (model, "fleet model"),
                (ago(last.time if last else None), "last round"),
            ],
            overview=self._charts[0],
            sections=[*_table(gateways, states), *self._charts[1]],
        )

    def _draw(self, gateways: list[Gateway]) -> tuple[Chart | None, list[Section]]:
        if not (heard := [one for one in gateways if one.health]):
            return None, []
        n_heard, heard = len(heard), heard[: overview.MOST_LANES]
        rounds, names = self._history.rounds(overview.CELLS), sorted(one.name for one in heard)
        first = rounds[0].number
        cells = np.full((len(names), len(rounds)), np.nan)
        for contact in self._history.contacts(first):
            if contact.gateway in names and contact.round - first < len(rounds):
                cells[names.index(contact.gateway), contact.round - first] = contact.open_incidents
        times = np.array([one.time for one in rounds])
        heat = overview.heat_map(names, times, cells, Clock(times), _OPEN, "gateway", n_heard)

        fed_back = [
            federation.Point(
                f"{listed(kind.columns, 2)} ({kind.window})", one.number, kind.g1, kind.bandwidth
            )
            for one in rounds
            for kind in one.profiles
        ]
        sizes = {one.name: one.bytes_up for one in heard}
        sent = federation.bytes_sent(sizes, "The latest summary.")
        maps = field_maps(state, {}) if (state := self._history.state()) else []
        return heat, [federation.section([*maps, sent, *federation.feedback(fed_back)])]


def _state(gateway: Gateway, last: Round | None) -> str:
    if gateway.suspect or gateway.problem:
        return "suspect" if gateway.suspect else "failing"
    if not (last and gateway.last_contact):
        return "never heard"
    if gateway.last_round <= last.number - MISSED_ROUNDS:
        return "silent"
    return "open incidents" if gateway.health and gateway.health.open_incidents else "healthy"


def _verdict(states: dict[str, str], last: Round | None, is_overdue: bool) -> Verdict:
    if not states:
        detail = "Run `fedgrav fleet add NAME` for each."
        return Verdict("waiting", "No gateway is enrolled", detail)
    if not last:
        detail = "Run `fedgrav server` here, and `fedgrav gateway --join BUNDLE` at each site."
        return Verdict("waiting", "No round has ended yet", detail)
    if is_overdue:
        detail = "Check that `fedgrav server` is running. Gateways go on detecting without it."
        return Verdict("bad", f"Rounds have stopped: the last ended {ago(last.time)}", detail)
    counts = Counter(states.values())
    if troubles := {trouble: counts[trouble] for trouble in _ADVICE if counts[trouble]}:
        headline = f"Trouble at {sum(troubles.values()):,} of {counted(len(states), 'gateway')}"
        steps = [
            f"{listed([name for name in states if states[name] == one], 4)}: {one}. {_ADVICE[one]}"
            for one in troubles
        ]
        return Verdict("bad", headline, "\n".join(steps))
    if unheard := counts["never heard"]:
        detail = "Run `fedgrav gateway --join BUNDLE` there, with the bundle from `fleet add`."
        return Verdict("waiting", f"{counted(unheard, 'gateway')} yet to be heard from", detail)
    return Verdict("good", "The fleet is healthy", "Every gateway answers, with no open incident.")


def _table(gateways: list[Gateway], states: dict[str, str]) -> list[Section]:
    rows = [_row(one, states[one.name]) for one in gateways[:MOST_GATEWAYS]]
    headings = "gateway", "health", "last contact", "incidents so far", "open now", "devices"
    table = Table("", [*headings, "model round", "classifier version"], rows, n_words=4)
    return [Section("Gateways", some_of(len(rows), len(gateways)), [table])] if rows else []


def _row(gateway: Gateway, state: str) -> list[str | Cell]:
    tone: Tone = "bad" if state in _ADVICE else "good" if state == "healthy" else "waiting"
    start: list[str | Cell] = [gateway.name, Cell(state, tone)]
    if not (health := gateway.health):
        return [*start, ago(gateway.last_contact), *[""] * 5]
    tallies = [f"{count:,} {name}" for name, count in Counter(health.incidents).most_common()]
    return [
        *start,
        ago(gateway.last_contact),
        listed(tallies, 4) or "none",
        f"{health.open_incidents:,}",
        f"{health.devices:,}",
        f"{health.model_round or 'none'}",
        f"{health.classifier_version or 'none'}",
    ]
