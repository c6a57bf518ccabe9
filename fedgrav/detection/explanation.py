"""Which columns make a row odd, and what they usually are, in the user's units."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.reasons import Reason, as_read, finding_reason, relation_reasons
from fedgrav.detection.scored import Scored
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.features.encoding import buckets_of
from fedgrav.features.scaling import standardise
from fedgrav.gravity.field import fill_missing
from fedgrav.gravity.metric import deviations
from fedgrav.numerics.compiled import Array
from fedgrav.streams.tracking import MOVE

REFERENCE_ROWS = 2048
NEIGHBOURS = 40
USUAL_QUANTILES = 0.5, 0.005, 0.995
MIN_DEVIATIONS = 2.5  # for any reason but the first
MIN_SHARE_OF_WORST = 0.3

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

Blame = tuple[Reason, float]  # with its share of the row's oddness
Range = tuple[float, float, float]  # usual, low, high
Account = tuple[str, float, float, float, float]  # aspect, seen, and a range


class Explainer:
    """Compares rows with the particle that they come closest to, and with remembered rows."""

    def __init__(self, detector: OnlineDetector) -> None:
        self._detector, self._source = detector, (source := detector.ensemble.source)
        self._stream = detector.stream if isinstance(detector, StreamDetector) else None
        self._names, self._items = detector.profile.columns.names, detector.profile.items
        self._words, self._centres = detector.words, source.field.centres
        places = {name: place for place, name in enumerate(self._names)}
        self._owners = np.array([places[name] for name, _ in self._items])
        self._is_reading = np.array([feature == "reading" for _, feature in self._items])

        self._whitener = source.field.whitener[:, : len(self._items)]
        self._deviations = deviations(self._whitener).astype(np.float32)
        self._tightness = np.linalg.norm(self._whitener, axis=1)  # given all the other items
        if reservoir := detector.reservoir:
            rows = np.flatnonzero(reservoir.is_training)
            self._normal = detector.vectors(reservoir[rows[:: 1 + len(rows) // REFERENCE_ROWS]])
        else:
            around = [self._centres + k * self._deviations for k in (-1.5, 0, 1.5)]
            self._normal = source.scaling.unscaled(np.concatenate(around))
        self._ranges: dict[int, Range] = {}

    def reasons(self, scored: Scored, position: int, row: pd.DataFrame, top: int) -> list[Blame]:
        """Worst first: a stream's readings that are out of bounds, or else what the field finds."""
        stream, judged = self._stream, scored.judged
        if stream is None or judged is None:
            return list(self.of_vector(scored.vectors[position], row, top))
        ratios = np.minimum(judged.ratios[position], 1e12)
        if ratios.max() <= 1:
            if reasons := relation_reasons(stream, judged, position)[:top]:
                return [(reason, 1 / len(reasons)) for reason in reasons]
            vector = self._detector.shown(scored, position)
            return list(self.of_vector(vector, row, top, judged.moves[MOVE, position]))
        shares = ratios**2 / (ratios**2).sum()
        worst = [k for k in np.argsort(-ratios)[:top] if ratios[k] > 1]
        return [(finding_reason(stream, judged, position, k), shares[k]) for k in worst]

    def of_vector(
        self, vector: Array, row: pd.DataFrame, top: int, moves: Array | None = None
    ) -> Iterator[Blame]:
        """The field's reasons, worst first. `moves` were taken off a stream's signals."""
        scaled = standardise(vector[None], self._source.scaling)
        is_missing = np.isnan(scaled[0])
        fill_missing(scaled, self._source.field)
        # A reading outside the envelope may alarm by itself.
        outside = np.where(self._is_reading, self._source.envelope.deviations(scaled[0]), 0)
        oddness = np.where(is_missing, 0, np.fmax(self._oddness(scaled[0]), outside))
        by_column = np.zeros(len(self._names))
        np.maximum.at(by_column, self._owners, oddness)
        worst = np.argsort(-by_column, kind="stable")[:top]
        bar = min(max(MIN_DEVIATIONS, MIN_SHARE_OF_WORST * by_column.max()), by_column.max())
        blamed = worst[(by_column[worst] >= bar) & (by_column[worst] > 0)]

        shares = by_column**2 / max((by_column**2).sum(), 1e-300)
        found: tuple[str, Any, Any, float, float]
        for column in blamed:
            name, items = self._names[column], np.flatnonzero(self._owners == column)
            if self._items[items[0]][1] == "text":
                usual = self._usual_word(name, self._alike(scaled[0], blamed)[:, items])
                found = "value", row[name].iloc[0], usual, np.nan, np.nan
            else:
                reading, oddest_first = items[0], items[np.argsort(-oddness[items])]
                found = self._beside_all(vector, reading, oddest_first) or self._beside(
                    self._alike(scaled[0], blamed), vector, reading, oddest_first[0]
                )
            reason = Reason(name, *found)
            if self._stream and name in self._stream.names:
                reason = as_read(reason, self._stream, 0.0 if moves is None else moves[column])
            yield reason, shares[column]

    def _oddness(self, row: Array) -> Array:
        """Each item's deviations from the particle: alone, and given all the other items.

        An item is odd only if it is both, so a sound column is not blamed for a faulty partner.
        """
        alone = np.abs(row - self._centres) / self._deviations
        home = np.log1p(alone**2).sum(axis=1).argmin()  # one wild item must not choose it
        pull = self._whitener @ ((row - self._centres[home]) @ self._whitener)
        oddness: Array = np.sqrt(alone[home] * np.abs(pull) / self._tightness)
        return oddness

    @cached_property
    def _normal_columns(self) -> Array:
        return np.ascontiguousarray(self._source.scaling.apply(self._normal).T)

    def _alike(self, row: Array, blamed: Array) -> Array:
        """The normal vectors that are most like a scaled row in its sound columns."""
        is_sound = (self._owners[:, None] != blamed).all(axis=1)
        gaps = self._normal_columns[is_sound]
        gaps -= row[is_sound, None]
        squared = np.einsum("ij,ij->j", gaps, gaps)
        return self._normal[squared <= np.sort(squared)[:NEIGHBOURS][-1]]

    def _beside_all(self, vector: Array, reading: int, oddest_first: Array) -> Account | None:
        """The plainest account: an aspect that is outside its range in all of the history."""
        for item in reading, *oddest_first:
            if aspect := _ASPECTS.get(self._items[item][1]):
                if item not in self._ranges:
                    self._ranges[item] = _usual(self._in_units(self._normal, reading, item))
                usual, low, high = self._ranges[item]
                seen = float(self._in_units(vector, reading, item))
                if abs(seen - (low + high) / 2) > 0.55 * (high - low):
                    return aspect, seen, usual, low, high
        return None

    def _beside(self, alike: Array, vector: Array, reading: int, oddest: int) -> Account:
        aspect = _ASPECTS.get(self._items[oddest][1])
        item = oddest if aspect else reading
        seen = float(self._in_units(vector, reading, item))
        return aspect or "pattern", seen, *_usual(self._in_units(alike, reading, item))

    def _in_units(self, vectors: Array, reading: int, item: int) -> Array:
        values: Array = vectors[..., item]
        (name, feature), now = self._items[item], vectors[..., reading]
        if feature in ("reading", "level"):
            return np.sinh(values)
        if feature == "change":
            change: Array = np.sinh(now) - np.sinh(now - values)
            return change
        if (name, "level") in self._items:
            now = vectors[..., self._items.index((name, "level"))]
        return values * np.cosh(now)  # the slope of sinh

    def _usual_word(self, name: str, buckets: Array) -> str | None:
        lit = np.nansum(buckets, axis=0)
        words = self._words.get(name, [])
        counts = [lit[buckets_of(word) > 0].min() for word in words]
        return words[np.argmax(counts)] if max(counts, default=0) > 0 else None


def _usual(values: Array) -> Range:
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return np.nan, np.nan, np.nan
    places = np.multiply(USUAL_QUANTILES, len(ordered) - 1)  # np.quantile takes ten times as long
    usual, low, high = np.interp(places, np.arange(len(ordered)), ordered)
    return usual, low, high
