"""From readings to signals: a running total becomes its rate, and an angle is unwrapped.

Values decide what a column is, its name hints, and the choice is revised as values come.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np

from fedgrav.numerics.compiled import Array, inlined, kernel
from fedgrav.streams.codes import RARE
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.streams.state import CHANNEL, blank, fields
from fedgrav.streams.timeline import LARGEST, PRECISION

KINDS = "level", "total", "angle", "state"
LEVEL, TOTAL, ANGLE, STATE = range(len(KINDS))
Overrules = Sequence[tuple[str, str]]  # a pattern of names, and their kind

TURN = 360.0  # degrees
SURE_RISES = 24  # with hardly a fall, they make a total whatever its name
RISES_PER_FALL, RISES_PER_RESET = 50, 6
DIRECTION_RISES = 1000  # from which comes the usual direction of what may yet prove an angle
LONGEST_STEP = 10  # periods; a total's rise over a longer gap says nothing of when it happened

_TOTAL = re.compile(r"total|count(er)?s?\b|energy|\b[km]?wh\b|\bm3\b|\bsum\b|meter|pulses|odo")
_ANGLE = re.compile(r"dir\b|direction|bearing|heading|azimuth|angle|course|yaw")


def fresh_state(n_channels: int) -> Array:
    channels = fields(state := blank(CHANNEL, n_channels), CHANNEL)
    for name in "last", "before_reset", "period", "codes":
        channels[name] = np.nan
    channels["lowest"], channels["highest"] = np.inf, -np.inf
    return state


def check_overrules(overrules: Overrules) -> tuple[tuple[str, str], ...]:
    for pattern, kind in overrules:
        if kind not in KINDS:
            raise ValueError(f"{pattern!r} cannot be a {kind!r}: the kinds are {', '.join(KINDS)}")
    return tuple((pattern, kind) for pattern, kind in overrules)


def parse_overrules(texts: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """From texts such as "meter_*=total"."""
    if bare := [text for text in texts if "=" not in text]:
        raise ValueError(f"write a kind as COLUMN=KIND, such as {bare[0]}=total")
    return check_overrules([text.rpartition("=")[::2] for text in texts])


def overrule(state: Array, names: Sequence[str], overrules: Overrules) -> Array:
    """Give each channel the kind of the first pattern to match. Returns which ones changed."""
    channels, before = fields(state, CHANNEL), state[:, 0].copy()
    for channel, name in zip(channels, names, strict=True):
        kinds = [
            kind for pattern, kind in overrules if name == pattern or fnmatchcase(name, pattern)
        ]
        channel["is_overruled"] = bool(kinds)
        channel["kind"] = KINDS.index(kinds[0]) if kinds else channel["kind"]
    is_changed: Array = channels["kind"] != before
    return is_changed


def revise(state: Array, names: Sequence[str]) -> Array:
    """Decide each channel's kind from all its values so far. Returns which ones changed."""
    c, (is_named_total, is_named_angle) = fields(state, CHANNEL), _hints(tuple(names))
    falls = c["rises"] / RISES_PER_FALL
    # A known total may be corrected now and then, while a level that runs away stays a level.
    only_rises = c["falls"] <= np.where(
        c["kind"] == TOTAL, falls + 1, np.minimum(falls, SURE_RISES)
    )
    only_rises &= c["resets"] <= c["rises"] / RISES_PER_RESET
    is_total = only_rises & (c["rises"] >= np.where(is_named_total, 2, SURE_RISES))
    span = c["highest"] - c["lowest"]
    is_in_degrees = (c["lowest"] >= -TURN / 2) & (c["highest"] <= TURN) & (span <= TURN)
    is_wrapping = (c["wraps"] > RECURRENCES) & (span > 0.98 * TURN)
    is_angle = is_in_degrees & (is_wrapping | (is_named_angle & (span > 2 * np.pi)))  # no radians
    kinds = np.where(is_total & (c["lowest"] >= 0), TOTAL, np.where(is_angle, ANGLE, LEVEL))
    is_changed: Array = (kinds != c["kind"]) & (c["is_overruled"] == 0)
    c["kind"][is_changed] = kinds[is_changed]
    return is_changed


def is_switch(lowest: Array, highest: Array, resolutions: Array) -> Array:
    """Which signals are either 0 or one other value, by their ranges and least changes."""
    tolerance = np.where(np.isfinite(resolutions), resolutions / 1000, 0)
    found: Array = np.maximum(np.abs(lowest), np.abs(highest - resolutions)) < tolerance
    return found


@lru_cache(maxsize=256)
def _hints(names: tuple[str, ...]) -> Array:
    """Which names are those of totals, and which those of angles: (2, n_channels)."""
    return np.array([[bool(kind.search(_words(n))) for n in names] for kind in (_TOTAL, _ANGLE)])


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z][a-z])", " ", name.replace("kWh", "kwh")).lower()


@kernel
def convert(values: Array, times: Array, channels: Array, unit: float) -> Array:
    """The signals (n_rows, n_channels) of the first columns of `values`. `channels` is moved on.

    A rate is per `unit` seconds, and NaN at a reset or after a gap. An error code is NaN too.
    """
    signals = np.empty((len(times), len(channels)))
    for i in range(len(times)):
        for k in range(len(channels)):
            c, value = channels[k], values[i, k]
            signals[i, k] = value
            if np.isnan(value):
                continue
            if _passes_for_missing(c, value):
                signals[i, k] = np.nan
                continue
            if np.isinf(value):
                continue
            if c.kind == TOTAL:
                signals[i, k] = _rate(c, value, times[i]) * unit
            elif c.kind == ANGLE:
                signals[i, k] = c.reference + _turn(value - c.reference)
            if c.kind != TOTAL or times[i] != c.last_time or np.isnan(c.last):
                _count(c, value, times[i])
    return signals


@inlined
def _passes_for_missing(c: Any, value: float) -> bool:
    """Whether it has just jumped to an error code. One that stays, or keeps coming, alarms."""
    tolerance, is_huge = PRECISION * abs(value - c.last), abs(value) >= LARGEST
    is_code, c.n_huge = is_huge and c.n_huge >= RECURRENCES, c.n_huge + is_huge
    for k in range(len(c.codes)):
        is_code |= abs(value - c.codes[k]) < tolerance and not is_huge
    c.n_codes = c.n_codes * (1 - RARE) + is_code  # at most about 1, while they are rare
    is_missing: bool = is_code and c.n_codes < 2 * RECURRENCES
    c.last = value if is_missing and not is_huge else c.last
    return is_missing


@kernel
def _rate(c: Any, value: float, time: float) -> float:
    waited = time - c.last_time
    if not waited > 0 or np.isnan(c.last):
        return np.nan
    is_gap = waited > LONGEST_STEP * c.period
    c.period = (
        waited if np.isnan(c.period) else c.period + (min(waited, 2 * c.period) - c.period) / 8
    )
    # A total that drops out for a reading, and is back, has not been through all of itself again.
    if is_gap or value < c.last or value >= c.before_reset:
        return np.nan
    return (value - c.last) / waited


@kernel
def _count(c: Any, value: float, time: float) -> None:
    """Note what tells the kinds apart."""
    step, is_reset = value - c.last, value < c.last / 4
    c.rises += step > 0
    c.falls += step < 0 and not is_reset
    c.resets += step < 0 and is_reset
    c.wraps += abs(step) > 0.75 * TURN
    if c.kind != ANGLE and c.rises < DIRECTION_RISES and abs(value) <= TURN:
        c.reference += _turn(value - c.reference) / (1 + c.rises)
    c.before_reset = c.last if is_reset else np.nan
    c.last, c.last_time = value, time
    c.lowest, c.highest = min(c.lowest, value), max(c.highest, value)


@kernel
def _turn(degrees: float) -> float:
    """The same direction, from -180 to 180."""
    turn: float = degrees - TURN * np.rint(degrees / TURN)
    return turn
