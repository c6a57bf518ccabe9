"""The bounded sample of history from which a detector refits."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fedgrav.detection.records import ReservoirRecord
from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.sampling import sampling_keys
from fedgrav.storage.codec import stored_as

MEMORY_CELLS = 3_000_000
ROW_RANGE = 2_048, 24_576
REGIONS = 16
LANDMARK_SHARE = 0.25
CROWDED = 3  # times a region's usual share of the rows


@stored_as(ReservoirRecord)
@dataclass(frozen=True)
class Reservoir:
    """One item of each array for each row."""

    offsets: Array  # float32, from the detector's origin, so that tiny spreads survive
    arrivals: Array  # how many rows the detector had seen by then
    folds: Array
    surprises: Array  # under a model that was not fitted to the row
    is_training: Array  # false while a row is held for review, and only calibrates

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: Any) -> "Reservoir":
        return Reservoir(*(getattr(self, part.name)[rows] for part in fields(self)))

    @staticmethod
    def join(parts: list["Reservoir"]) -> "Reservoir":
        names = [part.name for part in fields(Reservoir)]
        return Reservoir(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in names)
        )


def typical_values(vectors: Array) -> Array:
    """A finite value from the middle of each column, or 0."""
    finite = np.isfinite(vectors[:101])
    ordered = np.sort(np.where(finite, vectors[:101], np.inf), axis=0)
    middles = np.take_along_axis(ordered, finite.sum(axis=0, keepdims=True) // 2, axis=0)[0]
    return np.where(np.isfinite(middles), middles, 0)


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

    order = np.lexsort((rng.random(len(rows)), regions))
    ranks = np.arange(len(rows)) - np.searchsorted(regions[order], regions[order])
    return np.sort(order[ranks + 1 <= quotas[regions[order]] + 1e-6])


def is_landmark(arrivals: Array, limit: int) -> Array:
    """The rows that no flood can displace: as many from each doubling of the detector's age."""
    keys, count = sampling_keys(arrivals) * arrivals, int(LANDMARK_SHARE * limit)
    landmarks: Array = keys < np.partition(keys, count)[count]
    return landmarks
