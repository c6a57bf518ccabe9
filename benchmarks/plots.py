"""Draw the plot of docs/benchmarks.md: `python -m benchmarks.plots TABLES OUT`."""

import argparse
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, OTHERS = "#1f6fb2", ("#9aa0a6", "#e0a030", "#4a9a6a", "#505050")
STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def _panels() -> tuple[Figure, list[Axes]]:
    figure = Figure((8.5, 3), layout="constrained")
    return figure, figure.subplots(1, 2)


def _grouped_bars(table: pd.DataFrame, axes: Axes, title: str) -> None:
    """A group for each row, from the top down. The first column is fedgrav's."""
    table.plot.barh(ax=axes, color=[OURS, *OTHERS], width=0.8, title=title, ylabel="", legend=False)
    axes.yaxis.set_inverted(True)


def error_and_speed(tables: Path) -> Figure:
    figure, (left, right) = _panels()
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plots", description=__doc__)
    parser.add_argument("tables", type=Path, help="the --out folder of `python -m benchmarks`")
    parser.add_argument("out", type=Path, help="a folder for the PNG file")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    mpl.rcParams.update(STYLE)
    try:
        error_and_speed(arguments.tables).savefig(arguments.out / "error_and_speed.png", dpi=110)
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing: run that table with --out first")


if __name__ == "__main__":
    main()
