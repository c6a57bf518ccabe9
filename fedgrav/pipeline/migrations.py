"""Stored pipelines and devices of version 1, as version 2."""

from fedgrav.detection.migrations import online_detector
from fedgrav.federation.client.records import from_version_1
from fedgrav.storage.codec import Document


def pipeline(old: Document) -> Document:
    is_flow_log, ledger = old["settings"]["flows"], old["ledger"]
    devices = {name: device(one, is_flow_log) for name, one in old["devices"].items()}
    still_open = []
    for text, incident in ledger["open"].items():
        key = _key(text, is_flow_log)
        still_open.append([key, incident | {"owner": key["owner"]}])
    recent = [one | {"owner": _owner("0", is_flow_log)} for one in ledger["recent"]]
    return old | {
        "devices": {} if is_flow_log else devices,
        "flow_log": devices.get("") if is_flow_log else None,
        "member": from_version_1(old["member"]),
        "log": ledger | {"open": still_open, "recent": recent},
    }


def device(old: Document, is_flow_log: bool = False) -> Document:
    monitors = [_monitor(monitor, is_flow_log) for monitor in old["monitors"]]
    return old | {"monitors": monitors, "heartbeat": old["cadence"], "schema": old["census"]}


def _monitor(old: Document, is_flow_log: bool) -> Document:
    owner, levels = _owner(old["evidence"]["name"], is_flow_log), old["levels"]
    episodes = {
        subject: episode | {"draft": episode["draft"] and episode["draft"] | {"owner": owner}}
        for subject, episode in old["evidence"]["episodes"].items()
    }
    return old | {
        "evidence": {"owner": owner, "episodes": episodes},
        "detector": old["learner"] and online_detector(old["learner"]),
        "levels": levels and levels | {"key": _key(levels["key"], is_flow_log)},
    }


def _key(text: str, is_flow_log: bool) -> Document:
    """From "TOPIC/DEVICE", or "TOPIC/MONITOR/DEVICE" for a monitor's own topics."""
    (topic, _, name), monitor = text.partition("/"), "0"
    if topic in ("anomaly", "drift"):
        monitor, _, name = name.partition("/")
    return {"topic": topic, "device": name, "owner": _owner(monitor, is_flow_log)}


def _owner(monitor: str, is_flow_log: bool) -> Document:
    return {"is_flow_log": is_flow_log, "monitor": int(monitor)}
