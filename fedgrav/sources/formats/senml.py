"""SenML packs in JSON (RFC 8428), as records."""

import math
from typing import Any

from fedgrav.features.profile import NAMELESS
from fedgrav.sources.formats.json_records import Record

BAD_SENML = "a malformed SenML pack"

_EPOCH = 2**28  # smaller times count from now
_TEXT, _NUMBER = (str,), (int, float)
_TYPES = {
    **dict.fromkeys(["bn", "bu", "n", "u", "vs"], _TEXT),
    **dict.fromkeys(["bt", "bv", "bs", "t", "v", "s"], _NUMBER),
    "vb": (bool,),
}


def parse_senml(pack: list[Any], now: float, units: dict[str, str]) -> list[tuple[float, Record]]:
    """A record for each time and base name, which it holds as `bn`. Raises ValueError.

    A value with no name is called by its unit. `units` remembers the first unit of each name, and
    that name in any other is a reading of its own, such as `power (VA)`.
    """
    bases: dict[str, Any] = {"bn": "", "bu": "", "bt": 0.0, "bv": 0.0, "bs": 0.0}
    records: dict[tuple[float, str], Record] = {}
    for item in map(_checked, pack):
        bases |= {label: item[label] for label in bases if label in item}
        time = bases["bt"] + item.get("t", 0.0)
        if not math.isfinite(time):
            raise ValueError(BAD_SENML)
        name, unit = item.get("n", ""), item.get("u", bases["bu"])
        if name and unit and units.setdefault(name, unit) != unit:
            name = f"{name} ({unit})"
        if values := _values(item, bases, name or unit or NAMELESS):
            moment = time + now * (time < _EPOCH), bases["bn"]
            records.setdefault(moment, {"bn": bases["bn"]} if bases["bn"] else {}).update(values)
    if not records:
        raise ValueError(BAD_SENML)
    return [(moment[0], records[moment]) for moment in sorted(records, key=lambda pair: pair[0])]


def _checked(item: Any) -> dict[str, Any]:
    """The item's known labels, with numbers as floats and without nulls."""
    # The RFC has a label that ends in "_" mean: understand this, or refuse the pack.
    if not isinstance(item, dict) or any(label.endswith("_") for label in item):
        raise ValueError(BAD_SENML)
    known = {label: value for label, value in item.items() if label in _TYPES and value is not None}
    for label, value in known.items():
        if type(value) not in _TYPES[label] or (type(value) is int and abs(value) > 1e300):
            raise ValueError(BAD_SENML)
    return {label: float(value) if type(value) is int else value for label, value in known.items()}


def _values(item: dict[str, Any], bases: dict[str, Any], name: str) -> Record:
    """The item's value, and its sum, which takes the name if it stands alone."""
    value = bases["bv"] + item["v"] if "v" in item else item.get("vb", item.get("vs"))
    values: Record = {} if value is None else {name: value}
    if "s" in item:
        values[f"{name}.sum" if values else name] = bases["bs"] + item["s"]
    return values
