"""A gateway's normal rows, reduced to what may be sent.

A row joins one group, once, and from then on only whole groups are merged. So no difference of
two summaries is finer than a group.
"""

import zlib
from dataclasses import dataclass

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.features.scaling import Scaling
from fedgrav.federation.messages.summary import MAX_GROUPS, MIN_GROUP, Groups
from fedgrav.federation.privacy.anonymity import flatten_rare, form_groups, group_centres
from fedgrav.gravity.metric import local_scatter, whitener
from fedgrav.gravity.particles import whiten
from fedgrav.numerics.clustering import gather, kmeans
from fedgrav.numerics.compiled import Array

MIN_BATCH = 2 * MIN_GROUP
MAX_RANK = 40
REMEMBERED_ROWS = 100_000  # past these, older groups fade
BYTES_RANGE = 27_000, 54_000
BYTES_PER_COLUMN = 160
_FIXED_BYTES_PER_COLUMN = 15  # its mean, its two deviations and its flag


@dataclass(frozen=True)
class ClusterSummary:
    """Groups of rows as they were encoded, and the summed scatter of rows around them."""

    known: Array  # false for a column that too few rows have had
    centres: Array
    counts: Array
    masses: Array
    spreads: Array
    scatter: Array

    def groups(self, profile: Profile) -> Groups:
        """The digest in half precision, with its scatter cut to the rank that there is room for."""
        shares = self.counts / self.counts.sum()
        mean = self.centres[0] + shares @ (self.centres - self.centres[0])
        local = np.sqrt(self.scatter.diagonal() / self.counts.sum())
        deviation = np.sqrt(shares @ (self.centres - mean) ** 2 + local**2).astype(np.float32)
        unit = np.where(deviation > 0, deviation, np.inf)
        return Groups(
            mean=mean,
            deviation=deviation,
            known=self.known,
            centres=((self.centres - mean) / unit).clip(-1e3, 1e3).astype(np.float16),
            counts=self.counts.astype(np.float32),
            masses=self.masses.astype(np.float16),
            spreads=self.spreads.clip(max=1e3).astype(np.float16),
            local_deviation=(local / unit).clip(max=1).astype(np.float16),
            factors=_factors(self.scatter, _room(profile)[1]).astype(np.float16),
        )


def digest(
    old: ClusterSummary | None,
    vectors: Array,
    masses: Array,
    profile: Profile,
    rng: np.random.Generator,
) -> ClusterSummary:
    """`old` with a batch of at least MIN_BATCH more rows in it."""
    rows, known = _complete(vectors)
    rows = flatten_rare(rows, MIN_GROUP)
    scaling = Scaling.fit(rows, profile.n_numeric)
    scaled = scaling.apply(rows)
    metric = whitener(local_scatter(scaled, rng))
    labels = form_groups(whiten(scaled, metric), _room(profile)[0], MIN_GROUP, rng)
    centres, counts, labels = group_centres(rows, labels, MIN_GROUP)
    # A row may be rare only within its group, and would then stand alone in the scatter.
    residuals = flatten_rare(rows - centres[labels], MIN_GROUP)
    squared = (whiten(residuals / scaling.scale, metric).astype(float) ** 2).sum(axis=1)
    new = ClusterSummary(
        known=known,
        centres=centres,
        counts=counts,
        masses=np.bincount(labels, masses) / counts,
        spreads=np.bincount(labels, squared / (squared.mean() or 1)) / counts,
        scatter=residuals.T @ residuals,
    )
    return new if old is None else _condensed(_joined(old, new), profile, rng)


def _room(profile: Profile) -> tuple[int, int]:
    """How many groups and how many factors fit the byte budget."""
    names = len(zlib.compress("\n".join(profile.columns.names).encode(), 1))
    budget = np.clip(BYTES_PER_COLUMN * profile.width, *BYTES_RANGE) - names
    vectors = int(budget / profile.width - _FIXED_BYTES_PER_COLUMN) // 2
    rank = int(np.clip(min(vectors // 3, profile.width), 0, MAX_RANK))
    return int(np.clip(vectors - rank, 1, MAX_GROUPS)), rank


def _complete(vectors: Array) -> tuple[Array, Array]:
    """Gaps get their column's mean. A column that few rows have is blanked, and is not known."""
    rows, present = vectors.copy(), np.isfinite(vectors)
    known = present.sum(axis=0) >= MIN_BATCH
    rows[:, ~known] = 0
    for k in np.flatnonzero(known & ~present.all(axis=0)):
        rows[~present[:, k], k] = flatten_rare(rows[present[:, k], k], MIN_GROUP).mean()
    return rows, known


def _joined(old: ClusterSummary, new: ClusterSummary) -> ClusterSummary:
    def centres(part: ClusterSummary, other: ClusterSummary) -> Array:
        return np.where(part.known, part.centres, np.average(other.centres, 0, other.counts))

    fade = np.clip((REMEMBERED_ROWS - new.counts.sum()) / old.counts.sum(), 0.5, 1)
    return ClusterSummary(
        known=old.known | new.known,
        centres=np.concatenate([centres(old, new), centres(new, old)]),
        counts=np.concatenate([fade * old.counts, new.counts]),
        masses=np.concatenate([old.masses, new.masses]),
        spreads=np.concatenate([old.spreads, new.spreads]),
        scatter=fade * old.scatter + new.scatter,
    )


def _condensed(whole: ClusterSummary, profile: Profile, rng: np.random.Generator) -> ClusterSummary:
    """Drop the groups that have faded away, and merge the rest until they fit."""
    kept = whole.counts >= 1
    centres, counts = whole.centres[kept], whole.counts[kept]
    scaling = Scaling.fit(centres, profile.n_numeric)
    labels = kmeans(scaling.apply(centres), _room(profile)[0], rng, counts).labels
    merged = gather(centres - centres[0], labels, counts)  # so that a constant stays exact
    gaps = centres - centres[0] - merged.centres[merged.labels]
    masses, spreads = gather(np.c_[whole.masses, whole.spreads][kept], labels, counts).centres.T
    scatter = whole.scatter + (gaps.T * counts) @ gaps
    return ClusterSummary(
        whole.known, centres[0] + merged.centres, merged.weights, masses, spreads, scatter
    )


def _factors(scatter: Array, rank: int) -> Array:
    """The leading principal axes of the correlation, each times the root of its variance."""
    varying = np.flatnonzero(scatter.diagonal() > 0)
    lengths = np.sqrt(scatter.diagonal()[varying])
    variances, axes = np.linalg.eigh(scatter[np.ix_(varying, varying)] / np.outer(lengths, lengths))
    leading = np.flatnonzero(variances > 1e-3)[::-1][:rank]
    factors = np.zeros((len(leading), len(scatter)))
    factors[:, varying] = (axes[:, leading] * np.sqrt(variances[leading])).T
    return factors
