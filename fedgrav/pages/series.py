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
_LINE, _TIME, _SCORE, _READINGS = range(4)


class Scored(NamedTuple):
    """Rows with their scores, which are NaN for those that were only learnt."""

    batch: Batch
    scores: Array

    @property
    def times(self) -> Array:
        """NaN where a row has none."""
        return np.full(len(self.scores), np.nan) if self.batch.times is None else self.batch.times


class Excerpt(NamedTuple):
    """The rows around an incident."""

    lines: Array
    times: Array
    scores: Array
    readings: dict[str, Array]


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
    cutters = [_Cutter(incident) for incident in incidents]
    for scored in run if cutters else ():
        for cutter in cutters:
            cutter.take(scored)
    return [cutter.excerpt() for cutter in cutters]


class _Cutter:
    """Holds rows as a matrix of line, time, score and the readings at fault."""

    def __init__(self, incident: Incident) -> None:
        self._incident, self._n_inside = incident, 0
        self._columns = [one.column for one in incident.reasons if not isinstance(one.seen, str)]
        self._before = self._inside = self._after = np.empty((0, _READINGS + len(self._columns)))

    def take(self, scored: Scored) -> None:
        incident, most = self._incident, CONTEXT[1]
        if len(self._after) >= most:
            return
        rows = self._own_rows(scored)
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
        return Excerpt(lines, times, scores, {n: v for n, v in named if np.isfinite(v).any()})

    def _own_rows(self, scored: Scored) -> Array:
        batch, device = scored.batch, self._incident.device
        own = np.arange(len(batch))
        if device and batch.devices is not None:
            own = np.flatnonzero(batch.devices == device)
        elif batch.devices is not None and batch.devices.isna().any():
            own = np.flatnonzero(batch.devices.isna())
        rows = np.full((len(own), self._inside.shape[1]), np.nan)
        rows[:, :_READINGS] = np.c_[batch.lines[own], scored.times[own], scored.scores[own]]
        for place, name in enumerate(self._columns, _READINGS):
            if name in batch.readings and batch.readings[name].dtype.kind == "f":
                rows[:, place] = batch.readings[name].to_numpy()[own]
        return rows


def _thinned(rows: Array, n_buckets: int) -> Array:
    kept: Array = rows[extremes(rows[:, _SCORE:], rows[:, _LINE], n_buckets)]
    return kept


@dataclass(frozen=True)
class Lanes:
    """The highest score of each lane in each even stretch of a run, or NaN if it has none."""

    names: Sequence[str]
    edges: Array
    peaks: Array

    @classmethod
    def blank(cls, names: Sequence[str], places: Array, n_stretches: int) -> "Lanes":
        """Spans the `places`, but for a few that lie far off, as misdated rows do."""
        places = places[is_nearby(places)]
        edges = np.linspace(places.min(), max(places.max(), places.min() + 1e-3), n_stretches + 1)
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
        shown = (lanes >= 0) & ~np.isnan(places)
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
