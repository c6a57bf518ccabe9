"""One JSON record, as flat keys and values."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json

from fedgrav.sources.limits import MAX_COLUMNS, MAX_NESTING, TOO_DEEP, TOO_WIDE

Record = dict[str, str | float | bool]

_PLAIN = frozenset({str, int, float, bool})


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
