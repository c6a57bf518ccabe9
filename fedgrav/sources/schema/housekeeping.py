"""What devices and networks report about themselves, beside what they measure.

Some names say so anywhere, such as `rssi`. Others, such as `dr` or `noise`, do only beside the
keys that mark a firmware or a network, which make the `Context` of a column.
"""

import re
from collections.abc import Iterable

from fedgrav.sources.schema import names
from fedgrav.sources.schema.column import Column

Context = frozenset[str]

RADIO, BATTERY, SYSTEM, ENVELOPE = "radio", "battery", "system", "envelope"

_ANYWHERE = {
    RADIO: (
        r"(.*_)?(rssi|snr|lqi|rsrp|rsrq|sinr|link_?quality|b?ssid|ss_id|signal_(strength|quality)"
        r"|wi_?fi_(signal|channel|strength|quality)(_.*)?)(_d_?bm?)?"
        r"|spreading_?factor|(consumed_)?airtime|f_?(cnt|port)(_up|_down)?|frame_count(er)?|dev_?addr"
    ),
    SYSTEM: (
        r"(.*_)?(up_?time|heap|firmware)(_.*)?|(.*_)?((fw|sw|hw|esphome)_(ver|version|id|build)"
        r"|(boot|reboot|restart|reset|power_outage|mqtt)_(count|reason))|version|fw|millis"
        r"|update_available|(msg|message|packet)_(counter|no|num|number)"
    ),
}
_GROUPS = {
    RADIO: re.compile(r"(^|\.)(wi-?fi|[rt]x_?info|rx_metadata)\.", re.IGNORECASE),
    SYSTEM: re.compile(r"^(params\.)?(update|sys|cloud|mqtt|ws|ble|eth|events|Berry)\."),
    # Tasmota and Shelly repeat the power and the total in these, over other periods.
    "repeats a total": re.compile(r"ENERGY\.(Today|Yesterday|Period)|aenergy\.by_minute\."),
}
_BATTERY = (
    r"(.*_)?(battery|batt?|v_?batt?)"
    r"(_?(level|percent(age)?|pct|ok|low|state|status|v|m_?v|volts?|voltage|value))?|vcc|vdd"
)
# A cell of about 3 V, in millivolts, as Zigbee2MQTT reports it under `voltage`.
_CELL_MILLIVOLTS = 1000, 4500

# The name that marks each context.
_MARKS = {
    "storage": r"(.*_)?(battery|batt?)_(current|power|soc|charge_.*)|soc|state_of_charge",
    "cell": r"battery(_low)?|linkquality",
    "lorawan": r"f_?cnt|dev_?addr|dev_?eui",
    "chirpstack": r"device_info_dev_eui|[rt]x_info_.*",
    "the things stack": r"end_device_ids_.*",
    "rtl_433": r"mic|battery_ok|rtl_433",
    "tasmota": r"heap|uptime_sec|temp_unit",
    "shelly": r"output|aenergy_total",
    "rpc": r"params_.*",
    "zigbee2mqtt": r"device_ieee_addr",
}
_IN_CONTEXT = {
    "lorawan": (RADIO, r"a?dr|sf|confirmed|data_?rate|port|freq(uency)?|bandwidth|channel|margin"),
    "rtl_433": (RADIO, r"mic|mod|freq(_\d)?|noise|protocol|model|id|channel|sequence_num"),
    "tasmota": (SYSTEM, r"sleep(_mode)?|load_avg|.*_unit"),
    "shelly": (SYSTEM, r"source|timer_.*"),
    "rpc": (ENVELOPE, r"src|dst|method|source"),
    "zigbee2mqtt": (SYSTEM, r"device_(?!temperature).*"),
}
# A LoRaWAN server puts what the device measured under one key, and the rest is its own.
_BODIES = {
    "chirpstack": re.compile(r"object(JSON)?\."),
    "the things stack": re.compile(r"uplink_\w+\.(decoded|normalized)_payload\."),
}


def context_of(siblings: Iterable[str]) -> Context:
    """The contexts that the names in one record or one table mark."""
    spelt = "\n".join(map(names.snake_case, siblings))
    return frozenset(
        context for context, mark in _MARKS.items() if re.search(f"(?m)^({mark})$", spelt)
    )


def housekeeping(column: Column, context: Context) -> str | None:
    """Which kind of housekeeping the column is, if any."""
    if _is_own_battery(column, context):
        return BATTERY
    for reason, pattern in _ANYWHERE.items():
        if column.is_named(pattern):
            return reason
    for reason, group in _GROUPS.items():
        if group.search(column.name):
            return reason
    if bodies := [body for marked, body in _BODIES.items() if marked in context]:
        return None if any(body.match(column.name) for body in bodies) else ENVELOPE
    for marked, (reason, pattern) in _IN_CONTEXT.items():
        if marked in context and column.is_named(pattern):
            return reason
    return None


def _is_own_battery(column: Column, context: Context) -> bool:
    """Whether it is of the battery that powers the sensor, and not of one that is measured."""
    if column.is_named(_BATTERY) or re.search(r"(^|\.)battery\.(V|percent|value)$", column.name):
        return "storage" not in context
    low, high = _CELL_MILLIVOLTS
    is_cell = "cell" in context and column.is_named("voltage") and len(column.finite) > 0
    return is_cell and low <= column.finite.min() <= column.finite.max() <= high
