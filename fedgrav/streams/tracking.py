"""Holds each signal against its bounds, row by row, and follows each excursion to its end.

A ratio is a statistic over its limit, so above 1 it is an alarm. The statistics are a reading's
residual, running means of the residuals, and the rows for which a signal has stood still.
"""

from typing import Any

import numpy as np

from fedgrav.features.clock import LINE, OFFSET, TIME
from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.streams.schedule import ABOVE, BELOW, BOTTOM, EXPECTED, SPREAD, TOP
from fedgrav.streams.state import SPANS
from fedgrav.streams.timeline import ALARMED, DAY, LEFT_OUT, SLOT

ASPECTS = "value", "level", "stuck", "stayed"
VALUE, LEVEL, STUCK, STAYED = range(len(ASPECTS))
NOTABLE = 0.5  # the ratio from which a finding is written
FAR = 0.5  # of the range that the field has learnt, beyond its ends
EXPECTABLE = 1.5  # times as far as readings have recurrently strayed
JUMP_MARGIN = 1.5  # times as far as readings have recurrently strayed
MOST_HELD = 1.3  # the highest ratio of a running mean, so that it soon recovers
LASTING = RECURRENCES * DAY  # after so long, a new level is routine

# The columns of `stillness`: the most rows at one value, at zero, and with all channels at rest;
# where zero is; and the largest change that is no jump.
STILL, IDLE, FROZEN, ZERO, JUMP = range(5)
# The columns of `ranges`: what the field has learnt, what has recurred, and whether at all hours.
LEARNT_LOW, LEARNT_HIGH, LOWEST, HIGHEST, IS_FLAT = range(5)
# The open bucket has the stamp of its first row, its size, and the last change of the clocks.
SIZE, SHIFT, SHIFTED_AT = range(3, 6)
# A signal's move: all of it, and the part that is not accepted. Then its resolution.
MOVE, AWAY, RESOLUTION = range(3)
# Why the field is not asked about a signal: it is a little beyond the values that the field has
# learnt, or out of bounds, or known to be normal though far beyond those values.
SHOWN, NEW, HIDDEN, EXCUSED = range(4)


@kernel
def track(
    signals: Array, stamps: Array, bounds: tuple, rules: tuple, state: tuple, findings: Array
) -> tuple[Array, Array, Array, Array]:
    """The ratios of `signals`, their timeline flags, which to hide from the field, and their moves.

    Each is (n_rows, n_channels), and the moves (3, n_rows, n_channels). `findings` is filled in
    where a ratio is notable, and `state` is moved on.
    """
    schedule, limits, floors, stillness, ranges = bounds
    (accepted, origin, width, window, longest_learnt), (bucket, tracks) = rules, state
    ratios, moves = np.zeros(signals.shape), np.empty((3, *signals.shape))
    flags, is_hidden = np.zeros(signals.shape, np.int8), np.zeros(signals.shape, np.int8)
    span = 1.25 * window + 2  # the rows whose window features a reading shows in
    for i in range(len(signals)):
        time, local, line = stamps[i, TIME], stamps[i, TIME] + stamps[i, OFFSET], stamps[i, LINE]
        slot = np.floor(local / SLOT)
        if slot != np.floor((bucket[TIME] + bucket[OFFSET]) / SLOT) or bucket[SIZE] >= width:
            for k in range(len(tracks)):
                _close_bucket(tracks[k], limits, floors, k, bucket[TIME], bucket[LINE])
            if bucket[SIZE] and local - time != bucket[OFFSET]:
                bucket[SHIFT], bucket[SHIFTED_AT] = bucket[OFFSET] - (local - time), time
            bucket[TIME], bucket[OFFSET], bucket[LINE], bucket[SIZE] = time, local - time, line, 0
        bucket[SIZE] += 1
        now, frozen = _expectations(schedule, local), np.inf
        if bucket[SHIFT] and time - bucket[SHIFTED_AT] < 7 * DAY:
            now = _either(now, _expectations(schedule, local + bucket[SHIFT]))
        for k in range(len(tracks)):
            t, x = tracks[k], signals[i, k]
            if not np.isnan(x):
                _note_change(t, x, max(stillness[k, JUMP], min(now[k, BELOW], now[k, ABOVE]) / 2))
                frozen = min(frozen, t.still)
        for k in range(len(tracks)):
            t, x = tracks[k], signals[i, k]
            if not np.isnan(x):
                still = _stand_still(t, x, frozen, stillness, k, t.n_rows > longest_learnt)
                if still < 1 / 6:  # before that, it may have stood still by chance
                    t.still_since, t.still_line = time, line
                ratio = 0.0
                if not np.isnan(now[k, EXPECTED]):
                    fast = _stray(t, x - t.step, now, limits, floors, ranges, k)
                    ratio = max(fast, abs(t.slow), still)
                    if ratio > NOTABLE:
                        _describe(findings[i, k], t, x, now[k], fast, still, time, line)
                    if ratio > 1:
                        t.calm, t.was_hit = 0, max(t.was_hit, fast > 1)
                        ratio = _alarm(findings[i, k], t, origin[k], ratio, time, accepted, k)
                        t.hidden, t.excused = span * (ratio > 0), span * (not ratio)
                    if abs(x) < np.inf:
                        _add(t, x, now, k)
                if ratio <= 1:
                    is_known = (
                        ranges[k, LEARNT_LOW] <= x - t.step - t.offset <= ranges[k, LEARNT_HIGH]
                    )
                    if not is_known:
                        _spare_the_field(t, x - t.step, now[k], ranges[k], floors[k, 0], span)
                    stray = abs(x - t.step - now[k, EXPECTED])
                    if not is_known or stray > min(
                        3 * now[k, SPREAD], max(now[k, BELOW], now[k, ABOVE])
                    ):
                        t.excused = (
                            span if _is_accepted(x + origin[k], np.nan, accepted, k) else t.excused
                        )
                if t.n_rows:
                    flags[i, k] = _go_on(t, window, longest_learnt)
                if ratio <= 1 and t.step + t.offset != t.home and time - t.moved_at < LASTING:
                    _describe(findings[i, k], t, x, now[k], 2.0, 0.0, time, line)
                    findings[i, k].aspect, ratio = STAYED, MOST_HELD
                ratios[i, k], t.new = ratio, max(t.new - 1, 0)
                t.hidden, t.excused = max(t.hidden - 1, 0), max(t.excused - 1, 0)
            is_hidden[i, k] = max(
                EXCUSED * (t.excused > 0), HIDDEN * (t.hidden > 0), NEW * (t.new > 0)
            )
            level = t.step + t.offset
            moves[MOVE, i, k], moves[AWAY, i, k] = level, level - t.home
            moves[RESOLUTION, i, k] = t.resolution
    return ratios, flags, is_hidden, moves


@inlined
def _stray(
    t: Any, x: float, now: Array, limits: Array, floors: Array, ranges: Array, k: int
) -> float:
    """The ratio of one reading. The margins are for slow wandering, so a jump has less of them."""
    down, up = now[k, BOTTOM] - x, x - now[k, TOP]
    side, gap = int(up > down), max(down, up, 0.0)
    reach = now[k, ABOVE] if side else now[k, BELOW]
    t.jumped *= gap > reach
    has_jumped = (
        t.jumped != 0 and -now[k, BELOW] - now[k, ABOVE] < gap - t.jumped * (2 * side - 1) < reach
    )
    limit = min(limits[k, 0, side], JUMP_MARGIN) if has_jumped else limits[k, 0, side]
    ratio: float = gap / max(reach * limit, floors[k, 0])
    # With no schedule, a value that the field has learnt is usual, however long ago that was.
    low, high = ranges[k, LEARNT_LOW], ranges[k, LEARNT_HIGH]
    is_known = ranges[k, IS_FLAT] and abs(x - t.offset - (low + high) / 2) <= 0.6 * (high - low)
    return min(ratio, NOTABLE) if is_known else ratio


@inlined
def _expectations(schedule: Array, local: float) -> Array:
    day, slot = int(np.floor(local / DAY) + 3), int(np.floor(local / SLOT))
    now: Array = schedule[day % len(schedule), slot % schedule.shape[1]]
    return now


@kernel
def _either(now: Array, before: Array) -> Array:
    """When the clocks have changed, what follows the sun is still as it was by the old time."""
    both = now.copy()
    for k in range(len(both)):
        both[k, BOTTOM] = min(now[k, BOTTOM], before[k, BOTTOM])
        both[k, TOP] = max(now[k, TOP], before[k, TOP])
    return both


@kernel
def _spare_the_field(
    t: Any, x: float, now: Array, ranges: Array, least: float, span: float
) -> None:
    """Hide a reading that is beyond the values that the field has learnt, if it is no news."""
    low, high, lowest, highest, _ = ranges
    beyond = max(low - (x - t.offset), x - t.offset - high)
    is_far = beyond > FAR * (high - low) + least or low > high
    is_odd = now[BOTTOM] - x > EXPECTABLE * now[BELOW] or x - now[TOP] > EXPECTABLE * now[ABOVE]
    is_next_step = high - low < least / 5 < beyond <= least  # of a signal that has never varied
    if is_next_step or (is_far and not is_odd):
        t.excused = span
    elif not (x < lowest or x > highest):
        t.new, t.hidden = span, span if is_far else t.hidden
    else:
        t.new, t.excused = 0, t.excused * (not is_odd)


@inlined
def _is_accepted(x: float, side: float, accepted: Array, k: int) -> bool:
    """Whether a value has been accepted as too high (1), too low (-1), stuck (0) or any (NaN)."""
    is_accepted = False
    for j in range(len(accepted)):
        is_like = accepted[j, 0] == k and (accepted[j, 1] == side or np.isnan(side))
        is_accepted |= is_like and accepted[j, 2] <= x <= accepted[j, 3]
    return is_accepted


@inlined
def _note_change(t: Any, x: float, jump: float) -> None:
    step, change = x - t.last, abs(x - t.last)
    t.still, t.last = (t.still + 1) * (x == t.last), x
    if 0 < change < np.inf:
        t.largest_change = max(t.largest_change, change)
        t.jumped += step * (change > jump)
        t.resolution = min(change, 1.5 * t.resolution) if t.resolution else change
        usual = t.usual_change or change
        t.usual_change = usual * (1.01 if change > usual else 0.99)  # tends to the median


@inlined
def _stand_still(t: Any, x: float, frozen: float, limits: Array, k: int, is_old: bool) -> float:
    """The ratio of its rows at one value, at zero, or at rest with all the other channels."""
    if not t.still:
        return 0.0
    is_idle, frozen = x == limits[k, ZERO], frozen * (t.still <= 2 * frozen)
    if not is_old:
        t.longest_still = max(t.longest_still, t.still * (not is_idle))
        t.longest_idle = max(t.longest_idle, t.still * is_idle)
        t.longest_frozen = max(t.longest_frozen, frozen)
    ratio: float = max(t.still / limits[k, IDLE if is_idle else STILL], frozen / limits[k, FROZEN])
    # A signal that has come to be rounded more coarsely stands still for longer.
    return ratio / max(t.resolution / t.usual_change, 1) ** 2 if t.resolution else ratio


@inlined
def _add(t: Any, x: float, now: Array, k: int) -> None:
    """To the open bucket, and to any excursion."""
    expected = now[k, EXPECTED] + t.step
    t.total, t.expected, t.count = t.total + x, t.expected + expected, t.count + 1
    t.bottom, t.top, t.spread = now[k, BOTTOM] + t.step, now[k, TOP] + t.step, now[k, SPREAD]
    t.residuals, t.n_residuals = t.residuals + x - expected, t.n_residuals + 1


@inlined
def _go_on(t: Any, window: float, longest_learnt: float) -> int:
    """One more row of an excursion, which lasts while it alarms or has a step. Gives its flag."""
    t.n_rows, t.calm = t.n_rows + 1, t.calm + 1
    flag = LEFT_OUT if t.is_barred or t.n_rows > longest_learnt else ALARMED
    if t.calm > window:
        t.began, t.n_rows = np.nan, t.n_rows * (t.step != 0)
    return flag


@kernel
def _close_bucket(t: Any, limits: Array, floors: Array, k: int, time: float, line: float) -> None:
    """Move the running means on. What a shorter one has alarmed on does not enter a longer one."""
    if not t.count:
        return
    mean = t.total / t.count
    z, is_hit = np.arcsinh((mean - min(max(mean, t.bottom), t.top)) / t.spread), t.was_hit > 0
    t.slow, limit = 0, np.inf
    for j in range(len(SPANS)):
        t.means[j] += 0.0 if is_hit else (z - t.means[j]) / SPANS[j]
        least = floors[k, 1 + j] / t.spread
        limit = limits[k, 1 + j, int(t.means[j] > 0)]
        limit = max(limit, np.arcsinh(least)) if least > limit else limit
        ratio = t.means[j] / limit
        t.means[j] /= max(abs(ratio) / MOST_HELD, 1)
        # A mean counts only while the latest bucket bears it out.
        if abs(ratio) > abs(t.slow) and z * np.sign(ratio) > limit / 4 and not t.was_hit:
            t.slow = ratio
        is_hit = is_hit or abs(t.slow) > 1
    _date_shift(t, z, limit, time, line)
    t.residual += ((t.total - t.expected) / t.count - t.residual) / SPANS[-1]
    _has_returned(t, t.residual, time)
    t.total = t.expected = t.count = t.was_hit = 0


@inlined
def _date_shift(t: Any, z: float, limit: float, time: float, line: float) -> None:
    """Page's CUSUM, on either side, says since when the residuals have been off."""
    has_ended = t.cusum * z <= 0 and abs(t.cusum) <= abs(z) + limit
    was_noise = abs(z) > 3 * (limit + abs(t.cusum) / max(t.shift_buckets, 1))
    if has_ended or was_noise:
        t.cusum = t.shift_total = t.shift_expected = t.shift_count = t.shift_buckets = 0
    if t.shift_buckets < 2:  # the first bucket may be off by chance, or only in part
        t.shift_since, t.shift_line = time, line
    total = t.cusum + z
    t.cusum = np.sign(total) * min(max(abs(total) - limit, 0), SPANS[-1] * limit)
    t.shift_total, t.shift_expected = t.shift_total + t.total, t.shift_expected + t.expected
    t.shift_count, t.shift_buckets = t.shift_count + t.count, t.shift_buckets + 1


@kernel
def _describe(
    f: Any, t: Any, x: float, now: Array, fast: float, still: float, time: float, line: float
) -> None:
    """Write the finding `f` of the worst statistic."""
    f.aspect, f.seen, f.usual, f.since, f.line = VALUE, x, now[EXPECTED] + t.step, time, line
    f.low, f.high = now[BOTTOM] + t.step - now[BELOW], now[TOP] + t.step + now[ABOVE]
    if fast > 1 or fast >= max(abs(t.slow), still):
        if t.cusum * (x - f.usual) > 0 and t.shift_buckets > 2 and fast < 2:  # it crept up
            f.since, f.line = t.shift_since, t.shift_line
    elif still > min(abs(t.slow), 1):
        f.aspect, f.since, f.line = STUCK, t.still_since, t.still_line
    else:
        f.aspect, f.since, f.line = LEVEL, t.shift_since, t.shift_line
        f.seen, f.usual = t.shift_total / t.shift_count, t.shift_expected / t.shift_count
        f.low, f.high = f.usual - now[SPREAD], f.usual + now[SPREAD]


@kernel
def _alarm(
    f: Any, t: Any, origin: float, ratio: float, time: float, accepted: Array, k: int
) -> float:
    """The ratio that stands. A return to the old level is no alarm, nor is what was accepted.

    After a day of alarms, the signal is expected at its new level.
    """
    residual = f.seen - f.usual
    if f.aspect != STUCK and _has_returned(t, residual, time):
        return 0.0
    side = 0.0 if f.aspect == STUCK else np.sign(residual)
    is_accepted = _is_accepted(t.last + origin, side, accepted, k)
    is_accepted |= _is_accepted(f.seen + origin, side, accepted, k)  # a mean outlasts its readings
    if not t.n_rows or np.isnan(t.began):
        t.n_rows, t.began, t.residuals, t.n_residuals = max(t.n_rows, 1), time, 0, 0
    elif time - t.began > DAY and t.n_residuals > SPANS[-1] and side and not t.is_barred:
        _move(t, t.step + t.residuals / t.n_residuals, time)
        t.home = t.step + t.offset if is_accepted else t.home
    return 0.0 if is_accepted else ratio


@kernel
def _has_returned(t: Any, residual: float, time: float) -> bool:
    """Expect a signal that had moved at its old level again, if it is now nearer to that."""
    away = t.step + t.offset - t.home
    has_returned: bool = abs(residual + away) < abs(away) / 2
    if has_returned:
        _move(t, t.home - t.offset, time)
        t.home = t.step + t.offset
    return has_returned


@inlined
def _move(t: Any, step: float, time: float) -> None:
    t.step, t.moved_at, t.began = step, time, np.nan
    t.slow = t.residual = t.cusum = t.total = t.expected = t.count = 0
    t.means[:] = 0
