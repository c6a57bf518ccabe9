"""Notices a level that creeps away so slowly that a learning detector goes along with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedgrav.numerics.compiled import Array, kernel
from fedgrav.pipeline import records
from fedgrav.pipeline.reasons import MOST_REASONS, Reason
from fedgrav.storage.codec import stored_as

STRETCH = 32  # rows
LAG = 64  # stretches between the present and the past that it is held against
MARKS = 32
FEWEST = 16  # stretches before any is judged
DRIFTED, SETTLED = 4.0, 2.0  # in deviations of the past readings, cycles and all
REMOTE_WEIGHT = 2 / 3  # so that a cycle which the remote past has not seen whole is no drift
USUAL_RANGE = 3.0

# What is summed for each channel. SLOW is the part of SQUARES that is due to the stretches' means.
COUNT, SUM, SQUARES, SLOW = range(4)


@stored_as(records.DriftRecord)
@dataclass
class Drift:
    """Holds the mean of each stretch of rows against all the readings of well before it.

    `totals` is a ring of the sums up to each of the latest stretches. The slowest drift would carry
    those along, so `marks` keeps the same up to stretch 0, 1, 2, 4, 8 and so on, of which the last
    but one is a second yardstick. Readings are encoded ones, less `origin`.
    """

    origin: Array
    stretch: Array  # the sums of the one that is under way
    totals: Array
    marks: Array
    accepted: Array  # the lowest and the highest level that an operator has called normal
    n_rows: int = 0
    is_adrift: bool = False

    @classmethod
    def around(cls, origin: Array) -> "Drift":
        sums = (np.zeros((*size, 4, len(origin))) for size in ((), (LAG + 1,), (MARKS,)))
        stretch, totals, marks = sums
        origin = np.nan_to_num(origin, posinf=0, neginf=0)
        return cls(origin, stretch, totals, marks, np.full((2, len(origin)), np.nan))

    def accept(self, values: Array) -> None:
        """Take levels as far out as these readings for no drift."""
        known = np.vstack([self.accepted, values - self.origin])
        self.accepted = np.array([np.fmin.reduce(known), np.fmax.reduce(known)])

    def start_afresh(self) -> None:
        """Forget the past, which is no yardstick once a drift from it has been accepted."""
        self.stretch[:] = self.totals[:] = self.marks[:] = 0
        self.n_rows, self.is_adrift = 0, False

    def follow(
        self, values: Array, is_faulty: Array, names: Sequence[str]
    ) -> list[tuple[int, tuple[Reason, ...]]]:
        """The positions at which drift is noticed, with its reasons, or is over, with none."""
        under_way = self.n_rows % STRETCH
        found, highest = self.compare(values, is_faulty)
        if highest <= DRIFTED and not self.is_adrift:
            return []
        changes = []
        for k, worst in enumerate(np.fmax.reduce(found[:, :, 0], axis=1).tolist()):
            if worst < SETTLED if self.is_adrift else worst > DRIFTED:
                self.is_adrift = not self.is_adrift
                changes.append(((k + 1) * STRETCH - under_way - 1, self._reasons(found[k], names)))
        return changes

    def compare(self, values: Array, is_faulty: Array) -> tuple[Array, float]:
        """How each stretch that these rows complete stands, and the highest distance among them.

        Each channel gets its distance, its level, and the mean and deviation of its past, or NaN.
        """
        before, self.n_rows = self.n_rows, self.n_rows + len(values)
        found = np.empty((self.n_rows // STRETCH - before // STRETCH, len(self.origin), 4))
        state = self.origin, self.stretch, self.totals, self.marks, self.accepted
        return found, _compare(values, is_faulty, before, state, found)

    def _reasons(self, found: Array, names: Sequence[str]) -> tuple[Reason, ...]:
        distances, level, usual, deviation = found.T
        reach = USUAL_RANGE * deviation
        figures = np.sinh(np.array([level, usual, usual - reach, usual + reach]) + self.origin)
        worst = np.argsort(-distances)[:MOST_REASONS]
        off = worst[distances[worst] > (DRIFTED + SETTLED) / 2]
        return tuple(Reason(names[c], "level", *figures[:, c].tolist()) for c in off)


@kernel
def _compare(values: Array, is_faulty: Array, n_rows: int, state: tuple, found: Array) -> float:
    origin, stretch, totals, marks, accepted = state
    highest, n_found = 0.0, 0
    for row in range(len(values)):
        for c in range(len(origin)):
            value = values[row, c] - origin[c]
            if np.isfinite(value) and not is_faulty[row]:
                stretch[COUNT, c] += 1
                stretch[SUM, c] += value
                stretch[SQUARES, c] += value**2
        number, under_way = divmod(n_rows + row + 1, STRETCH)
        if under_way:
            continue
        doublings = min(int(np.log2(number + 0.5)), MARKS - 2)
        recent, remote = totals[(number - min(number // 2, LAG)) % len(totals)], marks[doublings]
        for c in range(len(origin)):
            count = stretch[COUNT, c]
            level = stretch[SUM, c] / count if count > STRETCH / 2 else np.nan
            stretch[SLOW, c] = stretch[SUM, c] ** 2 / max(count, 1.0)
            for k in range(len(stretch)):
                total = totals[(number - 1) % len(totals), k, c] + stretch[k, c]
                totals[number % len(totals), k, c], stretch[k, c] = total, 0.0
                if number == 1 << doublings:
                    marks[doublings + 1, k, c] = total
            near, far = _against(recent, c, level, 1.0), _against(remote, c, level, REMOTE_WEIGHT)
            distance, usual, deviation = far if far[0] > near[0] else near
            is_accepted = accepted[0, c] <= level <= usual or usual <= level <= accepted[1, c]
            distance = 0.0 if is_accepted else distance
            for k, figure in enumerate((distance, level, usual, deviation)):
                found[n_found, c, k] = figure
            highest = distance if distance > highest else highest
        n_found += 1
    return highest


@kernel
def _against(past: Array, c: int, level: float, weight: float) -> tuple[float, float, float]:
    count = past[COUNT, c] if past[COUNT, c] >= FEWEST * STRETCH / 2 else np.nan
    usual = past[SUM, c] / count
    variance, slow = past[SQUARES, c] / count - usual**2, past[SLOW, c] / count - usual**2
    variance = variance if variance > 0 else np.nan
    # A short past of a channel that wanders has shown only part of its range.
    deviation = np.sqrt(variance) * (1 + (slow / variance) ** 2 * FEWEST * STRETCH / count)
    return weight * abs(level - usual) / deviation, usual, deviation
