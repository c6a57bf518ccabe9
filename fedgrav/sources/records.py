"""Records that arrive one at a time, over MQTT or gRPC, gathered into batches."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, field

from fedgrav.features.profile import NAMELESS
from fedgrav.sources.batch import Batch
from fedgrav.sources.formats.json_records import Record
from fedgrav.sources.formats.payloads import is_announcement, parse_payload
from fedgrav.sources.limits import MAX_KEYS
from fedgrav.sources.rows import Row, to_batches
from fedgrav.sources.schema import kinds
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.overrides import NO_COLUMN, Overrides
from fedgrav.sources.schema.record_keys import (
    TOO_MANY_KEYS,
    RecordKeys,
    as_text,
    check_name,
    find_key,
    shared,
)
from fedgrav.sources.schema.shared_topics import YOUNG, Candidates, Split
from fedgrav.sources.schema.zones import WallClock

ANNOUNCEMENT = "a command or an announcement"
NO_READING = "a record with no reading in it"

_VERSION_1_KINDS: dict[str, kinds.Kind] = {"number": shared(NumberFormat()), "text": kinds.TEXT}


class Skipped(ValueError):
    """The message is sound, but is no reading."""


@dataclass(slots=True)
class _Device:
    """`splits` are those of the topics that lead to its name, and `units` SenML's on its topic."""

    keys: RecordKeys = field(default_factory=RecordKeys)
    candidates: Candidates = field(default_factory=Candidates)
    splits: dict[str, Split] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


class RecordReader:
    """Recognises the keys of each device, and gives the readings of its records as batches.

    A device is named by its topic, or as "TOPIC/ID" where sensors share one. Rows are numbered on
    from `line`. While `has_room(name)` is false, a new device's rows have no values, so that a
    flood of names costs little. Every ValueError has one of a fixed set of causes.
    """

    def __init__(
        self,
        overrides: Overrides | None = None,
        line: int = 0,
        has_room: Callable[[str], bool] = lambda _: True,
    ) -> None:
        self.line, self.n_bad_values = line, 0
        self._overrides, self._has_room = overrides or Overrides(), has_room
        self._time_key, self._order = self._overrides.time_and_order()
        self._may_split = (self._overrides.device or "").casefold() != NO_COLUMN
        self._wall_clock = WallClock(self._overrides.zone())
        self._devices: dict[str, _Device] = {}
        self._splits: dict[str, Split] = {}
        self._units: dict[str, dict[str, str]] = {}
        self._changed: set[str] = set()
        self._left_out: dict[str, str] = {}
        self._rows: list[Row] = []

    def add_message(self, topic: str, payload: bytes, now: float) -> None:
        """Add the records of an MQTT message. Raises Skipped or ValueError, and then adds none."""
        if topic not in self._devices and is_announcement(topic, payload):
            raise Skipped(ANNOUNCEMENT)
        units = dict(self._units.get(topic, ())) if payload.lstrip()[:1] == b"[" else None
        n_rows, line = len(self._rows), self.line
        try:
            for time, record in parse_payload(payload, now, units):
                if topic not in self._devices and self._sets_a_reading(topic):
                    raise Skipped(ANNOUNCEMENT)
                self._add(topic, record, time)
        except ValueError:
            del self._rows[n_rows:]
            self.line = line
            raise
        if self.line == line:
            raise Skipped(NO_READING)
        if units and len(units) <= MAX_KEYS and units != self._units.get(topic):
            for name in {row.device for row in self._rows[n_rows:]} & self._devices.keys():
                self._devices[name].units = self._units[topic] = units
                self._changed.add(name)

    def add(self, device: str, record: Record, time: float = math.nan) -> int:
        """Add one record, and give its line. Its keys date it, unless `time` does."""
        if not self._add(device, record, time):
            raise ValueError(NO_READING)
        return self.line

    def take(self) -> list[Batch]:
        """The rows added since the last call, in as few batches as will do."""
        rows, self._rows = self._rows, []
        return list(to_batches(rows))

    def left_out(self) -> dict[str, str]:
        """The first keys that were taken for no reading, each with the reason."""
        return dict(self._left_out)

    def changed(self) -> dict[str, str]:
        """What to store of each device that has changed since the last call, as JSON."""
        names, self._changed = self._changed & self._devices.keys(), set()
        return {name: self._dump(name, self._devices[name]) for name in names}

    def restore(self, name: str, stored: str) -> None:
        """Take up a device as `changed` gave it, in this or an earlier version."""
        document, device = json.loads(stored), _Device()
        device.candidates.n_records = YOUNG
        if document.get("version") != 2:
            # Version 1 stored what the user ignored, and took housekeeping for readings.
            roles = {key: _VERSION_1_KINDS.get(role) for key, role in document.items()}
            device.keys.earlier = {key: kind for key, kind in roles.items() if kind}
        else:
            for key, kind in document["kinds"].items():
                if not self._is_overruled(key):
                    kind = kind if isinstance(kind, str) else NumberFormat(*kind)
                    device.keys.kinds[key] = shared(kind)
            device.keys.time_key, device.candidates.sure = document["time"], document["names"]
            device.keys.order = document.get("order")
            device.splits = {topic: Split(*split) for topic, split in document["splits"].items()}
            if units := document["units"]:
                device.units = self._units[next(iter(device.splits), name)] = units
            self._splits |= device.splits
            self._note_left_out(name, device)
        self._devices[name] = device

    def forget(self, devices: Iterable[str]) -> None:
        """Let go of these devices, and of what only they needed of their topics."""
        if known := self._devices.keys() & devices:
            self._devices = {name: one for name, one in self._devices.items() if name not in known}
            topics = {topic for device in self._devices.values() for topic in device.splits}
            self._splits = {topic: self._splits[topic] for topic in topics & self._splits.keys()}
            topics |= self._devices.keys()
            self._units = {topic: self._units[topic] for topic in topics & self._units.keys()}

    def _add(self, topic: str, record: Record, time: float) -> bool:
        """Whether the record had a reading."""
        name, naming, splits = self._name(topic, record)
        if naming:
            record = {key: value for key, value in record.items() if key not in naming}
        if not (device := self._devices.get(name)):
            check_name(name)
            if not self._has_room(name):
                self.line += 1
                self._rows.append(Row(self.line, name, time, math.nan, {}, {}))
                return True
            device = _Device(splits=splits)
        keys = device.keys
        if not keys.kinds.keys() >= record.keys():
            self._admit(name, device, record)
        if (
            self._may_split
            and name not in self._splits
            and (split := device.candidates.split(record))
        ):
            self._split(name, split)
            return self._add(topic, record | naming, time)
        numbers, text, n_bad = keys.values(record)
        if keys.is_changed:
            self._note_left_out(name, device)
        if not (numbers or text):
            return False
        time, offset = self._time(name, keys, record) if math.isnan(time) else (time, math.nan)
        if keys.is_changed:
            self._devices[name], keys.is_changed = device, False
            self._changed.add(name)
        self.n_bad_values += n_bad
        self.line += 1
        self._rows.append(Row(self.line, name, time, offset, numbers, text))
        return True

    def _name(self, topic: str, record: Record) -> tuple[str, Record, dict[str, Split]]:
        """The record's device, the keys and values that name it, and the splits that were used."""
        name, naming, splits = topic, {}, {}
        if not self._may_split:
            return name, {}, {}
        chosen = find_key(record, self._overrides.device)
        if keys := [chosen] if chosen else kinds.naming_keys(record):
            naming = {key: record[key] for key in keys}
            parts = (as_text(value) for value in naming.values())
            return "/".join([topic, *(p for p in parts if p not in topic.split("/"))]), naming, {}
        while (split := self._splits.get(name)) and split.key in record:
            splits[name], naming[split.key] = split, record[split.key]
            if (value := as_text(record[split.key])) == split.owner:
                break
            name = f"{name}/{value}"
        return name, naming, splits

    def _admit(self, name: str, device: _Device, record: Record) -> None:
        if len(record) > MAX_KEYS:
            raise ValueError(TOO_MANY_KEYS)
        known = device.keys.kinds
        is_first = not known
        device.keys.admit(record, name, self._overrides)
        if is_first:
            device.candidates.admit(record, known)

    def _note_left_out(self, name: str, device: _Device) -> None:
        for key, kind in device.keys.kinds.items():
            is_used = kind == kinds.TEXT or (key == device.keys.time_key and key != NAMELESS)
            if isinstance(kind, str) and not is_used and len(self._left_out) < MAX_KEYS:
                self._left_out[name if key == NAMELESS else key] = kind

    def _split(self, name: str, split: Split) -> None:
        self._splits[name] = split
        device = self._devices[name]
        device.splits[name] = split
        self._changed.add(name)
        if split.owner is None and (first := device.candidates.sure.get(split.key)) is not None:
            # The rows that are still here are all of the sensor that came first.
            own = f"{name}/{first}"
            self._rows = [
                row._replace(device=own) if row.device == name else row for row in self._rows
            ]

    def _time(self, name: str, keys: RecordKeys, record: Record) -> tuple[float, float]:
        """The record's epoch seconds and its offset from UTC, each NaN if it has none."""
        key = keys.time_key
        if self._time_key:
            is_off = self._time_key.casefold() == NO_COLUMN
            key = find_key(record, self._time_key) or (None if is_off else key)
        if key is None or key not in record:
            return math.nan, math.nan
        wall, offset = keys.read_time(record[key], self._order)
        self.n_bad_values += math.isnan(wall)
        if offset is None or math.isnan(wall):
            return wall, math.nan
        offset = self._wall_clock.offset(wall, name) if math.isnan(offset) else offset
        return wall - offset, offset

    def _sets_a_reading(self, topic: str) -> bool:
        """Whether it is DEVICE/set/KEY or DEVICE/get/KEY, for a key that the device reports."""
        match topic.rsplit("/", 2):
            case [name, "set" | "get", key] if name in self._devices:
                return key in self._devices[name].keys.kinds
        return False

    def _is_overruled(self, key: str) -> bool:
        """Whether the user's patterns may bear on a key, which is then decided at each start."""
        overrides = self._overrides
        return overrides.overrules(key) or (
            key == NAMELESS and bool(overrides.ignore or overrides.watch)
        )

    def _dump(self, name: str, device: _Device) -> str:
        own = {
            key: kind if isinstance(kind, str) else astuple(kind)
            for key, kind in device.keys.kinds.items()
            if not self._is_overruled(key)
        }
        splits = {topic: astuple(split) for topic, split in device.splits.items()}
        return json.dumps(
            {"version": 2, "kinds": own, "time": device.keys.time_key, "units": device.units}
            | {"names": device.candidates.sure, "splits": splits, "order": device.keys.order}
        )
