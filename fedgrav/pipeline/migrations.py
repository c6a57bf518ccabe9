"""Stored pipelines and devices of version 1, as version 2."""

import numpy as np

from fedgrav.detection.migrations import online_detector
from fedgrav.features.profile import NAMELESS
from fedgrav.federation.client.records import from_version_1
from fedgrav.sources.schema.column import Column
from fedgrav.sources.schema.housekeeping import context_of, housekeeping
from fedgrav.storage.codec import Document

_CLOCK, _GAPS, _PERIOD = 0, 2, 4  # in a heartbeat's state
_NUMBERS = {"anomaly": 0, "drift": 1}  # of the excursions that a stream's open incidents become
_CELL_VOLTAGE = "3000"  # in mV; a `voltage` is the one key that is housekeeping by its value


def pipeline(old: Document) -> Document:
    is_flow_log, ledger = old["settings"]["flows"], old["ledger"]
    devices = {name: device(one, is_flow_log) for name, one in old["devices"].items()}
    still_open = []
    for text, incident in ledger["open"].items():
        key = _key(text, is_flow_log)
        still_open.append([key, _incident(incident, key["owner"])])
    recent = [_incident(one, _owner("0", is_flow_log)) for one in ledger["recent"]]
    # Messages that hold only housekeeping are now skipped, so their devices must not be missed.
    retired = {
        name: {"action": "retire", "number": 0}
        for name, one in old["devices"].items()
        if (names := one["census"] and one["census"]["watched"]) and not _readings(name, names)
    }
    return old | {
        "devices": {} if is_flow_log else devices,
        "flow_log": devices.get("") if is_flow_log else None,
        "member": from_version_1(old["member"]),
        "log": ledger | {"open": still_open, "recent": recent, "muted": retired},
    }


def device(old: Document, is_flow_log: bool = False) -> Document:
    state = old["cadence"]["state"]
    clock, period = state[_CLOCK], state[_PERIOD]
    heartbeat = old["cadence"] | {"state": np.append(state, np.nan_to_num(state[_GAPS] * period))}
    monitors = [_monitor(monitor, is_flow_log, clock, period) for monitor in old["monitors"]]
    if schema := old["census"]:
        schema |= {"steady": _readings(old["name"], schema["steady"])}
    return old | {"monitors": monitors, "heartbeat": heartbeat, "schema": schema}


def _readings(device: str, names: list[str]) -> list[str]:
    """The `names` but for housekeeping, which version 1 watched and version 2 leaves out."""
    context, level = context_of(names), device.removesuffix("/state").rpartition("/")[2]
    columns = {name: Column(level if name == NAMELESS else name, [_CELL_VOLTAGE]) for name in names}
    return [name for name, column in columns.items() if not housekeeping(column, context)]


def _monitor(old: Document, is_flow_log: bool, clock: float, period: float) -> Document:
    owner, learner = _owner(old["evidence"]["name"], is_flow_log), old["learner"]
    detector = learner and online_detector(learner, clock, period)
    episodes = {
        subject: episode | {"draft": episode["draft"] and _incident(episode["draft"], owner)}
        for subject, episode in old["evidence"]["episodes"].items()
    }
    excursions = []
    if detector and "stream" in detector:
        peaks = dict.fromkeys(detector["stream"].names, 0.0)
        common = {"began": -np.inf, "peaks": peaks, "is_unexplained": True}
        excursions = [[_NUMBERS["anomaly"], episode | common] for episode in episodes.values()]
        episodes = {}
    if old["levels"] and old["levels"]["drift"]["is_adrift"]:
        peaks = dict.fromkeys(old["levels"]["names"], 0.0)
        excursions.append([_NUMBERS["drift"], {"draft": None, "began": -np.inf, "peaks": peaks}])
    return old | {
        "evidence": {"owner": owner, "episodes": episodes},
        "excursions": {"device": old["device"], "owner": owner, "open": excursions, "count": 1},
        "detector": detector,
    }


def _incident(old: Document, owner: Document) -> Document:
    sides = [
        [one["column"], float(np.sign(one["seen"] - one["usual"]))]
        for one in old["reasons"]
        if one["aspect"] in ("value", "level")
        and {type(one["seen"]), type(one["usual"])} == {float}
    ]
    label = {"action": "label", "number": old["id"], "attack": old["attack"]}
    return old | {"owner": owner, "sides": sides, "decision": label if old["is_labelled"] else None}


def _key(text: str, is_flow_log: bool) -> Document:
    """From "TOPIC/DEVICE", or "TOPIC/MONITOR/DEVICE" for a monitor's own topics."""
    (topic, _, name), monitor, number = text.partition("/"), "0", 0
    if topic in _NUMBERS:
        (monitor, _, name), number, topic = name.partition("/"), _NUMBERS[topic], "anomaly"
    return {"topic": topic, "device": name, "owner": _owner(monitor, is_flow_log), "number": number}


def _owner(monitor: str, is_flow_log: bool) -> Document:
    return {"is_flow_log": is_flow_log, "monitor": int(monitor)}
