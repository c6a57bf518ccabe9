"""What each signal is expected to be, by the time of day and the kind of day."""

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.streams.ranks import RECURRENCES, Ranked, median, recurring
from fedgrav.streams.state import SPANS
from fedgrav.streams.timeline import CALM, FEWEST_SEGMENTS, HIGH, LOW, MEAN, SLOT, Timeline
from fedgrav.streams.weekdays import WEEK, like_weekdays, weekday
from fedgrav.units import DAY

SPREAD_QUANTILE = 0.8
LEAST_SPREAD = 0.1  # of the reach, for a signal that mostly stands still
LEAST_REACH = 1.6  # spreads
MATTERS = 0.9  # the most that a schedule's errors may be, of those of a constant
UNEVEN = 3.0  # with no schedule, slots share one scale unless some scale is so many times that
SLOTS = int(DAY // SLOT)

# An expectation is six numbers. A schedule may come a slot early or late, so all from BOTTOM to TOP
# is as expected. Single readings have gone BELOW and ABOVE that, and means stray by about SPREAD.
EXPECTED, BOTTOM, TOP, BELOW, ABOVE, SPREAD = range(6)


def fit_schedule(timeline: Timeline, overall: Array) -> tuple[Array, Array]:
    """The expectations for a week, and for each bucket as they would be without its own day.

    The first is (7, SLOTS, n_channels, 6), or has one day or one slot if the past is too short to
    tell them apart. The second is (n_buckets, n_channels, 6).
    """
    days, day_of = np.unique(timeline.times // DAY, return_inverse=True)
    if not RECURRENCES < len(days) < len(timeline) / 2:
        return overall[None, None], overall[None]

    slots = timeline.at_width(int(timeline.counts.sum()))
    grid = np.full((len(days), SLOTS, *slots.values.shape[1:]), np.nan, np.float32)
    grid[np.searchsorted(days, slots.times // DAY), _slot(slots.times)] = slots.values
    weekdays, trend = weekday(days * DAY), _trend(grid[:, :, MEAN])
    grid -= trend[:-1, None, None]
    masks = like_weekdays(grid[:, :, MEAN], weekdays)
    if not masks.any():
        return overall[None, None], overall[None]
    # On a kind of day that has yet to recur, all that has recurred at any time is as expected.
    anything = overall.copy()
    anything[:, BOTTOM] -= overall[:, BELOW]
    anything[:, TOP] += overall[:, ABOVE]
    anything[:, BELOW:] /= 4
    week, held_out = (np.tile(anything, (n_days, SLOTS, 1, 1)) for n_days in (WEEK, len(days)))
    for mask in np.unique(masks[masks > 0]):
        like, is_for = np.flatnonzero((mask >> weekdays) & 1), (masks == mask)[:, None, :, None]
        day, others = _like_days(grid[like], overall)
        week = np.where(is_for, day, week)
        held_out[like] = np.where(is_for[weekdays[like]], others, held_out[like])
    week[..., :BELOW] += trend[-1, :, None]
    held_out[..., :BELOW] += trend[:-1, None, :, None]
    own = held_out[day_of, _slot(timeline.times)]
    return week[:1] if (week == week[0]).all() else week, own


def residuals(timeline: Timeline, expectations: Array) -> Array:
    """How far each bucket's values lie outside what was expected: (n_buckets, 3, n_channels)."""
    return _outside(timeline.values, expectations)


def _outside(values: Array, expectations: Array) -> Array:
    bottom, top = expectations[..., None, :, BOTTOM], expectations[..., None, :, TOP]
    outside: Array = values - np.minimum(np.maximum(values, bottom), top)
    return outside


def fit_overall(timeline: Timeline, n_segments: int) -> Array:
    """The expectations whatever the time: (n_channels, 6)."""
    middle = median(timeline.values[:, MEAN])
    low, mean, high = np.moveaxis(timeline.values - middle, 1, 0)
    departures = np.stack([-low, high], 1)
    below, above = reach = recurring(departures, n_segments)
    if n_segments == FEWEST_SEGMENTS:  # a young stream's routines may all lie in one segment
        calm = np.where(timeline.flags[:, None] == CALM, departures, np.nan)
        below, above = np.fmax(reach, recurring(calm, max(len(calm) // int(SPANS[-1]), n_segments)))
    spread = Ranked(np.abs(mean)).quantile(SPREAD_QUANTILE)
    spread = np.where(spread > 0, spread, LEAST_SPREAD * np.fmax(below, above))
    return np.stack([middle] * 3 + [np.fmax(below, spread), np.fmax(above, spread), spread], 1)


def _trend(means: Array) -> Array:
    """The level of the week before each day, and before the next: (n_days + 1, n_channels).

    `means` is (n_days, SLOTS, n_channels). It is 0 unless it predicts the days' own levels.
    """
    levels = median(np.moveaxis(means - median(means), 1, 0))
    weeks = (
        np.maximum(np.arange(len(levels) + 1) - WEEK, 0)
        + np.arange(min(WEEK, len(levels)))[:, None]
    )
    trend = np.nan_to_num(median(levels[weeks]))
    errors = np.nansum(np.abs([levels - trend[:-1], levels])[:, WEEK:], axis=1)
    return np.where(errors[0] < MATTERS * errors[1], trend, 0)


def _like_days(grid: Array, overall: Array) -> tuple[Array, Array]:
    """From days (n_days, SLOTS, 3, n_channels): a day's expectations, and each one's held out."""
    means, flat = grid[:, :, MEAN], overall[:, EXPECTED]
    ranked = Ranked(means)
    others = ranked.median_of_others(means)
    errors, flat_errors = np.abs(means - others), np.abs(means - flat) + 0 * others
    # The time of day matters only if it predicts a day from the other days.
    matters = np.nansum(errors, (0, 1)) < MATTERS * np.nansum(flat_errors, (0, 1))
    medians = _filled(np.where(ranked.counts > 1, ranked.median(), np.nan))
    expected = np.where(matters, np.concatenate([medians[None], others]), flat)
    bands = np.stack([expected, _around(expected, np.fmin), _around(expected, np.fmax)], -1)

    outside = _outside(grid, bands[1:])
    errors = np.stack([-outside[:, :, LOW], outside[:, :, HIGH], np.abs(means - expected[1:])], -1)
    scales = np.broadcast_to(_slot_scales(errors, matters), bands.shape)
    whole = np.concatenate([bands, scales], axis=-1, dtype=np.float32)
    whole[0, ..., BELOW:] *= 1 + 1 / len(grid)  # a new day had no part in its scales
    return whole[0], whole[1:]


def _slot_scales(errors: Array, is_scheduled: Array) -> Array:
    """BELOW, ABOVE and SPREAD (SLOTS, n_channels, 3), from such `errors` on each of some days."""
    n_days, shape = len(errors), errors.shape[1:]
    ranked = Ranked(_around(np.maximum(errors, 0).reshape(n_days, SLOTS, -1), np.fmax))
    reach = _filled(ranked.highest(np.minimum(RECURRENCES, (ranked.counts + 6) // 4)))
    scales, usual = (np.nan_to_num(t).reshape(shape) for t in (reach, _filled(ranked.median())))
    scales[..., -1] = np.maximum(usual, LEAST_SPREAD * scales)[..., -1]
    scales[..., :-1] = np.maximum(scales[..., :-1], LEAST_REACH * scales[..., -1:])
    pooled = scales.mean(axis=0)
    is_uneven = is_scheduled | (scales.max(axis=0) > UNEVEN * pooled).any(axis=1)
    scales = np.where(is_uneven[:, None], scales, pooled)
    # Each slot has few days to go by, so the whole day's scale counts as a few more.
    share = RECURRENCES / (n_days + RECURRENCES)
    shrunk: Array = np.hypot((1 - share) ** 0.5 * scales, share**0.5 * pooled)
    return shrunk


def _slot(times: Array) -> Array:
    return (times % DAY // SLOT).astype(int)


def _around(values: Array, extreme: np.ufunc) -> Array:
    """The extreme of each slot and its two neighbours. Slots are the last axis but one."""
    around: Array = extreme(values, extreme(np.roll(values, 1, -2), np.roll(values, -1, -2)))
    return around


def _filled(table: Array) -> Array:
    """A table (SLOTS, n) whose gaps are interpolated around the clock."""
    is_gap = np.isnan(table)
    for k in np.flatnonzero(is_gap.any(axis=0) & ~is_gap.all(axis=0)):
        known = np.flatnonzero(~is_gap[:, k])
        table[:, k] = np.interp(np.arange(SLOTS), known, table[known, k], period=SLOTS)
    return table
