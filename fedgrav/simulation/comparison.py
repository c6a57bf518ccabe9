"""Detectors compared on the same gateways and rows, by round and over seeds.

A comparison is a DataFrame with the index (seed, round, detector). Its columns are the means over
gateways of FIGURES, the number of `gateways` that all detectors scored, and the `bytes_up` and
`bytes_down` of the mean gateway so far. Round 0 is before the first exchange.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedgrav.numerics.compiled import Array
from fedgrav.simulation.results import Figures, Results
from fedgrav.text import counted

DETECTORS = "alone", "federated", "newcomer", "pooled", "autoencoder"

# The heading and the format of each figure.
FIGURES = {
    "auc": ("AUC", ".3f"),
    "f1": ("F1", ".3f"),
    "recall": ("recall", ".1%"),
    "false_alarms": ("false alarms", ".2%"),
    "false_incidents": ("false incidents", ".2f"),
    "alarms": ("alarms", ".2%"),
}
BYTES = {"bytes_up": "kB up", "bytes_down": "kB down"}


class Evaluation(NamedTuple):
    """One detector after one round: its figures by gateway, and the mean gateway's bytes so far."""

    figures: dict[str, Figures]
    bytes_up: float = 0.0
    bytes_down: float = 0.0

    def without_scores(self) -> "Evaluation":
        figures = {name: replace(one, scores=None) for name, one in self.figures.items()}
        return self._replace(figures=figures)


def means(figures: Mapping[str, Figures]) -> dict[str, float]:
    """Each figure's mean over the gateways that have it."""
    table = pd.DataFrame(_values(figures, list(figures)), columns=list(FIGURES))
    return {str(name): float(value) for name, value in table.mean().dropna().items()}


def compare(
    seed: int, alone: dict[str, Figures], by_round: Sequence[Mapping[str, Evaluation]]
) -> pd.DataFrame:
    """One seed's comparison. A gateway that missed an evaluation keeps its earlier figures.

    Each figure is a mean over the gateways at which every detector has it in the last round.
    """
    names, federated, values, sent = list(alone), dict(alone), {}, []
    for number, found in enumerate(by_round):
        federated |= found["federated"].figures
        complete = found["federated"]._replace(figures=federated)
        for detector, one in {"alone": Evaluation(alone), **found, "federated": complete}.items():
            values[seed, number, detector] = _values(one.figures, names)
            sent.append((one.bytes_up, one.bytes_down))

    index = pd.MultiIndex.from_tuples(list(values), names=["seed", "round", "detector"])
    cube = np.array(list(values.values()))  # (rows of the table, gateways, figures)
    is_known = ~np.isnan(cube[index.get_level_values("round") == len(by_round) - 1])
    # A detector that has a figure at no gateway does not keep the others from having it.
    is_common = (is_known | ~is_known.any(axis=1, keepdims=True)).all(axis=0) & is_known.any(axis=0)
    counts = is_common.sum(axis=0)
    sums = np.where(is_common, cube, 0).sum(axis=1)
    table = pd.DataFrame(sums / np.where(counts, counts, np.nan), index, list(FIGURES))
    table[list(BYTES)] = sent
    return table.assign(gateways=counts.max())


def seeds(comparison: pd.DataFrame) -> list[int]:
    return comparison.index.unique("seed").tolist()


def shown(comparison: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """The figures that the rows allow. The share of alarms is only for rows with no labels."""
    known = [name for name in FIGURES if name in comparison and comparison[name].notna().any()]
    return {name: FIGURES[name] for name in known if name != "alarms" or len(known) == 1}


def over_seeds(comparison: pd.DataFrame, column: str) -> pd.DataFrame:
    """A column by (detector, round), with a column for each seed."""
    table = pd.DataFrame(comparison[column].unstack("seed")).swaplevel().sort_index()
    return table.reindex(list(DETECTORS), level="detector")


def records(comparison: pd.DataFrame) -> list[dict[str, Any]]:
    """For JSON: each detector and round, with every column's mean, deviation and value by seed."""
    found: dict[Any, dict[str, Any]] = {}
    for column in comparison.columns:
        table = over_seeds(comparison, column).dropna(how="all")
        spreads = zip(table.index, table.mean(axis=1), table.std(axis=1), table.values, strict=True)
        for (detector, number), mean, deviation, by_seed in spreads:
            record = found.setdefault((detector, number), {"detector": detector, "round": number})
            record[column] = {
                "mean": mean,
                "sd": _or_none(deviation),
                "by_seed": list(map(_or_none, by_seed.tolist())),
            }
    return sorted(found.values(), key=lambda one: (DETECTORS.index(one["detector"]), one["round"]))


def last_round(comparison: pd.DataFrame) -> list[list[str]]:
    """Headings, and then each detector's figures in words. Empty if no rows were scored."""
    if not (figures := shown(comparison)):
        return []
    by_detector = comparison.groupby(["seed", "detector"]).tail(1).groupby("detector")
    mean, deviation = by_detector.mean(), by_detector.std()

    def cells(detector: str) -> Iterator[str]:
        for name, (_, spec) in figures.items():
            pair = np.array([mean[name][detector], deviation[name][detector]])
            yield "±".join(format(value, spec) for value in pair[~np.isnan(pair)]) or "-"
        yield from (f"{mean[name][detector] / 1000:,.0f}" for name in BYTES)

    headings = ["detector", *(heading for heading, _ in figures.values()), *BYTES.values()]
    return [headings, *([name, *cells(name)] for name in DETECTORS if name in mean.index)]


def method(results: Results) -> str:
    """What the figures are means of."""
    comparison, n_seeds = results.comparison, len(seeds(results.comparison))
    spread = f" ± the standard deviation over {n_seeds} seeds" * (n_seeds > 1)
    fewest, most = comparison["gateways"].agg(["min", "max"])
    gateways = f"{fewest:,} to " * (fewest < most) + counted(most, "gateway")
    return f"means over the same {gateways} and rows{spread}; bytes are of all rounds"


def _values(figures: Mapping[str, Figures], names: Sequence[str]) -> Array:
    """Shape (gateways, figures), with NaN for what is not known."""
    rows = [attrgetter(*FIGURES)(figures.get(name) or Figures()) for name in names]
    return np.array(rows, float).reshape(len(names), len(FIGURES))


def _or_none(value: float) -> float | None:
    return None if np.isnan(value) else value
