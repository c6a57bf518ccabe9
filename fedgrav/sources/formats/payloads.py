"""MQTT payloads to records: JSON objects, SenML packs, line protocol and bare values."""

import math
import re
from functools import lru_cache
from typing import Any

from fedgrav.features.profile import NAMELESS
from fedgrav.sources.formats.json_records import Record, flatten, parse_json
from fedgrav.sources.formats.line_protocol import parse_line_protocol
from fedgrav.sources.formats.senml import parse_senml
from fedgrav.sources.limits import TOO_DEEP

MAX_PAYLOAD = 32_768
TOO_LARGE = f"a payload over the limit of {MAX_PAYLOAD:,} bytes"
UNKNOWN = "a payload that is no JSON object, SenML pack, line protocol, number or word"

# The topics of commands, logs and announcements that devices and bridges put beside readings.
HOUSEKEEPING = re.compile(
    "|".join(
        [
            r"/(set|get|availability)$|(^|/)\$|^homeassistant/.*/config$",
            # Zigbee2MQTT
            r"(^|/)bridge/(state|info|logging|log|devices|groups|event|extensions|definitions"
            r"|converters|health|config|request|response)(/|$)|^zigbee2mqtt.*/(set|get)/",
            # Tasmota
            r"/(LWT|INFO\d)$|(^|/)cmnd/|(^|/)stat/(.*/)?(RESULT|STATUS\d*)$|^tasmota/discovery/",
            # ESPHome and Shelly
            r"/(command|debug|announce|online)$|/command/|(?<!/events)/rpc$|^esphome/(discover|ping)",
            r"/status/(sys|wifi|cloud|mqtt|ws|ble|eth)$|^shellies/[^/]+/info$",
            # ChirpStack, The Things Stack and rtl_433
            r"/device/[^/]+/event/(?!up$)|/gateway/\w{16}/|/devices/[^/]+/(join$|down/)",
            r"^rtl_433/[^/]+/states$",
        ]
    )
)

_BARE = re.compile(r"[^\W\d_][\w/-]{0,31}|[-+\u2212]?[.,]?\d[\w .,:+°%/-]{0,39}")


def is_announcement(topic: str, payload: bytes) -> bool:
    """Whether a message is a command, a log or news of a device's presence."""
    return (len(payload) < 8 and payload.lower() in (b"online", b"offline")) or _is_reserved(topic)


def parse_payload(
    payload: bytes, now: float, units: dict[str, str] | None = None
) -> list[tuple[float, Record]]:
    """Each record with its time, or NaN if that is left to its keys. Raises ValueError.

    `units` is for SenML: see `parse_senml`.
    """
    if len(payload) > MAX_PAYLOAD:
        raise ValueError(TOO_LARGE)
    try:
        value = parse_json(payload, UNKNOWN)
    except ValueError as error:
        if str(error) == TOO_DEEP:
            raise
        return [(math.nan, record) for record in _parse_text(payload)]
    if isinstance(value, dict):
        if "metrics" in value and len(value) == 1 and _are_objects(value["metrics"]):
            return [(math.nan, flatten(metric)) for metric in value["metrics"]]  # Telegraf's batch
        return [(math.nan, flatten(value))]
    if _are_objects(value):
        return parse_senml(value, now, {} if units is None else units)
    if isinstance(value, list):
        raise ValueError(UNKNOWN)
    return [(math.nan, {} if value is None else {NAMELESS: value})]


@lru_cache(maxsize=1024)
def _is_reserved(topic: str) -> bool:
    return bool(HOUSEKEEPING.search(topic))


def _parse_text(payload: bytes) -> list[Record]:
    try:
        text = payload.decode().strip(" \t\r\n\0")
        bare: Record = {NAMELESS: text}
        records = [bare] if _BARE.fullmatch(text) else parse_line_protocol(text)
    except ValueError:
        records = []
    if not records:
        raise ValueError(UNKNOWN)
    return records


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)
