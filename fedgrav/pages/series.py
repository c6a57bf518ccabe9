"""Runs of any length, thinned to what a chart can show. Every thinning keeps the extremes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import Incident
from fedgrav.sources import Batch

BUCKETS = 250  # of an incident's chart; each keeps the lowest and the highest of each reading
CONTEXT = 120, 1000  # the fewest and the most rows that are shown before an incident
UNSCORED = -1.0
_LINE, _TIME, _SCORE, _READINGS = range(4)


class Scored(NamedTuple):
    """Rows with their scores, which are NaN for those that were only learnt."""

    batch: Batch
    scores: Array

    @property
    def times(self) -> Array:
        """NaN where a row has none."""
        return np.full(len(self.scores), np.nan) if self.batch.times is None else self.batch.times

    @property
    def devices(self) -> Array:
        """Each row's device, or "" if it has none."""
        if (devices := self.batch.devices) is None:
            return np.full(len(self.scores), "", object)
        names: Array = np.array([*devices.categories, ""], object)[devices.codes]
        return names


class Excerpt(NamedTuple):
    """The rows around an incident. If it `is_thinned`, rows are left out of each of BUCKETS."""

    lines: Array
    times: Array
    scores: Array
    readings: dict[str, Array]
    is_thinned: bool


def extremes(values: Array, places: Array, n_buckets: int = BUCKETS) -> Array:
    """Which rows hold each column's lowest and highest value in each even stretch of `places`."""
    if len(values) <= 2 * n_buckets:
        return np.arange(len(values))
    buckets = (places - places.min()) * n_buckets // (np.ptp(places) + 1)
    kept = [np.array([0, len(values) - 1])]
    for column in values.T:
        known = pd.Series(column)[np.isfinite(column)]
        groups = known.groupby(buckets[known.index])
        kept += [groups.idxmin().to_numpy(int), groups.idxmax().to_numpy(int)]
    return np.unique(np.concatenate(kept))


def excerpts(incidents: Sequence[Incident], run: Iterable[Scored]) -> list[Excerpt]:
    """One for each incident, in one pass over the run and in bounded memory."""
    builders = [_ExcerptBuilder(incident) for incident in incidents]
    for scored in run if builders else ():
        rows = _Rows(scored)
        for builder in builders:
            builder.take(rows)
    return [builder.excerpt() for builder in builders]


class _Rows:
    """A batch laid out once, for many incidents to take their own from."""

    def __init__(self, scored: Scored) -> None:
        batch = scored.batch
        self._readings, self._columns = batch.readings, dict[str, Array]()
        self._common = np.c_[batch.lines, scored.times, scored.scores]
        self._own = pd.Series(batch.lines).groupby(scored.devices).indices

    def of(self, device: str, columns: Sequence[str]) -> Array:
        """The device's rows, as a matrix of line, time, score and these readings."""
        own = self._own.get(device, np.empty(0, int))
        return np.column_stack([self._common[own], *(self._column(name)[own] for name in columns)])

    def _column(self, name: str) -> Array:
        if name not in self._columns:
            is_numeric = name in self._readings and self._readings[name].dtype.kind == "f"
            blank = np.full(len(self._common), np.nan)
            self._columns[name] = self._readings[name].to_numpy() if is_numeric else blank
        return self._columns[name]


class _ExcerptBuilder:
    """Holds rows as a matrix of line, time, score and the readings at fault."""

    def __init__(self, incident: Incident) -> None:
        self._incident, self._n_inside = incident, 0
        self._columns = [one.column for one in incident.reasons if not isinstance(one.seen, str)]
        self._before = self._inside = self._after = np.empty((0, _READINGS + len(self._columns)))

    def take(self, batch: _Rows) -> None:
        incident, most = self._incident, CONTEXT[1]
        if len(self._after) >= most:
            return
        rows = batch.of(incident.device, self._columns)
        is_before = rows[:, _LINE] < incident.first_line
        is_after = rows[:, _LINE] > incident.last_line
        self._before = np.concatenate([self._before, rows[is_before][-most:]])[-most:]
        self._after = np.concatenate([self._after, rows[is_after][:most]])[:most]
        if len(inside := rows[~is_before & ~is_after]):
            self._n_inside += len(inside)
            self._inside = _thinned(np.concatenate([self._inside, inside]), 8 * BUCKETS)

    def excerpt(self) -> Excerpt:
        context = max(self._n_inside, CONTEXT[0])
        rows = np.concatenate([self._before[-context:], self._inside, self._after[: context // 2]])
        lines, times, scores, *columns = _thinned(rows, BUCKETS).T
        named = zip(self._columns, columns, strict=True)
        readings = {name: values for name, values in named if np.isfinite(values).any()}
        return Excerpt(lines, times, scores, readings, len(lines) < len(rows))


def _thinned(rows: Array, n_buckets: int) -> Array:
    kept: Array = rows[extremes(rows[:, _SCORE:], rows[:, _LINE], n_buckets)]
    return kept


@dataclass(frozen=True)
class Lanes:
    """The highest score of each lane in each even stretch of a run, or NaN if it has no row.

    A stretch whose rows were only learnt has UNSCORED.
    """

    names: Sequence[str]
    edges: Array
    peaks: Array

    @classmethod
    def blank(
        cls, names: Sequence[str], places: Array, n_stretches: int, until: float = -np.inf
    ) -> "Lanes":
        """Spans the `places`, but for a few that lie far off, as misdated rows do, and `until`."""
        places = places[is_nearby(places)]
        end = max(places.max(), places.min() + 1e-3, until)
        edges = np.linspace(places.min(), end, n_stretches + 1)
        return cls(names, edges, np.full((len(names), n_stretches), np.nan))

    @property
    def middles(self) -> Array:
        middles: Array = (self.edges[:-1] + self.edges[1:]) / 2
        return middles

    def stretches(self, places: Array) -> Array:
        """The stretch of each place. One past either end counts in the nearest."""
        return np.searchsorted(self.edges[1:-1], places, side="right")

    def add(self, lanes: Array | int, places: Array, scores: Array) -> None:
        """Take in scores. Those whose lane is -1 are left out."""
        lanes = np.broadcast_to(lanes, scores.shape)
        shown, scores = (lanes >= 0) & ~np.isnan(places), np.nan_to_num(scores, nan=UNSCORED)
        np.fmax.at(self.peaks, (lanes[shown], self.stretches(places[shown])), scores[shown])

    def means(self, places: Array, values: Array) -> Array:
        """The mean of the values in each stretch, or NaN."""
        by_stretch = pd.Series(values, dtype=float).groupby(self.stretches(places)).mean()
        return by_stretch.reindex(range(len(self.middles))).to_numpy()


def is_nearby(places: Array) -> Array:
    """False for NaN, and for the few places that lie further from the rest than the rest span."""
    if np.isnan(places).all():
        return np.zeros(len(places), bool)
    low, high = np.nanquantile(places, [0.02, 0.98], method="nearest")
    nearby: Array = (2 * low - high <= places) & (places <= 2 * high - low)
    return nearby
