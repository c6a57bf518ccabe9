"""The page of a fleet's server."""

import shlex
import time
from collections import Counter
from pathlib import Path

import numpy as np

from fedgrav.deploy.fleet import Fleet
from fedgrav.deploy.history import Gateway, Round, ServerHistory
from fedgrav.pages import federation, overview
from fedgrav.pages.clock import Clock
from fedgrav.pages.field_map import field_maps
from fedgrav.pages.overview import BLANK, HOT, QUIET, SILENT
from fedgrav.pages.page import Fact, HeatMap, Lane, Page, Section, Table, Tone, Verdict
from fedgrav.pipeline.wording import ago
from fedgrav.text import counted, listed

MISSED_ROUNDS = 2  # in a row, after which a gateway is silent
LATE_ROUNDS = 2  # their usual length: one to begin, and nearly one more for slow answers
MOST_WARNINGS = 10
_MEANINGS = {
    QUIET: "answered",
    HOT: "had open incidents",
    SILENT: "did not answer",
    BLANK: "not yet heard",
}
_AT_THE_SITE = "run `fedgrav dashboard --state DIR` at the site, on the gateway's folder."
# Each state, the worst first, with its tone and what to do about it.
_STATES: dict[str, tuple[Tone, str]] = {
    "suspect": ("bad", "Inspect the site; to drop it, run `fedgrav fleet remove NAME {state}`."),
    "failing": ("bad", "Look in that gateway's log."),
    "silent": ("bad", "Check its link, and that its gateway runs with --join."),
    "has a problem": ("bad", f"It may be missing readings or incidents: {_AT_THE_SITE}"),
    "open incidents": ("bad", f"To see why, {_AT_THE_SITE}"),
    "late": ("doubt", "It missed the last round."),
    "muted devices": ("doubt", f"Some of its devices are silent: {_AT_THE_SITE}"),
    "watches nothing": ("doubt", f"It answers, but has no device past its warm-up: {_AT_THE_SITE}"),
    "never heard": ("waiting", "Run `fedgrav gateway --state DIR --join BUNDLE` there."),
    "healthy": ("good", ""),
}


class ServerPages:
    """For one thread at a time."""

    def __init__(self, state: Path) -> None:
        self._state, self._history = state, ServerHistory(state)
        self._option = f"--state {shlex.quote(str(state))}"
        self._cache: tuple[HeatMap, list[Section]] = HeatMap("gateway"), []
        self._cache_key: object = None

    def page(self, incident: int | None = None, gateway: str | None = None) -> Page:
        """With the view of one `gateway`. It has no incidents: they stay on their gateways."""
        last, gateways = self._history.last_round(), self._history.gateways()
        states = {one.name: _state(one, last) for one in gateways}
        outage = self._outage(last) if gateways else None
        if (subject := (last and last.number, [*states], bool(outage))) != self._cache_key:
            self._cache, self._cache_key = self._draw(gateways, states, bool(outage)), subject
        warnings = [f"{one.name} is suspect: {one.suspect}." for one in gateways if one.suspect]
        warnings += [f"{one.name} is failing: {one.problem}." for one in gateways if one.problem]
        if last and last.answered and not last.had_quorum:
            warnings.insert(0, "Too few gateways answered the last round for the model to move on.")
        n_open = sum(one.health.open_incidents for one in gateways if one.health)
        return Page(
            title=f"server {self._state}",
            verdict=outage or self._verdict(states, last),
            as_of=last.time if last else None,
            warnings=warnings[:MOST_WARNINGS],
            facts=[
                Fact(f"{last.answered if last else 0:,} of {len(gateways):,}", "gateways answered"),
                Fact(f"{n_open:,}", "open incidents"),
                Fact(
                    f"round {last.model_round:,}" if last and last.model_round else "none",
                    "fleet model",
                ),
                Fact(last.time if last else "never", "last round"),
            ],
            heat_map=self._cache[0],
            views={
                one.name: _view(one, states[one.name]) for one in gateways if one.name == gateway
            },
            sections=self._cache[1],
        )

    def _outage(self, last: Round | None) -> Verdict | None:
        """The verdict where nothing is known of the fleet as it is now."""
        alone = "Gateways go on detecting without it."
        if not self._history.is_running():
            detail = f"Run `fedgrav server {self._option}`. {alone} Below is what it last heard."
            return Verdict("bad" if last else "waiting", "The server is stopped", detail)
        if not last:
            detail = "Run `fedgrav gateway --state DIR --join BUNDLE` at each site."
            return Verdict("waiting", "No round has ended yet", detail)
        if time.time() - last.time > LATE_ROUNDS * Fleet(self._state).settings().round_seconds:
            detail = f"The server runs. Unless it has just started, look in its log. {alone}"
            return Verdict("bad", f"Rounds have stopped: the last ended {ago(last.time)}", detail)
        return None

    def _verdict(self, states: dict[str, str], last: Round | None) -> Verdict:
        if not (states and last):
            detail = f"Run `fedgrav fleet add NAME {self._option}` for each."
            return Verdict("waiting", "No gateway is enrolled", detail)
        counts = Counter(states.values())
        if not (troubles := [one for one in _STATES if counts[one] and one != "healthy"]):
            detail = f"Every gateway answered the last round, {ago(last.time)}, and all was well."
            return Verdict("good", "The fleet is healthy", detail)
        steps = [
            f"{listed([name for name in states if states[name] == one], 4)}: {one}. "
            + _STATES[one][1].format(state=self._option)
            for one in troubles
        ]
        tone = _STATES[troubles[0]][0]
        n_gateways = sum(counts[one] for one in troubles if _STATES[one][0] == tone)
        words = {"bad": "Trouble at", "doubt": "No all-clear from", "waiting": "Waiting for"}[tone]
        return Verdict(
            tone, f"{words} {n_gateways:,} of {counted(len(states), 'gateway')}", "\n".join(steps)
        )

    def _draw(
        self, gateways: list[Gateway], states: dict[str, str], is_down: bool
    ) -> tuple[HeatMap, list[Section]]:
        rounds, rows = (
            self._history.rounds(overview.CELLS),
            {name: k for k, name in enumerate(states)},
        )
        first = rounds[0].number if rounds else 0
        cells = np.full((len(rows), max(len(rounds), 1)), BLANK, object)
        for one in self._history.contacts(first):
            if one.gateway in rows and one.round - first < len(rounds):
                cells[rows[one.gateway], one.round - first] = HOT if one.open_incidents else QUIET
        was_heard = np.logical_or.accumulate(cells != BLANK, axis=1)
        was_heard[[0 < one.last_round < first for one in gateways]] = True
        cells[was_heard & (cells == BLANK)] = SILENT
        lanes = [
            _lane(one, states[one.name], is_down)._replace(runs=overview.runs(marks))
            for one, marks in zip(gateways, cells, strict=True)
        ]
        times = np.array([one.time for one in rounds] or [time.time()])
        heat_map = overview.heat_map("gateway", lanes, times, Clock(), _MEANINGS)
        if not (sizes := {one.name: one.bytes_up for one in gateways if one.health}):
            return heat_map, []
        fed_back = [
            federation.Point(
                f"{listed(kind.columns, 2)} ({kind.window})", one.number, kind.g1, kind.bandwidth
            )
            for one in rounds
            for kind in one.profiles
        ]
        sent = federation.bytes_sent(sizes, "The latest summary.")
        maps = field_maps(state, {}) if (state := self._history.state()) else []
        return heat_map, [federation.section([*maps, sent, *federation.feedback(fed_back)])]


def _state(gateway: Gateway, last: Round | None) -> str:
    health, missed = gateway.health, last.number - gateway.last_round if last else 0
    signs = {
        "suspect": gateway.suspect,
        "failing": gateway.problem,
        "never heard": not (last and gateway.last_contact),
        "silent": missed >= MISSED_ROUNDS,
        "has a problem": health and health.problems,
        "open incidents": health and health.open_incidents,
        "late": missed,
        "muted devices": health and health.muted,
        "watches nothing": not health or health.devices <= health.warming_up,
    }
    return next((state for state, holds in signs.items() if holds), "healthy")


def _lane(gateway: Gateway, state: str, is_down: bool) -> Lane:
    health, tone, note = gateway.health, _STATES[state][0], ""
    if health:
        counts = counted(health.devices, "device"), f"{health.open_incidents:,} open"
        note = ", ".join([*health.problems, *counts])
    rank = -[*_STATES].index(state)
    if is_down and state == "healthy":
        state, tone = "not known", "waiting"
    return Lane(gateway.name, rank, state, tone, (), note, gateway.last_contact)


def _view(gateway: Gateway, state: str) -> Section:
    facts = {"last contact": ago(gateway.last_contact), "doubt": gateway.suspect}
    if health := gateway.health:
        tallies = [f"{count:,} {name}" for name, count in Counter(health.incidents).most_common()]
        facts |= {
            "problems with": ", ".join(health.problems),
            "open incidents": f"{health.open_incidents:,}",
            "incidents so far": listed(tallies, 16) or "none",
            "devices": f"{health.devices:,}",
            "of them warming up": f"{health.warming_up:,}",
            "of them muted": f"{health.muted:,}",
            "readings": f"{health.rows:,}",
            "model round": f"{health.model_round or 'none'}",
            "classifier version": f"{health.classifier_version or 'none'}",
        }
    rows = [pair for pair in (facts | {"failure": gateway.problem}).items() if pair[1]]
    lead = f"At the last round: {state}. Its readings and reasons stay at the site."
    return Section(gateway.name, lead, [Table("", ["what", "as it last said"], rows, n_words=2)])
