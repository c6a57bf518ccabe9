"""Charts of a federation: what each gateway gains, what it sends, and what comes back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedgrav.pages import figures
from fedgrav.pages.figures import GRID, MAIN, MUTED, PAPER
from fedgrav.pages.page import Chart, Section, some_of

_DASHES = "solid", "dash", "dot", "dashdot"  # one for each kind of device that is shown
_BETTER = {"AUC": "Higher", "recall": "Higher", "false alarms": "Lower", "false incidents": "Lower"}

MOST_ROWS = 24  # of a chart with one for each gateway
_LONGEST_TICK = 14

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
    """One figure for each gateway, or for the worst of many, in the format `spec`."""

    def badness(gateway: str) -> float:
        figure = pairs[gateway][1]
        return -np.inf if figure is None else -figure if _BETTER.get(name) == "Higher" else figure

    worst, n_all = set(sorted(pairs, key=badness, reverse=True)[:MOST_ROWS]), len(pairs)
    pairs = {gateway: pair for gateway, pair in pairs.items() if gateway in worst}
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
    figure = figures.figure(traces, xaxis=xaxis, **_named_rows([*pairs]))
    before, after = ("none" if mean is None else format(mean, spec) for mean in means)
    better = f" {_BETTER[name]} is better." if name in _BETTER else ""
    caption = f"On average {before} alone, and {after} federated.{better}"
    caption += f" {some_of(len(pairs), n_all, 'gateways')}"
    key = ("ring", "alone"), ("disc", "federated")
    return Chart(name[0].upper() + name[1:], figure, caption, key)


def bytes_sent(sizes: Mapping[str, int], caption: str) -> Chart:
    if len(sizes) > MOST_ROWS:
        caption += f" The largest {MOST_ROWS} of {len(sizes):,}."
        sizes = dict(Counter(sizes).most_common(MOST_ROWS))
    bars = {"type": "bar", "orientation": "h", "marker": {"color": MAIN}, "name": "bytes"}
    trace = {**bars, "x": [*sizes.values()], "y": list(range(len(sizes))), "width": 0.3}
    xaxis = figures.axis(tickformat="~s", ticksuffix="B", nticks=5)
    figure = figures.figure([trace], xaxis=xaxis, **_named_rows([*sizes]))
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


def _named_rows(names: Sequence[str]) -> dict[str, Any]:
    """The layout for a row to each name. Long names stand above their rows, to leave them room."""
    labels, rows = figures.labels(names), list(range(len(names)))
    yaxis = figures.axis(range=[len(names) - 0.5, -0.8], showgrid=False, fixedrange=True)
    if max(map(len, labels), default=0) <= _LONGEST_TICK:
        ticks = {"tickvals": rows, "ticktext": labels}
        return {"height": 60 + 22 * len(names), "yaxis": yaxis | ticks}
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yshift": 14, "showarrow": False}
    return {
        "height": 60 + 36 * len(names),
        "yaxis": yaxis | {"showticklabels": False},
        "annotations": [{**place, "y": row, "text": text} for row, text in enumerate(labels)],
    }
