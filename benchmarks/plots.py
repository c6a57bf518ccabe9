"""Draw the plots of docs/benchmarks.md: `python -m benchmarks.plots TABLES OUT`."""

import argparse
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, OTHERS = "#1f6fb2", ("#9aa0a6", "#e0a030", "#4a9a6a", "#505050")
STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def _panels(count: int, share_rows: bool = True) -> tuple[Figure, list[Axes]]:
    figure = Figure((8.5, 3), layout="constrained")
    return figure, figure.subplots(1, count, sharey=share_rows)


def _grouped_bars(table: pd.DataFrame, axes: Axes, title: str) -> None:
    """A group for each row, from the top down. The first column is fedgrav's."""
    table.plot.barh(ax=axes, color=[OURS, *OTHERS], width=0.8, title=title, ylabel="", legend=False)
    axes.yaxis.set_inverted(True)


def error_and_speed(tables: Path) -> Figure:
    figure, (left, right) = _panels(2, share_rows=False)
    errors = (1 - pd.read_csv(tables / "rows.auc.csv", index_col=0)["mean"]).sort_values()
    colours = [OURS if name == "fedgrav" else OTHERS[0] for name in errors.index]
    left.bar_label(left.barh(errors.index, errors, color=colours), fmt="%.3f", padding=2)
    left.set(title="Mean error, 1 - AUC", xmargin=0.25, xticks=[])
    left.invert_yaxis()
    rates = pd.read_csv(tables / "speed.batch.csv", index_col=0)
    rates.index += " columns"
    _grouped_bars(rates[["fedgrav", "coniferest", "isotree"]], right, "Thousand rows a second")
    right.legend(frameon=False)
    return figure


def ablation(tables: Path) -> Figure:
    figure, panels = _panels(2)
    table = pd.read_csv(tables / "paper.ablation.csv", index_col=[0, 1])
    for axes, history in zip(panels, ("clean", "dirty"), strict=True):
        ranks = table.loc[history, "mean rank"]
        whole, gap = ranks["whole"], table.loc[history, "critical difference"].iloc[0]
        axes.axvspan(whole - gap, whole + gap, color=OURS, alpha=0.12, linewidth=0)
        colours = [OURS if name == "whole" else OTHERS[-1] for name in ranks.index]
        axes.scatter(ranks, ranks.index, color=colours, zorder=2)
        axes.set(title=f"{history.capitalize()} history", xlim=(1, len(ranks) + 0.2))
        axes.grid(axis="y", alpha=0.3)
        axes.yaxis.set_inverted(True)
    note = "Mean rank by AUC, where 1 is best. The band is the whole's ± the critical difference."
    figure.supxlabel(note, fontsize="medium")
    return figure


def drift(tables: Path) -> Figure:
    figure, panels = _panels(3)
    table = pd.read_csv(tables / "paper.drift.csv", index_col=[0, 1])
    for axes, column in zip(panels, table, strict=True):
        _grouped_bars(table[column].unstack(sort=False), axes, column)
    panels[-1].legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plots", description=__doc__)
    parser.add_argument("tables", type=Path, help="the --out folder of `python -m benchmarks`")
    parser.add_argument("out", type=Path, help="a folder for the PNG files")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    mpl.rcParams.update(STYLE)
    for draw in error_and_speed, ablation, drift:
        try:
            draw(arguments.tables).savefig(arguments.out / f"{draw.__name__}.png", dpi=110)
        except FileNotFoundError as error:
            parser.error(f"{error.filename} is missing: run that table with --out first")


if __name__ == "__main__":
    main()
