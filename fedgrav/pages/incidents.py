"""An incident as a card: where, since when, why, what to do, and the chart that shows it."""

from collections import Counter
from typing import Any

import numpy as np

from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.numerics.compiled import Array
from fedgrav.pages import figures
from fedgrav.pages.figures import ALARM, INK, Clock
from fedgrav.pages.page import Card, Chart, Verdict
from fedgrav.pages.series import Excerpt, is_nearby
from fedgrav.pipeline import Incident, Reason
from fedgrav.pipeline.incidents import SEVERITIES
from fedgrav.pipeline.wording import describe, duration, moment
from fedgrav.text import counted, listed

PANEL_HEIGHT = 120  # pixels
_TITLE_SHARE = 0.24  # of a panel
_USUAL, _SPAN = "var(--usual)", "var(--span)"
_KEY = ("usual", "usual"), ("span", "the incident"), ("dashes", "alarm threshold")
_BANDS = {"value": "its usual range", "level": "its usual average"}
_ADVICE = {
    "anomaly": "Check {what} on site, and ask what changed when it began.",
    "attack": "It is like what was labelled {attack}. Find where it comes from, and stop it.",
    "silence": "Check the device's power and its link.",
    "drift": "Check {what} for wear or a sensor that needs calibrating.",
    "routine": "If that is as it should be, do nothing. If not, label it, which undoes that.",
    "burst": "If that was as it should be, accept it. If not, check {what} on site.",
    "unsupported": "If that was as it should be, accept it. If it was an attack, label it.",
    "columns": "Check whether the device's firmware or settings were changed.",
}


def card(incident: Incident, excerpt: Excerpt | None, gateway: str = "") -> Card:
    """Without an `excerpt` it has no chart."""
    attack = _attack(incident)
    what = listed([reason.column for reason in incident.reasons], 3) or "the readings"
    places = _named("gateway", gateway), _named("device", incident.device)
    return Card(
        number=incident.id,
        severity=incident.severity,
        state="still open" if incident.is_open else "",
        where=" · ".join(filter(None, places)),
        when=_when(incident),
        reasons=describe(incident),
        attack=attack,
        advice=_ADVICE["attack" if attack else incident.kind].format(what=what, attack=attack),
        chart=_chart(incident, excerpt) if excerpt and len(excerpt.lines) else None,
    )


def trouble(severities: Counter[str], worst: Card, where: str = "") -> Verdict:
    """The verdict on a run that had incidents."""
    counts = ", ".join(f"{severities[s]:,} {s}" for s in SEVERITIES[::-1] if severities[s])
    headline = f"{counted(severities.total(), 'incident')}{where} ({counts})"
    return Verdict("bad", headline, gist(worst))


def gist(worst: Card) -> str:
    """Where, when and why, in a sentence."""
    where = f", at {worst.where}" if worst.where else ""
    attack = f" It looks like {worst.attack}." if worst.attack else ""
    return f"The worst{where} ({worst.when}): {worst.reasons[0]}.{attack}"


def badness(incident: Incident) -> tuple[int, bool, int]:
    """A key that sorts the worst last."""
    return SEVERITIES.index(incident.severity), bool(_attack(incident)), incident.alarms


def _attack(incident: Incident) -> str:
    return "" if incident.attack in (None, UNKNOWN, NORMAL) else _named("class", incident.attack)


def _named(kind: str, name: str) -> str:
    """A bare number would not be taken for a name."""
    return f"{kind} {name}" if name.isdigit() else name


def _when(incident: Incident) -> str:
    if incident.start is None or incident.end is None:
        first, last = incident.first_line, incident.last_line
        return f"lines {first:,} to {last:,}" if last > first else f"line {first:,}"
    start, lasted = moment(incident.start, incident.timezone), incident.end - incident.start
    if " " not in start:  # a count, in units that are not known
        return f"time {start} to {moment(incident.end)}" if lasted > 0 else f"time {start}"
    start += f" {incident.timezone or 'UTC'}"
    return f"{start}, for {duration(lasted)}" if lasted >= 1 else start


def _chart(incident: Incident, excerpt: Excerpt) -> Chart:
    """A panel for each reading at fault, and the score under them."""
    is_timed = incident.start is not None and not np.isnan(excerpt.times).all()
    places = excerpt.times if is_timed else excerpt.lines
    ends = (incident.start, incident.end) if is_timed else (incident.first_line, incident.last_line)
    is_inside = (incident.first_line <= excerpt.lines) & (excerpt.lines <= incident.last_line)
    shown = np.flatnonzero(is_nearby(places) | (is_inside & ~np.isnan(places)))
    shown = shown[np.argsort(places[shown], kind="stable")]
    clock = Clock(places[shown], None if is_timed else "line", incident.timezone)
    x, span = clock.values(places[shown]), clock.values(np.array(ends, float))

    reasons = [reason for reason in incident.reasons if reason.column in excerpt.readings]
    traces, shapes, layout = [], [_span(*span)], _panels(reasons)
    for number, reason in enumerate(reasons, 2):
        values, yref = excerpt.readings[reason.column], f"y{number}"
        if reason.per:
            values = _rates(
                values, excerpt.times / 3_600 if reason.per == "hour" else excerpt.lines
            )
        name = figures.label(reason.column)
        traces.append(figures.line(x, values[shown], name, yaxis=yref, connectgaps=True))
        shapes += _usual(reason, values[excerpt.lines < incident.first_line], yref)
    traces += figures.score_lines(clock, places[shown], excerpt.scores[shown])
    figure = figures.figure(
        traces,
        PANEL_HEIGHT * (len(reasons) + 1) + 60,
        xaxis=clock.axis(),
        shapes=[*shapes, figures.threshold()],
        hovermode="x",
        **layout,
    )
    title = listed([*(reason.column for reason in reasons), "score"])
    return Chart(f"{title}, around the incident", figure, key=_KEY if reasons else _KEY[1:])


def _rates(totals: Array, places: Array) -> Array:
    """A total's rise since its last value; NaN where it was reset."""
    known, rates = np.flatnonzero(np.isfinite(totals)), np.full(len(totals), np.nan)
    rises, waits = np.diff(totals[known]), np.diff(places[known])
    rates[known[1:]] = rises / np.where((rises >= 0) & (waits > 0), waits, np.nan)
    return rates


def _panels(reasons: list[Reason]) -> dict[str, Any]:
    """The axes and titles, from the top. The score's axis comes last, and is the chart's first."""
    share, layout = 1 / (len(reasons) + 1), dict[str, Any](annotations=[])
    for place, reason in enumerate([*reasons, None]):
        bottom = max(1 - share * (place + 1), 0)
        domain = [bottom, bottom + share * (1 - _TITLE_SHARE)]
        if reason:
            band = _BANDS.get(reason.aspect, "its range just before")
            rate = f" per {reason.per}" * bool(reason.per)
            title = f"<b>{figures.label(reason.column)}</b>{rate}  against {band}"
            layout[f"yaxis{place + 2}"] = figures.axis(domain=domain, fixedrange=True, nticks=4)
        else:
            title, layout["yaxis"] = "<b>anomaly score</b>", figures.score_axis(domain=domain)
        corner = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "yanchor": "bottom"}
        words = {"text": title, "font": {"color": INK}, "showarrow": False}
        layout["annotations"].append({**corner, **words, "y": domain[1]})
    return layout


def _usual(reason: Reason, before: Array, yref: str) -> list[dict[str, Any]]:
    """The range that the reason quotes, or, if that is not of values, the range just before."""
    low, high = reason.low, reason.high
    if reason.aspect not in _BANDS or low is None or high is None:
        if not len(before := before[np.isfinite(before)]):
            return []
        low, high = float(before.min()), float(before.max())
    across = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
    edge = {"width": 2, "color": _USUAL}  # so that the narrowest range still shows
    return [{**across, "yref": yref, "y0": low, "y1": high, "fillcolor": _USUAL, "line": edge}]


def _span(start: Any, end: Any) -> dict[str, Any]:
    upright = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    edge = {"color": ALARM, "width": 1, "dash": "dot"}
    return {**upright, "x0": start, "x1": end, "fillcolor": _SPAN, "line": edge}
