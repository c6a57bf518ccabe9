"""Turns what arrives into numbered batches, and counts whatever does not become a reading."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fedgrav.gateway.config import Config
from fedgrav.gateway.health import log
from fedgrav.gateway.inputs.inbox import (
    Acknowledger,
    Connected,
    Item,
    Published,
    Request,
    Rows,
    Submitted,
)
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.receipts import Receipts
from fedgrav.gateway.store.set_aside import SetAside
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.pipeline import FAILED
from fedgrav.sources.batch import Batch
from fedgrav.sources.records import RecordReader, Skipped
from fedgrav.sources.schema.kinds import TIME
from fedgrav.text import listed

BAD_LINE = "a line that cannot be read"


@dataclass
class Group:
    """What one commit makes durable, and who waits for it.

    Each of the `callers` has the line of each of its records, or the cause of its refusal.
    """

    batches: list[Batch] = field(default_factory=list)
    packets: dict[Acknowledger, list[int]] = field(default_factory=lambda: defaultdict(list))
    callers: list[tuple[Future[Any], list[int | str]]] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    answers: list[tuple[Future[Any], Any]] = field(default_factory=list)

    def release(self) -> None:
        """Tell all who wait that it is durable."""
        for connection, packet_ids in self.packets.items():
            if packet_ids:
                connection.acknowledge(packet_ids)
        for future, value in self.answers:
            future.set_result(value)


class Intake:
    """Its state is stored in the same commit as the readings that it has let through."""

    def __init__(
        self,
        config: Config,
        database: Database,
        pipeline: Pipeline,
        set_aside: SetAside,
        is_full: Callable[[], bool],
    ) -> None:
        self._database, self._pipeline, self._set_aside = database, pipeline, set_aside
        self._own_topic = config.mqtt.incidents_topic if config.mqtt else None
        self._counts, self._skipped = database.counter("counts"), database.counter("skipped")
        self._receipts, self._is_full = Receipts(database), is_full
        self._reader = RecordReader(
            config.overrides,
            database.notes.get("lines", pipeline.n_rows),
            has_room=self._has_room,
        )
        for device, roles in database.ask("SELECT * FROM roles"):
            if device in pipeline.devices:
                self._reader.restore(device, roles)
        self._left_out: dict[str, str] = {}  # columns of followed files

    @property
    def line(self) -> int:
        """The number of the last reading. They count on through all inputs, and across restarts."""
        return self._reader.line

    def add(self, item: Item, group: Group, now: float) -> None:
        match item:
            case Published():
                self._add_messages(item, group, now)
            case Submitted():
                lines = [self._add_record(*record) for record in item.records]
                group.callers.append((item.answer, lines))
            case Rows():
                self._add_rows(item, group)
            case Connected():
                self._connected(item.has_session)
            case Request():
                group.requests.append(item)

    def complete(self, group: Group) -> None:
        """Add the batches of the messages and records that have come."""
        try:
            group.batches += self._reader.take()
        except MemoryError:
            raise
        except Exception:
            log.exception("readings could not be put into batches")
            n_lost = self.line - self._database.notes.get("lines", 0) - sum(map(len, group.batches))
            self._set_aside.refuse(FAILED, "a group of readings", "", n_lost)

    def flush(self) -> None:
        """Hand what has changed to the database, once the pipeline has seen the readings."""
        self._receipts.flush()
        changed, known = self._reader.changed(), self._pipeline.devices
        self._reader.forget(changed.keys() - known.keys())
        self._database.put("roles", [pair for pair in changed.items() if pair[0] in known])
        self._database.notes["lines"] = self.line
        self._counts += Counter(bad_values=self._reader.n_bad_values)
        self._reader.n_bad_values = 0

    def forget(self, devices: set[str]) -> None:
        self._reader.forget(devices)
        self._database.drop("roles", "device = ?", *([name] for name in devices))

    def notices(self) -> list[str]:
        """The keys and columns that are taken for no reading, by the reason."""
        names = defaultdict(list)
        for name, reason in (self._left_out | self._reader.left_out()).items():
            if reason != TIME:  # it dates the readings
                names[reason].append(name)
        return [f"not watched ({reason}): {listed(own, 24)}" for reason, own in names.items()]

    def _has_room(self, name: str) -> bool:
        """The pipeline may know a device whose keys were lost with the database."""
        devices, most = self._pipeline.devices, self._pipeline.settings.max_devices
        return name in devices or (len(devices) < most and not self._is_full())

    def _add_messages(self, item: Published, group: Group, now: float) -> None:
        packet_ids = group.packets[item.connection]
        for topic, payload, packet_id, is_repeat, is_retained in item.messages:
            if not packet_id:
                self._counts["qos0"] += 1
            else:
                packet_ids.append(packet_id)
                if not self._receipts.is_new(topic, payload, packet_id, is_repeat):
                    self._counts["redelivered"] += 1
                    continue
            try:
                if is_retained or not payload:
                    raise Skipped("a retained or empty message")
                if topic == self._own_topic:
                    raise Skipped("a gateway's own output")
                self._reader.add_message(topic, payload, now)
            except Skipped as cause:
                self._skipped[str(cause)] += 1
            except Exception as error:
                self._set_aside.refuse(_cause(error), topic, payload)

    def _add_record(self, device: str, time: float, record: dict[str, Any]) -> int | str:
        try:
            return self._reader.add(device, record, time)
        except Exception as error:
            self._set_aside.refuse(cause := _cause(error), device, json.dumps(record))
            return cause

    def _add_rows(self, rows: Rows, group: Group) -> None:
        if (batch := rows.batch) is not None and (len(batch) or batch.alerts):
            places = self.line + np.searchsorted(batch.lines, [one.line for one in batch.alerts])
            alerts = [
                one._replace(line=n) for one, n in zip(batch.alerts, places.tolist(), strict=True)
            ]
            lines = self.line + 1 + np.arange(len(batch))
            group.batches.append(replace(batch, lines=lines, alerts=alerts))
            self._reader.line += len(batch)
        if rows.bookmark:
            self._database.put("bookmarks", [(rows.origin, rows.bookmark)])
        if rows.bad_lines:
            unread = () if batch is None else batch.unread
            causes = "; ".join(f"line {row.line}: {row.cause}" for row in unread if row.bad)
            self._set_aside.refuse(BAD_LINE, rows.origin, causes, rows.bad_lines)
        if rows.other_lines:
            self._skipped["a line that is no reading"] += rows.other_lines
        if rows.is_gap:
            self._counts["file_gaps"] += 1
            log.warning(
                "%s was replaced with no copy left; lines may have gone unread", rows.origin
            )
        self._left_out |= rows.left_out or {}
        group.answers.append((rows.stored, None))

    def _connected(self, has_session: bool) -> None:
        if not has_session:
            if self._database.notes.get("has_session"):
                self._counts["lost_sessions"] += 1
                log.warning("the broker has lost the session, and any readings that waited in it")
            self._receipts.clear()
        self._database.notes["has_session"] = True


def _cause(error: Exception) -> str:
    """The reader raises plain ValueErrors, of a few causes. Anything else is a bug."""
    if isinstance(error, MemoryError):  # no fault of the reading's, so it must come again
        raise error
    if type(error) in (ValueError, Skipped):
        return str(error)
    log.exception("a reading could not be read")
    return FAILED
