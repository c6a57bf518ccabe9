"""Notices a level that creeps away so slowly that a learning detector goes along with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.reasons import Reason

STRETCH = 32  # rows
LAG = 64  # stretches between the present and the past that it is held against
FEWEST = 16  # stretches before any is judged
DRIFTED, SETTLED = 4.0, 2.0  # in deviations of the past readings, cycles and all
REMOTE_WEIGHT = 2 / 3  # so that a cycle which the remote past has not seen whole is no drift
USUAL_RANGE = 3.0


@dataclass
class Drift:
    """Holds the mean of each stretch of rows against all the readings of well before it.

    `totals` has each channel's count, sum, sum of squares and the part of that which is due to the
    stretches' means, up to each of the latest stretches. The slowest drift would carry those along,
    so `marks` keeps the same up to stretch 0, 1, 2, 4, 8 and so on, of which the last but one is a
    second yardstick. Readings are encoded ones, less `origin`.
    """

    origin: Array
    totals: Array
    marks: Array
    accepted: Array  # the lowest and the highest level that an operator has called normal
    n_stretches: int = 0
    waiting: list[Array] = field(default_factory=list)
    n_waiting: int = 0
    is_adrift: bool = False

    @classmethod
    def around(cls, origin: Array) -> "Drift":
        origin = np.nan_to_num(origin, posinf=0, neginf=0)
        totals, marks = np.zeros((2, 1, 4, len(origin)))
        return cls(origin, totals, marks, np.full((2, len(origin)), np.nan))

    def accept(self, values: Array) -> None:
        """Take levels as far out as these readings for no drift."""
        known = np.vstack([self.accepted, values - self.origin])
        self.accepted = np.array([np.fmin.reduce(known), np.fmax.reduce(known)])

    def start_afresh(self) -> None:
        """Forget the past, which is no yardstick once a drift from it has been accepted."""
        self.totals, self.marks = np.zeros((2, 1, *self.totals.shape[1:]))
        self.n_stretches, self.is_adrift = 0, False

    def follow(self, values: Array, names: Sequence[str]) -> list[tuple[int, tuple[Reason, ...]]]:
        """The positions at which drift is noticed, with its reasons, or is over, with none."""
        before = self.n_waiting
        self.waiting.append(values)
        self.n_waiting += len(values)
        if self.n_waiting < STRETCH:
            return []
        distances, level, usual, deviation = self._compare(self._sums())
        lowest, highest = self.accepted
        distances[(np.minimum(lowest, usual) <= level) & (level <= np.maximum(highest, usual))] = 0
        changes = []
        for k, worst in enumerate(np.fmax.reduce(distances, axis=1).tolist()):
            if worst < SETTLED if self.is_adrift else worst > DRIFTED:
                self.is_adrift = not self.is_adrift
                reach = USUAL_RANGE * deviation[k]
                encoded = np.array([level[k], usual[k], usual[k] - reach, usual[k] + reach])
                figures = np.sinh(encoded + self.origin).T.tolist()
                order = np.argsort(-distances[k])[:3]
                off = [c for c in order if distances[k, c] > (DRIFTED + SETTLED) / 2]
                reasons = tuple(Reason(names[c], "level", *figures[c]) for c in off)
                changes.append(((k + 1) * STRETCH - before - 1, reasons))
        return changes

    def _sums(self) -> Array:
        """Those of each stretch that is now complete."""
        rows, self.n_waiting = np.concatenate(self.waiting), self.n_waiting % STRETCH
        whole = len(rows) - self.n_waiting
        self.waiting = [rows[whole:].copy()]
        values = rows[:whole].reshape(-1, STRETCH, len(self.origin)) - self.origin
        is_known = np.isfinite(values)
        values[~is_known] = 0
        counts, sums = is_known.sum(axis=1), values.sum(axis=1)
        return np.stack([counts, sums, (values**2).sum(axis=1), sums**2 / np.maximum(counts, 1)], 1)

    def _compare(self, sums: Array) -> Array:
        """Each new stretch's distance, level, and the mean and deviation of its past, or NaN."""
        running = np.cumsum(np.concatenate([self.totals[-1:], sums]), axis=0)
        totals = np.concatenate([self.totals[:-1], running])
        numbers = self.n_stretches + np.arange(1, len(sums) + 1)
        recent = totals[np.arange(len(self.totals), len(totals)) - np.minimum(numbers // 2, LAG)]
        self.totals, self.n_stretches = totals[-LAG:].copy(), self.n_stretches + len(sums)
        self.marks = np.concatenate([self.marks, running[1:][numbers & (numbers - 1) == 0]])
        remote = self.marks[np.log2(numbers).astype(int)]

        level = sums[:, 1] / np.where(sums[:, 0] > STRETCH / 2, sums[:, 0], np.nan)
        near, far = _held_against(recent, level, 1), _held_against(remote, level, REMOTE_WEIGHT)
        return np.where(far[0] > near[0], far, near)


def _held_against(past: Array, level: Array, weight: float) -> Array:
    counts = np.where(past[:, 0] >= FEWEST * STRETCH / 2, past[:, 0], np.nan)
    usual = past[:, 1] / counts
    variance, slow = (past[:, k] / counts - usual**2 for k in (2, 3))
    variance = np.where(variance > 0, variance, np.nan)
    # A short past of a channel that wanders has shown only part of its range.
    doubt = 1 + (slow / variance) ** 2 * FEWEST * STRETCH / counts
    deviation = np.sqrt(variance) * doubt
    return np.array([weight * np.abs(level - usual) / deviation, level, usual, deviation])
