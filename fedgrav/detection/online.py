"""The detector behind `Detector`, `detect`, simulations and gateways. Streams build on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fedgrav.detection.block import PendingBlock
from fedgrav.detection.bursts import find_bursts
from fedgrav.detection.ensemble import Ensemble
from fedgrav.detection.fitting import TrainingSet, fit_model
from fedgrav.detection.fleet import FleetView, Sharing, fleet_part, like_view, views_that_fit
from fedgrav.detection.records import OnlineDetectorRecord
from fedgrav.detection.reservoir import Reservoir, is_landmark, typical_values
from fedgrav.detection.rules import GROWTH, RowRules
from fedgrav.detection.scored import Burst, Scored
from fedgrav.detection.scorers import fit_scorer
from fedgrav.detection.stream_rules import StreamRules
from fedgrav.features.clock import TIME
from fedgrav.features.encoding import Rows, Table, compressed
from fedgrav.features.profile import Profile
from fedgrav.numerics.calibration import harmonic_mean
from fedgrav.numerics.compiled import CHUNK_ROWS, Array, map_chunks
from fedgrav.numerics.levels import alarm_level, review_level
from fedgrav.storage.codec import stored_as

MOST_WAITING = 64
RECENT_ROWS = 1024
SAMPLE_ROWS = 512


@stored_as(OnlineDetectorRecord)
@dataclass
class OnlineDetector:
    """Scores rows and learns from them, in bounded memory.

    The rows of the warm-up are all taken for normal. Later ones wait until they fill a block, are
    judged by the model so far, and queue for a refit. Blocks are cut by count alone, so it makes
    no difference how rows are batched.
    """

    profile: Profile
    seed: int
    words: dict[str, list[str]] = field(default_factory=dict)  # of text columns, for explanations
    scorers: Sequence[Any] = ()  # the user's, of which copies are fitted
    n_seen: int = 0
    fitted_at: int = 0  # n_seen at the last refit
    warm_up: list[Array] | None = field(default_factory=list)  # its vectors, until it is over
    block: PendingBlock = field(default_factory=PendingBlock)
    queue: list[Reservoir] = field(default_factory=list)
    origin: Array | None = None
    reservoir: Reservoir | None = None
    ensemble: Ensemble = field(default_factory=Ensemble)
    alarm_share: float = 0.0  # of the recent plausible rows; it rises under drift
    sharing: Sharing = field(default_factory=Sharing)

    def __post_init__(self) -> None:
        if self.reservoir is not None and self.ensemble.model is None:  # stored by another version
            self._fit_model(self.reservoir, self.fitted_at, self._rng())

    @cached_property
    def rules(self) -> RowRules:
        return StreamRules(self.profile) if self.profile.window else RowRules(self.profile)

    @property
    def is_ready(self) -> bool:
        return self.reservoir is not None or bool(self.ensemble.fleet)

    @property
    def _is_of_any_kind(self) -> bool:
        """Whether it is a newcomer whose first normal row has yet to show its kind."""
        return not self.n_seen and len(self.ensemble.fleet) > 1

    def fork(self) -> "OnlineDetector":
        """A detector that can `judge` rows without moving this one on."""
        return self

    def fit(self, history: Table, rate: float) -> list[Burst]:
        """Take `history` for normal, in place of a warm-up, but for any bursts if it has times."""
        rng, bursts = np.random.default_rng(self.seed), []
        chosen = self.rules.sample(len(history), rng)
        vectors = history.encode(chosen)
        if history.stamps is not None and not np.isnan(history.stamps[:, TIME]).all():
            bursts = find_bursts(vectors, self.profile.n_numeric, rng)
        is_kept = ~np.isin(np.arange(len(chosen)), np.concatenate([[], *bursts]))
        self.n_seen, self.warm_up = len(history), None
        self._start_from(vectors[is_kept] if bursts else vectors, chosen[is_kept] + 1, rate)
        return [Burst(np.arange(chosen[rows[0]], chosen[rows[-1]] + 1)) for rows in bursts]

    def watch(self, table: Table, rate: float, rows: Array | None = None) -> Iterator[Scored]:
        """Score the table's `rows`, or all, as if they came one at a time.

        Each block is learnt when the next is asked for, so the model that alarms can explain.
        """
        start, n_rows = 0, len(table if rows is None else rows)
        while start < n_rows:
            room = 1 if self._is_of_any_kind else self.room(rate)
            part = slice(start, start := min(start + room, n_rows))
            yield (scored := self.judge(table.rows(part if rows is None else rows[part])))
            self.take(scored, rate)

    def preview(self, table: Table) -> Iterator[Scored]:
        """Score rows that continue from what was last learnt. Changes nothing."""
        fork = self.fork()
        for start in range(0, len(table), CHUNK_ROWS):
            yield fork.judge(table.rows(slice(start, start + CHUNK_ROWS)))

    def score(self, table: Table) -> Array:
        """Their surprises alone."""
        if self.profile.window:
            return np.concatenate([scored.surprises for scored in self.preview(table)])
        return map_chunks(lambda chunk: self.surprise(table.encode(chunk)), len(table))

    def judge(self, rows: Rows) -> Scored:
        """Score the next rows, past which a stream then stands."""
        vectors = compressed(rows.values, self.profile.n_numeric)
        surprises = self.surprise(vectors) if self.is_ready else np.full(len(vectors), np.nan)
        return Scored(rows, vectors, vectors, surprises, surprises)

    def take(self, scored: Scored, rate: float) -> None:
        """Learn the rows that were last judged."""
        self.learn(scored.vectors, rate, scored.unexplained, scored.exclude)

    def surprise(self, vectors: Array) -> Array:
        """The calibrated surprise of each vector. Changes nothing."""
        return self.ensemble.surprise(vectors)

    def room(self, rate: float) -> int:
        """How many more rows can be learnt before the model may change."""
        if self.warm_up is not None:
            due = max(self.rules.first_fit(rate), (1 + GROWTH) * self.fitted_at)
            return max(min(due, self.rules.warm_up_rows) - self.n_seen, 1)
        assert self.reservoir is not None
        return self.rules.block_rows(self.reservoir, self.fitted_at) - self.block.n_rows

    def learn(
        self,
        vectors: Array,
        rate: float,
        surprises: Array | None = None,
        exclude: Array | None = None,
    ) -> None:
        """Take in at most `room` vectors, but for those to `exclude`, with any known surprises."""
        is_last = len(vectors) >= self.room(rate)
        if self.warm_up is not None:
            if self.ensemble.fleet:  # it can already tell what must not be learnt
                surprises = self.surprise(vectors) if surprises is None else surprises
                is_alarm = surprises > alarm_level(rate)
                exclude = is_alarm if exclude is None else exclude | is_alarm
            self._warm(self.warm_up, vectors if exclude is None else vectors[~exclude], rate)
            return
        surprises = np.full(len(vectors), np.nan) if surprises is None else surprises
        block = self.block
        block.add(vectors, surprises if exclude is None else np.where(exclude, np.inf, surprises))
        if is_last or block.n_waiting >= MOST_WAITING:
            arrivals = self.n_seen + block.n_rows - np.arange(block.n_waiting)[::-1]
            block.thin(self.surprise, self.rules.is_sampled(arrivals, self.fitted_at))
        if is_last:
            self.block = PendingBlock()
            self._queue_block(block, rate)
            if self.queue and self._is_refit_due(rate):
                self._refit(rate)

    def accept(self, rows: Rows, rate: float) -> None:
        """Take rows like these for normal from now on."""
        self._accept(compressed(rows.values, self.profile.n_numeric), rate)

    def shown(self, scored: Scored, position: int) -> Array:
        """A row's vector as the model was asked about it."""
        vector: Array = scored.vectors[position]
        return vector

    def adopt(self, views: Sequence[FleetView]) -> None:
        """Score with those of the fleet's fields too that are of devices like this one."""
        if self.reservoir is not None:
            n_independent = self.fitted_at / max(self.profile.window, 1)
            if views := like_view(views, self.sample(), n_independent):
                n_streamed = self.fitted_at if self.profile.window else 0
                weight, vouches = fleet_part(views[0], len(self.reservoir), n_streamed)
                self.ensemble = replace(self.ensemble, fleet_weight=weight, fleet_vouches=vouches)
        elif self.n_seen and self.warm_up:
            views = views_that_fit(views, np.concatenate(self.warm_up)) or self.ensemble.fleet
        self.ensemble = replace(self.ensemble, fleet=tuple(views))

    def refit_to(self, reservoir: Reservoir) -> None:
        """Go on with `reservoir` in place of its own."""
        self.warm_up = None
        self._fit_model(reservoir, self.fitted_at, self._rng())

    def use_scorers(self, scorers: Sequence[Any]) -> None:
        """Score with these beside the own model. They are fitted to the reservoir at once."""
        self.scorers = scorers
        if self.reservoir is not None:
            self._fit_model(self.reservoir, self.fitted_at, self._rng())

    def vectors(self, reservoir: Reservoir) -> Array:
        """Remembered vectors, which mean the same on every gateway with this profile."""
        vectors: Array = reservoir.offsets + self.origin
        return vectors

    def readings(self, reservoir: Reservoir) -> Array:
        """Remembered rows as they were encoded, without any window features."""
        features = np.s_[len(self.profile.columns.numeric) : self.profile.n_numeric]
        return np.delete(self.vectors(reservoir), features, axis=1)

    def sample(self) -> Array:
        """Up to SAMPLE_ROWS of the remembered vectors, evenly spread."""
        assert self.reservoir is not None
        return self.vectors(self.reservoir[:: 1 + len(self.reservoir) // SAMPLE_ROWS])

    def _warm(self, parts: list[Array], vectors: Array, rate: float) -> None:
        """Add to the warm-up, and at each of its stages fit to all of it."""
        is_due, was_of_any_kind = len(vectors) >= self.room(rate), self._is_of_any_kind
        parts += [vectors] * bool(len(vectors))
        self.n_seen += len(vectors)
        if was_of_any_kind:
            self.adopt(self.ensemble.fleet)
        if is_due:
            whole = np.concatenate(parts)
            self.warm_up = [whole] if self.n_seen < self.rules.warm_up_rows else None
            self._fit_warm_up(whole, rate)
            if self.ensemble.fleet:  # with its help, no more rows need be taken on trust
                self.warm_up = None

    def _fit_warm_up(self, vectors: Array, rate: float) -> None:
        chosen = self.rules.sample(len(vectors), np.random.default_rng(self.seed))
        self._start_from(vectors[chosen], chosen + 1, rate)

    def _accept(self, vectors: Array, rate: float) -> None:
        alarm = alarm_level(rate)
        self.ensemble = self.ensemble.accepting(vectors, self.profile, alarm, self._rng())

    def _start_from(self, vectors: Array, arrivals: Array, rate: float) -> None:
        """Fit to these vectors alone."""
        self.reservoir, self.origin, self.fitted_at = None, None, 0
        self.queue = [self._as_reservoir(vectors, arrivals)]
        self._refit(rate)

    def _queue_block(self, block: PendingBlock, rate: float) -> Array:
        """Queue the plausible rows, and say which those are. Any in review only calibrate."""
        assert self.reservoir is not None
        arrivals = self.n_seen + np.arange(1, block.n_rows + 1)
        self.n_seen += block.n_rows
        sampled = self.rules.is_sampled(arrivals, self.fitted_at)
        rows = self._as_reservoir(np.concatenate(block.sampled), arrivals[sampled])
        surprises, chance = np.concatenate(block.surprises), 1 / len(self.reservoir)
        is_plausible = self.rules.is_plausible(
            surprises, rate, max(rate, self.alarm_share) + chance
        )
        alarms = int((surprises[is_plausible] > alarm_level(rate)).sum())
        self.alarm_share += (alarms - self.alarm_share * is_plausible.sum()) / RECENT_ROWS
        rows.surprises[:] = surprises[sampled]
        rows.is_training[:] = rows.surprises <= review_level(rate)
        # Empty rows look normal, and a dead sensor's would crowd out all that was learnt.
        kept = is_plausible[sampled] & np.isfinite(rows.offsets).any(axis=1)
        if kept.any():
            self.queue.append(rows if kept.all() else rows[kept])
        return is_plausible

    def _is_refit_due(self, rate: float) -> bool:
        assert self.reservoir is not None
        return self.rules.is_refit_due(
            self.reservoir, self.queue, self.fitted_at, self.n_seen, rate
        )

    def _as_reservoir(self, vectors: Array, arrivals: Array) -> Reservoir:
        """Vectors as the reservoir holds them, all set to train."""
        if self.origin is None:
            self.origin = typical_values(vectors)
        return Reservoir(
            offsets=(vectors - self.origin).astype(np.float32),
            arrivals=arrivals,
            folds=self.rules.folds(arrivals, self.fitted_at, self.seed),
            surprises=np.full(len(vectors), np.inf),
            is_training=np.ones(len(vectors), bool),
        )

    def _refit(self, rate: float) -> None:
        old, alarm = self.reservoir, alarm_level(rate)
        rng, queued, self.queue = self._rng(), Reservoir.join(self.queue), []
        reservoir = queued if old is None else self._merged(old, queued, alarm, rng)
        self.fitted_at = self.n_seen
        surprises = self._fit_model(reservoir, queued.arrivals[0], rng)
        # Rows in review are judged again, and train from the next refit on if they pass.
        reservoir.is_training[surprises <= alarm] = True

    def _fit_model(self, reservoir: Reservoir, first_new: int, rng: np.random.Generator) -> Array:
        """Fit to `reservoir`, which becomes the detector's. Gives its rows' held-out surprises."""
        vectors, accepted = self.vectors(reservoir), self.ensemble.accepted
        history = TrainingSet.of(reservoir, vectors, first_new, self.fitted_at)
        # Accepted patterns are kept in the units of the scaling, which must then stay.
        is_linear = None if accepted is None else accepted.is_linear
        model, own = fit_model(history, self.rules.settings(vectors, reservoir, is_linear), rng)
        fits = [
            fit_scorer(one, model.scaling.apply(vectors), reservoir.is_training, reservoir.folds)
            for one in self.scorers
        ]
        self.ensemble = replace(self.ensemble, model=model, others=tuple(one for one, _ in fits))
        surprises = harmonic_mean([own, *(held_out for _, held_out in fits)])
        self.reservoir = replace(reservoir, surprises=surprises)
        return self._calibrate(self.reservoir, vectors)

    def _merged(
        self, old: Reservoir, new: Reservoir, alarm: float, rng: np.random.Generator
    ) -> Reservoir:
        if self.ensemble.accepted is not None:
            # What only a pattern excuses is learnt once it is the rule, and not the exception.
            excused = self.ensemble.unexcused(self.vectors(new)) > np.maximum(new.surprises, alarm)
            new = new if excused.mean() > 0.5 else new[~excused]
        both = Reservoir.join([old, new])
        if len(both) <= self.rules.capacity:
            return both
        kept = is_landmark(both.arrivals, self.rules.capacity)
        rivals, room = np.flatnonzero(~kept), self.rules.capacity - int(kept.sum())
        rows = self._scaled(both[rivals])
        kept[rivals[self.rules.retained(both[rivals], rows, self.fitted_at, room, rng)]] = True
        return both[kept]

    def _calibrate(self, reservoir: Reservoir, vectors: Array) -> Array:
        if self.ensemble.fleet:
            self.adopt(self.ensemble.fleet)
        own = reservoir.surprises
        self.ensemble, surprises = self.ensemble.calibrated(vectors, own, self.rules.tail_factor)
        return surprises

    def _scaled(self, reservoir: Reservoir) -> Array:
        return self.ensemble.source.scaling.apply(self.vectors(reservoir))

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.n_seen])
