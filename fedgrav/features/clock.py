"""When rows were taken. A stamp is a row's time, its offset from UTC, and its line.

Times are in epoch seconds. What is not known is NaN, and follows on from the row before.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from fedgrav.numerics.compiled import Array

TIME, OFFSET, LINE = range(3)
EARLIEST_DATE, LATEST_DATE = 1e8, 6e10  # any other time is some count of seconds, and no date


def stamps_of(X: Any) -> Array | None:
    """From a frame's DatetimeIndex or first datetime column. A time with no zone is the site's."""
    frame = pd.DataFrame(X) if isinstance(X, list) and X and isinstance(X[0], Mapping) else X
    if not isinstance(frame, pd.DataFrame):
        return None
    dated = (frame.iloc[:, k] for k, dtype in enumerate(frame.dtypes) if dtype.kind == "M")
    times = frame.index if isinstance(frame.index, pd.DatetimeIndex) else next(dated, None)
    return None if times is None else _stamps(pd.DatetimeIndex(times))


def stamp_of(record: Mapping[Any, Any]) -> Array:
    """Of one row, from the first datetime among its values."""
    for value in record.values():
        if isinstance(value, datetime | np.datetime64):
            return _stamps(pd.DatetimeIndex([value]))
    return np.full((1, 3), np.nan)


def utc_offsets(times: Array, timezone: str) -> Array:
    """The seconds by which the zone's clocks were ahead of UTC at each time."""
    is_date = (times > EARLIEST_DATE) & (times < LATEST_DATE)
    seconds = np.where(is_date, times, 0).astype(np.int64).astype("datetime64[s]")
    offsets: Array = _stamps(pd.DatetimeIndex(seconds, tz="UTC").tz_convert(timezone))[:, OFFSET]
    return offsets * is_date


def check_timezone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone; give one such as Europe/Berlin") from None


def _stamps(times: pd.DatetimeIndex) -> Array:
    def seconds(naive: pd.DatetimeIndex) -> Array:
        counted: Array = (naive.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return counted

    local = seconds(times.tz_localize(None))
    utc = seconds(times.tz_convert(None)) if times.tz else local
    return np.c_[utc, local - utc, np.full(len(times), np.nan)]
