"""The report's charts of each detector by round."""

from typing import Any

import numpy as np
import pandas as pd

from fedgrav.pages import figures
from fedgrav.pages.figures import ALARM, INK, MAIN, MUTED
from fedgrav.pages.page import Chart, Section, Table
from fedgrav.simulation import comparison
from fedgrav.simulation.results import Results

# Each detector's colour, dashes and marker, and what it is.
_DETECTORS = {
    "alone": (MUTED, "dot", "circle-open", "a gateway with its own rows"),
    "federated": (MAIN, "solid", "circle", "the same gateway with the fleet's model"),
    "newcomer": (MAIN, "dash", "diamond-open", "the fleet's model with no history"),
    "pooled": (INK, "dashdot", "square-open", "one detector of all gateways' rows"),
    "autoencoder": (ALARM, "solid", "x", "a small network trained by FedAvg"),
}
MOST_MARKERS = 25


def sections(results: Results) -> list[Section]:
    """The section "By round", or none if no rows were scored."""
    table = results.comparison
    if not (shown := comparison.shown(table)):
        return []
    columns = shown | {"bytes_up": ("bytes sent by a gateway so far", ".2s")}
    charts = [_chart(comparison.over_seeds(table, name), *how) for name, how in columns.items()]
    headings, *rows = comparison.last_round(table)
    meanings = "; ".join(f"{name} is {_DETECTORS[name][-1]}" for name, *_ in rows)
    lead = f"{meanings[0].upper()}{meanings[1:]}. Round 0 is before the first exchange."
    last = Table("After the last round", headings, rows, f"These are {comparison.method(results)}.")
    return [Section("By round", lead, [last, *charts])]


def _chart(by_seed: pd.DataFrame, heading: str, spec: str) -> Chart:
    by_seed = by_seed.dropna(how="all")
    traces = [_curve(str(name), own) for name, own in by_seed.groupby("detector", sort=False)]
    is_short = by_seed.index.get_level_values("round").max() < 10
    layout = {
        "xaxis": figures.axis("round", showgrid=False, **({"dtick": 1} if is_short else {})),
        "yaxis": figures.axis(tickformat=f".3~{spec[-1]}", nticks=5, rangemode="nonnegative"),
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
    }
    caption = "Bars show the standard deviation over the seeds." * (by_seed.shape[1] > 1)
    return Chart(heading[0].upper() + heading[1:], figures.figure(traces, 250, **layout), caption)


def _curve(detector: str, by_seed: pd.DataFrame) -> dict[str, Any]:
    colour, dash, symbol, _ = _DETECTORS[detector]
    deviations = figures.numbers(np.nan_to_num(by_seed.std(axis=1).to_numpy()))
    bars = {"array": deviations, "color": colour, "thickness": 1, "width": 3}
    return figures.line(
        by_seed.index.get_level_values("round").tolist(),
        by_seed.mean(axis=1).to_numpy(),
        detector,
        mode="lines+markers" if len(by_seed) <= MOST_MARKERS else "lines",
        line={"color": colour, "width": 2, "dash": dash},
        marker={"color": colour, "symbol": symbol, "size": 7},
        cliponaxis=False,
        error_y=bars | {"visible": any(deviations)},
    )
