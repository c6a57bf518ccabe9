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
USUAL_RANGE = 3.0


@dataclass
class Drift:
    """Holds the mean of each stretch of rows against all the readings of well before it.

    `totals` has each channel's count, sum, sum of squares and the part of that which is due to the
    stretches' means, up to each of the latest stretches. Readings are encoded ones, less `origin`.
    """

    origin: Array
    totals: Array
    n_stretches: int = 0
    waiting: list[Array] = field(default_factory=list)
    n_waiting: int = 0
    is_adrift: bool = False

    @classmethod
    def around(cls, origin: Array) -> "Drift":
        origin = np.nan_to_num(origin, posinf=0, neginf=0)
        return cls(origin, np.zeros((1, 4, len(origin))))

    def follow(self, values: Array, names: Sequence[str]) -> list[tuple[int, tuple[Reason, ...]]]:
        """The positions at which drift is noticed, with its reasons, or is over, with none."""
        before = self.n_waiting
        self.waiting.append(values)
        self.n_waiting += len(values)
        if self.n_waiting < STRETCH:
            return []
        level, usual, deviation = self._compare(self._sums())
        distances = np.abs(level - usual) / deviation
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

    def _compare(self, sums: Array) -> tuple[Array, Array, Array]:
        """Each new stretch's level, with the mean and deviation of its past. NaN if unknown."""
        running = np.cumsum(np.concatenate([self.totals[-1:], sums]), axis=0)
        totals = np.concatenate([self.totals[:-1], running])
        numbers = self.n_stretches + np.arange(1, len(sums) + 1)
        past = totals[np.arange(len(self.totals), len(totals)) - np.minimum(numbers // 2, LAG)]
        self.totals, self.n_stretches = totals[-LAG:].copy(), self.n_stretches + len(sums)
        counts = np.where(past[:, 0] >= FEWEST * STRETCH / 2, past[:, 0], np.nan)
        usual = past[:, 1] / counts
        variance, slow = (past[:, k] / counts - usual**2 for k in (2, 3))
        variance = np.where(variance > 0, variance, np.nan)
        # A short past of a channel that wanders has shown only part of its range.
        doubt = 1 + (slow / variance) ** 2 * FEWEST * STRETCH / counts
        level = sums[:, 1] / np.where(sums[:, 0] > STRETCH / 2, sums[:, 0], np.nan)
        return level, usual, np.sqrt(variance) * doubt
