"""The results of a simulation, as tables for a terminal and as JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from importlib import metadata
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fedgrav.simulation import comparison
from fedgrav.simulation.results import Assessment, Results, alone_and_federated, mean_figure
from fedgrav.text import counted, listed, printable

MOST_GATEWAYS = 30

# The heading and the format of each figure.
_FIGURES = {
    "auc": ("AUC", ".3f"),
    "recall": ("recall", ".0%"),
    "false_alarms": ("false alarms", ".2%"),
    "false_incidents": ("false incidents", ".3g"),
}
_UNLABELLED_FIGURES = {"alarms": ("alarms", ".2%"), "incidents": ("incidents", ".3g")}


def show(results: Results, is_brief: bool = False) -> None:
    """Print each gateway alone against federated, and what else the user should know."""
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    columns, *gateways = gateway_rows(results, MOST_GATEWAYS)
    title = "Alone → federated, on rows not yet learnt; bytes are the most in one round"
    console.print(_table(title, columns, gateways))
    if any(one.federated.false_incidents is not None for one in results.gateways.values()):
        console.print(
            "In a stream, false alarms include the window of rows that follows each fault."
        )
    if not is_brief and (last := comparison.last_round(results.comparison)):
        title = f"After {counted(len(results.rounds), 'round')}: {comparison.method(results)}"
        console.print(_table(title, last[0], last[1:]))
    if results.infected:
        console.print(f"Infected on purpose: {listed(results.infected)}.", soft_wrap=True)
    if not is_brief and (classes := results.per_class()):
        rows = [[name, f"{c['rows']:,}", *_percentages(c)] for name, c in classes.items()]
        headings = "class", "rows", "precision", "recall", "called normal", "called unknown"
        console.print(_table("The fleet's classifier", headings, rows))
    for line in results.notices():
        console.print(line, soft_wrap=True)


def to_json(results: Results) -> str:
    """All of the results."""
    gateways = {
        name: asdict(assessment, dict_factory=_without_scores)
        | {"bytes_up": results.bytes_up.get(name, 0)}
        for name, assessment in results.gateways.items()
    }
    document = {
        "format": 1,
        "version": metadata.version("fedgrav"),
        "options": results.options,
        "seeds": comparison.seeds(results.comparison),
        "gateways": gateways,
        "classes": results.per_class(),
        "rounds": [asdict(one) for one in results.rounds],
        "failures": results.failures,
        "suspects": results.suspects,
        "infected": results.infected,
        "comparison": comparison.records(results.comparison),
    }
    return json.dumps(document, indent=1)


def known_figures(everyone: list[Assessment]) -> dict[str, tuple[str, str]]:
    """The heading and the format of each figure that the rows and their labels allow."""

    def known(figures: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
        return {
            name: how
            for name, how in figures.items()
            if mean_figure(everyone, "federated", name) is not None
        }

    return known(_FIGURES) or known(_UNLABELLED_FIGURES)


def _without_scores(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name not in ("scores", "bands")}


def gateway_rows(results: Results, most: int) -> list[list[str]]:
    """Headings, a row for each of the first gateways, and their mean."""
    everyone = list(results.gateways.values())
    figures = known_figures(everyone)

    def row(name: str, assessments: list[Assessment], n_bytes: float) -> list[str]:
        learnt = np.mean([one.rows_learnt for one in assessments])
        pairs = [alone_and_federated(assessments, one, spec) for one, (_, spec) in figures.items()]
        return [name, f"{learnt:,.0f}", *pairs, f"{n_bytes:,.0f}"]

    shown = list(results.gateways.items())[:most]
    rows = [row(name, [one], results.bytes_up.get(name, 0)) for name, one in shown]
    if len(everyone) > len(shown):
        rows.append([f"and {len(everyone) - len(shown):,} more"])
    if len(everyone) > 1:
        mean_bytes = sum(results.bytes_up.values()) / max(len(results.bytes_up), 1)
        scored = [one for one in everyone if one.alone.alarms is not None] or everyone
        rows.append(row(f"mean of {len(scored):,}", scored, mean_bytes))
    headings = [
        "gateway",
        "rows learnt",
        *(heading for heading, _ in figures.values()),
        "bytes sent",
    ]
    return [headings, *rows]


def _percentages(figures: dict[str, Any]) -> list[str]:
    shares = (share for name, share in figures.items() if name != "rows")
    return ["-" if share is None else f"{share:.1%}" for share in shares]


def _table(title: str, headings: Sequence[str], rows: Iterable[list[str]]) -> Table:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading.replace(" ", "\n"), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
