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
MOST_HELD = 1.3  # the highest ratio of a running mean, so that it soon recovers
LASTING = RECURRENCES * DAY  # after so long, a new level is routine

SIZE = 3  # the open bucket has the stamp of its first row, and then its size
# A signal's move: all of it, and the part that is not accepted. Then its resolution.
MOVE, AWAY, RESOLUTION = range(3)
# Whether a signal is hidden from the field, and whether that is since it is known to be normal.
SHOWN, HIDDEN, EXCUSED = range(3)


@kernel
def track(
    signals: Array, stamps: Array, bounds: tuple, rules: tuple, state: tuple, findings: Array
) -> tuple[Array, Array, Array, Array]:
    """The ratios of `signals`, their timeline flags, which to hide from the field, and their moves.

    Each is (n_rows, n_channels), and the moves (2, n_rows, n_channels). `findings` is filled in
    where a ratio is notable, and `state` is moved on.
    """
    schedule, limits, floors, stillness, known = bounds
    (accepted, origin, width, window, longest_learnt), (bucket, tracks) = rules, state
    tail = 1.25 * window + 2  # the rows whose window features a reading can show in
    ratios, moves = np.zeros(signals.shape), np.empty((3, *signals.shape))
    flags, is_hidden = np.zeros(signals.shape, np.int8), np.zeros(signals.shape, np.int8)
    for i in range(len(signals)):
        time, local, line = stamps[i, TIME], stamps[i, TIME] + stamps[i, OFFSET], stamps[i, LINE]
        slot = np.floor(local / SLOT)
        if slot != np.floor((bucket[TIME] + bucket[OFFSET]) / SLOT) or bucket[SIZE] >= width:
            for k in range(len(tracks)):
                _close_bucket(tracks[k], limits, floors, k, bucket[TIME], bucket[LINE])
            bucket[TIME], bucket[OFFSET], bucket[LINE], bucket[SIZE] = time, local - time, line, 0
        bucket[SIZE] += 1
        day = int(np.floor(local / DAY) + 3) % len(schedule)
        now, frozen = schedule[day, int(slot) % schedule.shape[1]], np.inf
        for k in range(len(tracks)):
            t, x = tracks[k], signals[i, k]
            if not np.isnan(x):
                _note_change(t, x)
                frozen = min(frozen, t.still)
        for k in range(len(tracks)):
            t, x = tracks[k], signals[i, k]
            if not np.isnan(x):
                still = _stand_still(t, x, frozen, stillness, k, t.n_rows > longest_learnt)
                if still < 1 / 6:  # before that, it may have stood still by chance
                    t.still_since, t.still_line = time, line
                ratio = 0.0
                if not np.isnan(now[k, EXPECTED]):
                    down = now[k, BOTTOM] + t.step - x
                    down /= max(now[k, BELOW] * limits[k, 0, 0], floors[k, 0])
                    up = x - t.step - now[k, TOP]
                    up /= max(now[k, ABOVE] * limits[k, 0, 1], floors[k, 0])
                    fast = max(down, up, 0.0)
                    ratio = max(fast, abs(t.slow), still)
                    if ratio > NOTABLE:
                        _describe(findings[i, k], t, x, now[k], fast, still, time, line)
                    if ratio > 1:
                        t.calm, t.hidden, t.was_hit = 0, tail, max(t.was_hit, fast > 1)
                        ratio = _alarm(findings[i, k], t, x + origin[k], ratio, time, accepted, k)
                        t.excused = t.hidden * (not ratio)
                    elif ratio < 0.75 and not known[k, 0] <= x - t.step - t.offset <= known[k, 1]:
                        t.hidden = tail
                        below, above = now[k, BOTTOM] + t.step - x, x - t.step - now[k, TOP]
                        if below < 1.5 * now[k, BELOW] and above < 1.5 * now[k, ABOVE]:
                            t.excused = t.hidden
                    if abs(x) < np.inf:
                        _add(t, x, now, k)
                if t.n_rows:
                    flags[i, k] = _go_on(t, window, longest_learnt)
                if ratio <= 1 and t.step + t.offset != t.home and time - t.moved_at < LASTING:
                    _describe(findings[i, k], t, x, now[k], 2.0, 0.0, time, line)
                    findings[i, k].aspect, ratio = STAYED, MOST_HELD
                ratios[i, k], t.hidden, t.excused = (
                    ratio,
                    max(t.hidden - 1, 0),
                    max(t.excused - 1, 0),
                )
            is_hidden[i, k], level = int(t.hidden > 0) + int(t.excused > 0), t.step + t.offset
            moves[MOVE, i, k], moves[AWAY, i, k] = level, level - t.home
            moves[RESOLUTION, i, k] = t.resolution
    return ratios, flags, is_hidden, moves


@inlined
def _note_change(t: Any, x: float) -> None:
    change = abs(x - t.last)
    t.still, t.last = (t.still + 1) * (x == t.last), x
    if 0 < change < np.inf:
        t.resolution = min(change, 1.5 * t.resolution) if t.resolution else change
        usual = t.usual_change or change
        t.usual_change = usual * (1.01 if change > usual else 0.99)  # tends to the median


@inlined
def _stand_still(t: Any, x: float, frozen: float, limits: Array, k: int, is_old: bool) -> float:
    """The ratio of its rows at one value, at zero, or at rest with all the other channels."""
    if not t.still:
        return 0.0
    is_idle, frozen = x == limits[k, 3], frozen * (t.still <= 2 * frozen)
    if not is_old:
        t.longest_still = max(t.longest_still, t.still * (not is_idle))
        t.longest_idle = max(t.longest_idle, t.still * is_idle)
        t.longest_frozen = max(t.longest_frozen, frozen)
    ratio: float = max(t.still / limits[k, int(is_idle)], frozen / limits[k, 2])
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
def _alarm(f: Any, t: Any, x: float, ratio: float, time: float, accepted: Array, k: int) -> float:
    """The ratio that stands. A return to the old level is no alarm, nor is what was accepted.

    After a day of alarms, the signal is expected at its new level.
    """
    residual = f.seen - f.usual
    if f.aspect != STUCK and _has_returned(t, residual, time):
        return 0.0
    side, is_accepted = 0.0 if f.aspect == STUCK else np.sign(residual), False
    for j in range(len(accepted)):
        is_like = accepted[j, 0] == k and accepted[j, 1] == side
        is_accepted |= is_like and accepted[j, 2] <= x <= accepted[j, 3]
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
