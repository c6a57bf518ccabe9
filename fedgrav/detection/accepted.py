"""Patterns that the operator has accepted as normal.

They are kept apart from the reservoir, so that they are never flushed and do not blunt the model.
A row is compared with its nearest pattern, and the model judges the difference as if it had been
seen beside a typical row. So a pattern excuses its own neighbourhood and no more.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.detection.records import AcceptedPatternsRecord
from fedgrav.features.scaling import Scaling
from fedgrav.numerics.clustering import gather, kmeans
from fedgrav.numerics.compiled import Array, kernel
from fedgrav.numerics.products import pairwise
from fedgrav.storage.codec import stored_as

PER_ACCEPT = 64
MAX_PATTERNS = 256
LATITUDE = 4.0  # a pattern reaches this many deviations of the rows that it stands for
DISTURBED = 12  # scales; an item that moves further is part of what is accepted
NOISE = 2.0  # scales; in other items so small a spread is any row's, and earns no latitude


@stored_as(AcceptedPatternsRecord)
class AcceptedPatterns(NamedTuple):
    """One row of each array for each pattern, in the units of the scaling's centre."""

    centres: Array
    spreads: Array
    is_linear: Array  # of that scaling, by column

    @classmethod
    def of(cls, vectors: Array, scaling: Scaling, rng: np.random.Generator) -> "AcceptedPatterns":
        rows = scaling.apply(vectors)
        centres, _, labels = kmeans(rows, PER_ACCEPT, rng)
        variances = gather((rows - centres[labels]) ** 2, labels, np.ones(len(rows))).centres
        is_disturbed = np.ptp(centres, axis=0) > DISTURBED
        variances = np.where(is_disturbed, variances, np.maximum(variances - NOISE**2, 0))
        spreads = (np.sqrt(variances) * scaling.scale).astype(np.float32)
        return cls(scaling.unscaled(centres), spreads, scaling.is_linear)

    def join(self, newer: "AcceptedPatterns", scaling: Scaling) -> "AcceptedPatterns":
        """Past the limit, those go that are closest to a later one."""
        centres, spreads = map(np.concatenate, zip(self[:2], newer[:2], strict=True))
        rows = Scaling.plain(scaling.centre, scaling.scale).apply(centres)
        is_later = np.triu(np.ones((len(rows), len(rows)), bool), 1)
        gaps = np.where(is_later, pairwise(rows, rows), np.inf).min(axis=1)
        kept = np.sort(np.argsort(-gaps)[:MAX_PATTERNS])
        return AcceptedPatterns(centres[kept], spreads[kept], self.is_linear)


@kernel
def departures(vectors: Array, patterns: AcceptedPatterns, scaling: Scaling) -> Array:
    """Each vector less its nearest pattern, shrunk in the items in which that one varied."""
    centres, scale = patterns.centres, scaling.scale
    gains = np.empty(centres.shape)
    for j in range(len(centres)):
        for k in range(len(scale)):
            gains[j, k] = 1 / np.sqrt(2 * scale[k] ** 2 + (LATITUDE * patterns.spreads[j, k]) ** 2)
    out = np.empty_like(vectors)
    for i in range(len(vectors)):
        nearest, least = 0, np.inf
        for j in range(len(centres)):
            squared = 0.0
            for k in range(len(scale)):
                gap = (vectors[i, k] - centres[j, k]) * gains[j, k]
                squared += gap * gap if abs(gap) < np.inf else 0.0
            if squared < least:
                nearest, least = j, squared
        for k in range(len(scale)):
            out[i, k] = (vectors[i, k] - centres[nearest, k]) * gains[nearest, k] * scale[k]
    return out
