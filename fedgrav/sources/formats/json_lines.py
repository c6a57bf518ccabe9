"""JSON Lines, Suricata's eve.json among them, cut into cells."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from fedgrav.sources.batch import Unread
from fedgrav.sources.formats import nfdump, suricata
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.json_records import Record, parse_record
from fedgrav.sources.formats.lines import Block
from fedgrav.sources.limits import MAX_COLUMNS, TOO_WIDE
from fedgrav.sources.server_names import Named

_OBJECT = re.compile(r'\s*\{\s*["}]')
_DOCUMENT = re.compile(r"\s*(\[\s*[\[{]|\{\s*\n)")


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
    alerts, names = [], list[Named]()
    for line, raw in enumerate(block.text.split("\n"), block.first_line):
        text = raw.strip(" \t,\ufeff")
        if not text or text.startswith(("//", "```")):
            continue
        try:
            record = parse_record(text)
        except ValueError as error:
            unread.append(Unread(line, str(error)))
            continue
        if not suricata.is_other_event(record):
            records.append(nfdump.with_one_address(record))
            lines.append(line)
            continue
        names += suricata.names_of(record, line)
        if alert := suricata.alert_of(record, line):
            alerts.append(alert)
        else:
            unread.append(Unread(line, "a Suricata event other than a flow", bad=False))
    return Cells(
        to_columns(records), np.array(lines, dtype=np.int64), sorted(unread), alerts, names
    )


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
