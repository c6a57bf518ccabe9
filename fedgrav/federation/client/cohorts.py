"""A gateway's like devices, which share one set of groups, and how new rows are added."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fedgrav.detection.fleet import FleetView, moments_of
from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.reservoir import Reservoir
from fedgrav.features.profile import Profile
from fedgrav.federation.client.clusters import Budget, ClusterSummary, most_kinds
from fedgrav.federation.client.records import CohortRecord
from fedgrav.federation.messages.fleet_model import FleetField
from fedgrav.federation.messages.summary import MIN_GROUP, CandidateScores, Groups
from fedgrav.federation.privacy.clipping import clip_outliers, one_per_span
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import stored_as

HELD_OUT_SHARE = 0.2
HELD_OUT_CELLS, MOST_HELD_OUT = 500_000, 4096
BATCH_RANGE = 3 * MIN_GROUP, 300  # rows wait until they would add half as many again
OUTLIER_STEP = 2  # deviations
MAX_BATCH = 32_768
LEAST_PRESENCE = 0.05  # of a stream's rows; a sparser reading is not shared


@stored_as(CohortRecord)
@dataclass(frozen=True)
class Cohort:
    """What a gateway shares of one kind of device. `held_out` rows are in no group, and stay.

    `outliers` is 1 or -1 where a held-out value was clipped from above or below, and otherwise 0.
    """

    clusters: ClusterSummary
    held_out: Array
    outliers: Array
    _messages: dict[int, Groups] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def of(cls, batch: "Batch", profile: Profile) -> "Cohort":
        rows = clip_outliers(batch.vectors)
        if profile.window and profile.n_numeric:  # an outlier shows faintly in its other features
            items, n_features = rows[:, : profile.n_numeric], len(profile.features)
            is_clipped = np.abs(batch.vectors[:, : profile.n_numeric] - items) > 0
            is_hit = is_clipped.reshape(len(rows), n_features, -1).any(axis=1)
            items[np.tile(is_hit, n_features)] = np.nan
        outliers = np.sign(np.nan_to_num(batch.vectors - rows)).astype(np.int8)
        n_held = max(int(np.sum(batch.keys < HELD_OUT_SHARE)), MIN_GROUP)
        held, rest = np.split(np.argsort(batch.keys), [min(n_held, len(rows) - 2 * MIN_GROUP)])
        n_groups = Budget.of(profile, 1).n_groups
        clusters = ClusterSummary.of(rows[rest], profile.n_numeric, n_groups)
        return cls(clusters, rows[held], outliers[held])

    @property
    def n_rows(self) -> float:
        return float(self.clusters.counts.sum())

    def joined(self, new: "Cohort") -> "Cohort":
        held_out = np.concatenate([self.held_out, new.held_out])
        outliers = np.concatenate([self.outliers, new.outliers])
        return Cohort(self.clusters.joined(new.clusters), held_out, outliers)

    def fitted_in(self, profile: Profile, n_kinds: int, rng: np.random.Generator) -> "Cohort":
        """Small enough to be one of `n_kinds` in a summary. The latest held-out rows stay."""
        n_groups = Budget.of(profile, n_kinds).n_groups
        clusters = self.clusters.condensed(profile.n_numeric, n_groups, rng)
        most = min(HELD_OUT_CELLS // profile.width, MOST_HELD_OUT // n_kinds)
        if clusters is self.clusters and len(self.held_out) <= most:
            return self
        return Cohort(clusters, self.held_out[-most:].copy(), self.outliers[-most:].copy())

    def groups(self, rank: int) -> Groups:
        if rank not in self._messages:
            self._messages[rank] = self.clusters.message(rank)
        return self._messages[rank]

    def scores(self, candidate: FleetField, n_numeric: int) -> CandidateScores:
        """The held-out rows' scores. An outlier lies a fixed step out, whatever its size."""
        view = FleetView.uncalibrated(candidate, n_numeric)
        return view.count_scores(self.held_out + OUTLIER_STEP * self.outliers * view.scaling.scale)


class Batch(NamedTuple):
    """Vectors that are in no summary yet, each with its `held_out_keys`."""

    vectors: Array
    keys: Array


def held_out_keys(arrivals: Array) -> Array:
    """From 0 to 1, evenly spread. A row below HELD_OUT_SHARE joins no group."""
    keys: Array = arrivals * 2**0.5 % 1
    return keys


def with_new_rows(
    cohorts: Sequence[Cohort], detectors: Sequence[OnlineDetector], seed: int
) -> tuple[list[Cohort], int]:
    """The cohorts with the detectors' new rows, and how many detectors there was no room for.

    A detector's rows go to the cohort that it is like, or start one. Those that are taken are
    marked as shared.
    """
    cohorts, n_old, n_left_out = list(cohorts), len(cohorts), 0
    kinds = [cohort.clusters.moments for cohort in cohorts]
    members: dict[int, list[OnlineDetector]] = defaultdict(list)
    for detector in detectors:
        if detector.reservoir and _last_arrival(detector) > detector.sharing.shared:
            moments = moments_of(detector.sample())
            if (place := moments.nearest(kinds)) is None:
                place, kinds = len(kinds), [*kinds, moments]
            members[place].append(detector)

    for place, own in sorted(members.items(), key=lambda pair: -len(pair[1])):
        profile, old = own[0].profile, cohorts[place] if place < n_old else None
        if not old and len(cohorts) >= most_kinds(profile):
            n_left_out += len(own)
            continue
        batches = [_new_rows(detector, MAX_BATCH // len(own) + 1) for detector in own]
        batch = Batch(*map(np.concatenate, zip(*batches, strict=True)))
        if len(batch.keys) < np.clip(old.n_rows / 2 if old else 0, *BATCH_RANGE):
            continue
        rng = np.random.default_rng([seed, sum(detector.n_seen for detector in own)])
        new = Cohort.of(batch, profile)
        if old:
            cohorts[place] = old.joined(new)
        else:
            cohorts.append(new)
        cohorts = [cohort.fitted_in(profile, len(cohorts), rng) for cohort in cohorts]
        for detector in own:
            detector.sharing = replace(detector.sharing, shared=_last_arrival(detector))
    return sorted(cohorts, key=lambda cohort: -cohort.n_rows), n_left_out


def _last_arrival(detector: OnlineDetector) -> int:
    """That of the latest row that it has learnt, or has queued for its next fit."""
    return int(detector.queue[-1].arrivals[-1]) if detector.queue else detector.fitted_at


def _new_rows(detector: OnlineDetector, most: int) -> Batch:
    """Up to `most` of the rows since the last batch, in at most two of which any reading shows."""
    assert detector.reservoir is not None
    profile, since = detector.profile, detector.sharing.shared
    parts = detector.reservoir, *detector.queue
    reservoir = Reservoir.join([part[part.arrivals > since] for part in parts])
    span, is_sparse = 1, np.zeros(profile.width, bool)
    if profile.window:  # it holds a reading's latest values, however many rows lack one
        presence = np.isfinite(detector.sample()).mean(axis=0)
        is_sparse = presence < LEAST_PRESENCE
        span = int(np.ceil(2 + 1.25 * profile.window / presence[~is_sparse].min(initial=1)))
    new = np.flatnonzero(reservoir.arrivals >= since + (span if since else 1))
    new = new[np.argsort(reservoir.arrivals[new])]
    new = new[one_per_span(reservoir.arrivals[new], span)]
    rows = reservoir[new[:: 1 + len(new) // most]]
    return Batch(np.where(is_sparse, np.nan, detector.vectors(rows)), held_out_keys(rows.arrivals))
