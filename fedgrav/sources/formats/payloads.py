"""MQTT payloads to records: JSON objects, SenML packs (RFC 8428) and bare numbers."""

import math
import re
from typing import Any

from fedgrav.features.profile import NAMELESS
from fedgrav.sources.formats.json_records import Record, flatten, parse_json

MAX_PAYLOAD = 32_768
TOO_LARGE = f"a payload over the limit of {MAX_PAYLOAD:,} bytes"
UNKNOWN = "a payload that is no JSON object, SenML pack or number"
BAD_SENML = "a malformed SenML pack"

# Commands and announcements that Zigbee2MQTT, Tasmota and Home Assistant put beside readings.
HOUSEKEEPING = re.compile(
    r"(^|/)bridge/(state|info|logging|log|devices|groups|event|extensions|definitions|converters"
    r"|health|config|request|response)(/|$)|/(set|get)(/[^/]+)?$|/(availability|LWT|INFO\d)$"
    r"|(^|/)cmnd/|^tasmota/discovery/|^homeassistant/.*/config$"
)

_SENML_EPOCH = 2**28  # smaller times count from now
_SENML_BASES = "bn", "bt", "bv", "bs"


def parse_payload(payload: bytes, now: float) -> list[tuple[float, Record]]:
    """Each record with its time, or NaN if that is left to its keys. Raises ValueError."""
    if len(payload) > MAX_PAYLOAD:
        raise ValueError(TOO_LARGE)
    value = parse_json(payload, UNKNOWN)
    if isinstance(value, dict):
        return [(math.nan, flatten(value))]
    if isinstance(value, int | float):
        return [(math.nan, {NAMELESS: value})]
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        raise ValueError(UNKNOWN)
    try:
        return _parse_senml(value, now)
    except (TypeError, AttributeError, OverflowError):
        raise ValueError(BAD_SENML) from None


def _parse_senml(pack: list[dict[str, Any]], now: float) -> list[tuple[float, Record]]:
    """The measurements of one moment make one record."""
    base: dict[str, Any] = {"bn": "", "bt": 0.0, "bv": 0.0, "bs": 0.0}
    found = []
    for item in pack:
        # The RFC has a label that ends in "_" mean: understand this, or refuse the pack.
        if any(label.endswith("_") for label in item):
            raise ValueError(BAD_SENML)
        base |= {label: item[label] for label in _SENML_BASES if label in item}
        time = base["bt"] + item.get("t", 0.0)
        if (value := _senml_value(item, base)) is not None:
            found.append((time + now * (time < _SENML_EPOCH), base["bn"], item.get("n", ""), value))
    if not found or not all(math.isfinite(time) for time, *_ in found):
        raise ValueError(BAD_SENML)
    # One base name is the device's own, and would keep its like from sharing a model.
    is_one_base = len({prefix for _, prefix, *_ in found}) == 1
    moments: dict[float, Record] = {}
    for time, prefix, name, value in found:
        key = ("" if is_one_base else prefix) + name
        moments.setdefault(time, {})[key or NAMELESS] = value
    return sorted(moments.items())


def _senml_value(item: dict[str, Any], base: dict[str, Any]) -> Any:
    for label in "v", "s":
        if label in item:
            return 0.0 + base["b" + label] + item[label]
    value = item.get("vb", item.get("vs"))
    if not isinstance(value, bool | str | None):
        raise ValueError(BAD_SENML)
    return value
