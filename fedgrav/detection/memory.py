"""The bounded sample of history from which a detector refits."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array

MEMORY_CELLS = 3_000_000
ROW_RANGE = 2_048, 24_576
REGIONS = 16
UNFAMILIAR = np.log(20)  # a surprise
RESERVED = 0.25  # of a stream's memory, shared out evenly among the regions
CROWDED = 3  # times a region's usual share of the rows


@dataclass(frozen=True)
class Memory:
    """One item of each array for each row."""

    offsets: Array  # float32, from the detector's origin, so that tiny spreads survive
    arrivals: Array  # how many rows the detector had seen by then
    folds: Array
    surprises: Array  # under a model that was not fitted to the row
    teaches: Array  # false while a row is held for review, and only calibrates
    shared: Array  # whether it has gone into a summary

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: Any) -> "Memory":
        return Memory(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(parts: list["Memory"]) -> "Memory":
        names = [field.name for field in fields(Memory)]
        return Memory(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def capacity(width: int) -> int:
    """How many rows a detector keeps."""
    return int(np.clip(MEMORY_CELLS // width, *ROW_RANGE))


def by_region(
    rows: Array, is_new: Array, is_unfamiliar: Array, limit: int, rng: np.random.Generator
) -> Array:
    """Which of the scaled `rows` to keep, `limit` of them at most.

    New rows compete only with old rows of their own region, so a flood in one region cannot flush
    the others. A region gains on the rest only when unfamiliar rows crowd it, as under drift.
    """
    regions = kmeans(rows, REGIONS, rng, steps=1).labels
    old, new = np.bincount(regions, ~is_new), np.bincount(regions, is_new)
    crowded = new > CROWDED * (old + 1) * new.sum() / old.sum() + 10
    room = np.clip((limit - old.sum()) / max(new.sum(), 1), 0, 1)
    quotas = old + np.where(crowded, np.bincount(regions, is_new & is_unfamiliar), room * new)
    quotas *= min(limit / quotas.sum(), 1)

    return np.flatnonzero(_places(regions, rng.random(len(rows))) <= quotas[regions] + 1e-6)


def by_rank(rows: Array, ranks: Array, limit: int, rng: np.random.Generator) -> Array:
    """The `limit` lowest ranked of the scaled `rows`, but a few of each region whatever its rank.

    So a flood in one region cannot flush the others.
    """
    regions = kmeans(rows, REGIONS, rng, steps=1).labels
    is_reserved = _places(regions, ranks) <= RESERVED * limit / REGIONS
    return np.sort(np.lexsort((ranks, ~is_reserved))[:limit])


def _places(regions: Array, ranks: Array) -> Array:
    """Each row's place within its region, from 1."""
    order = np.lexsort((ranks, regions))
    places = np.empty(len(order), int)
    places[order] = np.arange(1, len(order) + 1) - np.searchsorted(regions[order], regions[order])
    return places
