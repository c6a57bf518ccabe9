"""Incidents as the JSON objects that commands print and outputs send, and back."""

import math
from datetime import datetime
from typing import Any

from fedgrav.detection.reasons import Reason
from fedgrav.hosts.traffic import Peer, Signature, Traffic
from fedgrav.pipeline.incidents import SEVERITIES, Incident
from fedgrav.pipeline.wording import describe, timestamp


def as_record(incident: Incident) -> dict[str, Any]:
    """docs/cli.md describes each key."""
    return {
        "id": incident.id,
        "device": incident.device or None,
        "kind": incident.kind,
        "severity": incident.severity,
        "open": incident.is_open,
        "start": timestamp(incident.start, incident.timezone),
        "end": timestamp(incident.end, incident.timezone),
        "timezone": incident.timezone or None,
        "first_line": incident.first_line,
        "last_line": incident.last_line,
        "alarms": incident.alarms,
        "score": _figure(incident.score),
        "attack": incident.attack,
        "summary": "; ".join(describe(incident)),
        "reasons": [
            {name: _figure(value) for name, value in reason._asdict().items()}
            for reason in incident.reasons
        ],
        "traffic": incident.traffic and traffic_record(incident.traffic, incident.timezone),
    }


def from_record(record: dict[str, Any]) -> Incident:
    """The incident that `as_record` gave this for, without its samples."""

    def reason(fields: dict[str, Any]) -> Reason:
        is_text = fields["low"] == fields["high"] is None
        spelt = () if is_text else ("seen", "usual", "low", "high")
        fields = fields | {name: fields[name] and float(fields[name]) for name in spelt}
        return Reason(**fields)

    same = "kind", "first_line", "last_line", "alarms", "score", "attack", "id"
    return Incident(
        device=record["device"] or "",
        start=_seconds(record["start"]),
        end=_seconds(record["end"]),
        reasons=tuple(map(reason, record["reasons"])),
        is_open=record["open"],
        rank=SEVERITIES.index(record["severity"]),
        timezone=record.get("timezone") or "",
        traffic=traffic_from_record(record["traffic"]) if record.get("traffic") else None,
        **{name: record[name] for name in same},
    )


def traffic_record(traffic: Traffic, timezone: str) -> dict[str, Any]:
    def dated(part: Peer | Signature) -> dict[str, Any]:
        times = {"first": timestamp(part.first, timezone), "last": timestamp(part.last, timezone)}
        return part._asdict() | times

    record = traffic._asdict() | {"period": _figure(traffic.period)}
    del record["limits"]
    return record | {name: list(map(dated, record[name])) for name in ("peers", "signatures")}


def traffic_from_record(record: dict[str, Any]) -> Traffic:
    def timed(part: dict[str, Any]) -> dict[str, Any]:
        tuples = {name: tuple(value) for name, value in part.items() if isinstance(value, list)}
        return part | tuples | {name: _seconds(part[name]) for name in ("first", "last")}

    peers = tuple(Peer(**timed(peer)) for peer in record["peers"])
    signatures = tuple(Signature(**timed(one)) for one in record["signatures"])
    return Traffic(**record)._replace(peers=peers, signatures=signatures)


def _seconds(stamp: Any) -> Any:
    return datetime.fromisoformat(stamp).timestamp() if isinstance(stamp, str) else stamp


def _figure(value: Any) -> Any:
    """JSON has no infinity, so that is spelt out."""
    if not isinstance(value, float):
        return value
    return float(f"{value:.6g}") if math.isfinite(value) else str(value)
