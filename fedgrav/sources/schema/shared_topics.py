"""Tells apart the sensors whose records come under one topic."""

from dataclasses import dataclass, field

from fedgrav.sources.formats.json_records import Record
from fedgrav.sources.schema import kinds, names
from fedgrav.sources.schema.column import Column
from fedgrav.sources.schema.record_keys import as_text

YOUNG = 64  # records of a topic, within which a key with a vague name must show what it is
_RENAMED = 8  # records up to which a topic's first sensor starts afresh under a name of its own

# These name a product, a badge or the receiver at least as often as the sensor.
_VAGUE = "serial.*|tag_.*"
_RECEIVER = "(gateway|gw).*"


@dataclass(frozen=True)
class Split:
    """A topic's sensors are named by `key`. One that was long alone there is its `owner`."""

    key: str
    owner: str | None = None


@dataclass(slots=True)
class Candidates:
    """The keys of a topic that may yet prove to name its sensors, with their distinct values.

    One named like `device_id` does so with its second value. One named like `id` or `room` does
    once an earlier value comes back, since it might as well number the messages.
    """

    sure: dict[str, str] = field(default_factory=dict)
    vague: dict[str, list[str]] = field(default_factory=dict)
    n_records: int = 0

    def admit(self, record: Record, known: dict[str, kinds.Kind]) -> None:
        """Take up those keys of a topic's first record that could name a sensor."""
        has_value = any(names.is_named(name, "value|val|v|reading") for name in record)
        for name, value in record.items():
            if known.get(name) not in (kinds.IDENTIFIER, kinds.TEXT, kinds.ADDRESS):
                continue
            column = Column(name, [as_text(value)])
            rank = 0 if column.is_named(_RECEIVER) else kinds.device_rank(column)
            is_metric = has_value and column.is_named(f"{names.SURE_METRIC}|{names.LIKELY_METRIC}")
            if rank >= 3 and not column.is_named(_VAGUE):
                self.sure.setdefault(name, as_text(value))
            elif rank or is_metric or name.lower() in ("id", "name"):
                self.vague[name] = []

    def split(self, record: Record) -> Split | None:
        """How the topic is shared, if this record shows that it is."""
        self.n_records += 1
        for name, first in self.sure.items():
            if name in record and as_text(record[name]) != first:
                return Split(name, first if self.n_records > _RENAMED else None)
        if self.n_records > YOUNG:
            self.vague.clear()
        for name, seen in self.vague.items():
            value = as_text(record.get(name, ""))
            if value in seen[:-1]:
                return Split(name)
            if value and value not in seen:
                seen.append(value)
        return None
