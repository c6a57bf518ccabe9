"""The pieces that all charts are built from, as plain data for plotly.js."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from itertools import takewhile
from typing import Any

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.pages.page import Figure
from fedgrav.text import printable

INK, MUTED, GRID, PAPER = "var(--ink)", "var(--muted)", "var(--grid)", "var(--card)"
MAIN, ALARM, USUAL = "var(--main)", "var(--alarm)", "var(--usual)"
THRESHOLD = 0.5
LONGEST_LABEL = 40  # fits across a phone
_GAP = 1.9  # times the 90th percentile of the steps in x; a longer step breaks a line
_MARGIN = 0.08  # of an axis's range, at either end


def figure(traces: list[dict[str, Any]], height: int, **layout: Any) -> Figure:
    return {
        "data": traces,
        "layout": {
            "height": height,
            "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
            "font": {"color": MUTED, "size": 12, "family": "system-ui, sans-serif"},
            "paper_bgcolor": PAPER,
            "plot_bgcolor": PAPER,
            "hoverlabel": {"bgcolor": PAPER, "bordercolor": MUTED, "font": {"color": INK}},
            "showlegend": False,
            "uirevision": "kept",  # a live chart keeps its zoom
            **layout,
        },
    }


def axis(title: str = "", /, **settings: Any) -> dict[str, Any]:
    plain = {"automargin": True, "gridcolor": GRID, "zeroline": False, "tickangle": 0}
    heading = {"text": title, "standoff": 6, "font": {"size": 12}}
    return {**plain, "ticklabelstandoff": 4, "title": heading, **settings}


def line(
    x: list[Any], y: Array, name: str, color: str = MAIN, /, **settings: Any
) -> dict[str, Any]:
    trace = {"x": x, "y": numbers(y), "name": name, "mode": "lines", "type": "scatter"}
    return {**trace, "line": {"color": color, "width": 1.5}, **settings}


def broken(places: Array, values: Array, least: float = 0.0) -> tuple[Array, Array]:
    """The known values, with a NaN in each gap over `least`, so that no line joins across it."""
    is_known = np.isfinite(values)
    places, values = places[is_known], values[is_known]
    steps = np.diff(places, prepend=places[:1])
    gaps = np.flatnonzero(steps > max(_GAP * np.quantile(np.r_[steps, 0], 0.9), least))
    return np.insert(places, gaps, places[gaps]), np.insert(values, gaps, np.nan)


def lone_dots(values: Array, color: str = MAIN) -> dict[str, Any]:
    """The settings of a line on which a value between two gaps still shows."""
    is_gap = np.r_[True, np.isnan(values), True]
    if not (is_lone := is_gap[:-2] & ~is_gap[1:-1] & is_gap[2:]).any():
        return {}
    marker = {"color": color, "size": (4 * is_lone).tolist(), "opacity": 1, "line": {"width": 0}}
    return {"mode": "lines+markers", "marker": marker}


def band(low: Array, expected: Array, high: Array, /, **settings: Any) -> list[dict[str, Any]]:
    """A reading's bounds, filled, and its expected value. The `settings` place them."""
    edge = {"mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", **settings}
    dots = {"color": MUTED, "width": 1, "dash": "dot"}
    return [
        {**edge, "y": coarse(low)},
        {**edge, "y": coarse(high), "fill": "tonexty", "fillcolor": USUAL},
        {"mode": "lines", "y": coarse(expected), "name": "expected", "line": dots, **settings},
    ]


def reading_axis(values: Array, limits: Array | None, **settings: Any) -> dict[str, Any]:
    """A y-axis for `values` with the bounds `limits` (n_times, 3): low, expected and high.

    It reaches only to the median bounds, since a briefly wide band would flatten the line.
    """
    values = values[np.isfinite(values)]
    if limits is not None and len(limits := limits[np.isfinite(limits).all(axis=1)]):
        shown = np.r_[values, limits[:, 1], np.median(limits, axis=0)]
        margin = np.ptp(shown) * np.array([-_MARGIN, _MARGIN])
        settings["range"] = numbers(np.array([shown.min(), shown.max()]) + margin, 12)
    return axis(fixedrange=True, **settings)


def span(start: Any, end: Any) -> dict[str, Any]:
    """The shape that marks an incident."""
    upright = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    edge = {"color": ALARM, "width": 1, "dash": "dot"}
    return {**upright, "x0": start, "x1": end, "fillcolor": "var(--span)", "line": edge}


def silence(start: Any, end: Any) -> dict[str, Any]:
    """The same for a silence, which has no alarms to show and so must stand out by itself."""
    words = {"text": "silent", "textposition": "top center", "font": {"color": INK}}
    return span(start, end) | {"fillcolor": "var(--void)", "label": words}


def score_lines(x: list[Any], scores: Array) -> list[dict[str, Any]]:
    """The score, with a dot on each alarm."""
    alarms = np.flatnonzero(scores > THRESHOLD)
    dots = {"mode": "markers", "marker": {"color": ALARM, "size": 5}, "hoverinfo": "skip"}
    return [
        line(x, scores.round(3), "score", MUTED, **lone_dots(scores, MUTED)),
        line([x[k] for k in alarms], scores[alarms].round(3), "alarm", **dots),
    ]


def score_axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return axis(title, range=[0, 1.04], tickvals=[0, THRESHOLD, 1], fixedrange=True, **settings)


def threshold() -> dict[str, Any]:
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1}
    dashes = {"color": INK, "width": 1, "dash": "dash"}
    return {**across, "y0": THRESHOLD, "y1": THRESHOLD, "line": dashes}


def label(name: str) -> str:
    """A user's name for something, in LONGEST_LABEL characters. plotly.js would obey its tags."""
    name, half = printable(name), LONGEST_LABEL // 2
    cut = name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"
    return escape(cut, quote=False).replace("%{", "&#37;{")


def labels(names: Sequence[str]) -> list[str]:
    """A different label for each name. Long ones lose first the words that they all share."""
    if len(names) > 1 and max(map(len, names)) > LONGEST_LABEL:
        words = [re.split(r"(?<=[/. _])", name) for name in names]
        head = _n_shared(one[:-1] for one in words)
        tail = _n_shared(one[:head:-1] for one in words)
        names = [
            "…" * bool(head) + "".join(one[head : len(one) - tail]) + "…" * bool(tail)
            for one in words
        ]
    cut = [label(name) for name in names]
    counts = Counter(cut)
    return [f"{one} ({k})" if counts[one] > 1 else one for k, one in enumerate(cut, 1)]


def _n_shared(lists: Iterable[list[str]]) -> int:
    """How many of their first items are the same in all."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))


def numbers(values: Array, digits: int = 8) -> list[float]:
    """Short in JSON, where NaN and infinity become gaps."""
    return [float(f"{value:.{digits}g}") for value in values.tolist()]


def coarse(values: Array) -> list[float]:
    """Shorter still: to a thousandth of their range or finer, which no chart can tell apart."""
    finite = values[np.isfinite(values)].astype(float)
    if not (len(finite) and 1e-9 < np.ptp(finite) < 1e12):
        return numbers(values)
    rounded: list[float] = (
        values.astype(float).round(3 - int(np.floor(np.log10(np.ptp(finite))))).tolist()
    )
    return rounded
