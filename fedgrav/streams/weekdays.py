"""Which days of the week are alike, for each channel."""

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.streams.ranks import RECURRENCES, Ranked, median
from fedgrav.streams.timeline import DAY

UNLIKE = 2.0  # times the usual difference between two days of one weekday
MOST_DAYS = 56

_IS_WEEKEND = np.arange(7) >= 5


def weekday(times: Array) -> Array:
    """From 0 for Monday, of local times in seconds."""
    return (times // DAY + 3).astype(int) % 7


def like_weekdays(days: Array, weekdays: Array) -> Array:
    """For each weekday and channel, a bit for each weekday that is like it: (7, n_channels).

    `days` is (n_days, n_slots, n_channels). Until two weekdays can be compared, working days are
    taken to be alike, and so are Saturday and Sunday. A kind of day that has not yet recurred is 0.
    """
    days, weekdays = days[-MOST_DAYS:], weekdays[-MOST_DAYS:]
    by_weekday = np.full((7, -(-len(days) // 7) + 1, *days.shape[1:]), np.nan, np.float32)
    for w in range(7):
        own = days[weekdays == w][-by_weekday.shape[1] :]
        by_weekday[w, : len(own)] = own
    gaps = _mean_gaps(by_weekday[:, None, :, None], by_weekday[None, :, None, :])
    gaps[np.arange(7), np.arange(7)] += np.where(np.eye(gaps.shape[2]), np.nan, 0)[..., None]
    pairs = gaps.reshape(7, 7, -1, days.shape[2])
    usual = median(np.concatenate(pairs[np.arange(7), np.arange(7)]))
    between = Ranked(np.moveaxis(pairs, 2, 0)).quantile(0.4)
    assumed = (_IS_WEEKEND[:, None] == _IS_WEEKEND)[..., None]
    is_like = np.where(np.isnan(between + usual), assumed, between <= UNLIKE * usual)
    is_like |= np.eye(7, dtype=bool)[..., None]
    has_recurred = np.bincount(weekdays, minlength=7) @ is_like >= RECURRENCES
    masks: Array = has_recurred * ((1 << np.arange(7)) @ is_like)
    return masks


def _mean_gaps(first: Array, second: Array) -> Array:
    """The root mean square difference of days, in the slots that both have; NaN if too few."""
    gaps = (first - second) ** 2
    shared = np.count_nonzero(~np.isnan(gaps), axis=-2)
    enough = shared > shared.max() / 3
    means: Array = np.nansum(gaps, axis=-2) / np.where(enough, shared, np.nan)
    return np.sqrt(means)
