"""Scores and class names against the labels."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fedgrav.features.labels import NORMAL
from fedgrav.numerics.compiled import Array
from fedgrav.pages import figures
from fedgrav.pages.figures import MAIN, MUTED, THRESHOLD
from fedgrav.pages.page import Cell, Chart, Section, Table
from fedgrav.pages.series import Scored
from fedgrav.text import listed

BINS = 1000
MOST_COLUMNS = 8  # of a confusion matrix; a wider one is given as a list
MOST_MISTAKES = 4  # on a line of that list
_FIRST_ALARMED = int(THRESHOLD * BINS)


@dataclass
class ScoreHistogram:
    """How many normal rows, and how many anomalous ones, scored in each of many narrow bins."""

    counts: Array = field(default_factory=lambda: np.zeros((2, BINS), int))

    def add(self, scored: Scored) -> None:
        if (labels := scored.batch.labels) is not None:
            known = ~labels.isna() & ~np.isnan(scored.scores)
            bins = (np.ceil(scored.scores[known] * BINS).astype(int) - 1).clip(0)
            cells = np.asarray(labels != NORMAL)[known] * BINS + bins
            self.counts += np.bincount(cells, minlength=2 * BINS).reshape(2, BINS)

    @property
    def confusion(self) -> Array:
        """By label, then by verdict; normal comes first in both."""
        return np.add.reduceat(self.counts, [0, _FIRST_ALARMED], axis=1)

    def curve(self) -> tuple[Array, Array]:
        """Recall and precision if each bin's foot were the threshold. NaN if nothing alarms."""
        false, caught = self.counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        return caught / caught[0], caught / np.where(caught + false, caught + false, np.nan)


def section(
    histogram: ScoreHistogram,
    alone: ScoreHistogram | None = None,
    classes: Mapping[str, Mapping[str, int]] | None = None,
) -> list[Section]:
    """None without labels. `classes` counts rows by label, then by the classifier's name."""
    (quiet, false), (missed, caught) = histogram.confusion.tolist()
    shares = [
        f"{part / whole:.1%} of the {whole:,} {kind} rows"
        for part, whole, kind in [
            (caught, caught + missed, "anomalous"),
            (false, false + quiet, "normal"),
        ]
        if whole
    ]
    if not shares:
        return []
    verdicts = {
        "anomalous": {"anomalous": caught, NORMAL: missed},
        NORMAL: {"anomalous": false, NORMAL: quiet},
    }
    parts: list[Chart | Table] = [_curves(histogram, alone)] if len(shares) == 2 else []
    parts.append(_confusion("Confusion matrix of the alarms", verdicts))
    if classes:
        table = _confusion("Confusion matrix of the attack classifier", classes)
        note = " It can name only the classes that were labelled in a gateway's history."
        parts.append(table._replace(caption=table.caption + note))
    return [Section("Against the labels", f"Alarms were raised on {' and '.join(shares)}.", parts)]


def _curves(histogram: ScoreHistogram, alone: ScoreHistogram | None) -> Chart:
    traces, key = [], [("diamond", "at the alarm threshold")]
    if alone and alone.counts.any(axis=1).all():
        traces += _curve(alone, "alone", MUTED, "dot")
        key += [("dots", "alone"), ("solid", "federated")]
    traces += _curve(histogram, "federated" if alone else "all rows", MAIN, "solid")
    share = {"range": [0, 1.03], "tickformat": ".0%", "hoverformat": ".1%"}
    xaxis = figures.axis("recall: anomalous rows caught", **share)
    yaxis = figures.axis("precision: alarms that are right", **share)
    figure = figures.figure(traces, 280, xaxis=xaxis, yaxis=yaxis)
    return Chart("Precision and recall", figure, "The top right corner is perfect.", key)


def _curve(histogram: ScoreHistogram, name: str, color: str, dash: str) -> list[dict]:
    recall, precision = histogram.curve()
    moves, chosen = histogram.counts.any(axis=0), [_FIRST_ALARMED]
    stroke = {"color": color, "width": 2, "dash": dash, "shape": "hv"}
    mark = {"mode": "markers", "marker": {"color": color, "size": 11, "symbol": "diamond"}}
    return [
        figures.line(
            figures.numbers(recall[moves], 4), precision[moves].round(4), name, line=stroke
        ),
        figures.line(figures.numbers(recall[chosen], 4), precision[chosen].round(4), name, **mark),
    ]


def _confusion(title: str, counts: Mapping[str, Mapping[str, int]]) -> Table:
    totals = {label: total for label, row in counts.items() if (total := sum(row.values()))}
    labels = sorted(totals)
    called = {name for label in labels for name in counts[label]}
    names = [label for label in labels if label in called] + sorted(called.difference(labels))

    def cell(label: str, name: str) -> Cell:
        count = counts[label].get(name, 0)
        return Cell(f"{count:,}", "good" if name == label else "bad", count / totals[label])

    def mistakes(label: str) -> str:
        wrong = Counter({name: n for name, n in counts[label].items() if name != label and n})
        return listed([f"{name} ({n:,})" for name, n in wrong.most_common()], MOST_MISTAKES)

    caption = "Rows by their label and by what fedgrav called them."
    rows: list[list[str | Cell]]
    if len(names) > MOST_COLUMNS:
        rows = [[one, mistakes(one), cell(one, one), f"{totals[one]:,}"] for one in labels]
        return Table(
            title, ["labelled", "wrongly called", "called rightly", "rows"], rows, caption, 2
        )
    rows = [[one, *(cell(one, name) for name in names)] for one in labels]
    return Table(title, ["labelled", *(f"called {name}" for name in names)], rows, caption)
