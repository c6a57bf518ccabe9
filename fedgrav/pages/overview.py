"""Where and when: a whole run at a glance, with a lane for every device or gateway."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.pages import figures
from fedgrav.pages.clock import Clock
from fedgrav.pages.figures import THRESHOLD
from fedgrav.pages.page import Chart, HeatMap, Lane
from fedgrav.pages.series import UNSCORED, Lanes
from fedgrav.pipeline import Incident

CELLS, POINTS = 96, 1000  # along a heat map, and along a line
# The marks of a heat map's cells, which are classes of the style sheet.
BLANK, LEARNING, QUIET, WARM, HOT, SILENT = "blank", "learning", "quiet", "warm", "hot", "silent"
MEANINGS = {
    QUIET: "normal",
    WARM: "an alarm that is no incident",
    HOT: "an incident",
    SILENT: "silent",
    LEARNING: "learning",
    BLANK: "no rows",
}
_LABELLED_SHARE = 0.1  # of a chart's width
_LONE_ALARMS = "The highest score in each stretch. A few faint alarms are normal, and no incident."


def n_cells(rows_in_a_lane: float) -> int:
    """Few enough that a steady stream leaves none empty."""
    return int(np.clip(rows_in_a_lane / 2, 1, CELLS))


def extent(incident: Incident, is_timed: bool = True) -> tuple[float, float]:
    """Its first and last time, or else line."""
    if is_timed and incident.start is not None and incident.end is not None:
        return incident.start, incident.end
    return incident.first_line, incident.last_line


def marks(lanes: Lanes, spans: Iterable[tuple[str, Incident, float, float]]) -> Array:
    """Each cell's mark (n_lanes, n_stretches). A span is an incident in a lane, with its ends."""
    peaks, rows = lanes.peaks, {name: row for row, name in enumerate(lanes.names)}
    cases = peaks > THRESHOLD, peaks > UNSCORED, peaks == UNSCORED
    cells = np.select(cases, [WARM, QUIET, LEARNING], BLANK).astype(object)
    for name, incident, start, end in spans:
        is_within = end >= lanes.edges[0] and name in rows
        if is_within and incident.severity != "notice":
            first, last = lanes.stretches(np.array([start, end]))
            if incident.kind == "silence":
                cells[rows[name], first : None if incident.is_open else last + 1] = SILENT
            else:
                cells[rows[name], first : last + 1] = HOT
    return cells


def runs(cells: Iterable[str]) -> tuple[tuple[str, int], ...]:
    return tuple((mark, len(list(run))) for mark, run in groupby(cells))


def heat_map(
    noun: str,
    lanes: Sequence[Lane],
    edges: Array,
    clock: Clock,
    meanings: dict[str, str] = MEANINGS,
) -> HeatMap:
    """Of lanes that run from the first of the `edges` to the last."""
    start, end = float(edges[0]), float(edges[-1])
    ticks = [clock.text(round(one) if end - start > 10 else one) for one in (start, end)]
    ticks[0] = f"{clock.counts} {ticks[0]}".strip()
    used = {mark for lane in lanes for mark, _ in lane.runs}
    key = [pair for pair in meanings.items() if pair[0] in used]
    caption = f"The worst first. Choose a {noun}, or a place on its strip, for its own view."
    return HeatMap(noun, lanes, clock.local(start), clock.local(end), ticks, caption, key)


def by_device(incidents: Iterable[Incident]) -> dict[str, list[Incident]]:
    own = defaultdict(list)
    for incident in incidents:
        own[incident.device].append(incident)
    return own


def score_line(lanes: Lanes, clock: Clock, silences: Iterable[Incident]) -> Chart:
    """The scores of a run that has one lane."""
    peaks = lanes.peaks[0]
    places, scores = figures.broken(lanes.middles, np.where(peaks > UNSCORED, peaks, np.nan))
    shapes: list[dict[str, Any]] = [figures.threshold()]
    shapes += [figures.silence(*clock.values(np.array(extent(one), float))) for one in silences]
    if (unscored := (peaks > UNSCORED).argmax() / len(peaks)) > _LABELLED_SHARE:
        left = {"type": "rect", "xref": "paper", "x0": 0, "x1": unscored, "y0": 0, "y1": 1.04}
        looks = {"fillcolor": "var(--quiet)", "line": {"width": 0}, "layer": "below"}
        shapes.append(
            {**left, **looks, "label": {"text": "learning", "textposition": "top center"}}
        )
    figure = figures.figure(
        figures.score_lines(clock.values(places), scores),
        190,
        xaxis=clock.axis(range=clock.values(lanes.edges[[0, -1]])),
        yaxis=figures.score_axis("anomaly score"),
        shapes=shapes,
    )
    return Chart("When", figure, _LONE_ALARMS, [("dot", "alarm"), ("dashes", "alarm threshold")])
