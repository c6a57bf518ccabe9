"""An incident as a card: where, since when, why, and what to do."""

from collections import Counter
from collections.abc import Sequence

from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.hosts import wording as hosts
from fedgrav.pages.clock import Clock
from fedgrav.pages.incident_chart import incident_chart
from fedgrav.pages.overview import extent
from fedgrav.pages.page import Card, Chart, Details, Table, Tone, Verdict
from fedgrav.pages.series import Excerpt
from fedgrav.pages.traffic import traffic_tables
from fedgrav.pipeline import Incident
from fedgrav.pipeline.wording import by_severity, describe, moment
from fedgrav.text import counted, duration, listed

MOST_CHARTS = 200  # in a report, to keep the file small
_ADVICE = {
    "anomaly": "Check {what} on site, and ask what changed when it began.",
    "attack": "It is like what was labelled {attack}. Look for the same cause.",
    "silence": "Check the device's power and its link.",
    "drift": "Check {what} for wear or a sensor that needs calibrating.",
    "routine": "If that is as it should be, do nothing. If not, undo it at the gateway.",
    "burst": "If that was as it should be, accept it. If not, check {what} on site.",
    "unsupported": "If that was as it should be, accept it. If it was an attack, label it.",
    "columns": "Check whether the device's firmware or settings were changed.",
}


def card(incident: Incident, clock: Clock, gateway: str = "") -> Card:
    """In a fleet's report, its lane is its `gateway`."""
    places = _named("gateway", gateway), _named("device", incident.device)
    start, end = map(clock.local, extent(incident))
    return Card(
        key=f"{gateway}/{incident.id}" if gateway else str(incident.id),
        number=incident.id,
        rank=incident.priority,
        severity=incident.severity,
        state="open" if incident.is_open else "closed",
        lane=gateway or incident.device,
        start=start,
        end=end,
        where=" · ".join(filter(None, places)),
        what=describe(incident)[0],
        attack=_attack(incident),
        when=_when(incident, clock),
    )


def details(
    incident: Incident, excerpt: Excerpt | None, clock: Clock, gateway: str = ""
) -> Details:
    """Without an `excerpt` it has no chart."""
    attack, parts = _attack(incident), list[Chart | Table]()
    what = listed([reason.column for reason in incident.reasons], 3) or "the readings"
    advice = _ADVICE["attack" if attack else incident.kind].format(what=what, attack=attack)
    if traffic := incident.traffic:
        advice = advice if incident.kind == "routine" else hosts.advice(incident.device, traffic)
        parts += traffic_tables(traffic, clock)
    no_chart = "" if excerpt else f"Only a report's worst {MOST_CHARTS} incidents have a chart."
    if excerpt and len(excerpt.lines):
        parts.append(incident_chart(incident, excerpt, clock))
    lane = gateway or incident.device
    return Details(incident.id, lane, describe(incident), advice, parts, no_chart)


def tone_of(severities: Counter[str]) -> Tone:
    """A low incident or a notice is worth a look, but is no cause for alarm."""
    return "bad" if severities["high"] or severities["medium"] else "doubt"


def open_state(still_open: Sequence[Incident]) -> str:
    """The state of a device that has these incidents open."""
    return "silent" if any(one.kind == "silence" for one in still_open) else "open incident"


def incident_verdict(
    severities: Counter[str], worst: Card, noun: str = "incident", where: str = ""
) -> Verdict:
    """The verdict where there are incidents."""
    headline = f"{counted(severities.total(), noun)}{where} ({by_severity(severities)})"
    at = f", at {worst.where}" if worst.where else ""
    attack = f" It looks like {worst.attack}." if worst.attack else ""
    gist = f"The worst{at} ({worst.when}): {worst.what}.{attack}"
    return Verdict(tone_of(severities), headline, gist, worst.key)


def quiet_verdict(headline: str, detail: str, caveats: Sequence[str]) -> Verdict:
    """The verdict where there are none. It is an all-clear only if there is no caveat."""
    if not caveats:
        return Verdict("good", headline, detail)
    others = "".join(f"\nAlso, {caveat}." for caveat in caveats[1:])
    return Verdict("doubt", f"{headline}, but {caveats[0]}", f"So this is no all-clear.{others}")


def _attack(incident: Incident) -> str:
    return "" if incident.attack in (None, UNKNOWN, NORMAL) else _named("class", incident.attack)


def _named(kind: str, name: str) -> str:
    """A bare number would not be taken for a name."""
    return f"{kind} {name}" if name.isdigit() else name


def _when(incident: Incident, clock: Clock) -> str:
    if incident.start is None or incident.end is None:
        first, last = incident.first_line, incident.last_line
        return f"lines {first:,} to {last:,}" if last > first else f"line {first:,}"
    start, lasted = moment(incident.start, clock.timezone), incident.end - incident.start
    if " " not in start:  # a count, in units that are not known
        return f"time {start} to {moment(incident.end)}" if lasted > 0 else f"time {start}"
    start = f"{start} {clock.zone}".rstrip()
    return f"{start}, for {duration(lasted)}" if lasted >= 1 else start
