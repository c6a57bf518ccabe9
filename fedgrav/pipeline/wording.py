"""Incidents in words for people, and as plain records for programs."""

import math
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from fedgrav.detection.reasons import Reason
from fedgrav.features.clock import EARLIEST_DATE, LATEST_DATE
from fedgrav.hosts import wording as hosts
from fedgrav.hosts.traffic import Peer, Signature, Traffic
from fedgrav.pipeline.incidents import SEVERITIES, Incident
from fedgrav.text import duration, listed, printable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MEASURES = {
    "value": "",
    "level": " averages",
    "spread": " varies by",
    "roughness": " jitters by",
    "change": " jumps by",
    "trend": " trends by",
}
_RATES = {"": "", "hour": " an hour", "reading": " a reading"}
_LONGEST_TEXT = 40
_ROUTINE = "has come three separate times, and now counts as routine"


def describe(incident: Incident) -> list[str]:
    """What was wrong, one line for each reason, safe for a terminal."""
    reasons = incident.reasons
    if (traffic := incident.traffic) and traffic.behaviour:
        lines = [hosts.headline(traffic), *filter(None, map(hosts.excess, reasons))]
        if incident.kind == "routine":
            return [f"{_ROUTINE}: {lines[0]}"]
        if incident.kind == "burst":
            lines[0] += "; in its history, and not taken for normal"
        if incident.kind != "silence":
            return lines + list(map(hosts.signature_line, traffic.signatures[:1]))
    if incident.kind == "silence":
        return [f"silent; usually reports every {duration(float(reasons[0].usual or 0))}"]
    if incident.kind == "columns":
        change = "new reading" if reasons[0].aspect == "new" else "no longer reports"
        return [f"{change} {listed([reason.column for reason in reasons], 4)}"]
    lines = [_phrase(reason, incident.kind == "drift") for reason in reasons]
    if incident.kind == "routine":
        return [f"{_ROUTINE}: {lines[0]}"]
    if incident.kind == "burst":
        rows = f"{incident.alarms:,} rows" if incident.alarms > 1 else "one row"
        return [f"{rows} of its history, unlike the rest, not taken for normal", *lines]
    if incident.kind == "unsupported":
        rows = f"{incident.alarms:,} rows of its history"
        return [f"{rows} are like nothing at like gateways, and no longer count as normal", *lines]
    return lines or ["unusual as a whole, with no one reading at fault"]


def as_record(incident: Incident) -> dict[str, Any]:
    """For JSON."""
    return {
        "id": incident.id,
        "device": incident.device or None,
        "kind": incident.kind,
        "severity": incident.severity,
        "open": incident.is_open,
        "start": _stamp(incident.start, incident.timezone),
        "end": _stamp(incident.end, incident.timezone),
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
        times = {"first": _stamp(part.first, timezone), "last": _stamp(part.last, timezone)}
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


def moment(time: float, timezone: str = "") -> str:
    """To the second, in the zone or else in UTC."""
    stamp = _stamp(time, timezone)
    return stamp[:19].replace("T", " ") if isinstance(stamp, str) else f"{time:.10g}"


def ago(time: float | None) -> str:
    """How long before now."""
    if time is None:
        return "never"
    seconds = datetime.now(UTC).timestamp() - time
    return f"{duration(seconds)} ago" if seconds >= 10 else "just now"


def _phrase(reason: Reason, is_drift: bool) -> str:
    name, seen, low, high = printable(reason.column), reason.seen, reason.low, reason.high
    if isinstance(seen, str):
        differs = isinstance(reason.usual, str) and reason.usual != seen
        usual = f"usually {_quoted(str(reason.usual))}" if differs else "which is unusual here"
        return f"{name} {_quoted(seen)}, {usual}"
    if seen is None or low is None or high is None:
        return f"{name} is unusual"
    per = _RATES[reason.per]
    if reason.aspect == "stuck" or (reason.aspect in ("spread", "roughness") and seen == 0):
        return f"{name} is stuck"
    if reason.aspect not in _MEASURES:
        return f"{name} moves in an unusual pattern"
    measure = " has drifted to" if is_drift else _MEASURES[reason.aspect]
    if not reason.excess and reason.aspect == "level" and isinstance(reason.usual, float):
        low = high = reason.usual  # its readings are each in range, and yet their mean is not
    elif not reason.excess:
        return f"{name}{measure} {seen:g}{per}, odd beside the other readings"
    scale = min(abs(high - low) or math.inf, 10 * abs(max(seen - high, low - seen)))
    seen_, low_, high_ = (_number(value, scale) for value in (seen, low, high))
    usual = low_ if high_ == low_ else f"{low_} to {high_}"
    return f"{name}{measure} {seen_}{per}, usually {usual} {reason.when}".rstrip()


def _number(value: float, scale: float) -> str:
    """With the decimals that show a difference of `scale`."""
    if not (math.isfinite(value) and 1e-6 < scale < 1e12 and abs(value) < 1e12):
        return f"{value:.4g}"
    decimals = max(1 - math.floor(math.log10(scale)), 0)
    return f"{round(value, decimals) + 0.0:,.{decimals}f}".removesuffix("." + "0" * decimals)


def _quoted(text: str) -> str:
    return repr(text[:_LONGEST_TEXT]) + "..." * (len(text) > _LONGEST_TEXT)


def _stamp(time: float | None, timezone: str) -> str | float | None:
    if time is None or not EARLIEST_DATE <= abs(time) < LATEST_DATE:
        return time
    local = (_EPOCH + timedelta(seconds=time)).astimezone(ZoneInfo(timezone) if timezone else UTC)
    return local.isoformat().replace("+00:00", "Z")


def _figure(value: Any) -> Any:
    """JSON has no infinity, so that is spelt out."""
    if not isinstance(value, float):
        return value
    return float(f"{value:.6g}") if math.isfinite(value) else str(value)
