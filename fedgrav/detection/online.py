"""The one detector behind `Detector`, `detect`, simulations and gateways."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.detection.block import PendingBlock
from fedgrav.detection.ensemble import Ensemble
from fedgrav.detection.fitting import TrainingSet, fit_model
from fedgrav.detection.fleet import FleetView, Sharing, like_view, views_that_fit
from fedgrav.detection.records import OnlineDetectorRecord
from fedgrav.detection.reservoir import Reservoir, is_landmark, typical_values
from fedgrav.detection.rules import RowRules
from fedgrav.detection.scorers import fit_scorer
from fedgrav.detection.stream_rules import DRIFT_WINDOWS, StreamRules, thinned
from fedgrav.detection.wander import STAGES, is_drift
from fedgrav.features.encoding import Table, common_words, infer_columns
from fedgrav.features.profile import Profile
from fedgrav.features.windows import Windows, interludes
from fedgrav.numerics.calibration import harmonic_mean
from fedgrav.numerics.compiled import CHUNK_ROWS, Array, map_chunks
from fedgrav.numerics.levels import alarm_level, review_level
from fedgrav.storage.codec import stored_as

MOST_WAITING = 64
RECENT_ROWS = 1024
SAMPLE_ROWS = 512
WARM_UP_GROWTH = 3  # a detector that is warming up is fitted again when its rows have trebled


@dataclass
class Scored:
    """Consecutive rows that one model has scored. They are learnt when the next are asked for."""

    positions: slice
    rows: Array  # encoded
    vectors: Array
    surprises: Array  # NaN until there is a model
    exclude: Array | None = None  # the caller's: which rows must not be learnt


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
    windows: Windows | None = None
    calm: Windows | None = None  # as they last stood after a plausible block
    block: PendingBlock = field(default_factory=PendingBlock)
    queue: list[Reservoir] = field(default_factory=list)
    strayed: Reservoir | None = None  # a young stream's rows since it last was plausible
    origin: Array | None = None
    reservoir: Reservoir | None = None
    ensemble: Ensemble = field(default_factory=Ensemble)
    caution: float = 1.0
    false_alarms: int = 0  # alarms on plausible rows since the last refit
    alarm_share: float = 0.0  # and their share of the recent ones, which rises under drift
    sharing: Sharing = field(default_factory=Sharing)

    def __post_init__(self) -> None:
        if self.reservoir is not None and self.ensemble.model is None:  # stored by another version
            self._fit_model(self.reservoir, self.fitted_at, self._rng())

    @classmethod
    def for_rows(
        cls, frame: pd.DataFrame, window: int, seed: int, scorers: Sequence[Any] = ()
    ) -> "OnlineDetector":
        """A detector for rows like these, which has learnt none of them."""
        columns = infer_columns(frame)
        words = {name: common_words(frame[name]) for name in columns.text}
        return cls(Profile(columns, window), seed, words, scorers)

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

    def fit(self, history: Table, rate: float) -> None:
        """Take all of `history` for normal, in place of a warm-up."""
        chosen = self.rules.sample(len(history), np.random.default_rng(self.seed))
        if self.profile.window:  # a stream must slide over every row
            is_chosen = np.isin(np.arange(len(history)), chosen)
            parts = [self.advance(history.encode(p))[is_chosen[p]] for p in _chunks(history)]
            vectors = np.concatenate(parts)
        else:
            vectors = history.encode(chosen)
        self.n_seen, self.warm_up = len(history), None
        self._start_from(vectors, chosen + 1, rate)

    def watch(self, table: Table, rate: float, rows: Array | None = None) -> Iterator[Scored]:
        """Score the table's `rows`, or all, and learn them, as if they came one at a time."""
        start, n_rows = 0, len(table if rows is None else rows)
        while start < n_rows:
            room = 1 if self._is_of_any_kind else self.room(rate)
            part = slice(start, start := min(start + room, n_rows))
            encoded = table.encode(part if rows is None else rows[part])
            vectors = self.advance(encoded)
            surprises = self.surprise(vectors) if self.is_ready else np.full(len(vectors), np.nan)
            yield (scored := Scored(part, encoded, vectors, surprises))
            self.learn(vectors, rate, surprises, scored.exclude)

    def preview(self, table: Table) -> Iterator[Array]:
        """The vectors of rows that continue from what was last learnt. Changes nothing."""
        windows = self.windows
        for part in _chunks(table):
            vectors, windows = self.describe(table.encode(part), windows)
            yield vectors

    def score(self, table: Table) -> Array:
        """The surprises of rows that continue from what was last learnt. Changes nothing."""
        if self.profile.window:
            return np.concatenate(list(map(self.surprise, self.preview(table))))
        return map_chunks(lambda chunk: self.surprise(table.encode(chunk)), len(table))

    def describe(self, rows: Array, windows: Windows | None) -> tuple[Array, Windows | None]:
        """The vectors of encoded rows that follow `windows`, and the windows after them."""
        if not self.profile.window:
            return rows, None
        return (windows or Windows.of(self.profile)).slide(rows)

    def advance(self, rows: Array) -> Array:
        """The vectors of the next encoded rows, past which a stream then stands."""
        vectors, self.windows = self.describe(rows, self.windows)
        return vectors

    def surprise(self, vectors: Array) -> Array:
        """The calibrated surprise of each vector. Changes nothing."""
        return self.ensemble.surprise(vectors)

    def room(self, rate: float) -> int:
        """How many more rows can be learnt before the model may change."""
        if self.warm_up is not None:
            due = max(self.rules.first_fit(rate), WARM_UP_GROWTH * self.fitted_at)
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
                is_alarm = self.surprise(vectors) > alarm_level(rate)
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
            self._judge(block, rate)
            assert self.reservoir is not None
            if self.queue and self.rules.is_refit_due(
                self.reservoir, self.queue, self.fitted_at, self.n_seen, rate
            ):
                self._refit(rate)

    def accept(self, rows: Array, rate: float) -> None:
        """Take encoded rows like these for normal from now on."""
        reservoir, ensemble = self.reservoir, self.ensemble
        known = ensemble.typical()[None] if reservoir is None else self.vectors(reservoir)
        vectors = interludes(rows, known, self.calm, self.profile) if self.profile.window else rows
        self.ensemble = ensemble.accepting(vectors, self.profile, alarm_level(rate), self._rng())

    def adopt(self, views: Sequence[FleetView]) -> None:
        """Score with those of the fleet's fields too that are of devices like this one."""
        if self.reservoir is not None:
            n_independent = self.fitted_at / max(self.profile.window, 1)
            views = like_view(views, self.sample(), n_independent)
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
            chosen = self.rules.sample(len(whole), np.random.default_rng(self.seed))
            self._start_from(whole[chosen], chosen + 1, rate)
            if self.ensemble.fleet:  # with its help, no more rows need be taken on trust
                self.warm_up = None

    def _start_from(self, vectors: Array, arrivals: Array, rate: float) -> None:
        """Fit to these vectors alone."""
        self.reservoir, self.origin, self.fitted_at = None, None, 0
        self.queue, self.calm = [self._remember(vectors, arrivals)], self.windows
        self._refit(rate)

    def _judge(self, block: PendingBlock, rate: float) -> None:
        """Queue normal rows for training. Those in review only calibrate, until judged again."""
        assert self.reservoir is not None
        arrivals = self.n_seen + np.arange(1, block.n_rows + 1)
        self.n_seen += block.n_rows
        sampled, surprises = (
            self.rules.is_sampled(arrivals, self.fitted_at),
            np.concatenate(block.surprises),
        )
        rows = self._remember(np.concatenate(block.sampled), arrivals[sampled])
        expected = max(rate, self.alarm_share) + 1 / len(self.reservoir)
        is_plausible = self.rules.is_plausible(surprises, rate, expected)
        if not is_plausible.any() and self.rules.may_drift(self.n_seen):
            self._stray(rows[np.isfinite(surprises[sampled])], rate)
            return
        alarms = int((surprises[is_plausible] > alarm_level(rate)).sum())
        self.false_alarms += alarms
        self.alarm_share += (alarms - self.alarm_share * is_plausible.sum()) / RECENT_ROWS
        rows.surprises[:] = surprises[sampled]
        rows.is_training[:] = rows.surprises <= review_level(rate)
        # Empty rows look normal, and a dead sensor's would crowd out all that was learnt.
        kept = is_plausible[sampled] & np.isfinite(rows.offsets).any(axis=1)
        self.strayed, self.calm = None, self.windows if is_plausible[-1] else self.calm
        if kept.any():
            self.queue.append(rows if kept.all() else rows[kept])

    def _stray(self, rows: Reservoir, rate: float) -> None:
        """Hold the rows of a lasting alarm aside, and learn them if they prove to be drift."""
        assert self.reservoir is not None
        held = rows if self.strayed is None else Reservoir.join([self.strayed, rows])
        self.strayed = held = thinned(held)
        if len(held) < STAGES or np.ptp(held.arrivals) < DRIFT_WINDOWS * self.profile.window:
            return
        before = Reservoir.join([self.reservoir[-STAGES:], *self.queue[-2:]])[-STAGES:]
        if is_drift(*(self._scaled(part) for part in (before, held))):
            self.queue, self.strayed = [*self.queue, held], None
            self._refit(rate)

    def _remember(self, vectors: Array, arrivals: Array) -> Reservoir:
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
        waited = self.n_seen - self.fitted_at if old else 0
        self.caution = self.rules.next_caution(self.caution, waited, self.false_alarms, rate)
        self.false_alarms = 0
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
        self.ensemble, surprises = self.ensemble.calibrated(vectors, own, self.caution)
        return surprises

    def _scaled(self, reservoir: Reservoir) -> Array:
        return self.ensemble.source.scaling.apply(self.vectors(reservoir))

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.n_seen])


def _chunks(table: Table) -> Iterator[slice]:
    return (slice(start, start + CHUNK_ROWS) for start in range(0, len(table), CHUNK_ROWS))
