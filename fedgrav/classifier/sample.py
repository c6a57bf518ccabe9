"""Weighted, labelled vectors, and two ways to bound how many there are."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from fedgrav.features.scaling import Scaling
from fedgrav.numerics.clustering import gather, kmeans
from fedgrav.numerics.compiled import Array


@dataclass(frozen=True)
class Sample:
    """Labelled vectors, each of which stands for `weights` rows."""

    vectors: Array
    classes: Array
    weights: Array

    @classmethod
    def empty(cls, width: int) -> "Sample":
        return cls(np.empty((0, width)), np.empty(0, np.int64), np.empty(0))

    def __getitem__(self, chosen: Array) -> "Sample":
        return Sample(self.vectors[chosen], self.classes[chosen], self.weights[chosen])

    def join(self, *others: "Sample") -> "Sample":
        parts = [[getattr(one, field.name) for one in (self, *others)] for field in fields(self)]
        return Sample(*map(np.concatenate, parts))

    def totals(self, n_classes: int) -> Array:
        """How many rows of each class the sample stands for."""
        return np.bincount(self.classes, self.weights, n_classes)

    def thinned(self, capacity: int, rng: np.random.Generator) -> "Sample":
        """At most `capacity` vectors that stand for the same rows. Only large classes lose any."""
        if len(self.classes) <= capacity:
            return self
        present, sizes = np.unique(self.classes, return_counts=True)
        quotas = apportion(capacity, np.ones(len(sizes)), sizes)
        parts = [
            _draw(self[self.classes == k], n, rng) for k, n in zip(present, quotas, strict=True)
        ]
        return Sample.join(*parts)

    def merged(self, capacity: int, scaling: Scaling, rng: np.random.Generator) -> "Sample":
        """At most `capacity` groups, made by merging whole groups of one class."""
        if len(self.classes) <= capacity:
            return self
        present, sizes = np.unique(self.classes, return_counts=True)
        quotas = apportion(
            capacity, np.sqrt(np.bincount(self.classes, self.weights)[present]), sizes
        )
        parts = []
        for k, quota in zip(present, quotas, strict=True):
            part = self[self.classes == k]
            labels = kmeans(scaling.apply(part.vectors), quota, rng, part.weights).labels
            centres, weights, _ = gather(part.vectors, labels, part.weights)
            parts.append(Sample(centres, np.full(len(centres), k), weights))
        return Sample.join(*parts)


def places(names: Sequence[str], among: Sequence[str]) -> Array:
    """Where each name stands `among` the others, or -1."""
    return np.array([among.index(name) if name in among else -1 for name in names], np.int64)


def apportion(total: int, claims: Array, most: Array) -> Array:
    """Share `total` in proportion to `claims`. Each gets at least 1 and at most its `most`."""
    low, high = 0.1 / claims.max(), total / claims.min()
    for _ in range(60):
        level = np.sqrt(low * high)
        fits = np.clip(np.floor(level * claims), 1, most).sum() <= total
        low, high = (level, high) if fits else (low, level)
    return np.clip(np.floor(low * claims), 1, most).astype(int)


def _draw(sample: Sample, size: int, rng: np.random.Generator) -> Sample:
    """Systematic sampling in proportion to weight, so that old rows keep their share."""
    order = rng.permutation(len(sample.weights))
    chances = np.minimum(sample.weights[order] * size / sample.weights.sum(), 1)
    is_drawn = np.diff(np.floor(np.cumsum(chances) + rng.random()), prepend=0) > 0
    weights = (sample.weights[order] / chances)[is_drawn]
    return replace(sample[order[is_drawn]], weights=weights * sample.weights.sum() / weights.sum())
