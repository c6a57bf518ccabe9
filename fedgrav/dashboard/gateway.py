"""The page of a gateway."""

import json
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fedgrav.dashboard import lanes, stored, verdicts
from fedgrav.dashboard.actions import actions
from fedgrav.gateway.control import Control, NoAnswer
from fedgrav.gateway.view import DECIDED, Json, View, decided_action, decision_in_words
from fedgrav.pages.clock import Clock
from fedgrav.pages.device import device_view
from fedgrav.pages.incidents import card, details
from fedgrav.pages.page import Card, Details, Fact, Lane, Page, Section, Table
from fedgrav.pipeline import Incident
from fedgrav.pipeline.expectations import Trace
from fedgrav.pipeline.incident_json import from_record, traffic_from_record
from fedgrav.pipeline.wording import ago
from fedgrav.text import counted, listed

CHART_SECONDS = 10
TIMEOUT = 3.0  # seconds for the gateway to answer

Cached = TypeVar("Cached")


class Entry(NamedTuple):
    """A stored incident, with its line on the page."""

    incident: Incident
    card: Card


class GatewayPages:
    """For one thread at a time."""

    def __init__(self, state: Path) -> None:
        self._state, self._view, self._control = state, View(state), Control(state, "", TIMEOUT)
        self._entries: dict[bytes, Entry] = {}  # by their records, few of which ever change
        self._cache, self._expiry = dict[Hashable, Any](), 0.0

    def page(self, incident: int | None = None, device: str | None = None) -> Page:
        """With the details of one `incident`, and the view of one `device`."""
        try:
            status, is_answering = self._control.status(), True
        except NoAnswer:
            status, is_answering = self._view.status(), False
        outage, clock = verdicts.outage(status, is_answering), Clock("", status["timezone"] or "")
        entries, devices = self._read_entries(clock), lanes.watched(self._view)
        incidents = [entry.incident for entry in entries]
        last_heard = max((one.heard for one in devices.values() if not one.is_host), default=None)
        still_open = [entry.card for entry in entries if entry.incident.is_open]
        hosts = {name: bool(one.warm_up) for name, one in devices.items() if one.is_host}
        found = verdicts.verdict(status, still_open, last_heard, [*hosts.values()])

        scores = self._cached(("scores", len(devices)), partial(stored.scores, self._view))
        changing = "incidents", "open_incidents", "warming_up", "muted", "retired", "problems"
        subject = len(devices), bool(outage), str([status[key] for key in changing])
        draw = partial(lanes.heat_map, status, bool(outage), devices, incidents, scores)
        heat_map = self._cached(subject, draw)
        record = self._view.incident(incident) if incident and 0 < incident < 2**63 else None
        views = {
            lane.name: self._device(lane, lane.name in hosts, not outage, incidents, clock)
            for lane in heat_map.lanes
            if lane.name == device
        }
        return Page(
            title=f"gateway {self._state}",
            verdict=outage or found,
            as_of=status["updated"],
            second_verdict=found if outage and still_open else None,
            warnings=status["problems"],
            facts=_facts(status, last_heard, len(hosts)),
            heat_map=heat_map,
            cards=[entry.card for entry in entries],
            cards_lead="Those that are open, the worst first, and then the latest.",
            details={str(incident): self._details(record, status, clock)} if record else {},
            views=views,
            has_dates=not Clock.of(np.array([heat_map.end])).counts,
            sections=_left_out(status),
        )

    def _read_entries(self, clock: Clock) -> list[Entry]:
        known = self._entries
        self._entries = {
            record: known.get(record) or _entry(json.loads(record), clock)
            for record in self._view.incident_records()
        }
        return list(self._entries.values())

    def _details(self, record: Json, status: Json, clock: Clock) -> Details:
        incident = from_record(record)
        incident.bands = stored.bands(self._view, incident.id)
        cut = partial(stored.excerpt, self._view, incident)
        plain = details(incident, self._cached((incident.id, incident.last_line), cut), clock)
        if plain.no_chart:
            plain = plain._replace(no_chart="It has no chart: its readings are no longer kept.")
        decided, words = decided_action(record), decision_in_words(record)
        if words:
            plain = plain._replace(decided=f"{words[0].upper()}{words[1:]}.")
        if record["accepted"]:
            plain = plain._replace(advice="Nothing: it was accepted as normal.")
        if not status["running"]:
            return plain
        if not (incident.is_open or incident.id in self._view.decidable()):
            return plain._replace(decided=f"{plain.decided} It is too old for a decision now.")
        return plain._replace(actions=actions(incident, decided))

    def _device(
        self, lane: Lane, is_host: bool, is_at_work: bool, incidents: list[Incident], clock: Clock
    ) -> Section:
        own = [incident for incident in incidents if incident.device == lane.name]
        lead = ", ".join(filter(None, [lane.state.capitalize(), lane.note]))
        lead += f"; last heard {ago(lane.heard)}." if lane.heard else "."
        if not is_at_work:
            lead += f" Only a gateway at work can give its {'peers' if is_host else 'bounds'}."

        def draw() -> Section:
            latest, traces = ({}, []) if is_host else stored.latest(self._view, lane.name, clock)
            found: Json = {"readings": [], "traffic": None}
            with suppress(ValueError):  # its stored readings then stand in
                found = self._control.device(lane.name) if is_at_work else found
            traces = list(map(_trace, found["readings"])) or traces
            traffic = found["traffic"] and traffic_from_record(found["traffic"])
            return device_view(lane.name, "", latest, traces, own, clock, traffic)

        return self._cached((lane.name, is_at_work, len(own)), draw)._replace(lead=lead)

    def _cached(self, subject: Hashable, draw: Callable[[], Cached]) -> Cached:
        """Charts search many readings, so each is cached by its `subject` for CHART_SECONDS."""
        if time.monotonic() > self._expiry:
            self._cache, self._expiry = {}, time.monotonic() + CHART_SECONDS
        if subject not in self._cache:
            self._cache[subject] = draw()
        drawn: Cached = self._cache[subject]
        return drawn


def _entry(record: Json, clock: Clock) -> Entry:
    incident, decided = from_record(record), decided_action(record)
    line = card(incident, Clock("", incident.timezone or clock.timezone))
    if not incident.is_open:
        state = (
            DECIDED[decided] if decided else "routine" if incident.kind == "routine" else "closed"
        )
        line = line._replace(state=state, rank=incident.id - 2**40)
    return Entry(incident, line)


def _trace(record: Json) -> Trace:
    return Trace(**record)._replace(values=np.array(record["values"], float))


def _facts(status: Json, last_heard: float | None, n_hosts: int) -> list[Fact]:
    fleet = status["fleet"] or {}
    return [
        Fact(f"{status['rows']:,}", "readings"),
        Fact(last_heard or "never", "last reading"),
        Fact(f"{status['devices']:,}", "devices"),
        Fact(f"{status['warming_up']:,}", "warming up"),
        *[Fact(f"{n_hosts:,}", "hosts")] * bool(n_hosts),
        Fact(fleet.get("time", "none"), "fleet model"),
        Fact(listed(fleet.get("attacks", []), 3) or "none", "attacks it can name"),
    ]


def _left_out(status: Json) -> list[Section]:
    lines = [f"{counted(n, 'reading')} refused: {why}" for why, n in status["refused"].items()]
    if lost := status["undelivered"]:
        lines.append(f"{counted(lost, 'event')} not delivered")
    notices = [[notice] for notice in lines + status["notices"]]
    keys = "cause", "origin", "content"
    entries = [[*(one[key] for key in keys), ago(one["time"])] for one in status["set_aside"]]
    tables = [
        Table("", ["refused, assumed, not watched, not shared or limited"], notices),
        Table("", ["set aside because of", "last from", "content", "when"], entries, n_words=4),
    ]
    shown = [table for table in tables if table.rows]
    return [Section("Left out", "", shown)] if shown else []
