"""The detector for consecutive readings of one device."""

from collections import deque
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from fedgrav.detection.block import PendingBlock
from fedgrav.detection.online import Burst, OnlineDetector, Scored
from fedgrav.detection.peers import YOUTH, excuse_like_peers
from fedgrav.detection.records import StreamDetectorRecord
from fedgrav.detection.reservoir import Reservoir
from fedgrav.detection.rules import most_history
from fedgrav.features.encoding import Rows, Table, compressed
from fedgrav.features.windows import Windows
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import USUAL_ALARM, alarm_level
from fedgrav.storage.codec import stored_as
from fedgrav.streams.signals import Overrules
from fedgrav.streams.stream import Judged, Stream
from fedgrav.streams.tracking import EXCUSED, MOVE, SHOWN

RELATIONS = 0.55  # their weight beside the field's
FIELD_LEAD = 8.0  # the most that they can take off the field's surprise
RECURRED = 5.5  # the surprise that one which has recurred is brought down to
BURST_ROWS, WILD_RATIO = 4, 10  # an excursion in a history is left out if it reaches either
KNOWN_MARGIN = 0.25  # of the range that the field has learnt, beyond its ends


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

    @property
    def damping(self) -> float:
        """The factor that keeps a surprise which has recurred below an alarm."""
        return float(RECURRED / max(self.stream.bounds.surprise, RECURRED))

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
        if self.ensemble.fleet and self.fitted_at * self.stream.bounds.period < YOUTH:
            began = excuse_like_peers(judged, self.ensemble.fleet[0], self.sharing.excursion_began)
            self.sharing = replace(self.sharing, excursion_began=began)
        encoded, vectors = self._vectors(rows.values, judged)
        if not self.is_ready:
            unknown = np.full(len(vectors), np.nan)
            return Scored(rows, encoded, vectors, unknown, unknown, judged)
        own, other = self.surprise(vectors), judged.disagreement
        if not np.isnan(other[0]):
            own = np.maximum((1 - RELATIONS) * own + RELATIONS * other, own - FIELD_LEAD)
        surprises = unexplained = own * self.damping
        if judged.hidden.any():
            hidden = judged.hidden.max(axis=1)
            unexplained = self._without_hidden(surprises, vectors, judged.hidden, hidden != SHOWN)
            surprises = np.where(hidden == EXCUSED, unexplained, surprises)
        exclude = judged.flags.max(axis=1) > 0 if judged.flags.any() else None
        if (judged.ratios > 1).any():
            surprises = np.maximum(surprises, ratio_surprise(judged.ratios.max(axis=1)))
        return Scored(rows, encoded, vectors, surprises, unexplained, judged, exclude)

    def take(self, scored: Scored, rate: float) -> None:
        if self.warm_up is not None:
            # Only the fleet can tell so early what must not be learnt.
            is_alarm = (scored.surprises > alarm_level(rate)) & bool(self.ensemble.fleet)
            values, scored.exclude = (
                np.where(is_alarm[:, None], np.nan, scored.rows.values),
                is_alarm,
            )
            self.first_rows.append(np.c_[values, scored.rows.stamps])
        super().take(scored, rate)

    def room(self, rate: float) -> int:
        if self.warm_up is not None:
            return super().room(rate)
        return max(self.stream.block_rows - self.block.n_rows, 1)

    def accept(self, rows: Rows, rate: float) -> None:
        """Take a run of consecutive rows, from any time, for normal from now on."""
        judged = self.stream.fork(afresh=True).judge(rows.values, rows.stamps)
        values = np.c_[judged.signals, rows.values[:, len(self.stream.names) :]]
        self.accept_signals(values, judged.sides(), rate)

    def accept_signals(self, values: Array, sides: list[tuple[int, float]], rate: float) -> None:
        """The same for rows whose readings are signals. `sides` is as for `Stream.accept`."""
        n_channels, tracks = len(self.stream.names), self.stream.tracks
        self.stream.accept(values[:, :n_channels], sides)
        steady = values.copy()
        steady[:, :n_channels] -= tracks["step"] + tracks["offset"]
        vectors, _ = Windows.of(self.profile).slide(compressed(steady, n_channels))
        is_named = np.isin(np.arange(n_channels), [k for k, _ in sides])
        self._accept(self._hiding(vectors, np.tile(is_named, (len(vectors), 1))), rate)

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
        vector: Array = self._hiding(scored.vectors[row], scored.judged.hidden[row])[0]
        return vector

    def _vectors(self, values: Array, judged: Judged) -> tuple[Array, Array]:
        """The rows' encoded signals, and their vectors, past which the windows then stand."""
        n_channels, text = len(self.stream.names), values[:, len(self.stream.names) :]
        signals = np.concatenate([judged.signals, text], axis=1) if text.size else judged.signals
        steady = encoded = compressed(signals, n_channels)
        if judged.moves[MOVE].any():
            steady = np.c_[np.arcsinh(judged.signals - judged.moves[MOVE]), text]
        vectors, self.windows = self.windows.slide(steady)
        return encoded, vectors

    def _hiding(self, vectors: Array, hidden: Array) -> Array:
        vectors, items = vectors.copy(), np.tile(hidden, len(self.profile.features)) != SHOWN
        vectors[:, : self.profile.n_numeric][items] = np.nan
        return vectors

    def _without_hidden(self, whole: Array, vectors: Array, hidden: Array, rows: Array) -> Array:
        """The surprises that the other channels account for."""
        rest, rows = whole.copy(), rows & (whole > USUAL_ALARM / 2)
        if rows.any():
            masked = self.surprise(self._hiding(vectors[rows], hidden[rows]))
            rest[rows] = np.minimum(whole[rows], self.damping * masked)
        return rest

    def _learn_history(self, history: Rows, rate: float) -> list[Burst]:
        self.stream, self.windows = self.stream.afresh(), Windows.of(self.profile)
        parts, vectors, start = self.stream.learn_history(history.values, history.stamps), [], 0
        bursts = _bursts(parts)
        is_chosen, self.n_seen = np.zeros(len(history.values), bool), len(history.values)
        is_chosen[self.rules.sample(self.n_seen, np.random.default_rng(self.seed))] = True
        for burst in bursts:
            is_chosen[burst.rows[0] : burst.rows[-1] + self.profile.window] = False
        if not is_chosen.any():
            is_chosen[self.profile.window - 1 :] = True
        for judged in parts:
            own = slice(start, start := start + len(judged.signals))
            vectors.append(self._vectors(history.values[own], judged)[1][is_chosen[own]])
        self._start_from(np.concatenate(vectors), np.flatnonzero(is_chosen) + 1, rate)
        return bursts

    def _fit_warm_up(self, vectors: Array, rate: float) -> None:
        rows = np.concatenate(self.first_rows)
        self._learn_history(Rows(rows[:, :-3], np.ascontiguousarray(rows[:, -3:])), rate)
        self.first_rows = [rows] if self.warm_up and not self.ensemble.fleet else []

    def _judge(self, block: PendingBlock, rate: float) -> Array:
        is_normal, window = super()._judge(block, rate), self.profile.window
        surprises = np.nan_to_num(np.concatenate(block.surprises), posinf=0) / self.damping
        held = np.convolve(surprises, np.full(window, 1 / window)).max()
        is_odd = held * self.damping > USUAL_ALARM
        self._forget(self.stream.end_block(held, is_odd, is_normal))
        return is_normal

    def _is_refit_due(self, rate: float) -> bool:
        """Also when readings that are in bounds have left the range that the field knows."""
        latest = np.sinh(self.vectors(self.queue[-1])[:, : len(self.stream.names)])
        low, high = self.stream.known.T + self.stream.origin
        waited = self.n_seen - self.fitted_at
        is_outgrown = (
            (latest < low) | (latest > high)
        ).any() and waited >= self.stream.bounds.segment
        return bool(is_outgrown) or super()._is_refit_due(rate)

    def _fit_model(self, reservoir: Reservoir, first_new: int, rng: np.random.Generator) -> Array:
        surprises = super()._fit_model(reservoir, first_new, rng)
        signals = np.sinh(self.vectors(reservoir)[:, : len(self.stream.names)]) - self.stream.origin
        signals[np.isinf(signals)] = np.nan
        low, high = np.fmin.reduce(signals), np.fmax.reduce(signals)
        margin = KNOWN_MARGIN * (high - low) + 1e-5 * (np.abs(self.stream.origin + high) + 1)
        known = np.c_[low - margin, high + margin]
        self.stream.known = np.where(np.isnan(known), (-np.inf, np.inf), known)
        self.stream.fit_relations()
        if self.stream.bounds.surprise > (highest := 2 * float(surprises.max())):
            self.stream.past.cap_surprises(highest)
            self.stream.fit()
        return surprises

    def _forget(self, channels: Array) -> None:
        """Have the field learn these channels afresh, since their signals have changed."""
        if channels.any() and self.reservoir is not None:
            self.windows.readings[channels], self.windows.counts[channels] = np.nan, 0
            self.windows.latest[channels] = np.nan
            for part in self.reservoir, *self.queue:
                part.offsets[:] = self._hiding(part.offsets, np.tile(channels, (len(part), 1)))
            self._fit_model(self.reservoir, self.fitted_at, self._rng())


def ratio_surprise(ratios: Array) -> Array:
    """A reading beyond its bounds alarms at the usual false alarm rate; a far one at any."""
    return np.where(ratios > 1, USUAL_ALARM * (1 + np.log(np.clip(ratios, 1, 1e12))), 0)


def least_ratio(alarm: float) -> float:
    """The ratio above which a reading's surprise is above `alarm`."""
    return float(np.exp(max(alarm / USUAL_ALARM - 1, 0)))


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
