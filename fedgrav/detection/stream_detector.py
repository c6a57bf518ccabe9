"""The detector for consecutive readings of one device."""

from collections import deque
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from fedgrav.detection.block import PendingBlock
from fedgrav.detection.fleet import FleetView
from fedgrav.detection.fusion import excused, fused, with_ratios
from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.peers import YOUTH, excuse_like_peers
from fedgrav.detection.records import StreamDetectorRecord
from fedgrav.detection.reservoir import Reservoir
from fedgrav.detection.rules import most_history
from fedgrav.detection.scored import Burst, Scored
from fedgrav.features.encoding import Rows, Table, compressed
from fedgrav.features.windows import Windows
from fedgrav.numerics.calibration import FOLDS
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import MIN_ROWS, UNUSUAL, USUAL_ALARM, alarm_level, review_level
from fedgrav.storage.codec import stored_as
from fedgrav.streams.decisions import accept, unlearn
from fedgrav.streams.history import learn_history
from fedgrav.streams.masking import EXCUSED, NEW, SHOWN
from fedgrav.streams.signals import Overrules
from fedgrav.streams.stream import Stream
from fedgrav.streams.tracker import Judged
from fedgrav.streams.tracking import MOVE

OUTGROWN = 0.1  # the share of a block beyond the values that were learnt, that calls for a refit
BURST_ROWS, WILD_RATIO = 4, 10  # an excursion in a history is left out if it reaches either


@stored_as(StreamDetectorRecord)
@dataclass(kw_only=True)
class StreamDetector(OnlineDetector):
    """Each reading is held against its own bounds, and the field judges them all together.

    The field sees each signal's window features. It is shown a signal at its first level even once
    that has moved, and is not asked about one that is already out of bounds.
    """

    stream: Stream
    windows: Windows
    first_rows: list[Array] = field(default_factory=list)  # the warm-up's values, and their stamps

    def fork(self) -> "StreamDetector":
        (fork := copy(self)).stream = self.stream.fork()
        return fork

    def fit(self, history: Table, rate: float) -> list[Burst]:
        first = min(len(history), most_history(len(self.profile.columns.names)))
        self.warm_up = None
        bursts = self._learn_history(history.rows(slice(first)), rate)
        deque(self.watch(history, rate, np.arange(first, len(history))), 0)
        return bursts

    def judge(self, rows: Rows) -> Scored:
        judged = self.stream.judge(rows.values, rows.stamps)
        if peers := self._peers:
            began = excuse_like_peers(judged, peers, self.sharing.excursion_began)
            self.sharing = replace(self.sharing, excursion_began=began)
        encoded, vectors = self._vectors(rows.values, judged)
        if not self.is_ready:
            unknown = np.full(len(vectors), np.nan)
            return Scored(rows, encoded, vectors, unknown, unknown, judged)
        surprises, unexplained = self._surprises(vectors, judged)
        exclude = None
        if judged.flags.any():
            exclude = np.count_nonzero(judged.flags * (judged.hidden != EXCUSED), axis=1) > 0
        return Scored(rows, encoded, vectors, surprises, unexplained, judged, exclude)

    def take(self, scored: Scored, rate: float) -> None:
        if self.warm_up is not None:
            # Only the fleet can tell so early what must not be learnt.
            is_alarm = (scored.surprises > alarm_level(rate)) & bool(self.ensemble.fleet)
            scored.also_exclude(is_alarm)
            if not is_alarm.all():
                self.first_rows.append(np.c_[scored.rows.values, scored.rows.stamps][~is_alarm])
        elif scored.judged:
            self.stream.take(scored.judged)
        super().take(scored, rate)

    def room(self, rate: float) -> int:
        if self.warm_up is None:
            return max(self.stream.block_rows - self.block.n_rows, 1)
        if self.ensemble.fleet:  # it scores meanwhile, and better than a fit to fewer rows would
            return max(self.rules.warm_up_rows - self.n_seen, 1)
        return super().room(rate)

    def accept(self, rows: Rows, rate: float) -> None:
        """Take a run of consecutive rows, from any time, for normal from now on."""
        judged = self.stream.fork(afresh=True).judge(rows.values, rows.stamps)
        values = np.c_[judged.signals, rows.values[:, len(self.stream.names) :]]
        self.accept_signals(values, judged.sides(), rate)

    def accept_signals(self, values: Array, sides: list[tuple[int, float]], rate: float) -> None:
        """The same for rows whose readings are signals. `sides` is as in streams/decisions.py."""
        n_channels, tracks = len(self.stream.names), self.stream.tracks
        accept(self.stream, values[:, :n_channels], sides)
        steady = values.copy()
        steady[:, :n_channels] -= tracks["step"] + tracks["offset"]
        vectors, _ = Windows.of(self.profile).slide(compressed(steady, n_channels))
        is_named = np.isin(np.arange(n_channels), [k for k, _ in sides])
        self._accept(self._hiding(vectors, np.tile(is_named, (len(vectors), 1))), rate)

    def unlearn(self, channels: list[int], since: int) -> None:
        """Unlearn where these channels have gone, after row `since`, that they had not before."""
        unlearn(self.stream, channels, since)
        if self.reservoir is None:
            return
        rows = Reservoir.join([self.reservoir, *self.queue])
        earlier = rows[rows.arrivals <= since]
        if np.count_nonzero(earlier.is_training) < MIN_ROWS:
            return
        known = self._signals(earlier)[:, channels]
        low, high = np.fmin.reduce(known), np.fmax.reduce(known)

        def within(part: Reservoir) -> Reservoir:
            signals = self._signals(part)[:, channels]
            return part[~((signals < low) | (signals > high)).any(axis=1)]

        # `fitted_at` stays, since the block in hand is being sampled by it.
        self.queue = [part for part in map(within, self.queue) if len(part)]
        self.block.surprises = [np.full(len(one), np.inf) for one in self.block.surprises]
        self.refit_to(within(self.reservoir))

    def overrule(self, overrules: Overrules) -> None:
        """Take channels for the kinds that the user gives. One that changes is learnt afresh."""
        self._forget(self.stream.overrule(overrules))

    def take_over(self, stream: Stream) -> None:
        """Go on with all that the detector for another window knew of the same readings."""
        if stream.names == self.stream.names:
            known = self.stream.known + (self.stream.origin - stream.origin)[:, None]
            past = replace(stream.past, pending=[])  # its own block starts empty
            self.stream = replace(stream, window=self.stream.window, known=known, past=past)

    def shown(self, scored: Scored, position: int) -> Array:
        assert scored.judged is not None
        row = slice(position, position + 1)
        vector: Array = self._hiding(scored.vectors[row], scored.judged.hidden[row] > NEW)[0]
        return vector

    @property
    def _peers(self) -> FleetView | None:
        """The field of like devices, while this one is too young to have seen its routines."""
        fleet = self.ensemble.fleet
        return fleet[0] if fleet and self.n_seen * self.stream.bounds.period < YOUTH else None

    def _surprises(self, vectors: Array, judged: Judged) -> tuple[Array, Array]:
        """Of whole rows, and of what their hidden readings do not account for."""
        field = self.surprise(vectors)
        surprises = unexplained = fused(field.copy(), judged.disagreement)
        if judged.hidden.any():
            rows = np.flatnonzero(surprises > UNUSUAL)  # any other needs no explaining
            if len(rows := rows[judged.hidden[rows].any(axis=1)]):
                field[rows] = self.surprise(self._hiding(vectors[rows], judged.hidden[rows]))
            unexplained = np.minimum(surprises, fused(field, judged.unexplained))
            if (judged.hidden == EXCUSED).any():
                is_excused = judged.hidden.max(axis=1) == EXCUSED
                lowered = np.maximum(unexplained, excused(surprises))
                surprises = np.where(is_excused, lowered, surprises)
        if (judged.ratios > 1).any():
            surprises = with_ratios(surprises, judged.ratios.max(axis=1))
        return surprises, unexplained

    def _vectors(self, values: Array, judged: Judged) -> tuple[Array, Array]:
        """The rows' encoded signals, and their vectors, past which the windows then stand."""
        n_channels, text = len(self.stream.names), values[:, len(self.stream.names) :]
        signals = np.concatenate([judged.signals, text], axis=1) if text.size else judged.signals
        steady = encoded = compressed(signals, n_channels)
        if judged.moves[MOVE].any():
            steady = compressed(np.c_[judged.signals - judged.moves[MOVE], text], n_channels)
        vectors, self.windows = self.windows.slide(steady)
        return encoded, vectors

    def _hiding(self, vectors: Array, hidden: Array) -> Array:
        vectors, items = vectors.copy(), np.tile(hidden, len(self.profile.features)) != SHOWN
        vectors[:, : self.profile.n_numeric][items] = np.nan
        return vectors

    def _learn_history(self, history: Rows, rate: float) -> list[Burst]:
        self.stream, self.windows = self.stream.afresh(), Windows.of(self.profile)
        parts, vectors, start = learn_history(self.stream, history.values, history.stamps), [], 0
        bursts = _bursts(parts)
        is_chosen, self.n_seen = np.zeros(len(history.values), bool), len(history.values)
        is_chosen[self.rules.sample(self.n_seen, np.random.default_rng(self.seed))] = True
        for burst in bursts:
            is_chosen[burst.rows[0] : burst.rows[-1] + self.profile.window] = False
        chosen = np.flatnonzero(is_chosen)
        if len(chosen) < 2 * FOLDS or np.ptp(chosen) < self.profile.window:  # too few to fit
            is_chosen[self.profile.window - 1 :] = True
        for judged in parts:
            own = slice(start, start := start + len(judged.signals))
            vectors.append(self._vectors(history.values[own], judged)[1][is_chosen[own]])
        self._start_from(np.concatenate(vectors), np.flatnonzero(is_chosen) + 1, rate)
        return bursts

    def _fit_warm_up(self, vectors: Array, rate: float) -> None:
        rows = np.concatenate(self.first_rows)
        self._learn_history(Rows(rows[:, :-3], np.ascontiguousarray(rows[:, -3:])), rate)
        self.first_rows = [rows] if self.warm_up else []

    def _queue_block(self, block: PendingBlock, rate: float) -> Array:
        is_normal, window = super()._queue_block(block, rate), self.profile.window
        surprises = np.concatenate(block.surprises)
        is_alarm = (surprises > USUAL_ALARM) & (surprises < np.inf)
        n_alarms = np.convolve(is_alarm, np.ones(2 * window + 1))[window:-window]
        self._forget(self.stream.end_block(n_alarms > window / 2, is_normal))
        return is_normal

    def _is_refit_due(self, rate: float) -> bool:
        """Also when readings that are in bounds have left the range that the field knows."""
        stream = self.stream
        if (unknown := self._with_unknown(self.queue)).any():
            first = Reservoir.join(self.queue).arrivals[unknown.argmax()]
            return bool(self.n_seen - first >= max(self.rules.warm_up_rows, stream.bounds.segment))
        has_waited = self.n_seen - self.fitted_at >= stream.bounds.segment
        is_outgrown = has_waited and self._is_outgrown(self.queue[-1], rate)
        if not (is_outgrown or super()._is_refit_due(rate)):
            return False
        # Rows that like devices find odd too are a fault, which a refit now would learn.
        peers = self._peers
        return not (peers and _are_odd(peers.surprise(self.vectors(self.queue[-1])), rate))

    def _is_outgrown(self, latest: Reservoir, rate: float) -> bool:
        """Whether many of these normal rows are beyond what the field knows, and surprise it."""
        signals, (low, high) = self._signals(latest), self.stream.known.T
        if ((signals < low) | (signals > high)).mean(axis=0).max() <= OUTGROWN:
            return False
        return _are_odd(self.surprise(self.vectors(latest)), rate)

    def _with_unknown(self, parts: list[Reservoir]) -> Array:
        """Which rows have a signal of which the field has learnt nothing."""
        unknown = np.flatnonzero(self.stream.known[:, 0] > self.stream.known[:, 1])
        cells = [part.offsets[:, unknown] for part in parts] if len(unknown) else [np.empty((0, 0))]
        return np.count_nonzero(np.isfinite(np.concatenate(cells)), axis=1) > 0

    def _merged(
        self, old: Reservoir, new: Reservoir, alarm: float, rng: np.random.Generator
    ) -> Reservoir:
        """The field starts afresh for a new signal, since it cannot relate that to older rows."""
        if np.count_nonzero(rows := self._with_unknown([new])) >= MIN_ROWS:
            folds = self.rules.folds(new.arrivals[rows], 0, self.seed)
            return replace(new[rows], folds=folds, is_training=np.ones(len(folds), bool))
        return super()._merged(old, new, alarm, rng)

    def _fit_model(self, reservoir: Reservoir, first_new: int, rng: np.random.Generator) -> Array:
        surprises = super()._fit_model(reservoir, first_new, rng)
        self.stream.fit_relations()
        self.stream.note_learnt(self._signals(reservoir))
        return surprises

    def _signals(self, reservoir: Reservoir) -> Array:
        """Of remembered rows, counted from the stream's origin. NaN where not finite."""
        signals = np.sinh(self.vectors(reservoir)[:, : len(self.stream.names)]) - self.stream.origin
        return np.where(np.isinf(signals), np.nan, signals)

    def _forget(self, channels: Array) -> None:
        """Have the field learn these channels afresh, since their signals have changed."""
        if channels.any() and self.reservoir is not None:
            self.windows.readings[channels], self.windows.counts[channels] = np.nan, 0
            self.windows.latest[channels] = np.nan
            for part in self.reservoir, *self.queue:
                part.offsets[:] = self._hiding(part.offsets, np.tile(channels, (len(part), 1)))
            self._fit_model(self.reservoir, self.fitted_at, self._rng())


def _are_odd(surprises: Array, rate: float) -> bool:
    return bool(np.mean(surprises > review_level(rate)) > OUTGROWN)


def _bursts(parts: list[Judged]) -> list[Burst]:
    """The excursions of a history that are more than a stray reading."""
    ratios = np.concatenate([part.ratios.max(axis=1) for part in parts])
    is_inside = np.concatenate([part.flags.any(axis=1) for part in parts])
    bursts, size = [], len(parts[0].ratios)
    for start, stop in np.flatnonzero(np.diff(np.r_[0, is_inside, 0])).reshape(-1, 2):
        rows = start + np.flatnonzero(ratios[start:stop] > 1)
        if len(rows) >= BURST_ROWS or ratios[start:stop].max() > WILD_RATIO:
            signals = np.array([parts[row // size].signals[row % size] for row in rows])
            part, position = divmod(start + int(ratios[start:stop].argmax()), size)
            bursts.append(Burst(rows, signals, (parts[part], position)))
    return bursts
