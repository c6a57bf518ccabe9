"""A gateway's normal rows, reduced to what may be sent.

A row joins one group, once, and from then on only whole groups are merged. So no difference of
two summaries is finer than a group.
"""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.features.scaling import Scaling
from fedgrav.federation.client.records import ClusterSummaryRecord
from fedgrav.federation.messages.moments import Moments
from fedgrav.federation.messages.summary import MAX_GROUPS, MAX_KINDS, MAX_OFFSET, MIN_GROUP, Groups
from fedgrav.federation.privacy.clipping import RANK, clip_outliers
from fedgrav.federation.privacy.grouping import form_groups
from fedgrav.gravity.feedback import settle
from fedgrav.gravity.particles import Particles
from fedgrav.numerics.clustering import gather, kmeans
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import stored_as

MAX_RANK = 40
REMEMBERED_ROWS = 100_000  # past these, older groups fade
PROFILE_BYTES = 54_000  # for the groups of all of a profile's kinds
LEAST_BYTES_PER_COLUMN = 48  # for one kind
REACH_STEPS = 8  # in a deviation; the limits are rounded outward to them
_FIXED_BYTES_PER_COLUMN = 17  # its mean, deviation, flag and limits


class Budget(NamedTuple):
    """How much of one kind of device fits in a summary."""

    n_groups: int
    rank: int

    @classmethod
    def of(cls, profile: Profile, n_kinds: int) -> "Budget":
        names = len(zlib.compress("\n".join(profile.columns.names).encode(), 1))
        per_column = int((PROFILE_BYTES - names) / n_kinds / profile.width)
        per_column -= _FIXED_BYTES_PER_COLUMN
        rank = int(np.clip(min(per_column // 8, profile.width), 0, MAX_RANK))
        return cls(int(np.clip((per_column - 2 * rank) // 3, 1, MAX_GROUPS)), rank)


def most_kinds(profile: Profile) -> int:
    """How many kinds of device a summary has room for in this profile."""
    return int(np.clip(PROFILE_BYTES // (LEAST_BYTES_PER_COLUMN * profile.width), 1, MAX_KINDS))


@stored_as(ClusterSummaryRecord)
@dataclass(frozen=True)
class ClusterSummary:
    """Groups of encoded rows. Arrays are (n_groups, width) or (n_groups,) unless noted."""

    known: Array  # (width,): false for a column that too few rows have had
    centres: Array
    counts: Array
    variances: Array
    limits: Array  # (2, width): the means of each column's RANK lowest and highest values
    scatter: Array  # (width, width): summed, of rows around their groups

    @classmethod
    def of(cls, rows: Array, n_numeric: int, n_groups: int) -> "ClusterSummary":
        """From at least twice MIN_GROUP rows, whose outliers have been clipped."""
        is_present = ~np.isnan(rows)
        known = is_present.sum(axis=0) >= MIN_GROUP
        rows = np.where(known, rows, 0)
        origin = np.nanmedian(rows, axis=0)  # so that a constant stays exact
        rows = np.where(is_present, rows - origin, 0)
        scaled = Scaling.fit(rows, n_numeric).apply(rows)
        ones, ordered = np.ones(len(rows)), np.sort(rows, axis=0)
        centres, counts, labels = gather(rows, form_groups(scaled, n_groups, MIN_GROUP), ones)
        residuals = rows - centres[labels]
        # A row that stood out in one column would be that column of the scatter, whole.
        clipped = clip_outliers(residuals)
        return cls(
            known=known,
            centres=origin + centres,
            counts=counts,
            variances=gather(residuals**2, labels, ones).centres,
            limits=origin + np.array([ordered[:RANK].mean(axis=0), ordered[-RANK:].mean(axis=0)]),
            scatter=clipped.T @ clipped,
        )

    @cached_property
    def moments(self) -> Moments:
        shares = self.counts / self.counts.sum()
        mean = self.centres[0] + shares @ (self.centres - self.centres[0])
        variance = shares @ ((self.centres - mean) ** 2 + self.variances)
        return Moments(mean, np.sqrt(variance).astype(np.float32), self.known)

    def joined(self, new: "ClusterSummary") -> "ClusterSummary":
        """The groups of both. The older ones fade as the rows pass REMEMBERED_ROWS."""
        fade = np.clip((REMEMBERED_ROWS - new.counts.sum()) / self.counts.sum(), 0.5, 1)
        old, new = self._filled_from(new), new._filled_from(self)
        faded = fade * old.limits + (1 - fade) * new.limits
        kept = fade * old.counts >= 1
        return ClusterSummary(
            known=old.known | new.known,
            centres=np.concatenate([old.centres[kept], new.centres]),
            counts=np.concatenate([fade * old.counts[kept], new.counts]),
            variances=np.concatenate([old.variances[kept], new.variances]),
            limits=np.sort([*faded, *new.limits], axis=0)[[0, -1]],
            scatter=fade * old.scatter + new.scatter,
        )

    def condensed(
        self, n_numeric: int, n_groups: int, rng: np.random.Generator
    ) -> "ClusterSummary":
        """With whole groups merged until there are at most `n_groups`."""
        if len(self.counts) <= n_groups:
            return self
        scaled = Scaling.of(self.moments.mean, self.moments.deviation, n_numeric).apply(
            self.centres
        )
        offsets = self.centres - self.centres[0]  # so that a constant stays exact
        labels = kmeans(scaled, n_groups, rng, self.counts).labels
        centres, counts, labels = gather(offsets, labels, self.counts)
        gaps = offsets - centres[labels]
        return replace(
            self,
            centres=self.centres[0] + centres,
            counts=counts,
            variances=gather(self.variances + gaps**2, labels, self.counts).centres,
            scatter=self.scatter + (gaps.T * self.counts) @ gaps,
        )

    def message(self, rank: int) -> Groups:
        """In half precision, with the scatter cut to `rank` principal axes."""
        mean, deviation = self.moments.mean, self.moments.deviation
        unit = np.where(deviation > 0, deviation, np.inf)
        offsets, spreads = (self.centres - mean) / unit, np.sqrt(self.variances) / unit
        low, high = REACH_STEPS * (self.limits - mean) / unit
        reach = np.array([np.floor(low), np.ceil(high)]) / REACH_STEPS
        ages = np.zeros(len(offsets))
        particles = Particles(np.eye(len(mean)), offsets, self.counts, (spreads**2).sum(1), ages)
        return Groups(
            moments=self.moments,
            offsets=offsets.clip(-MAX_OFFSET, MAX_OFFSET).astype(np.float16),
            counts=self.counts.astype(np.float32),
            masses=settle(particles).masses.astype(np.float16),
            spread_codes=Groups.codes_of(spreads),
            reach=reach.clip(-MAX_OFFSET, MAX_OFFSET).astype(np.float16),
            factors=_factors(self.scatter, rank).astype(np.float16),
        )

    def _filled_from(self, other: "ClusterSummary") -> "ClusterSummary":
        """With the other's mean in the columns that only the other knows."""
        mean = other.moments.mean
        centres, limits = (np.where(self.known, own, mean) for own in (self.centres, self.limits))
        return replace(self, centres=centres, limits=limits)


def _factors(scatter: Array, rank: int) -> Array:
    """The leading principal axes of the correlation, each times the root of its variance."""
    varying = np.flatnonzero(scatter.diagonal() > 0)
    lengths = np.sqrt(scatter.diagonal()[varying])
    variances, axes = np.linalg.eigh(scatter[np.ix_(varying, varying)] / np.outer(lengths, lengths))
    leading = np.flatnonzero(variances > 1e-3)[::-1][:rank]
    factors = np.zeros((len(leading), len(scatter)))
    factors[:, varying] = (axes[:, leading] * np.sqrt(variances[leading])).T
    return factors
