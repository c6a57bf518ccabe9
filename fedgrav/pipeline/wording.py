"""Incidents and their times, in words for people."""

import math
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from fedgrav.detection.reasons import Reason
from fedgrav.features.clock import EARLIEST_DATE, LATEST_DATE
from fedgrav.hosts import wording as hosts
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


def by_severity(counts: Counter[str]) -> str:
    """Such as "1 high, 2 medium"."""
    return ", ".join(f"{counts[name]:,} {name}" for name in SEVERITIES[::-1] if counts[name])


def moment(time: float, timezone: str = "") -> str:
    """To the second, in the zone or else in UTC."""
    stamp = timestamp(time, timezone)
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
    gap = abs(max(seen - high, low - seen))
    scale = min(abs(high - low) or math.inf, 10 * gap)
    seen_, low_, high_ = (
        _number(seen, max(scale, gap / 10)),
        _number(low, scale),
        _number(high, scale),
    )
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


def timestamp(time: float | None, timezone: str) -> str | float | None:
    """ISO 8601 with the zone's offset. A time that is no date, such as a count, stays as it is."""
    if time is None or not EARLIEST_DATE <= abs(time) < LATEST_DATE:
        return time
    local = (_EPOCH + timedelta(seconds=time)).astimezone(ZoneInfo(timezone) if timezone else UTC)
    return local.isoformat().replace("+00:00", "Z")
