"""The pieces that all charts are built from, as plain data for plotly.js."""

from html import escape
from typing import Any

import numpy as np

from fedgrav.features.clock import EARLIEST_DATE, LATEST_DATE, utc_offsets
from fedgrav.numerics.compiled import Array
from fedgrav.pages.page import Figure
from fedgrav.text import printable

INK, MUTED, GRID, PAPER = "var(--ink)", "var(--muted)", "var(--grid)", "var(--card)"
MAIN, ALARM = "var(--main)", "var(--alarm)"
THRESHOLD = 0.5
LONGEST_LABEL = 24
_GAP = 20  # times the usual step between rows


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


def score_lines(clock: "Clock", places: Array, scores: Array) -> list[dict[str, Any]]:
    """The score, with a dot on each alarm, and broken off where no rows came."""
    steps = np.diff(places, prepend=places[:1])
    gaps = np.flatnonzero(steps > _GAP * np.quantile(np.r_[steps, 0], 0.9))
    x, scores = clock.values(np.insert(places, gaps, places[gaps])), np.insert(scores, gaps, np.nan)
    dots = {"mode": "markers", "marker": {"color": ALARM, "size": 5}, "hoverinfo": "skip"}
    alarms = np.where(scores > THRESHOLD, scores, np.nan)
    return [line(x, scores.round(3), "score", MUTED), line(x, alarms.round(3), "alarm", **dots)]


def score_axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return axis(title, range=[0, 1.04], tickvals=[0, THRESHOLD, 1], fixedrange=True, **settings)


def threshold() -> dict[str, Any]:
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1}
    dashes = {"color": INK, "width": 1, "dash": "dash"}
    return {**across, "y0": THRESHOLD, "y1": THRESHOLD, "line": dashes}


def label(name: str) -> str:
    """A user's name for something. plotly.js would obey the tags in it."""
    name = printable(name)
    cut = name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 4]}…{name[-3:]}"
    return escape(cut, quote=False).replace("%{", "&#37;{")


def numbers(values: Array, digits: int = 8) -> list[float]:
    """Short in JSON, where NaN and infinity become gaps."""
    return [float(f"{value:.{digits}g}") for value in values.tolist()]


class Clock:
    """What runs along a chart: dates in a zone or in UTC, or plain counts with a name."""

    def __init__(self, places: Array, counts: str | None = None, timezone: str = "") -> None:
        """`places` are times, unless `counts` says what they are."""
        is_date = (places >= EARLIEST_DATE) & (places < LATEST_DATE)
        self._has_dates = not counts and bool(is_date.all())
        self._timezone = timezone
        self._title = counts or (f"time ({timezone or 'UTC'})" if self._has_dates else "time")

    def values(self, places: Array) -> list[Any]:
        if not self._has_dates:
            return numbers(places, 13)
        places = places + utc_offsets(places, self._timezone) if self._timezone else places
        # As text, since plotly.js would shift numbers to the browser's time zone.
        ticks = np.round(places.clip(0, LATEST_DATE) * 1000).astype("datetime64[ms]")
        return [text.removesuffix(".000") for text in np.datetime_as_string(ticks).tolist()]

    def axis(self, **settings: Any) -> dict[str, Any]:
        kind = {"type": "date"} if self._has_dates else {"type": "linear", "tickformat": ",~f"}
        return axis(
            self._title, showgrid=False, ticks="outside", tickcolor=GRID, **kind, **settings
        )
