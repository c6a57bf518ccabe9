"""A device's own view: its latest values, and each reading's last days against its bounds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedgrav.hosts.traffic import Traffic
from fedgrav.pages import figures
from fedgrav.pages.clock import Clock
from fedgrav.pages.figures import MAIN
from fedgrav.pages.overview import extent
from fedgrav.pages.page import Chart, Section, Table
from fedgrav.pages.traffic import traffic_tables
from fedgrav.pipeline import Incident
from fedgrav.pipeline.expectations import Trace

MOST_SPANS = 30  # incidents that are marked on one chart


def device_view(
    name: str,
    lead: str,
    latest: Mapping[str, float | str],
    traces: Sequence[Trace],
    incidents: Sequence[Incident],
    clock: Clock,
    traffic: Traffic | None = None,
) -> Section:
    """Of one device, with its own `incidents`, and for a host its usual `traffic`."""
    if traffic:  # the numbers of its last flow say nothing
        return Section(name, lead, traffic_tables(traffic, clock))
    parts: list[Chart | Table] = []
    if latest:
        bounds = {trace.column: _bounds(trace) for trace in traces}
        rows = [[key, _figure(value), bounds.get(key, "")] for key, value in sorted(latest.items())]
        parts.append(Table("Latest values", ["reading", "latest", "bounds then"], rows))
    worst = sorted(incidents, key=lambda one: one.priority, reverse=True)
    parts += [_chart(trace, worst, clock) for trace in sorted(traces, key=lambda one: one.column)]
    return Section(name or "The unnamed device", lead, parts)


def _figure(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,.8g}"


def _bounds(trace: Trace) -> str:
    low, high = figures.coarse(trace.values[-1, [2, 4]])
    per = f" per {trace.per}" * bool(trace.per)
    return f"{low:,.8g} to {high:,.8g}{per}" if np.isfinite(low + high) else ""


def _chart(trace: Trace, incidents: Sequence[Incident], clock: Clock) -> Chart:
    clock = Clock.of(np.array([trace.start]), clock.timezone, clock.is_utc)
    [start] = clock.values(np.array([trace.start]), is_local=True)
    grid = {"x0": start, "dx": trace.step * (1 if clock.counts else 1000)}  # dates are in ms
    lowest, highest, *limits = trace.values.T
    line = {**grid, "mode": "lines", "line": {"color": MAIN, "width": 1}}
    traces = [
        {**line, "y": figures.coarse(values), "name": name, **figures.lone_dots(values)}
        for name, values in [("lowest", lowest), ("highest", highest)]
    ]
    key = [("solid", "lowest and highest")]
    if (is_known := np.isfinite(limits).all(axis=0)).any():
        filled = (
            np.interp(range(len(one)), np.flatnonzero(is_known), one[is_known]) for one in limits
        )
        traces = [*figures.band(*filled, **grid), *traces]
        key += [("usual", "the detector's present bounds"), ("dots", "expected")]
    shapes = _spans(trace, incidents, clock)
    yaxis = figures.reading_axis(trace.values[:, :2], trace.values[:, 2:], nticks=5)
    axes = {"xaxis": clock.axis(), "yaxis": yaxis}
    figure = figures.figure(traces, 190, shapes=shapes, hovermode="x", **axes)
    title = trace.column + f" per {trace.per}" * bool(trace.per)
    return Chart(title, figure, key=key + [("span", "an incident")] * bool(shapes))


def _spans(trace: Trace, incidents: Sequence[Incident], clock: Clock) -> list[dict[str, Any]]:
    """The silences, and the incidents that name this reading, within the trace's time."""
    shapes = []
    for incident in incidents:
        is_silence = incident.kind == "silence"
        is_own = is_silence or any(reason.column == trace.column for reason in incident.reasons)
        ends = np.array([clock.local(place) for place in extent(incident)])
        if is_own and incident.start is not None and ends[1] >= trace.start:
            mark = figures.silence if is_silence else figures.span
            shapes.append(mark(*clock.values(ends.clip(trace.start), is_local=True)))
    return shapes[:MOST_SPANS]
