"""InfluxDB's line protocol, which Telegraf publishes by default."""

import re

from fedgrav.sources.formats.json_records import Record

_NAME = r"(?:\\.|[^ ,=\\])++"
_VALUE = r'"(?:\\.|[^"\\])*+"|[-+.\w]++'
_LINE = re.compile(
    rf"({_NAME})((?:,{_NAME}={_NAME})*+) ({_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)"
    r"(?: (\d{1,20}))?"
)
_TAG, _FIELD = re.compile(rf"({_NAME})=({_NAME})"), re.compile(rf"({_NAME})=({_VALUE})")
_FLAGS = {"t": True, "true": True, "f": False, "false": False}


def parse_line_protocol(text: str) -> list[Record]:
    """A record for each line, with the keys of Telegraf's JSON. Raises ValueError."""
    return [_record(line.strip()) for line in text.split("\n") if line.strip() and line[0] != "#"]


def _record(line: str) -> Record:
    if not (found := _LINE.fullmatch(line)):
        raise ValueError("not line protocol")
    name, tags, fields, time = found.groups()
    record: Record = {"name": _plain(name)}
    record |= {f"tags.{_plain(key)}": _plain(value) for key, value in _TAG.findall(tags)}
    record |= {f"fields.{_plain(key)}": _value(value) for key, value in _FIELD.findall(fields)}
    return record | {"timestamp": int(time)} if time else record


def _value(text: str) -> str | float:
    if text.startswith('"'):
        return _plain(text[1:-1])
    return _FLAGS[text.lower()] if text.lower() in _FLAGS else float(text.rstrip("iu"))


def _plain(text: str) -> str:
    return re.sub(r'\\([ ,="\\])', r"\1", text)
