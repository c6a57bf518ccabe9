"""Turns what arrives into readings, each once, and counts whatever does not become one."""

import json
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from fedgrav.gateway.config import Config
from fedgrav.gateway.health import log
from fedgrav.gateway.inputs.bulk_client import Message
from fedgrav.gateway.inputs.inbox import Connected, Lines
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.set_aside import SetAside
from fedgrav.pipeline import Pipeline
from fedgrav.sources.formats.json_records import Record
from fedgrav.sources.formats.payloads import HOUSEKEEPING, parse_payload
from fedgrav.sources.readings import Reading
from fedgrav.sources.schema import keys
from fedgrav.text import printable

# More than can be unacknowledged at once, and fewer than it takes packet ids to wrap.
RECEIPTS = 20_000
# Stands for the values of a device that the pipeline has no room for, so that a flood is cheap.
UNREAD: dict[str, float] = {}


class Intake:
    """Its state is stored in the same commit as the readings that it has let through."""

    def __init__(self, config: Config, store: Database, pipeline: Pipeline) -> None:
        self.set_aside = SetAside(store)
        self._store, self._ignore, self._pipeline = store, config.ignore, pipeline
        self._own_topic = config.mqtt.incidents_topic if config.mqtt else None
        self.counts, self.refused, self._skipped = (
            self._counter(name) for name in ("counts", "refused", "skipped")
        )
        self._receipts = array("q")
        for (receipts,) in store.ask("SELECT receipts FROM receipts"):
            self._receipts.frombytes(receipts)
        self._n_receipts, self._n_stored = store.last("receipts"), len(self._receipts)
        self._roles: dict[str, dict[str, str]] = {
            device: {
                name: keys.IGNORED if name in config.ignore else role
                for name, role in json.loads(roles).items()
            }
            for device, roles in store.ask("SELECT * FROM roles")
            if device in pipeline.devices
        }
        self._changed: set[str] = set()
        self._told: set[str] = set()

    def messages(self, messages: list[Message], now: float) -> list[Reading]:
        readings: list[Reading] = []
        for message in messages:
            topic = message.topic
            if not message.packet_id:
                self.counts["qos0"] += 1
            elif not self._is_first_delivery(message):
                self.counts["redelivered"] += 1
                continue
            if cause := self._why_skip(message):
                self._skipped[cause] += 1
                continue
            n_earlier = len(readings)
            try:
                for time, record in parse_payload(message.payload, now):
                    readings.append(self.record(topic, time, record))
            except ValueError as error:
                del readings[n_earlier:]
                self.refuse(str(error), topic)
                self.set_aside.add(str(error), topic, message.payload)
        return readings

    def record(self, device: str, time: float, record: Record) -> Reading:
        """Raises ValueError, with one of a fixed set of causes."""
        if (roles := self._roles.get(device)) is None:
            keys.check_name(device)
            if len(self._pipeline.devices) >= self._pipeline.settings.max_devices:
                return Reading(device, time, UNREAD, {})
            roles = {}
        n_known = len(roles)
        try:
            reading, n_bad = keys.to_reading(device, time, record, roles, self._ignore)
        finally:
            if len(roles) > n_known:
                self._roles[device] = roles
                self._changed.add(device)
        if n_bad:
            self.counts["bad_values"] += n_bad
        return reading

    def lines(self, lines: Lines) -> None:
        self._store.put("bookmarks", [(lines.path, lines.bookmark)])
        if lines.bad_lines:
            self.refuse("a line that cannot be read", lines.path, lines.bad_lines)
        if lines.other_lines:
            self._skipped["a line that is no reading"] += lines.other_lines
        if lines.is_gap:
            self.counts["file_gaps"] += 1
            log.warning("%s was replaced with no copy left; lines may have gone unread", lines.path)

    def connected(self, news: Connected) -> None:
        if not news.has_session:
            if self._store.notes.get("has_session"):
                self.counts["lost_sessions"] += 1
                log.warning("the broker has lost the session, and any readings that waited in it")
            self._receipts, self._n_stored = array("q"), 0
            self._store.drop("receipts", "true", [])
        self._store.notes["has_session"] = True

    def refuse(self, cause: str, where: str, count: int = 1) -> None:
        """Each cause is logged once, so that a flood cannot fill the log."""
        self.refused[cause] += count
        if cause not in self._told:
            self._told.add(cause)
            log.warning(
                "refused: %s (%s); `fedgrav status` counts these", cause, printable(where[:200])
            )

    def flush(self) -> None:
        """Hand what has changed to the store, once the pipeline has seen the readings."""
        self.set_aside.flush()
        if new := self._receipts[self._n_stored :]:
            self._n_receipts += len(new)
            self._store.put("receipts", [(self._n_receipts, new.tobytes())])
            self._store.drop("receipts", "n <= ?", [self._n_receipts - RECEIPTS])
            del self._receipts[:-RECEIPTS]
            self._n_stored = len(self._receipts)
        if self._changed:
            self.forget(self._changed - self._pipeline.devices.keys())
            kept = self._changed & self._roles.keys()
            self._store.put("roles", [(name, json.dumps(self._roles[name])) for name in kept])
            self._changed.clear()

    def forget(self, devices: Iterable[str]) -> None:
        for device in devices:
            self._roles.pop(device, None)

    def _is_first_delivery(self, message: Message) -> bool:
        """Equal payloads are not enough: the broker must flag the same packet as a repeat."""
        content = zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
        receipt = message.packet_id << 32 | content
        if message.is_repeat and receipt in np.frombuffer(self._receipts, np.int64):
            return False
        self._receipts.append(receipt)
        return True

    def _why_skip(self, message: Message) -> str | None:
        if message.is_retained or not message.payload:
            return "a retained or empty message"
        if message.topic in self._roles:
            return None
        if message.topic == self._own_topic:
            return "a gateway's own output"
        return "a command or an announcement" if HOUSEKEEPING.search(message.topic) else None

    def _counter(self, name: str) -> Counter[Any]:
        counter = self._store.notes[name] = Counter(self._store.notes.get(name))
        return counter
