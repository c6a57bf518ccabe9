"""Charts of a federation: what each gateway gains, what it sends, and what comes back."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedgrav.pages import figures
from fedgrav.pages.figures import GRID, MAIN, MUTED, PAPER
from fedgrav.pages.page import Chart, Section

_DASHES = "solid", "dash", "dot", "dashdot"  # one for each kind of device that is shown
_BETTER = {"AUC": "Higher", "recall": "Higher", "false alarms": "Lower", "false incidents": "Lower"}

Pair = Sequence[float | None]  # alone, and federated


class Point(NamedTuple):
    """What the server fed back for one kind of device in one round."""

    kind: str
    round: int
    g1: float
    bandwidth: float


def section(charts: Sequence[Chart]) -> Section:
    lead = "Gateways send summaries, never rows. The server merges them and feeds a model back."
    return Section("The federation", lead, charts)


def gains(name: str, pairs: Mapping[str, Pair], means: Pair, spec: str) -> Chart:
    """One figure for each gateway, in the format `spec`."""
    rows, (alone, federated) = list(range(len(pairs))), np.array([*pairs.values()], float).T
    gaps = np.full(len(rows), np.nan)
    ends, levels = np.c_[alone, federated, gaps].ravel(), np.repeat(rows, 3)
    ring = {"color": PAPER, "size": 11, "line": {"color": MUTED, "width": 2}}
    dot = {"color": MAIN, "size": 9}
    traces = [
        figures.line(figures.numbers(ends), levels, "", line={"color": GRID, "width": 4}),
        figures.line(figures.numbers(alone), np.array(rows), "alone", mode="markers", marker=ring),
        figures.line(
            figures.numbers(federated), np.array(rows), "federated", mode="markers", marker=dot
        ),
    ]
    traces = [trace | {"cliponaxis": False} for trace in traces]
    traces[0]["hoverinfo"] = "skip"
    xaxis = figures.axis(tickformat=f"{spec[:-1]}~{spec[-1]}", nticks=5, rangemode="nonnegative")
    figure = figures.figure(traces, 50 + 22 * len(rows), xaxis=xaxis, yaxis=_names([*pairs]))
    before, after = ("none" if mean is None else format(mean, spec) for mean in means)
    better = f" {_BETTER[name]} is better." if name in _BETTER else ""
    caption = f"On average {before} alone, and {after} federated.{better}"
    key = ("ring", "alone"), ("disc", "federated")
    return Chart(name[0].upper() + name[1:], figure, caption, key)


def bytes_sent(sizes: Mapping[str, int], caption: str) -> Chart:
    bars = {"type": "bar", "orientation": "h", "marker": {"color": MAIN}, "name": "bytes"}
    trace = {**bars, "x": [*sizes.values()], "y": list(range(len(sizes))), "width": 0.6}
    xaxis = figures.axis(tickformat="~s", ticksuffix="B", nticks=5)
    figure = figures.figure(
        [trace], max(50 + 22 * len(sizes), 182), xaxis=xaxis, yaxis=_names([*sizes])
    )
    return Chart("Bytes sent in a round", figure, caption)


def feedback(points: Sequence[Point]) -> list[Chart]:
    """What the server fed back in each round, if it has fed back anything."""
    charts = [
        ("G1, by round", "g1", "The constant that puts every gateway's field on one scale."),
        ("Bandwidth, by round", "bandwidth", "How far a particle's pull reaches, in its radii."),
    ]
    return [_by_round(*chart, points) for chart in charts] if points else []


def _by_round(title: str, figure: str, caption: str, points: Sequence[Point]) -> Chart:
    kinds: dict[str, dict[int, float]] = {}
    for point in points:
        kinds.setdefault(point.kind, {})[point.round] = getattr(point, figure)
    traces = [
        figures.line(
            [*values],
            np.array([*values.values()]),
            figures.label(kind),
            mode="lines+markers" if len(values) < 40 else "lines",
            line={"color": MAIN, "width": 2, "dash": dash},
        )
        for (kind, values), dash in zip(kinds.items(), _DASHES, strict=False)
    ]
    is_short = all(len(values) < 10 for values in kinds.values())
    xaxis = figures.axis("round", showgrid=False, **({"dtick": 1} if is_short else {}))
    axes = {"xaxis": xaxis, "yaxis": figures.axis(rangemode="tozero", nticks=5)}
    legend = {"showlegend": len(traces) > 1, "legend": {"orientation": "h", "y": 1.2}}
    return Chart(title, figures.figure(traces, 182, **axes, **legend), caption)


def _names(names: Sequence[str]) -> dict[str, Any]:
    labels = [figures.label(name) for name in names]
    ticks = {"tickvals": list(range(len(names))), "ticktext": labels}
    return figures.axis(range=[len(names) - 0.5, -0.5], showgrid=False, fixedrange=True, **ticks)
