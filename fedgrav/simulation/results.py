"""What a simulation found."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.federation.messages.summary import MIN_GROUP
from fedgrav.federation.server.figures import ProfileFigures
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.incidents import Incident
from fedgrav.text import counted, printable


@dataclass(frozen=True)
class Figures:
    """On rows that a gateway had not learnt. None where no rows allow the figure."""

    auc: float | None = None
    recall: float | None = None
    false_alarms: float | None = None
    alarms: float | None = None  # the share of all rows, labelled or not
    incidents: int | None = None  # in streams
    false_incidents: int | None = None  # those that hold no row labelled as an attack
    f1: float | None = None
    scores: Array | None = field(default=None, compare=False, repr=False)  # for the report

    @classmethod
    def of(cls, scores: Array, is_attack: Array, is_normal: Array) -> "Figures":
        """A row that got no score, since its device was warming up, raised no alarm."""
        if np.isnan(scores).all():
            return cls()
        known = np.nan_to_num(scores)
        attacks, normal, auc, f1 = known[is_attack], np.sort(known[is_normal]), None, None
        if len(attacks) and len(normal):
            below = normal.searchsorted(attacks, "left") + normal.searchsorted(attacks, "right")
            auc = float(below.mean() / (2 * len(normal)))  # a tie counts half
            caught = np.sum(attacks > 0.5)
            f1 = float(2 * caught / (caught + np.sum(normal > 0.5) + len(attacks)))
        recall, false_alarms, alarms = (
            float(np.mean(rows > 0.5)) if len(rows) else None for rows in (attacks, normal, known)
        )
        return cls(auc, recall, false_alarms, alarms, f1=f1, scores=scores)


@dataclass(frozen=True)
class Assessment:
    """How one gateway fares on its own, and with the fleet's model."""

    rows_learnt: int
    rows_tested: int
    alone: Figures
    federated: Figures
    confusion: dict[str, dict[str, int]]  # by true class, then by the classifier's name for it
    kept_home: dict[str, int]  # the classes with too few rows to leave the gateway
    incidents: list[Incident]
    rows_set_aside: int = 0  # of its history, which no like gateway has


@dataclass(frozen=True)
class Round:
    """One exchange with the gateways that took part."""

    answered: int
    failures: dict[str, str]
    profiles: tuple[ProfileFigures, ...]


@dataclass
class Results:
    """All that the server heard under the first seed, and the `comparison` under every seed.

    `bytes_up` is each gateway's largest summary. `references` has the last figures, by gateway,
    of the detectors that the server measures itself.
    """

    gateways: dict[str, Assessment] = field(default_factory=dict)
    bytes_up: dict[str, int] = field(default_factory=dict)
    rounds: list[Round] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    suspects: dict[str, str] = field(default_factory=dict)
    infected: list[str] = field(default_factory=list)
    references: dict[str, dict[str, Figures]] = field(default_factory=dict)
    comparison: pd.DataFrame = field(default_factory=pd.DataFrame)  # see comparison.py
    options: dict[str, Any] = field(default_factory=dict)

    def confusion(self) -> dict[str, Counter[str]]:
        """The classifier's names for each true class, over all gateways' test rows."""
        named: dict[str, Counter[str]] = defaultdict(Counter)
        for assessment in self.gateways.values():
            for truth, row in assessment.confusion.items():
                named[truth].update(row)
        return dict(sorted(named.items()))

    def per_class(self) -> dict[str, dict[str, Any]]:
        """The classifier's figures for each true class."""
        confusion = self.confusion()
        claims = sum(confusion.values(), Counter[str]())
        return {
            name: {
                "rows": called.total(),
                "precision": called[name] / claims[name] if claims[name] else None,
                "recall": called[name] / called.total(),
                "called_normal": called[NORMAL] / called.total(),
                "called_unknown": called[UNKNOWN] / called.total(),
            }
            for name, called in confusion.items()
        }

    def notices(self) -> list[str]:
        """Failed and suspect gateways, a want of normal rows, and classes too small to be sent."""
        lines = [f"{printable(name)} failed: {why}" for name, why in self.failures.items()]
        lines += [f"{name!r} is suspect: {printable(why)}." for name, why in self.suspects.items()]
        lines += [
            f"{name!r} no longer counts {counted(one.rows_set_aside, 'row')} as normal:"
            " no like gateway has such rows."
            for name, one in self.gateways.items()
            if one.rows_set_aside
        ]
        if self.gateways and not any(one.rows_learnt for one in self.gateways.values()):
            lines.append('No detector learnt a row: none is unlabelled or labelled "normal".')
        kept: dict[str, list[str]] = defaultdict(list)
        for gateway, assessment in self.gateways.items():
            for name in sorted(assessment.kept_home.keys() - {NORMAL}):
                kept[name].append(gateway)
        for name, homes in kept.items():
            where = f"gateway {homes[0]!r}" if len(homes) == 1 else counted(len(homes), "gateway")
            lines.append(
                f"The class {name!r} stays on {where}: it has fewer than {MIN_GROUP} rows there."
            )
        return lines


def mean_figure(assessments: list[Assessment], side: str, figure: str) -> float | None:
    """The mean of one of the `Figures`, "alone" or "federated", over the same gateways for both.

    Those are the gateways that have it on both sides, or if none has, those that have it at all.
    """
    paired = [
        one
        for one in assessments
        if None not in (getattr(one.alone, figure), getattr(one.federated, figure))
    ]
    values = [getattr(getattr(one, side), figure) for one in paired or assessments]
    values = [value for value in values if value is not None]
    return float(np.mean(values)) if values else None


def alone_and_federated(assessments: list[Assessment], figure: str, spec: str) -> str:
    """Both means of a figure, formatted by `spec`, with an arrow between them."""
    means = (mean_figure(assessments, side, figure) for side in ("alone", "federated"))
    return " → ".join("-" if mean is None else format(mean, spec) for mean in means)
