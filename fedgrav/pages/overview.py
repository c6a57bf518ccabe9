"""Where and when: a whole run at a glance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.pages import figures
from fedgrav.pages.figures import THRESHOLD, Clock
from fedgrav.pages.page import Chart, some_of
from fedgrav.pages.series import Lanes

MOST_LANES = 24
CELLS, POINTS = 160, 1000  # along a heat map, and along a line
_WORTH_A_WORD = 0.1  # of a chart's width
_LONE_ALARMS = "The highest score in each stretch. A few faint alarms are normal, and no incident."
_QUIET, _WARM, _HOT = "var(--quiet)", "var(--warm)", "var(--hot)"


class Scale(NamedTuple):
    """Cells are quiet up to `calm`, and then deepen up to `top`."""

    measure: str
    calm: float
    top: float
    words: tuple[str, str, str]


SCORES = Scale("highest score", THRESHOLD, 1, ("normal", "a faint alarm", "a strong alarm"))
SHARES = Scale("share alarmed", 0.001, 1, ("no alarm", "a few rows alarmed", "all rows alarmed"))


def n_stretches(n_lanes: int, rows_in_a_lane: float) -> int:
    """Few enough that a steady stream leaves none empty."""
    return int(np.clip(rows_in_a_lane / 2, 1, CELLS)) if n_lanes > 1 else POINTS


def of_scores(
    lanes: Lanes, noun: str, n_all: int, counts: str | None = None, timezone: str = ""
) -> Chart:
    """A line for one lane, and a heat map for more. The last two are as for a Clock."""
    clock = Clock(lanes.middles, counts, timezone)
    if len(lanes.names) > 1:
        chart = heat_map(lanes.names, lanes.middles, lanes.peaks, clock, SCORES, noun, n_all)
        return chart._replace(caption=f"{_LONE_ALARMS} {chart.caption}")
    is_known = ~np.isnan(lanes.peaks[0])
    traces = figures.score_lines(clock, lanes.middles[is_known], lanes.peaks[0, is_known])
    xaxis = clock.axis(range=clock.values(lanes.edges[[0, -1]]))
    shapes: list[dict[str, Any]] = [figures.threshold()]
    if (unscored := is_known.argmax() / len(is_known)) > _WORTH_A_WORD:
        left = {"type": "rect", "xref": "paper", "x0": 0, "x1": unscored, "y0": 0, "y1": 1.04}
        shapes.append(
            {**left, "fillcolor": _QUIET, "line": {"width": 0}, "label": {"text": "learning"}}
        )
    yaxis = figures.score_axis("anomaly score")
    figure = figures.figure(traces, 190, xaxis=xaxis, yaxis=yaxis, shapes=shapes)
    return Chart(
        "When", figure, _LONE_ALARMS, key=[("dot", "alarm"), ("dashes", "alarm threshold")]
    )


def heat_map(
    names: Sequence[str], at: Array, cells: Array, clock: Clock, scale: Scale, noun: str, n_all: int
) -> Chart:
    """A row of `cells` for each name, and a column for each place in `at`."""
    step = scale.calm / scale.top
    rows, labels = list(range(len(names))), [figures.label(name) for name in names]
    trace: dict[str, Any] = {
        "type": "heatmap",
        "x": clock.values(at),
        "y": rows,
        "z": [figures.numbers(row, 3) for row in cells],
        "zmin": 0,
        "zmax": scale.top,
        "colorscale": [[0, _QUIET], [step, _QUIET], [step + 1e-6, _WARM], [1, _HOT]],
        "showscale": False,
        "ygap": 3,
        "hoverongaps": False,
        "hovertemplate": f"%{{y}}<br>%{{x}}<br>{scale.measure} %{{z}}<extra></extra>",
    }
    ticks = {"tickvals": rows, "ticktext": labels, "ticks": ""}
    yaxis = figures.axis(autorange="reversed", showgrid=False, fixedrange=True, **ticks)
    figure = figures.figure([trace], 84 + 20 * len(names), xaxis=clock.axis(), yaxis=yaxis)
    key = [*zip(("quiet", "warm", "hot"), scale.words, strict=True)]
    if np.isnan(cells).any():
        key.append(("blank", "no data"))
    return Chart("Where and when", figure, some_of(len(names), n_all, f"{noun}s"), key)
