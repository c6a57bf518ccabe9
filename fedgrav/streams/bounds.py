"""How far each signal may stray from what is expected: a margin beyond what has recurred.

A bound starts from the third most extreme day, so one fault or error code widens nothing, while a
routine that keeps coming does.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.streams.margins import LEAST_PEAK, fit_limits
from fedgrav.streams.past import Past
from fedgrav.streams.ranks import RECURRENCES, median, recurring
from fedgrav.streams.schedule import (
    ABOVE,
    BELOW,
    BOTTOM,
    EXPECTED,
    SPREAD,
    TOP,
    fit_overall,
    fit_schedule,
    residuals,
)
from fedgrav.streams.signals import LEVEL, STATE, TOTAL, is_switch
from fedgrav.streams.state import JUMP, SPANS, ZERO
from fedgrav.streams.timeline import (
    CALM,
    FEWEST_SEGMENTS,
    HIGH,
    LEFT_OUT,
    LOW,
    MEAN,
    PRECISION,
    SLOT,
    Timeline,
)
from fedgrav.streams.wander import wander, youth
from fedgrav.streams.weekdays import weekday
from fedgrav.units import DAY, HOUR

LEAST_STEPS = 1.5  # of a signal's resolution, that make a residual
STILL_MARGIN, STILL_ROWS = 3.0, 6  # times the standstill that has recurred, and so many more
JUMP_SIZE = 2.0  # times the largest change that has recurred
CONSTANT_STEP = 0.02  # of its level: the resolution of a signal that has never varied
FEWEST_BUCKETS = 2 * FEWEST_SEGMENTS


class Bounds(NamedTuple):
    """The fitted limits of each signal, whose values count from the stream's origin.

    A channel with too short a past has NaN in its schedule, and is not judged.
    """

    schedule: Array  # see `fit_schedule`
    limits: Array  # see `fit_limits`
    floors: Array  # (n_channels, 1 + len(SPANS)): the least residuals that count, in its units
    stillness: Array  # (n_channels, 6): see STILL in state.py
    ranges: Array  # (n_channels, 2): the lowest and the highest value that it has had
    recurred: Array  # (n_channels, 2): the same of what has recurred, and where it may yet wander
    noise: Array  # (n_channels,): how far its readings usually stray
    is_state: Array  # (n_channels,)
    age: float = 0.0  # the seconds that its timeline spans, or 0 with no dates
    period: float = 1.0  # seconds from one row to the next
    bucket: float = 1.0  # rows
    segment: float = 0.0  # rows
    longest: float = np.inf  # the rows of an excursion that are learnt

    @classmethod
    def unknown(cls, n: int) -> "Bounds":
        schedule = np.full((1, 1, n, SPREAD + 1), np.nan, np.float32)
        shapes = (n, 1 + len(SPANS), 2), (n, 1 + len(SPANS)), (n, JUMP + 1), (n, 2)
        limits, floors, stillness, ranges = (np.full(shape, np.inf) for shape in shapes)
        ranges[:, 0], noise = -np.inf, np.zeros(n)
        return cls(schedule, limits, floors, stillness, ranges, ranges, noise, noise > 0)

    def band(self, local_times: Array) -> Array:
        """The low bound, expected value and high bound (n_times, n_channels, 3) of one reading."""
        (n_days, n_slots), slots = self.schedule.shape[:2], (local_times // SLOT).astype(int)
        now = self.schedule[weekday(local_times) % n_days, slots % n_slots]
        reaches = np.maximum(now[..., BELOW : ABOVE + 1] * self.limits[:, 0], self.floors[:, :1])
        low, high = now[..., BOTTOM] - reaches[..., 0], now[..., TOP] + reaches[..., 1]
        return np.stack([low, now[..., EXPECTED], high], -1)

    def updated(self, chosen: Array, newer: "Bounds") -> "Bounds | None":
        """With the `chosen` channels from `newer`; None if only one of the two knows the hours."""
        old, new = self.schedule, newer.schedule
        if old.shape[1] != new.shape[1]:
            return None
        schedule = old.repeat(max(len(new) // len(old), 1), axis=0)
        schedule[:, :, chosen], merged = new, {}
        for name in "limits", "floors", "stillness", "ranges", "recurred", "noise", "is_state":
            merged[name] = getattr(self, name).copy()
            merged[name][chosen] = getattr(newer, name)
        return newer._replace(schedule=schedule, **merged)


@np.errstate(over="ignore", invalid="ignore")  # a huge value may overflow float32
def fit_bounds(past: Past, origin: Array, channels: Array, is_dated: bool) -> Bounds:
    """From a stream's past, and its CHANNELs. Running means wait until it has seen an hour."""
    if len(past.timeline) < FEWEST_BUCKETS:
        return Bounds.unknown(len(origin))
    timeline = _usable(past.timeline)
    n_segments, n_rows = timeline.n_segments, timeline.counts.sum()
    age = float(np.ptp(timeline.times)) if is_dated else 0.0
    # An excursion may shape the schedule with all its days, but recurs only if it comes again.
    separate = timeline.without(timeline.continuing(n_segments))
    overall = fit_overall(separate, n_segments)
    floors, is_state, is_varying = _floors(separate, overall, origin, channels)
    schedule, expected = (
        fit_schedule(timeline, overall) if is_dated else (overall[None, None], overall[None])
    )
    for table in schedule, expected:
        table[..., BELOW:] = np.maximum(table[..., BELOW:], floors[:, -1:] / LEAST_STEPS / 2)
    scales = median(expected[..., BELOW : ABOVE + 1])
    noise = np.nan_to_num(scales.min(axis=1)).astype(float)
    floors[:, 1:] = np.maximum(floors[:, 1:], LEAST_PEAK * noise[:, None] / np.sqrt(SPANS))

    outside, lag = residuals(separate, expected), int(SPANS[-1])
    limits = fit_limits(outside, expected, n_segments, age / DAY)
    limits[:, 1:] = limits[:, 1:] if age >= HOUR else np.inf
    calm = np.where(timeline.flags == CALM, outside[:, MEAN], np.nan)
    allowance = youth(age) * wander(calm, calm[lag:], len(calm) / lag)[:, None]
    limits[:, 0] += np.nan_to_num(allowance / scales)

    lowest, highest = timeline.values[:, LOW], timeline.values[:, HIGH]
    ranges = np.c_[np.fmin.reduce(lowest), np.fmax.reduce(highest)]
    stillness = _stillness(past, origin, ranges[:, 1], is_varying & ~is_state & is_dated)
    periods = np.diff(timeline.times) / timeline.counts[:-1]
    period = float(np.median(periods[periods > 0])) if (periods > 0).any() else 1.0
    return Bounds(
        *(np.ascontiguousarray(schedule, np.float32), limits, floors, stillness, ranges),
        recurred=_recurred(overall, schedule, allowance + floors[:, :1]),
        noise=noise,
        is_state=is_state,
        age=age,
        period=period,
        bucket=float(timeline.counts.mean()),
        segment=float(n_rows / n_segments),
        longest=float(min(n_rows / (RECURRENCES + 1), RECURRENCES * DAY / period)),
    )


def _usable(timeline: Timeline) -> Timeline:
    """Without the buckets that are left out, and the channels that have too few others."""
    is_left_out = timeline.flags == LEFT_OUT
    is_known = ~is_left_out & ~np.isnan(timeline.values[:, MEAN])
    # A signal that is younger than the rest waits, or it would be held to the margins of their age.
    fewest = max(len(timeline) * (RECURRENCES + 1) / timeline.n_segments, FEWEST_BUCKETS)
    is_young = len(timeline) - is_known.argmax(axis=0) < fewest
    return timeline.without(is_left_out | is_young | (is_known.sum(axis=0) < FEWEST_BUCKETS))


def _floors(
    timeline: Timeline, overall: Array, origin: Array, channels: Array
) -> tuple[Array, Array, Array]:
    """The least residuals that count, by each resolution; which are states; and which vary."""
    low, high = overall[:, EXPECTED] - overall[:, BELOW], overall[:, EXPECTED] + overall[:, ABOVE]
    values, n_parts = np.r_[timeline.values[:, LOW], timeline.values[:, HIGH]], timeline.n_segments
    lowest = np.maximum(-recurring(-values, 2 * n_parts), low)
    highest = np.minimum(recurring(values, 2 * n_parts), high)
    gaps = np.diff(np.sort(np.clip(values, lowest, highest).T.copy()))
    is_step = gaps > PRECISION * (highest - lowest)[:, None]
    steps = gaps.min(axis=1, where=is_step, initial=np.inf).astype(float)
    is_varying, kinds = np.isfinite(steps), channels["kind"]
    looks_so = is_switch(lowest + origin, highest + origin, steps) & (kinds == LEVEL)
    is_state = np.where(channels["is_overruled"], kinds == STATE, looks_so)
    steps = np.where(is_varying, steps, CONSTANT_STEP * np.fmax(np.abs(highest + origin), 1))
    # A coarse sensor may rest on either of two steps. The mean of a switch or a count does not.
    is_counted, rows = is_state | (kinds == TOTAL), timeline.counts.mean() * np.array(SPANS)
    floors = np.full((len(steps), 1 + len(SPANS)), LEAST_STEPS)
    floors[is_counted, 1:] = np.minimum(2 * LEAST_STEPS / rows, LEAST_STEPS - 1)
    floors[is_counted, 0] += np.where(is_state, -1, 1)[is_counted]
    return floors * steps[:, None], is_state, is_varying


def _recurred(overall: Array, schedule: Array, leeway: Array) -> Array:
    """The range (n_channels, 2) of what has recurred or is scheduled, with `leeway` at each end."""
    low, high = (overall[:, BELOW : ABOVE + 1] + leeway).T
    return np.column_stack(
        [
            np.fmin(overall[:, EXPECTED] - low, schedule[..., BOTTOM].min(axis=(0, 1))),
            np.fmax(overall[:, EXPECTED] + high, schedule[..., TOP].max(axis=(0, 1))),
        ]
    )


def _stillness(past: Past, origin: Array, highest: Array, can_stick: Array) -> Array:
    """The limits of standstills and of jumps: see STILL in state.py."""
    still, idle, frozen, change = past.recurring_standstills(past.timeline.n_segments)
    longest = STILL_MARGIN * np.c_[still, np.fmax(still, idle), frozen] + STILL_ROWS
    jump = np.where(change > 0, JUMP_SIZE * change, np.inf)
    stillness: Array = np.c_[longest, -origin, highest, jump]
    stillness[~can_stick | np.isnan(still), :ZERO] = np.inf
    return stillness
