"""Writes the tables that people and outputs read: readings, devices, hosts, incidents, events."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
from pydantic_core import to_json

from fedgrav.gateway.health import log
from fedgrav.gateway.steps import Result
from fedgrav.gateway.store.bands import encode_bands
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.set_aside import SetAside
from fedgrav.gateway.view import FLOW_LOG, Json
from fedgrav.pipeline import Incident, Pipeline
from fedgrav.pipeline.incident_json import as_record
from fedgrav.pipeline.incidents import ACCEPT, Decision
from fedgrav.sources.batch import Batch
from fedgrav.text import printable

KEPT_EVENTS = 50_000  # the most that wait for an output
BLANK = "a row with no values, as a new device's is while there is no room"
UNDESCRIBED = "it cannot be described because of an error in fedgrav; see the log"

_json = partial(to_json, inf_nan_mode="null")


class Records:
    """Everything goes into the next commit. `sent` is the last event that each output sent."""

    def __init__(
        self, database: Database, pipeline: Pipeline, set_aside: SetAside, outputs: Sequence[str]
    ) -> None:
        self._database, self._pipeline, self._set_aside = database, pipeline, set_aside
        self._n_events, self._counts = database.last("events"), database.counter("counts")
        earlier = database.notes.get("sent", {})
        self.sent = database.notes["sent"] = {
            name: earlier.get(name, self._n_events) for name in outputs
        }
        self._devices = {name for (name,) in database.ask("SELECT name FROM devices")}
        self._latest: dict[str, tuple[float, float]] = {}  # when each was heard, and its score
        self._open: dict[int, bytes] = {}  # the open incidents' records, as last written
        self._unlogged: list[str] = []
        self._hosts = set(database.ask("SELECT * FROM hosts"))  # the rows, as last written

    def readings(self, batch: Batch, result: Result, now: float) -> None:
        """Store the rows that were taken, with their scores, and set the others aside."""
        times = np.full(len(batch), np.nan) if batch.times is None else batch.times
        columns = batch.lines, np.asarray(batch.devices), np.where(np.isnan(times), now, times)
        rows, scores = [], result.scores
        for values, line, device, time in zip(
            batch.records(), *(column.tolist() for column in columns), strict=True
        ):
            if values and line in scores:
                rows.append((line, device, time, scores[line], _json(values)))
                self._latest[FLOW_LOG if batch.are_flows else device] = now, scores[line]
            else:
                cause = result.refused.setdefault(line, BLANK)
                self._set_aside.refuse(cause, device, _json(values))
        self._database.put("readings", rows)
        self._counts["rows"] += len(rows)

    def incidents(self, result: Result) -> None:
        for change, incident in result.events:
            self._add_event(change, describe(incident))
            if incident.bands:
                self._database.put("bands", [(incident.id, encode_bands(incident.bands))])
        if result.incident:
            self._put(describe(result.incident))
        known, notes = self._pipeline.log, self._database.notes
        notes["incidents"] = known.count
        notes["decidable"] = [incident.id for incident in (*known.recent, *known.decided)]

    def correct(self, unannounced: list[Incident], abandoned: list[Json]) -> None:
        """Tell of what a replay has opened, and close the incidents that it has not kept open."""
        for record in abandoned:
            self._add_event("closed", record | {"open": False})
        for incident in unannounced:
            self._add_event("opened", describe(incident))
        query = """SELECT id FROM incidents
            WHERE json_type(CAST(record AS TEXT), '$.decision') IS NULL"""
        of_version_1 = {number for (number,) in self._database.ask(query)}
        for incident in self._pipeline.log.incidents():
            if incident.decision and incident.id in of_version_1:
                self._put(describe(incident))

    def unmarked_accepts(self) -> list[Decision]:
        """Version 1 marked an incident as accepted only in the database."""
        query = "SELECT id FROM incidents WHERE json_extract(CAST(record AS TEXT), '$.accepted')"
        accepted = {number for (number,) in self._database.ask(query)}
        recent = self._pipeline.log.recent
        return [
            Decision(ACCEPT, one.id) for one in recent if one.id in accepted and not one.decision
        ]

    def announce(self) -> bool:
        """Log the events that have just become durable, and say whether there were any."""
        news, self._unlogged = self._unlogged, []
        for text in news:
            log.warning("%s", text)
        return bool(news)

    def refresh(self) -> set[str]:
        """Bring devices and open incidents up to date. Returns the devices that are forgotten."""
        for incident in self._pipeline.log.open.values():
            self._put(describe(incident))
        self._bound_events()
        self._refresh_hosts()
        known, notes = self._pipeline.log, self._database.notes
        for key, is_retired in ("muted", False), ("retired", True):
            notes[key] = [name for name in known.muted if known.is_retired(name) == is_retired]
        devices = {device.name or FLOW_LOG: device for device in self._pipeline.all_devices()}
        rows = [
            (name, device.n_rows, device.rows_needed, *latest)
            for name, latest in self._latest.items()
            if (device := devices.get(name))
        ]
        self._database.put("devices", rows)
        forgotten = (self._devices | self._latest.keys()) - devices.keys()
        self._database.drop("devices", "name = ?", *([name] for name in forgotten))
        self._devices, self._latest = set(devices), {}
        return forgotten

    def _refresh_hosts(self) -> None:
        hosts = self._pipeline.network.hosts
        rows = {(name, not one.is_mature, max(one.last_heard, 0)) for name, one in hosts.items()}
        gone = ([name] for name, *_ in self._hosts if name not in hosts)
        self._database.drop("hosts", "name = ?", *gone)
        self._database.put("hosts", list(rows - self._hosts))
        self._hosts = rows

    def _add_event(self, change: str, record: Json) -> None:
        self._put(record)
        self._n_events += 1
        event = new_event(self._n_events, change, record)
        self._database.put("events", [(self._n_events, _json(event))])
        self._unlogged.append(event["text"])

    def _put(self, record: Json) -> None:
        number, encoded = record["id"], _json(record)
        if self._open.pop(number, None) != encoded:
            self._database.put("incidents", [(number, record["open"], encoded)])
        if record["open"]:
            self._open[number] = encoded

    def _bound_events(self) -> None:
        notes, too_old = self._database.notes, self._n_events - KEPT_EVENTS
        sent = min(self.sent.values(), default=self._n_events)
        if (n_lost := too_old - max(sent, notes.get("dropped_events", 0))) > 0:
            self._counts["undelivered"] += n_lost
            notes["dropped_events"] = too_old
        # The last one stays, to number the next.
        self._database.drop("events", "n <= ?", [max(too_old, min(sent, self._n_events - 1))])


def describe(incident: Incident) -> Json:
    """The incident's record. If it cannot be put into words, it goes without reasons and times."""
    try:
        return as_record(incident) | _decided(incident.decision)
    except Exception:
        log.exception("incident %d cannot be described", incident.id)
        bare = as_record(Incident("anomaly", incident.device, None, None, 0, 0))
        kept = "id", "kind", "first_line", "last_line", "alarms", "attack"
        bare["severity"] = "high"
        with suppress(Exception):
            bare["severity"] = incident.severity
        return (
            bare
            | {name: getattr(incident, name) for name in kept}
            | {"open": incident.is_open, "summary": UNDESCRIBED}
            | _decided(incident.decision)
        )


def _decided(decision: Decision | None) -> Json:
    if not decision:
        return {"accepted": False, "decision": None}
    time = decision.time and datetime.fromtimestamp(decision.time, UTC).strftime("%FT%TZ")
    record = {"action": decision.action, "by": decision.by or None, "time": time}
    return {"accepted": decision.action == ACCEPT, "decision": record}


def new_event(number: int, change: str, record: Json) -> Json:
    """An event about the incident of `record`. `event_id` is unique among all gateways."""
    device = printable(record["device"] or "")
    return {
        "event": number,
        "event_id": secrets.token_hex(16),
        "time": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "change": change,
        "text": f"incident {record['id']} {change} ({device}): {record['summary']}",
        **record,
    }
