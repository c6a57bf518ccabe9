"""How far each signal may stray from what is expected: a margin beyond what has recurred.

A bound starts from the third most extreme day, so one fault or error code widens nothing, while a
routine that keeps coming does.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.numerics.compiled import Array, kernel
from fedgrav.streams.past import Past
from fedgrav.streams.ranks import RECURRENCES, median, recurring, segment_peaks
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
from fedgrav.streams.signals import LEVEL, STATE, TOTAL
from fedgrav.streams.state import SPANS
from fedgrav.streams.timeline import CALM, DAY, HIGH, HOUR, LEFT_OUT, LOW, MEAN, SLOT, Timeline
from fedgrav.streams.wander import wander, youth
from fedgrav.streams.weekdays import weekday

MARGIN, FEW_MARGIN = 1.3, 8.0  # times what has recurred; the second over the root of its sample
UNEVEN_MARGIN = 4.0  # times the lead of the third most extreme day over a typical one
MOST_MARGIN = 3.5  # unless the sample is small
DOUBT, LEAST_DOUBT = 10.0, 0.2  # the share of the margins, by how far the top days differ
JUMP = 2.0  # times the largest change that has recurred
LEAST_PEAK = 0.7  # scales
OTHER_SIDE = 0.3  # the least limit of a mean, as a share of that on its other side
LEAST_STEPS = 1.5  # of a signal's resolution, that make a residual
STILL_MARGIN, STILL_ROWS = 3.0, 6  # times the standstill that has recurred, and so many more
CONSTANT_STEP = 0.02  # of its level: the step of a signal that has never varied
FEWEST_BUCKETS, YOUNG_DAYS = 24, 5


class Bounds(NamedTuple):
    """A channel with too short a past has NaN in its schedule, and is not judged."""

    schedule: Array  # see `fit_schedule`
    limits: Array  # (n_channels, 1 + len(SPANS), 2): of a reading and of each mean, down and up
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
        shapes = (n, 1 + len(SPANS), 2), (n, 1 + len(SPANS)), (n, 6), (n, 2)
        limits, floors, stillness, ranges = (np.full(shape, np.inf) for shape in shapes)
        return cls(
            schedule,
            limits,
            floors,
            stillness,
            ranges * [-1, 1],
            ranges * [-1, 1],
            np.zeros(n),
            np.zeros(n, bool),
        )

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


def fit_bounds(past: Past, origin: Array, channels: Array, is_dated: bool) -> Bounds:
    """From a stream's past, and its CHANNELs. Running means wait until it has seen an hour."""
    if len(past.timeline) < FEWEST_BUCKETS:
        return Bounds.unknown(len(origin))
    is_left_out = past.timeline.flags == LEFT_OUT
    is_known = ~is_left_out & ~np.isnan(past.timeline.values[:, MEAN])
    # A signal that is younger than the rest waits, or it would be held to the margins of their age.
    fewest = max(len(is_known) * min(1 / 2, YOUNG_DAYS / past.timeline.n_segments), FEWEST_BUCKETS)
    is_young = is_known.sum(axis=0) < FEWEST_BUCKETS
    is_young |= len(is_known) - is_known.argmax(axis=0) < fewest
    timeline = past.timeline.without(is_left_out | is_young)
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
        table[..., BELOW:] = np.maximum(table[..., BELOW:], floors[:, -1:] / 3)
    scales = median(expected[..., BELOW : ABOVE + 1])
    noise = np.nan_to_num(scales.min(axis=1, keepdims=True)).astype(float)
    floors[:, 1:] = np.maximum(floors[:, 1:], LEAST_PEAK * noise / np.sqrt(SPANS))
    outside = residuals(separate, expected)
    limits = _limits(outside, expected, n_segments, age / DAY)
    calm = np.where(timeline.flags == CALM, outside[:, MEAN], np.nan)
    allowance = youth(age) * wander(calm, calm[16:], len(calm) / 16)[:, None]
    limits[:, 0] += np.nan_to_num(allowance / scales)
    reach = overall[:, BELOW : ABOVE + 1] + allowance + floors[:, :1]
    recurred = overall[:, EXPECTED, None] + reach * [-1, 1]
    recurred[:, 0] = np.fmin(recurred[:, 0], schedule[..., BOTTOM].min(axis=(0, 1)))
    recurred[:, 1] = np.fmax(recurred[:, 1], schedule[..., TOP].max(axis=(0, 1)))

    still, idle, frozen, change = past.recurring_standstills(n_segments)
    longest = STILL_MARGIN * np.c_[still, np.fmax(still, idle), frozen] + STILL_ROWS
    ranges = np.c_[
        np.fmin.reduce(timeline.values[:, LOW]), np.fmax.reduce(timeline.values[:, HIGH])
    ]
    stillness = np.c_[longest, -origin, ranges[:, 1], np.where(change > 0, JUMP * change, np.inf)]
    stillness[is_state | ~is_varying | np.isnan(still) | (not is_dated), :3] = np.inf
    limits[:, 1:] = limits[:, 1:] if age >= HOUR else np.inf

    periods = np.diff(timeline.times) / timeline.counts[:-1]
    period = float(np.median(periods[periods > 0])) if (periods > 0).any() else 1.0
    return Bounds(
        *(np.ascontiguousarray(schedule, np.float32), limits, floors, stillness, ranges),
        recurred=recurred,
        noise=noise[:, 0],
        is_state=is_state,
        age=age,
        period=period,
        bucket=float(timeline.counts.mean()),
        segment=float(n_rows / n_segments),
        longest=float(min(n_rows / 4, RECURRENCES * DAY / period)),
    )


def _floors(
    timeline: Timeline, overall: Array, origin: Array, channels: Array
) -> tuple[Array, Array, Array]:
    """The least residuals that count, by each resolution; which are states; and which vary."""
    low, high = overall[:, EXPECTED] - overall[:, BELOW], overall[:, EXPECTED] + overall[:, ABOVE]
    values = np.r_[timeline.values[:, LOW], timeline.values[:, HIGH]]
    lowest, highest = recurring(np.stack([-values, values], 1), 2 * timeline.n_segments) * [
        [-1],
        [1],
    ]
    lowest, highest = np.maximum(lowest, low), np.minimum(highest, high)
    gaps = np.diff(np.sort(np.clip(values, lowest, highest), axis=0), axis=0)
    steps = np.where(gaps > 1e-5 * (highest - lowest), gaps, np.inf).min(axis=0).astype(float)
    is_varying, kinds = np.isfinite(steps), channels["kind"]
    is_switch = (np.abs(lowest + origin) < steps / 1000) & np.isclose(steps, highest + origin)
    is_state = np.where(channels["is_overruled"], kinds == STATE, is_switch & (kinds == LEVEL))
    steps = np.where(is_varying, steps, CONSTANT_STEP * np.fmax(np.abs(highest + origin), 1))
    # A coarse sensor may rest on either of two steps. The mean of a switch or a count does not.
    is_counted, rows = is_state | (kinds == TOTAL), timeline.counts.mean() * np.array(SPANS)
    floors = np.full((len(steps), 1 + len(SPANS)), LEAST_STEPS)
    floors[is_counted, 1:] = np.minimum(3 / rows, 0.5)
    floors[is_counted, 0] = np.where(is_state, 0.5, LEAST_STEPS + 1)[is_counted]
    return floors * steps[:, None], is_state, is_varying


def _limits(outside: Array, expected: Array, n_segments: int, n_days: float) -> Array:
    """From the buckets' residuals. The margin grows where days differ, or there are few of them."""
    low, mean, high = np.moveaxis(outside, 1, 0)
    means = running_means(mean / expected[..., SPREAD])
    downs = np.concatenate([-(low / expected[..., BELOW])[..., None], -means], axis=-1)
    ups = np.concatenate([(high / expected[..., ABOVE])[..., None], means], axis=-1)
    peaks = segment_peaks(np.stack([downs, ups], -1), n_segments)
    least = LEAST_PEAK / np.sqrt([[1], *zip(SPANS)])
    third, typical = np.fmax([peaks.highest(RECURRENCES), peaks.median()], least)
    few = FEW_MARGIN / np.sqrt(
        np.maximum(_n_independent(means), n_days)[:, [0, *range(len(SPANS))], None]
    )
    extra = np.minimum(
        few * third + UNEVEN_MARGIN * (third - typical),
        np.maximum(few, MOST_MARGIN - MARGIN) * third,
    )
    # An extreme that is reached again and again, and never passed, is a true limit.
    doubt = np.minimum(
        DOUBT * (peaks.highest(2) - peaks.highest(2 * RECURRENCES - 1)) / third + LEAST_DOUBT, 1
    )
    extra += (MARGIN - 1) * third
    extra[:, 0] *= doubt[:, 0]
    limits = third + extra
    # A margin is meant in the signal's units, and a mean is of the residuals' asinh.
    limits[:, 1:] = 2 * np.arcsinh(np.sinh(np.minimum(third, 20) / 2) * limits / third)[:, 1:]
    limits[:, 1:] = np.maximum(limits, OTHER_SIDE * limits[..., ::-1])[:, 1:]
    return np.nan_to_num(limits, nan=np.inf)


@kernel
def running_means(deviations: Array) -> Array:
    """Means over each of SPANS, (n_buckets, n_channels, len(SPANS)), of the deviations' asinh.

    The asinh keeps one wild value from passing for a lasting shift.
    """
    n_buckets, n_channels = deviations.shape
    out = np.full((n_buckets, n_channels, len(SPANS)), np.nan, np.float32)
    means = np.zeros((n_channels, len(SPANS)))
    for i in range(len(deviations)):
        for k in range(len(means)):
            z = np.arcsinh(deviations[i, k])
            if not np.isnan(z):
                for j, span in enumerate(SPANS):
                    means[k, j] += (z - means[k, j]) / span
                    out[i, k, j] = means[k, j]
    return out


def _n_independent(series: Array) -> Array:
    """How many independent values a series is worth, by how far its neighbours differ."""
    centred = np.nan_to_num(series - median(series))
    variance, steps = (centred**2).sum(axis=0), (np.diff(centred, axis=0) ** 2).sum(axis=0)
    shares = np.minimum((steps + 1e-9) / (4 * variance + 1e-9), 0.5)
    worth: Array = np.maximum(
        np.count_nonzero(~np.isnan(series), axis=0) * shares / (1 - shares), 1
    )
    return worth
