"""A device's own clock: how often it reports, which rows are misdated, and when it fell silent."""

from dataclasses import dataclass, field

import numpy as np

from fedgrav.numerics.compiled import Array, kernel
from fedgrav.pipeline import records
from fedgrav.pipeline.rows import BatchView
from fedgrav.storage.codec import stored_as

FEWEST_GAPS = 20
STEADY_SHARE = 0.7  # of gaps that are about as long as the one before; by chance it is 0.2
STEADY_RATIO = 1.5
MEMORY = 200  # gaps
LONGEST_FADES = 1 - 1e-4  # with each row
SILENT_PERIODS = 10
SHORTEST_SILENCE = 20.0
WRONG_CLOCK = 180 * 86_400.0  # a step of this many seconds is no gap
WITNESSES = 3  # rows in a row that it takes to believe a jump

# The places in a heartbeat's state.
CLOCK, GAP, GAPS, STEADY, PERIOD, LONGEST = range(6)
STRAYS, FIRST_STRAY, STRAY_LINE, LATE, REPEATED, MISDATED = range(6, 12)

# The row that proves a silence, its start and end, the line that ended it, and the usual period.
Gap = tuple[int, float, float, int, float]


def _fresh() -> Array:
    state = np.zeros(MISDATED + 1)
    state[[CLOCK, PERIOD]] = np.nan
    return state


@stored_as(records.HeartbeatRecord)
@dataclass
class Heartbeat:
    """`heard` is when the last row arrived by the caller's clock, if the caller has one."""

    state: Array = field(default_factory=_fresh)
    heard: float | None = None
    resumed: float | None = None  # when the caller began to listen again, until the next row

    @property
    def clock(self) -> float:
        """The latest time that is believed, or NaN."""
        return float(self.state[CLOCK])

    @property
    def period(self) -> float:
        """The usual seconds from one row to the next, or NaN."""
        return float(self.state[PERIOD])

    @property
    def limit(self) -> float:
        """The longest gap that is no silence."""
        return float(_limit(self.state))

    @property
    def disorder(self) -> dict[str, int]:
        late, repeated, misdated = map(int, self.state[LATE:])
        return {"late": late, "repeated": repeated, "misdated": misdated}

    def follow(self, view: BatchView, rows: Array) -> list[Gap]:
        """Mend the times of `rows`, and give the silences that they show."""
        if self.resumed is not None:
            self.restart()
        if view.now is not None and self.heard is not None and not self.is_overdue(view.now):
            self.excuse(view.now - self.heard)
        self.heard = view.now
        return _follow(view.times, view.lines, rows, self.state)

    def waited(self, now: float) -> float:
        return now - (self.clock if self.heard is None else self.heard)

    def is_overdue(self, now: float) -> bool:
        waited = self.waited(now) if self.resumed is None else now - self.resumed
        return self.limit < min(waited, WRONG_CLOCK)

    def come_back(self, time: float, now: float | None) -> float | None:
        """A row dated `time` breaks a silence. Gives the end of that, if it can be known."""
        waited = self.waited(time if now is None else now)
        back = self.clock + waited if 0 < waited < WRONG_CLOCK else None
        if back is not None and time - self.clock <= self.limit and now is not None:
            self.excuse(waited)  # its rows were only held up, as by a device that sends in bulk
        self.restart()
        return back

    def excuse(self, gap: float) -> None:
        """Take gaps as long as this for normal."""
        self.state[LONGEST] = max(self.state[LONGEST], gap)

    def restart(self, now: float | None = None) -> None:
        """Take the next row's time as it comes. With `now`, that row is awaited from then on."""
        self.resumed = None if np.isnan(self.clock) else now
        if self.resumed is None:
            self.state[CLOCK], self.state[STRAYS], self.heard = np.nan, 0, None


@kernel
def _limit(state: Array) -> float:
    if state[GAPS] < FEWEST_GAPS or state[STEADY] < STEADY_SHARE:
        return WRONG_CLOCK
    usual: float = max(SILENT_PERIODS * state[PERIOD], 2 * state[LONGEST], SHORTEST_SILENCE)
    return min(usual, WRONG_CLOCK)


@kernel
def _learn_gap(gap: float, state: Array) -> None:
    is_steady = state[GAP] / STEADY_RATIO < gap < state[GAP] * STEADY_RATIO
    state[GAP], state[GAPS] = gap, state[GAPS] + 1
    weight = 1 / min(state[GAPS], MEMORY)
    state[STEADY] += weight * (is_steady - state[STEADY])
    if state[GAPS] == 1:
        state[PERIOD] = gap
    elif is_steady:
        state[PERIOD] += max(weight, 0.1) * (gap - state[PERIOD])
    state[LONGEST] = max(gap, state[LONGEST] * LONGEST_FADES)


@kernel
def _follow(times: Array, lines: Array, rows: Array, state: Array) -> list[Gap]:
    silences = [(0, 0.0, 0.0, 0, 0.0) for _ in range(0)]  # typed, for numba
    for row in rows:
        time, clock = times[row], state[CLOCK]
        gap = time - clock
        if np.isnan(gap):
            times[row] = state[CLOCK] = clock if np.isnan(time) else time
        elif -WRONG_CLOCK <= gap <= _limit(state):
            state[MISDATED], state[STRAYS] = state[MISDATED] + state[STRAYS], 0
            if gap > 0:
                _learn_gap(gap, state)
                state[CLOCK] = time
            else:
                state[LATE if gap < 0 else REPEATED] += 1
        else:
            state[STRAYS] += 1
            if state[STRAYS] == 1:
                state[FIRST_STRAY], state[STRAY_LINE] = time, lines[row]
            if state[STRAYS] == WITNESSES:
                if 0 < state[FIRST_STRAY] - clock <= WRONG_CLOCK and 0 < gap <= WRONG_CLOCK:
                    line = int(state[STRAY_LINE])
                    silences.append((row, clock, state[FIRST_STRAY], line, state[PERIOD]))
                else:
                    state[MISDATED] += WITNESSES
                state[CLOCK], state[STRAYS] = time, 0
            elif abs(gap) > WRONG_CLOCK:
                times[row] = clock
    return silences
