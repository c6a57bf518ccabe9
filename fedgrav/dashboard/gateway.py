"""The page of a gateway."""

import time
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fedgrav.gateway.control import Control
from fedgrav.gateway.view import Json, View
from fedgrav.pages import overview
from fedgrav.pages.figures import THRESHOLD
from fedgrav.pages.incidents import badness, card, gist
from fedgrav.pages.page import Card, Cell, Chart, Page, Section, Table, Verdict, some_of
from fedgrav.pages.series import CONTEXT, Excerpt, Lanes, Scored, excerpts
from fedgrav.pipeline import Incident
from fedgrav.pipeline.wording import ago, from_record
from fedgrav.sources import Batch
from fedgrav.text import counted, listed

MOST_CARDS, MOST_DEVICES = 50, 200
MOST_OPEN = 1000  # among which the worst are sought
EXCERPT_ROWS, OVERVIEW_ROWS = 3000, 100_000
CHART_SECONDS = 10
_ACTIONS = {"routine": ["label"]} | {kind: ["accept"] for kind in ("silence", "columns", "drift")}

Drawn = TypeVar("Drawn")


class GatewayPages:
    """For one thread at a time."""

    def __init__(self, state: Path) -> None:
        self._state, self._view, self._control = state, View(state), Control(state)
        self._drawn, self._expiry = dict[Hashable, Any](), 0.0

    def page(self, expanded: Collection[int]) -> Page:
        """Only the first incident, and those whose numbers are `expanded`, get their charts."""
        status, records = self._control.status(), self._view.incidents(MOST_OPEN, only_open=True)
        records.sort(key=lambda record: badness(from_record(record)), reverse=True)
        troubled = dict.fromkeys(record["device"] or "" for record in records)
        latest = self._view.incidents(MOST_CARDS)[len(records) :]
        records = list({record["id"]: record for record in records + latest}.values())[:MOST_CARDS]
        charted = {*(record["id"] for record in records[:1]), *expanded}
        cards = [self._card(one, one["id"] in charted, status["running"]) for one in records]
        attacks = status["fleet"]["attacks"] if status["fleet"] else []
        refused = status["refused"].items()
        refusals = [f"{counted(count, 'reading')} refused: {why}" for why, count in refused]
        if lost := status["undelivered"]:
            refusals.append(f"{counted(lost, 'event')} not delivered; see `fedgrav status`")
        draw = partial(_overview, self._view, troubled, status["timezone"] or "")
        return Page(
            title=f"gateway {self._state}",
            verdict=_verdict(status, cards),
            warnings=[*status["problems"], *refusals],
            facts=[
                (f"{status['rows']:,}", "readings"),
                (f"{status['devices']:,}", "devices"),
                (f"{status['warming_up']:,}", "warming up"),
                (f"round {status['fleet']['round']}" if status["fleet"] else "none", "fleet model"),
                (listed(attacks, 3) or "none", "attacks it can name"),
            ],
            overview=self._lately(status["incidents"], draw),
            cards=cards,
            n_incidents=status["incidents"],
            sections=[*_devices(self._view.devices(), troubled), *_left_out(status)],
        )

    def _card(self, record: Json, is_charted: bool, is_running: bool) -> Card:
        incident = from_record(record)
        subject, cut = (incident.id, incident.last_line), partial(_excerpt, self._view, incident)
        plain = card(incident, self._lately(subject, cut) if is_charted else None)
        if record["accepted"]:
            return replace(plain, state="accepted", advice="Nothing: it was accepted as normal.")
        actions = _ACTIONS.get(incident.kind, ["accept", "label"])
        return replace(plain, state=plain.state or "over", actions=actions if is_running else ())

    def _lately(self, subject: Hashable, draw: Callable[[], Drawn]) -> Drawn:
        """Charts search many readings, so each stands a while unless its subject changes."""
        if time.monotonic() > self._expiry:
            self._drawn, self._expiry = {}, time.monotonic() + CHART_SECONDS
        if subject not in self._drawn:
            self._drawn[subject] = draw()
        drawn: Drawn = self._drawn[subject]
        return drawn


def _excerpt(view: View, incident: Incident) -> Excerpt | None:
    device, last = incident.device, incident.last_line
    most = min(last - incident.first_line + 1, EXCERPT_ROWS) + CONTEXT[1]
    if not (rows := view.readings(device, last, most)):  # they have made way for newer ones
        return None
    table = pd.DataFrame(rows + view.readings_after(device, last, CONTEXT[0]))
    readings = pd.DataFrame(table["values"].tolist())
    batch = Batch(readings, table["line"].to_numpy(), table["time"].to_numpy(float))
    return excerpts([incident], [Scored(batch, table["score"].to_numpy(float))])[0]


def _overview(view: View, troubled: Collection[str], timezone: str) -> Chart | None:
    rows = pd.DataFrame(view.scores(OVERVIEW_ROWS), columns=["device", "at", "score"]).dropna()
    if rows.empty:
        return None
    peaks = rows.groupby("device")["score"].max()
    peaks += peaks.index.isin(troubled)
    names = sorted(peaks.nlargest(overview.MOST_LANES).index)
    times, scores = rows["at"].to_numpy(), rows["score"].to_numpy(np.float64)
    lanes = Lanes.blank(names, times, overview.n_stretches(len(names), len(rows) / len(peaks)))
    lanes.add(pd.Index(names).get_indexer(rows["device"]), times, scores)
    return overview.of_scores(lanes, "device", len(peaks), timezone=timezone)


def _verdict(status: Json, cards: list[Card]) -> Verdict:
    if not status["running"]:
        detail = "Nothing is watched. Start `fedgrav gateway` again; below is what it last saw."
        return Verdict("bad", "The gateway is stopped", detail)
    if status["open_incidents"] and cards:
        headline = counted(status["open_incidents"], "open incident")
        return Verdict("bad", headline, gist(cards[0]))
    if status["problems"]:
        detail = "It may be missing readings or incidents until this is mended:"
        return Verdict("bad", "The gateway has a problem", detail)
    if not status["devices"]:
        detail = "Publish to a topic that it watches (--mqtt, --topic), or name a file (--follow)."
        return Verdict("waiting", "No readings have come yet", detail)
    if not (watched := status["devices"] - status["warming_up"]):
        detail = "It is learning what is normal. Keep the readings coming; see each device below."
        return Verdict("waiting", "Still warming up, so nothing is judged yet", detail)
    return Verdict("good", "No open incidents", f"It is watching {counted(watched, 'device')}.")


def _devices(devices: list[Json], troubled: Collection[str]) -> list[Section]:
    def state(device: Json) -> Cell:
        if device["name"] in troubled:
            return Cell("open incident", "bad")
        if needed := device["rows_needed"]:
            return Cell(f"warming up: needs {counted(needed, 'more reading')}", "waiting")
        return Cell("watched", "good")

    devices.sort(key=lambda device: (device["name"] not in troubled, not device["rows_needed"]))
    rows: list[list[str | Cell]] = [
        [
            device["name"] or "unnamed",
            state(device),
            ago(device["heard"]),
            f"{device['rows']:,}",
            "" if device["score"] is None else f"{device['score']:.2f}",
        ]
        for device in devices[:MOST_DEVICES]
    ]
    headings = "device", "state", "last heard", "readings", "score"
    lead = f"A score above {THRESHOLD} is an alarm. {some_of(len(rows), len(devices))}"
    return [Section("Devices", lead, [Table("", headings, rows, n_words=2)])] if rows else []


def _left_out(status: Json) -> list[Section]:
    notices = [[notice] for notice in status["notices"]]
    keys = "cause", "origin", "content"
    entries = [[*(one[key] for key in keys), ago(one["time"])] for one in status["set_aside"]]
    tables = [
        Table("", ["assumed, not watched, not shared or limited"], notices),
        Table("", ["set aside because of", "last from", "content", "when"], entries, n_words=4),
    ]
    shown = [table for table in tables if table.rows]
    return [Section("Left out", "", shown)] if shown else []
