"""Appends each event to a file as a line of JSON with Elastic Common Schema names, for a SIEM."""

import ipaddress
import os
from contextlib import suppress

from pydantic_core import to_json

from fedgrav.gateway.config import Ecs
from fedgrav.gateway.view import Json
from fedgrav.hosts.addresses import packed
from fedgrav.hosts.traffic import INBOUND

ECS_VERSION = "8.11.0"

_SEVERITIES = {"notice": 1, "low": 21, "medium": 47, "high": 73}  # on Elastic's scale of 100
_TYPES = {"opened": "start", "closed": "end"}
_OWN_FIELDS = "id", "kind", "severity", "open", "alarms", "score", "attack", "summary", "accepted"


class EcsOutput:
    """The file is opened for each event, so that it can be rotated by renaming."""

    name = "ecs"

    def __init__(self, options: Ecs) -> None:
        self.min_severity: str = options.min_severity
        self._path = options.file

    def send(self, event: Json) -> None:
        line = to_json(as_ecs(event)) + b"\n"
        try:
            with open(self._path, "a+b", opener=_for_the_group) as file:
                if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                    line = b"\n" + line  # a full disk or a crash cut the last one short
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(f"{self._path} cannot be written ({error.strerror})") from None


def as_ecs(event: Json) -> Json:
    """Each field keeps one type, as an index demands. What ECS has no name for is in `fedgrav`."""
    dates = {key: event[key] for key in ("start", "end") if isinstance(event[key], str)}
    columns = [reason["column"] for reason in event["reasons"] if reason["column"]]
    document: Json = {
        "@timestamp": event["time"],
        "message": event["text"],
        "ecs": {"version": ECS_VERSION},
        "event": {
            "kind": "alert",
            "category": ["host"],
            "type": [_TYPES.get(event["change"], "change")],
            "action": f"incident-{event['change']}",
            "id": event["event_id"],
            "sequence": event["event"],
            "severity": _SEVERITIES[event["severity"]],
            "reason": event["summary"],
            "module": "fedgrav",
            "dataset": "fedgrav.incident",
            **dates,
        },
        "observer": {"name": event["site"], "product": "fedgrav", "type": "sensor"},
        "host": {"name": event["device"]},
        "fedgrav": {"incident": {key: event[key] for key in _OWN_FIELDS} | {"columns": columns}},
    }
    with suppress(ValueError):
        address = str(ipaddress.ip_address(event["device"]))
        document["host"]["ip"], document["related"] = [address], {"ip": [address]}
    if (traffic := event.get("traffic")) and traffic["peers"]:
        _add_traffic(document, traffic)
    return document


def _add_traffic(document: Json, traffic: Json) -> None:
    """The busiest peer is the flow's other end, and all of them are related."""
    peer, own = traffic["peers"][0], {"address": document["host"]["name"]}
    other = {"address": peer["address"]} | ({"domain": peer["name"]} if peer["name"] else {})
    for end in own, other:
        end |= {"ip": end["address"]} if packed(end["address"]) else {}
    source, destination = (other, own) if peer["direction"] == INBOUND else (own, other)
    document["source"], document["destination"] = source, destination | {"port": peer["port"]}
    document["network"] = {"transport": peer["protocol"]}
    document["event"]["category"] = ["network", "intrusion_detection"]
    document["fedgrav"]["incident"] |= {key: traffic[key] for key in ("behaviour", "network")}
    addresses = [one["address"] for one in traffic["peers"] if packed(one["address"])]
    related = document.setdefault("related", {"ip": []})
    related["ip"] = list(dict.fromkeys(related["ip"] + addresses))


def _for_the_group(path: str, flags: int) -> int:
    return os.open(path, flags, 0o640)
