"""Writes the tables that people and outputs read: readings, devices, incidents and events."""

import math
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial

from pydantic_core import to_json

from fedgrav.gateway.health import log
from fedgrav.gateway.state import Brain, Result
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.view import Json
from fedgrav.pipeline import Incident
from fedgrav.pipeline.wording import as_record
from fedgrav.sources.readings import Reading
from fedgrav.text import printable

KEPT_EVENTS = 50_000  # the most that wait for an output
FLOW_LOG = "flow log"  # its name among the devices
UNDESCRIBED = "it cannot be described because of an error in fedgrav; see the log"

_json = partial(to_json, inf_nan_mode="null")


class Records:
    """Everything goes into the store's next commit. `sent` is the last event each output sent."""

    def __init__(self, store: Database, brain: Brain, outputs: Sequence[str]) -> None:
        self._store, self._brain = store, brain
        self.n_events = store.last("events")
        earlier = store.notes.get("sent", {})
        self.sent = store.notes["sent"] = {
            name: earlier.get(name, self.n_events) for name in outputs
        }
        self._devices = {name for (name,) in store.ask("SELECT name FROM devices")}
        self._latest: dict[str, tuple[float, float]] = {}
        self._open: dict[int, bytes] = {}
        self._dropped = store.notes.get("dropped_events", 0)
        self._news: list[str] = []

    def readings(
        self, numbered: Iterable[tuple[int, Reading]], result: Result, now: float, are_flows: bool
    ) -> None:
        rows = []
        for line, (device, time, numbers, text) in numbered:
            record, score = _json(numbers | text if text else numbers), result.scores[line]
            rows.append((line, device, now if math.isnan(time) else time, score, record))
            self._latest[FLOW_LOG if are_flows else device] = now, score
        self._store.put("readings", rows)

    def incidents(self, result: Result, is_accepted: bool) -> None:
        for change, incident in result.events:
            self.add_event(change, self._put(incident))
        if result.incident:
            self._put(result.incident, is_accepted)
        self._store.notes["incidents"] = self._brain.pipeline.log.count

    def add_event(self, change: str, record: Json) -> None:
        self.n_events += 1
        event = new_event(self.n_events, change, record)
        self._store.put("events", [(self.n_events, _json(event))])
        self._news.append(event["text"])

    def announce(self) -> bool:
        """Log the events that have just become durable, and say whether there were any."""
        news, self._news = self._news, []
        for text in news:
            log.warning("%s", text)
        return bool(news)

    def refresh(self) -> set[str]:
        """Bring devices and open incidents up to date. Gives the devices that are forgotten."""
        for incident in self._brain.pipeline.log.open.values():
            self._put(incident)
        self._bound_events()
        devices = dict(self._brain.pipeline.devices)
        if flow_log := self._brain.pipeline.flow_log:
            devices[FLOW_LOG] = flow_log
        rows = [
            (name, device.n_rows, device.rows_needed, *latest)
            for name, latest in self._latest.items()
            if (device := devices.get(name))
        ]
        self._store.put("devices", rows)
        forgotten = (self._devices | self._latest.keys()) - devices.keys()
        for table, key in ("devices", "name"), ("roles", "device"):
            self._store.drop(table, f"{key} = ?", *([name] for name in forgotten))
        self._devices, self._latest = set(devices), {}
        return forgotten

    def _put(self, incident: Incident, is_accepted: bool = False) -> Json:
        record = describe(incident) | {"accepted": is_accepted}
        encoded = _json(record)
        if self._open.pop(incident.id, None) != encoded:
            self._store.put("incidents", [(incident.id, incident.is_open, encoded)])
        if incident.is_open:
            self._open[incident.id] = encoded
        return record

    def _bound_events(self) -> None:
        too_old, sent = self.n_events - KEPT_EVENTS, min(self.sent.values(), default=self.n_events)
        if (n_lost := too_old - max(sent, self._dropped)) > 0:
            self._store.notes["counts"]["undelivered"] += n_lost
            self._store.notes["dropped_events"] = self._dropped = too_old
        # The last one stays, to number the next.
        self._store.drop("events", "n <= ?", [max(too_old, min(sent, self.n_events - 1))])


def describe(incident: Incident) -> Json:
    """The incident's record. If its reasons cannot be put into words, it goes without them."""
    try:
        return as_record(incident) | {"accepted": False}
    except Exception:
        _log_failure(incident.id)
        bare = Incident("anomaly", incident.device, None, None, 0, 0)
        kept = "id", "kind", "severity", "first_line", "last_line", "alarms", "attack"
        return (
            as_record(bare)
            | {name: getattr(incident, name) for name in kept}
            | {"open": incident.is_open, "summary": UNDESCRIBED, "accepted": False}
        )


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


@lru_cache(maxsize=4096)  # once for each, since an open incident is described every second
def _log_failure(number: int) -> None:
    log.exception("incident %d cannot be described", number)
