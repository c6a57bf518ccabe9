"""Holds each signal against its bounds, row by row, and follows each excursion to its end.

A ratio is a statistic over its limit, so above 1 it is an alarm. The statistics are a reading's
residual, running means of the residuals, and the rows for which a signal has stood still.
"""

from calendar import THURSDAY
from typing import Any

import numpy as np

from fedgrav.features.clock import LINE, OFFSET, TIME
from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.numerics.internals import borrowed
from fedgrav.streams.levels import LASTING, go_on, standing_ratio
from fedgrav.streams.masking import NEAR, USUAL_REACH, count_down, mask_calm, mask_of
from fedgrav.streams.means import MOST_HELD, add_to_bucket, close_bucket
from fedgrav.streams.schedule import ABOVE, BELOW, BOTTOM, EXPECTED, SPREAD, TOP
from fedgrav.streams.standstill import note_change, stand_still
from fedgrav.streams.state import (
    IS_FLAT,
    JUMP,
    LEARNT_HIGH,
    LEARNT_LOW,
    LEVEL,
    STAYED,
    STUCK,
    VALUE,
)
from fedgrav.streams.timeline import SLOT
from fedgrav.streams.weekdays import WEEK
from fedgrav.units import DAY

NOTABLE = 0.5  # the ratio from which a finding is written
CLOSE = 0.75  # the ratio from which a bound is soon fitted again

# The open bucket has the stamp of its first row, its size, and the last change of the clocks.
SIZE, SHIFT, SHIFTED_AT = range(3, 6)
# A signal's move: all of it, and the part that is not accepted. Then its resolution.
MOVE, AWAY, RESOLUTION = range(3)


@kernel
def track(
    signals: Array, stamps: Array, bounds: tuple, rules: tuple, state: tuple, findings: Array
) -> tuple[Array, Array, Array, Array]:
    """The ratios of `signals`, their timeline flags, their masks, and their moves.

    Each is (n_rows, n_channels), and the moves (3, n_rows, n_channels). `findings` is filled in
    where a ratio is notable, and `state` is moved on.
    """
    (schedule, limits, floors, stillness, ranges), (bucket, tracks) = borrowed((bounds, state))
    accepted, origin, width, usual_width, window, span, longest_learnt = borrowed(rules)
    ratios, moves = np.zeros(signals.shape), np.empty((3, *signals.shape))
    flags, masks = np.zeros(signals.shape, np.int8), np.zeros(signals.shape, np.int8)
    both = np.empty_like(schedule[0, 0])
    for i in range(len(signals)):
        time, offset, line = stamps[i, TIME], stamps[i, OFFSET], stamps[i, LINE]
        if _is_closed(bucket, time + offset, width):
            for k in range(len(tracks)):
                close_bucket(tracks[k], limits, floors, k, bucket, usual_width)
            _open_bucket(bucket, time, offset, line)
        bucket[SIZE] += 1
        now, frozen = _expectations(schedule, time + offset), np.inf
        if bucket[SHIFT] and time - bucket[SHIFTED_AT] < WEEK * DAY:
            _either(now, _expectations(schedule, time + offset + bucket[SHIFT]), both)
            now = borrowed(both)
        for k in range(len(tracks)):
            if not np.isnan(signals[i, k]):
                jump = max(stillness[k, JUMP], min(now[k, BELOW], now[k, ABOVE]) / 2)
                note_change(tracks[k], signals[i, k], jump)
                frozen = min(frozen, tracks[k].still)
        for k in range(len(tracks)):
            t, x, ratio = tracks[k], signals[i, k], 0.0
            if not np.isnan(x):
                still = stand_still(t, x, frozen, stillness, k, t.n_rows > longest_learnt)
                if still < 1 / 6:  # before that, it may have stood still by chance
                    t.still_since, t.still_line = time, line
                if not np.isnan(now[k, EXPECTED]):
                    single = _reading_ratio(t, x - t.step, now, limits, floors, ranges, k)
                    ratio = max(single, abs(t.slow), still)
                    if ratio > NOTABLE:
                        t.is_near = max(t.is_near, ratio > CLOSE)
                        _describe(findings[i, k], t, x, now[k], single, still, time, line)
                    if ratio > 1:
                        t.calm, t.was_hit = 0, max(t.was_hit, single > 1)
                        t.shift_since, t.shift_line = time, line  # no later incident began earlier
                        ratio = standing_ratio(
                            findings[i, k], t, origin[k], ratio, time, accepted, k
                        )
                        t.hidden, t.excused = span * (ratio > 0), span * (not ratio)
                    if abs(x) < np.inf:
                        add_to_bucket(t, x, now, k)
                if ratio <= 1:
                    mask_calm(
                        t, k, now, (floors, stillness[k, JUMP], ranges), (accepted, origin), span
                    )
                if t.n_rows:
                    flags[i, k] = go_on(t, window, longest_learnt)
                if ratio <= 1 and t.step + t.offset != t.home and time - t.moved_at < LASTING:
                    _describe(findings[i, k], t, x, now[k], np.inf, 0.0, time, line)
                    findings[i, k].aspect, ratio = STAYED, MOST_HELD
                count_down(t)
            ratios[i, k], masks[i, k], level = ratio, mask_of(t), t.step + t.offset
            moves[MOVE, i, k], moves[AWAY, i, k] = level, level - t.home
            moves[RESOLUTION, i, k] = t.resolution
    return ratios, flags, masks, moves


@inlined
def _is_closed(bucket: Array, local: float, width: float) -> bool:
    """Whether a row at this local time needs a new bucket."""
    is_later = np.floor(local / SLOT) != np.floor((bucket[TIME] + bucket[OFFSET]) / SLOT)
    return bool(is_later or bucket[SIZE] >= width)


@inlined
def _open_bucket(bucket: Array, time: float, offset: float, line: float) -> None:
    if bucket[SIZE] and offset != bucket[OFFSET]:
        bucket[SHIFT], bucket[SHIFTED_AT] = bucket[OFFSET] - offset, time
    bucket[TIME], bucket[OFFSET], bucket[LINE], bucket[SIZE] = time, offset, line, 0


@inlined
def _reading_ratio(
    t: Any, x: float, now: Array, limits: Array, floors: Array, ranges: Array, k: int
) -> float:
    """Of the residual of `x`. The margins are for slow movement, so a jump has less of them."""
    down, up = now[k, BOTTOM] - x, x - now[k, TOP]
    side, gap = int(up > down), max(down, up, 0.0)
    reach = now[k, ABOVE] if side else now[k, BELOW]
    t.jumped *= gap > reach
    has_jumped = (
        t.jumped != 0 and -now[k, BELOW] - now[k, ABOVE] < gap - t.jumped * (2 * side - 1) < reach
    )
    limit = min(limits[k, 0, side], USUAL_REACH) if has_jumped else limits[k, 0, side]
    ratio: float = gap / max(reach * limit, floors[k, 0])
    # With no schedule, a value that the field has learnt is usual, however long ago that was.
    low, high = ranges[k, LEARNT_LOW], ranges[k, LEARNT_HIGH]
    margin = NEAR * (high - low)
    is_known = ranges[k, IS_FLAT] and -np.inf < low - margin <= x - t.offset <= high + margin
    return min(ratio, NOTABLE) if is_known else ratio


@inlined
def _expectations(schedule: Array, local: float) -> Array:
    day, slot = int(np.floor(local / DAY) + THURSDAY), int(np.floor(local / SLOT))
    now: Array = schedule[day % len(schedule), slot % schedule.shape[1]]
    return now


@kernel
def _either(now: Array, before: Array, out: Array) -> None:
    """When the clocks have changed, what follows the sun is still as it was by the old time."""
    for k in range(len(out)):
        for j in range(out.shape[1]):
            out[k, j] = now[k, j]
        out[k, BOTTOM] = min(now[k, BOTTOM], before[k, BOTTOM])
        out[k, TOP] = max(now[k, TOP], before[k, TOP])


@kernel
def _describe(
    f: Any, t: Any, x: float, now: Array, single: float, still: float, time: float, line: float
) -> None:
    """Write the finding `f` of the worst statistic."""
    f.aspect, f.seen, f.usual, f.since, f.line = VALUE, x, now[EXPECTED] + t.step, time, line
    f.low, f.high = now[BOTTOM] + t.step - now[BELOW], now[TOP] + t.step + now[ABOVE]
    if single > 1 or single >= max(abs(t.slow), still):
        if t.cusum * (x - f.usual) > 0 and t.shift_buckets > 2 and single < 2:  # it crept up
            f.since, f.line = t.shift_since, t.shift_line
    elif still > min(abs(t.slow), 1):
        f.aspect, f.since, f.line = STUCK, t.still_since, t.still_line
    else:
        f.aspect, f.since, f.line = LEVEL, t.shift_since, t.shift_line
        f.seen, f.usual = t.shift_total / t.shift_count, t.shift_expected / t.shift_count
        f.low, f.high = f.usual - now[SPREAD], f.usual + now[SPREAD]
