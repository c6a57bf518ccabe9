"""Which days of the week are alike, for each channel."""

import calendar

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.streams.ranks import RECURRENCES, median
from fedgrav.units import DAY

WEEK = 7  # days
UNLIKE = 2.0  # times the usual difference between two days of one weekday
MOST_DAYS = 8 * WEEK

_IS_WEEKEND = np.arange(WEEK) >= calendar.SATURDAY


def weekday(times: Array) -> Array:
    """From 0 for Monday, of local times in seconds. The first day of 1970 was a Thursday."""
    return (times // DAY + calendar.THURSDAY).astype(int) % WEEK


def like_weekdays(days: Array, weekdays: Array) -> Array:
    """For each weekday and channel, a bit for each weekday that is like it: (7, n_channels).

    `days` is (n_days, n_slots, n_channels). Until two weekdays can be compared, working days are
    taken to be alike, and so are Saturday and Sunday. A kind of day that has not yet recurred is 0.
    """
    days, weekdays = days[-MOST_DAYS:], weekdays[-MOST_DAYS:]
    by_weekday = np.full((WEEK, -(-len(days) // WEEK) + 1, *days.shape[1:]), np.nan, np.float32)
    for w in range(WEEK):
        own = days[weekdays == w][-by_weekday.shape[1] :]
        by_weekday[w, : len(own)] = own
    gaps = _mean_gaps(by_weekday[:, None, :, None], by_weekday[None, :, None, :])
    gaps[np.arange(WEEK), np.arange(WEEK)] += np.where(np.eye(gaps.shape[2]), np.nan, 0)[..., None]
    pairs = gaps.reshape(WEEK, WEEK, -1, days.shape[2])
    usual = median(np.concatenate(pairs[np.arange(WEEK), np.arange(WEEK)]))
    between = median(np.moveaxis(pairs, 2, 0))
    assumed = (_IS_WEEKEND[:, None] == _IS_WEEKEND)[..., None]
    is_like = np.where(np.isnan(between + usual), assumed, between <= UNLIKE * usual)
    is_like |= np.eye(WEEK, dtype=bool)[..., None]
    has_recurred = np.bincount(weekdays, minlength=WEEK) @ is_like >= RECURRENCES
    masks: Array = has_recurred * ((1 << np.arange(WEEK)) @ is_like)
    return masks


def _mean_gaps(first: Array, second: Array) -> Array:
    """The root mean square difference of days, in the slots that both have; NaN if too few."""
    gaps = np.square(first - second, dtype=float)
    shared = np.count_nonzero(~np.isnan(gaps), axis=-2)
    enough = shared > shared.max() / 2
    means: Array = np.nansum(gaps, axis=-2) / np.where(enough, shared, np.nan)
    return np.sqrt(means)
