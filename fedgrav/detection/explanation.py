"""Which columns make a row odd, and what they usually are, in the user's units."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedgrav.detection.learner import Learner
from fedgrav.features.encoding import buckets_of, spelt
from fedgrav.features.scaling import standardise
from fedgrav.gravity.field import fill_missing
from fedgrav.gravity.metric import deviations
from fedgrav.numerics.compiled import Array

REFERENCE_ROWS = 2048
NEIGHBOURS = 40
USUAL_QUANTILES = 0.005, 0.5, 0.995
MIN_DEVIATIONS = 2.5  # for any reason but the first
MIN_SHARE_OF_WORST = 0.3
NOTED_WORDS = 16

# The features that have a reading's units. A fault in any other is one of "pattern".
_ASPECTS = {
    "reading": "value",
    "level": "level",
    "spread": "spread",
    "median_deviation": "spread",
    "roughness": "roughness",
    "change": "change",
    "slope": "trend",
}


class Reason(NamedTuple):
    """One column at fault. For text, `low` and `high` are NaN."""

    row: int
    column: str
    aspect: str
    seen: Any
    usual: Any
    low: float
    high: float
    share: float  # of the row's oddness


def common_words(column: pd.Series) -> list[str]:
    """The values that an explanation can call usual. A model itself holds only their hashes."""
    counts = column.value_counts()
    return [word for word in map(spelt, counts[counts > 0].index[:NOTED_WORDS]) if len(word) <= 200]


class Explainer:
    """Compares rows with the particle that they come closest to, and with remembered rows."""

    def __init__(self, learner: Learner) -> None:
        source, model = learner.scorer.source, learner.scorer.model
        self._scaling, self._field, self._words = source.scaling, source.field, learner.words
        self._envelope = model.parts.envelope if model and learner.profile.window else None
        self._names, self._items = learner.profile.columns.names, learner.profile.items
        places = {name: place for place, name in enumerate(self._names)}
        self._owners = np.array([places[name] for name, _ in self._items])

        whitener = source.field.whitener[:, : len(self._items)].astype(float)
        self._precision = whitener @ whitener.T
        self._deviations = deviations(whitener)
        self._centres = source.field.centres
        if memory := learner.memory:
            rows = np.flatnonzero(memory.teaches)
            self._normal = learner.vectors(memory[rows[:: 1 + len(rows) // REFERENCE_ROWS]])
        else:
            around = [self._centres + k * self._deviations for k in (-1.5, 0, 1.5)]
            self._normal = np.concatenate(around) * source.scaling.scale + source.scaling.centre
        self._normal_rows = source.scaling.apply(self._normal)

    def reasons(self, row: int, vector: Array, frame: pd.DataFrame, top: int) -> Iterator[Reason]:
        """Worst first. `vector` is that of the frame's `row`."""
        scaled = standardise(vector[None], self._scaling)
        is_missing = np.isnan(scaled[0])
        fill_missing(scaled, self._field)
        oddness = np.where(
            is_missing, 0, np.fmax(self._oddness(scaled[0]), self._excess(scaled[0]))
        )
        by_column = np.zeros(len(self._names))
        np.maximum.at(by_column, self._owners, oddness)
        worst = np.argsort(-by_column, kind="stable")[:top]
        bar = min(max(MIN_DEVIATIONS, MIN_SHARE_OF_WORST * by_column.max()), by_column.max())
        blamed = worst[(by_column[worst] >= bar) & (by_column[worst] > 0)]

        shares = by_column**2 / max((by_column**2).sum(), 1e-300)
        sound = ~np.isin(self._owners, blamed)
        gaps = ((self._normal_rows[:, sound] - scaled[0, sound]) ** 2).sum(axis=1)
        neighbours = gaps <= np.sort(gaps)[:NEIGHBOURS][-1]
        found: tuple[str, Any, Any, float, float]
        for column in blamed:
            name, items = self._names[column], np.flatnonzero(self._owners == column)
            if self._items[items[0]][1] == "text":
                usual = self._usual_word(name, items, neighbours)
                found = "value", frame[name].iloc[row], usual, np.nan, np.nan
            else:
                found = self._compare(
                    vector, items[0], items[np.argsort(-oddness[items])], neighbours
                )
            yield Reason._make((row, name, *found, shares[column]))

    def _oddness(self, row: Array) -> Array:
        """Each item's deviations from the particle: alone, and given all the other items.

        An item is odd only if it is both, so a sound column is not blamed for a faulty partner.
        """
        alone = np.abs(row - self._centres) / self._deviations
        home = np.log1p(alone**2).sum(axis=1).argmin()  # one wild item must not choose it
        pull = self._precision @ (row - self._centres[home])
        oddness: Array = np.sqrt(alone[home] * np.abs(pull) / np.sqrt(self._precision.diagonal()))
        return oddness

    def _excess(self, row: Array) -> Array:
        """Each reading's deviations outside a stream's envelope, which may alarm by itself."""
        if self._envelope is None:
            return np.zeros(len(row))
        is_reading = [feature == "reading" for _, feature in self._items]
        return np.where(is_reading, self._envelope.gaps(row), 0)

    def _compare(
        self, vector: Array, reading: int, oddest_first: Array, neighbours: Array
    ) -> tuple[str, float, float, float, float]:
        """The plainest true account: against all history if that will do, else like rows."""

        def account(item: int, rows: Array | slice) -> tuple[float, float, float, float]:
            values = self._in_units(self._normal[rows], reading, item)
            values = values[np.isfinite(values)]
            low, usual, high = np.quantile(values if len(values) else np.nan, USUAL_QUANTILES)
            return float(self._in_units(vector, reading, item)), usual, low, high

        aspects = {item: _ASPECTS.get(self._items[item][1]) for item in [reading, *oddest_first]}
        for item, aspect in aspects.items():
            if aspect:
                seen, usual, low, high = account(item, slice(None))
                if abs(seen - (low + high) / 2) > 0.55 * (high - low):
                    return aspect, seen, usual, low, high
        aspect = aspects[oddest_first[0]]
        return aspect or "pattern", *account(oddest_first[0] if aspect else reading, neighbours)

    def _in_units(self, vectors: Array, reading: int, item: int) -> Array:
        values: Array = vectors[..., item]
        if self._items[item][1] in ("reading", "level"):
            return np.sinh(values)
        return values * np.cosh(vectors[..., reading])  # the slope of sinh

    def _usual_word(self, name: str, items: Array, neighbours: Array) -> str | None:
        lit = np.nansum(self._normal[neighbours][:, items], axis=0)
        words = self._words.get(name, [])
        counts = [lit[buckets_of(word) > 0].min() for word in words]
        return words[np.argmax(counts)] if max(counts, default=0) > 0 else None
