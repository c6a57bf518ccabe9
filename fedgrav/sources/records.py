"""JSON records: one at a time, or as the lines of a file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from fedgrav.sources.batch import Cells, Unread
from fedgrav.sources.limits import MAX_COLUMNS, MAX_NESTING, TOO_DEEP, TOO_WIDE
from fedgrav.sources.lines import Block

Record = dict[str, str | float | bool]

_PLAIN = frozenset({str, int, float, bool})
_OBJECT = re.compile(r'\s*\{\s*["}]')
_DOCUMENT = re.compile(r"\s*(\[\s*[\[{]|\{\s*\n)")


def parse_json(text: str | bytes, cause: str) -> Any:
    """NaN and Infinity are allowed, since devices send them. Raises ValueError with the `cause`."""
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        raise ValueError(TOO_DEEP if "recursion" in str(error) else cause) from None


def parse_record(text: str | bytes) -> Record:
    """One JSON object, flattened. Raises ValueError if it is none, or is past a limit."""
    value = parse_json(text, "not valid JSON")
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return flatten(value)


def flatten(nested: dict[str, Any]) -> Record:
    """The values under dotted names, such as `env.temp` and `accel.0`, without the nulls.

    A list of strings is a set of tags, and becomes one text.
    """
    if len(nested) <= MAX_COLUMNS and _PLAIN.issuperset(map(type, nested.values())):
        return nested
    record: Record = {}
    _flatten_into(record, nested.items(), "", 1)
    return record


def _flatten_into(
    record: Record, items: Iterable[tuple[Any, Any]], prefix: str, depth: int
) -> None:
    if depth > MAX_NESTING:
        raise ValueError(TOO_DEEP)
    for key, value in items:
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            _flatten_into(record, value.items(), name + ".", depth + 1)
        elif not isinstance(value, list):
            if value is not None:
                record[name] = value
        elif not all(isinstance(item, str) and not item[-1:].isdigit() for item in value):
            _flatten_into(record, enumerate(value), name + ".", depth + 1)
        elif value:
            record[name] = ",".join(sorted(value))
    if len(record) > MAX_COLUMNS:
        raise ValueError(TOO_WIDE)


def is_json_lines(text: str) -> bool:
    """Whether a file that starts so holds JSON Lines. One JSON document is refused."""
    if _DOCUMENT.match(text):
        raise ValueError(
            "this is one JSON document, not one object on each line; convert it with `jq -c '.[]'`"
        )
    return any(_OBJECT.match(line) for line in text.split("\n", 20)[:20])


def parse_lines(block: Block) -> Cells:
    """The records of a block of JSON Lines."""
    records, lines, unread = [], [], list(block.unread)
    for line, raw in enumerate(block.text.split("\n"), block.first_line):
        text = raw.strip(" \t,\ufeff")
        if not text or text.startswith(("//", "```")):
            continue
        try:
            record = parse_record(text)
        except ValueError as error:
            unread.append(Unread(line, str(error)))
            continue
        if is_other_suricata_event(record):
            unread.append(Unread(line, "a Suricata event other than a flow", bad=False))
        else:
            records.append(record)
            lines.append(line)
    return Cells(to_columns(records), np.array(lines, dtype=np.int64), sorted(unread))


def is_other_suricata_event(record: Record) -> bool:
    """Whether this is an alert, a protocol event or statistics, which eve.json mixes with flows."""
    if record.get("event_type", "flow") == "flow":
        return False
    return "flow_id" in record or "stats.uptime" in record or record.keys() >= {"src_ip", "proto"}


def to_columns(records: list[Record]) -> dict[str, pa.Array]:
    """A column for each key that any of the records has."""
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(records))
    for row, record in enumerate(records):
        for name, value in record.items():
            columns[name][row] = value
        if len(columns) > MAX_COLUMNS:
            raise ValueError(f"its keys make {TOO_WIDE}")
    return {name: _array(values) for name, values in columns.items()}


def _array(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values])
