"""The chart of an incident: a panel for each reading at fault, and the score under them."""

from typing import Any

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.pages import figures
from fedgrav.pages.clock import Clock
from fedgrav.pages.figures import INK, USUAL
from fedgrav.pages.overview import extent
from fedgrav.pages.page import Chart
from fedgrav.pages.series import BUCKETS, Excerpt, is_nearby
from fedgrav.pipeline import Incident, Reason
from fedgrav.pipeline.expectations import MOST_BANDS
from fedgrav.pipeline.incidents import Band
from fedgrav.text import listed

PANEL_HEIGHT = 120  # pixels
_TITLE_SHARE = 0.24  # of a panel
_BAND_KEY = ("usual", "the detector's bounds for one reading"), ("dots", "expected")


def incident_chart(incident: Incident, excerpt: Excerpt, clock: Clock) -> Chart:
    is_timed = incident.start is not None and not np.isnan(excerpt.times).all()
    places = excerpt.times if is_timed else excerpt.lines
    is_inside = (incident.first_line <= excerpt.lines) & (excerpt.lines <= incident.last_line)
    shown = np.flatnonzero(is_nearby(places) | (is_inside & ~np.isnan(places)))
    shown = shown[np.argsort(places[shown], kind="stable")]
    clock = Clock.of(places[shown], clock.timezone, clock.is_utc) if is_timed else Clock("line")
    mark = figures.silence if incident.kind == "silence" else figures.span
    shapes = [mark(*clock.values(np.array(extent(incident, is_timed), float)))]

    reasons = [one for one in incident.reasons if one.column in excerpt.readings][:MOST_BANDS]
    bands = {band.column: band for band in incident.bands if is_timed}
    least = 2 * np.ptp(places[shown]) / BUCKETS * excerpt.is_thinned  # such gaps are not true ones
    traces, key, axes = [], dict[str, str](), []
    for number, reason in enumerate(reasons, 2):
        values, yaxis = excerpt.readings[reason.column], f"y{number}"
        if reason.per:
            values = _rates(values, excerpt.times / 3600 if reason.per == "hour" else excerpt.lines)
        limits = None
        if band := bands.get(reason.column):
            traces += _band(band, places[shown], clock, yaxis)
            limits = band.limits[(band.times.searchsorted(places[shown], "right") - 1).clip(0)]
            key |= _BAND_KEY
        elif reason.aspect in ("value", "level") and None not in (reason.low, reason.high):
            shapes.append(_usual_range(reason, yaxis))
            key.setdefault("usual", "usual")
        x, y = figures.broken(places[shown], values[shown], least)
        axes.append(figures.reading_axis(y, limits, nticks=4))
        name = figures.label(reason.column)
        traces.append(figures.line(clock.values(x), y, name, yaxis=yaxis, **figures.lone_dots(y)))
    x, scores = figures.broken(places[shown], excerpt.scores[shown], least)
    figure = figures.figure(
        [*traces, *figures.score_lines(clock.values(x), scores)],
        PANEL_HEIGHT * (len(reasons) + 1) + 60,
        xaxis=clock.axis(),
        shapes=[*shapes, figures.threshold()],
        hovermode="x",
        **_panels(reasons, axes),
    )
    key |= {"void": "silent"} if incident.kind == "silence" else {"span": "the incident"}
    title = listed([*(reason.column for reason in reasons), "score"])
    return Chart(
        f"{title}, around the incident", figure, "", [*key.items(), ("dashes", "alarm threshold")]
    )


def _rates(totals: Array, places: Array) -> Array:
    """A total's rise since its last value; NaN where it was reset."""
    known, rates = np.flatnonzero(np.isfinite(totals)), np.full(len(totals), np.nan)
    rises, waits = np.diff(totals[known]), np.diff(places[known])
    rates[known[1:]] = rises / np.where((rises >= 0) & (waits > 0), waits, np.nan)
    return rates


def _panels(reasons: list[Reason], axes: list[dict[str, Any]]) -> dict[str, Any]:
    """The readings' `axes` stacked from the top with their titles, and the score's under them."""
    share, layout = 1 / (len(reasons) + 1), dict[str, Any](annotations=[])
    names = figures.labels([reason.column for reason in reasons])
    for place, reason in enumerate([*reasons, None]):
        bottom = max(1 - share * (place + 1), 0)
        domain = [bottom, bottom + share * (1 - _TITLE_SHARE)]
        if reason:
            title = f"<b>{names[place]}</b>" + f" per {reason.per}" * bool(reason.per)
            layout[f"yaxis{place + 2}"] = axes[place] | {"domain": domain}
        else:
            title, layout["yaxis"] = "<b>anomaly score</b>", figures.score_axis(domain=domain)
        corner = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "yanchor": "bottom"}
        words = {"text": title, "font": {"color": INK}, "showarrow": False}
        layout["annotations"].append({**corner, **words, "y": domain[1]})
    return layout


def _band(band: Band, times: Array, clock: Clock, yaxis: str) -> list[dict[str, Any]]:
    """In steps, over as much of the `times` as the band reaches."""
    edges = band.times.clip(times.min(), times.max())
    steps = np.flatnonzero(np.diff(edges) > 0)
    x = clock.values(np.c_[edges[steps], edges[steps + 1]].ravel())
    return figures.band(*band.limits[steps].repeat(2, axis=0).T, x=x, yaxis=yaxis)


def _usual_range(reason: Reason, yref: str) -> dict[str, Any]:
    """The one that the reason quotes, where rows are not judged by bounds."""
    across = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
    edge = {"width": 2, "color": USUAL}  # so that the narrowest range still shows
    ends = {"yref": yref, "y0": reason.low, "y1": reason.high}
    return {**across, **ends, "fillcolor": USUAL, "line": edge}
