"""A device's own clock: how often it reports, when it sleeps, and which rows are misdated."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fedgrav.features.clock import LINE, TIME
from fedgrav.numerics.compiled import Array, kernel
from fedgrav.pipeline import records
from fedgrav.pipeline.rows import BatchView
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import DAY, HOUR

FEWEST_GAPS = 20  # between rows, from which the period is known and a device can be silent
STEADY_RATIO = 1.5  # a gap within this factor of the one before is steady
STEADY_SHARE = 0.7  # of steady gaps makes a device periodic; random arrivals have 0.2
AVERAGED_GAPS = 200  # over which that share is taken
LONGEST_DECAY = 1 - 1e-4  # of the longest gap, with each row
SILENT_PERIODS, SHORTEST_SILENCE = 10, 20.0  # a silence is longer than both; the second in seconds
WRONG_CLOCK = 180 * DAY  # a longer step is a misdated row, and no gap
CONFIRMING_ROWS = 3  # consecutive ones, after which a jump in time is believed
MOST_NAPS = 64
SLEEP_MARGIN = HOUR  # by which a device may go to sleep early, or wake late

# Indices into `Heartbeat.state`. The latest time; the last gap; the count of gaps; the share that
# were steady; their mean; and the longest.
CLOCK, GAP, GAPS, STEADY, PERIOD, LONGEST = range(6)
# The rows so far that follow a jump, with the first one's time and line; the counts of rows out of
# order; and the sum of all gaps.
JUMPS, FIRST_JUMP, JUMP_LINE, LATE, REPEATED, MISDATED, AGE = range(6, 13)


class Silence(NamedTuple):
    """A gap from `start` to `end`, confirmed at a batch's `row` and ended by the input's `line`."""

    row: int
    start: float
    end: float
    line: int
    period: float  # the device's usual gap


def _initial_state() -> Array:
    state = np.zeros(AGE + 1)
    state[[CLOCK, PERIOD]] = np.nan
    return state


@stored_as(records.HeartbeatRecord)
@dataclass
class Heartbeat:
    """A gap is a silence if it is far beyond the device's own, at a time when it is usually awake.

    `heard` is when the last row arrived by the caller's clock, if the caller has one.
    """

    state: Array = field(default_factory=_initial_state)
    heard: float | None = None
    resumed: float | None = None  # when the caller began to listen again, until the next row
    naps: Array = field(default_factory=lambda: np.empty((0, 2)))  # long gaps, in local time
    utc_offset: float = 0.0
    accepted: float = 0.0  # the longest silence that the operator takes for normal

    @property
    def clock(self) -> float:
        """The latest time that is believed, or NaN."""
        return float(self.state[CLOCK])

    @property
    def period(self) -> float:
        """The usual seconds from one row to the next, or NaN."""
        return float(_period(self.state))

    @property
    def limit(self) -> float:
        """The longest gap that is no silence while the device is awake."""
        return max(float(_limit(self.state)), 2 * self.accepted)

    @property
    def disorder(self) -> dict[str, int]:
        late, repeated, misdated = map(int, self.state[LATE:AGE])
        return {"late": late, "repeated": repeated, "misdated": misdated}

    def follow(self, view: BatchView, rows: Array) -> list[Silence]:
        """Fill in missing and misdated times of `rows`, in place, and return their silences."""
        if self.resumed is not None:
            self.restart()
        if view.now is not None and self.heard is not None and view.now - self.heard <= self.limit:
            self.allow_gap(view.now - self.heard)
        self.heard, silences = view.now, []
        for row, start, end, line, period in _follow(view.stamps, rows, self.state):
            self.utc_offset = view.utc_offsets.item(row)
            due, latest = self.due_after(start)
            self._note_nap(start, end)
            if end > latest:
                silences.append(Silence(row, due, end, line, period))
        self.utc_offset = view.utc_offsets.item(rows.item(-1))
        return silences

    def due_after(self, time: float) -> tuple[float, float]:
        """From when a device last heard at `time` would be missed, and from when it is silent.

        It sleeps at an hour when it has on three days, or on the same weekday of two weeks.
        """
        limit, (starts, ends) = self.limit, self.naps.T
        now, wake = time + limit + self.utc_offset, time
        for cycle, fewest in (DAY, RECURRENCES), (7 * DAY, 2):
            cycles = (now + SLEEP_MARGIN - starts) // cycle
            wakes = ends + cycles * cycle
            is_like = (
                (wakes > now - limit) & (cycles > 0) & (cycles <= 14) & (ends - starts < cycle)
            )
            if len(np.unique(cycles[is_like])) >= fewest:
                wake = max(wake, np.sort(wakes[is_like])[-2] - self.utc_offset)
        return wake, wake + limit + (SLEEP_MARGIN if wake > time else 0)

    def waited(self, now: float) -> float:
        """The seconds since the last row."""
        return now - (self.clock if self.heard is None else self.heard)

    def is_overdue(self, now: float) -> bool:
        waited = self.waited(now) if self.resumed is None else now - self.resumed
        if self.limit >= min(waited, WRONG_CLOCK):
            return False
        since = self.clock + self.waited(now) - waited
        return since + waited > self.due_after(since)[1]

    def come_back(self, time: float, now: float | None) -> float | None:
        """End a silence with a row dated `time`. Returns the silence's end, if that is known."""
        waited = self.waited(time if now is None else now)
        back = self.clock + waited if 0 < waited < WRONG_CLOCK else None
        if back is not None and time - self.clock <= self.limit and now is not None:
            self.allow_gap(waited)  # its rows were only held up, as by a device that sends in bulk
        elif back is not None:
            self._note_nap(self.clock, back)
        self.restart()
        return back

    def allow_gap(self, gap: float) -> None:
        """Take gaps as long as this for normal."""
        self.state[LONGEST] = max(self.state[LONGEST], gap)

    def restart(self, now: float | None = None) -> None:
        """Take the next row's time as it comes. With `now`, that row is awaited from then on."""
        self.resumed = None if np.isnan(self.clock) else now
        if self.resumed is None:
            self.state[CLOCK], self.state[JUMPS], self.heard = np.nan, 0, None

    def _note_nap(self, start: float, end: float) -> None:
        self.naps = np.r_[self.naps, np.array([[start, end]]) + self.utc_offset][-MOST_NAPS:]


@kernel
def _period(state: Array) -> float:
    is_steady = state[STEADY] >= STEADY_SHARE or state[GAPS] < FEWEST_GAPS
    period: float = state[PERIOD] if is_steady else state[AGE] / state[GAPS]
    return period


@kernel
def _limit(state: Array) -> float:
    """The longest normal gap. An irregular device has one after two days, by its gaps' spread."""
    if state[GAPS] >= FEWEST_GAPS and state[STEADY] >= STEADY_SHARE:
        limit: float = max(SILENT_PERIODS * state[PERIOD], 2 * state[LONGEST])
    elif state[GAPS] >= FEWEST_GAPS and state[AGE] > 2 * DAY:
        mean = state[AGE] / state[GAPS]
        limit = max(
            SILENT_PERIODS * mean, state[LONGEST] * (1 + np.sqrt(2 * state[LONGEST] / mean))
        )
    else:
        limit = WRONG_CLOCK
    return min(max(limit, SHORTEST_SILENCE), WRONG_CLOCK)


@kernel
def _learn_gap(gap: float, state: Array) -> None:
    is_steady = state[GAP] / STEADY_RATIO < gap < state[GAP] * STEADY_RATIO
    state[GAP], state[GAPS], state[AGE] = gap, state[GAPS] + 1, state[AGE] + gap
    state[STEADY] += (is_steady - state[STEADY]) / min(state[GAPS], AVERAGED_GAPS)
    if state[GAPS] == 1:
        state[PERIOD] = gap
    elif is_steady:
        state[PERIOD] += (gap - state[PERIOD]) / min(state[GAPS], FEWEST_GAPS)
    state[LONGEST] = max(gap, state[LONGEST] * LONGEST_DECAY)


@kernel
def _follow(stamps: Array, rows: Array, state: Array) -> list[tuple]:
    """The long gaps: each as the fields of a `Silence`, from the last row before it."""
    gaps = [(0, 0.0, 0.0, 0, 0.0) for _ in range(0)]  # typed, for numba
    times, lines = stamps[:, TIME], stamps[:, LINE]
    for row in rows:
        time, clock = times[row], state[CLOCK]
        gap = time - clock
        if np.isnan(gap):
            times[row] = state[CLOCK] = clock if np.isnan(time) else time
        elif -WRONG_CLOCK <= gap <= _limit(state):
            state[MISDATED], state[JUMPS] = state[MISDATED] + state[JUMPS], 0
            if gap > 0:
                _learn_gap(gap, state)
                state[CLOCK] = time
            else:
                state[LATE if gap < 0 else REPEATED] += 1
        else:
            state[JUMPS] += 1
            if state[JUMPS] == 1:
                state[FIRST_JUMP], state[JUMP_LINE] = time, lines[row]
            if state[JUMPS] == CONFIRMING_ROWS:
                if 0 < state[FIRST_JUMP] - clock <= WRONG_CLOCK and 0 < gap <= WRONG_CLOCK:
                    line = int(state[JUMP_LINE])
                    gaps.append((row, clock, state[FIRST_JUMP], line, _period(state)))
                else:
                    state[MISDATED] += CONFIRMING_ROWS
                state[CLOCK], state[JUMPS] = time, 0
            elif abs(gap) > WRONG_CLOCK:
                times[row] = clock
    return gaps
