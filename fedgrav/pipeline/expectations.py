"""What a stream's detector expects of each reading, as pages draw it."""

from typing import NamedTuple

import numpy as np

from fedgrav.features.clock import OFFSET, TIME
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.incidents import Band, Incident
from fedgrav.streams.signals import ANGLE, TOTAL
from fedgrav.streams.stream import Stream
from fedgrav.streams.timeline import HIGH, LOW, SLOT
from fedgrav.units import DAY

BAND_STEPS = 120  # on either side of an incident's start: half-hours, or rows if those are longer
MOST_BANDS = 6  # an incident's chart shows no more readings
RECENT_DAYS, MOST_STRETCHES = 7, 336


class Trace(NamedTuple):
    """One reading over even stretches of time, the first of which has its middle at `start`.

    `values` is (n_stretches, 5): its lowest and highest value, then the low bound, the expected
    value and the high bound; NaN where there is none. A total is given as a rate, `per` a unit.
    """

    column: str
    per: str
    start: float
    step: float
    values: Array


def note_bands(incident: Incident, stream: Stream, stamp: Array) -> None:
    """Give an incident the bounds that are now in force, for each reading that it newly names."""
    known = {band.column for band in incident.bands}
    for name in (reason.column for reason in incident.reasons[:MOST_BANDS]):
        if name not in known and name in stream.names:
            steps = max(SLOT, stream.bounds.period) * np.arange(-BAND_STEPS, BAND_STEPS + 1)
            times = (stamp[TIME] + stamp[OFFSET]) // SLOT * SLOT + steps
            limits = _expected(stream, times)[:, stream.names.index(name)]
            changes = np.r_[True, (np.diff(limits[:-1], axis=0) != 0).any(axis=1), True]
            incident.bands += (Band(name, times[changes] - stamp[OFFSET], limits[changes]),)


def traces(stream: Stream, n_stretches: int, shift: float = 0.0) -> list[Trace]:
    """Each reading's last days, by the stream's local time less `shift`, against today's bounds."""
    past = stream.past.rows()
    times, (lowest, highest) = (
        past.times,
        (past.values[:, end] + stream.origin for end in (LOW, HIGH)),
    )
    if not len(times):
        return []
    is_shown = (times <= times[-1]) & (times > times[-1] - RECENT_DAYS * DAY)
    is_shown |= not stream.is_dated
    times, limits = times[is_shown], _expected(stream, times[is_shown])
    values = np.stack([lowest[is_shown], highest[is_shown], *np.moveaxis(limits, -1, 0)], -1)
    start, step, cells = on_grid(times, values, n_stretches)
    unit, kinds = "hour" if stream.is_dated else "reading", stream.channels["kind"]
    return [
        Trace(name, unit * bool(kinds[k] == TOTAL), start - shift, step, cells[:, k])
        for k, name in enumerate(stream.names)
    ]


def on_grid(times: Array, values: Array, most: int) -> tuple[float, float, Array]:
    """The `start`, the `step` and the values of traces, from `values` (n_times, n_readings, 5).

    There are `most` stretches at most, and none is shorter than the usual wait for a row.
    """
    waits = np.diff(np.sort(times), prepend=times.min())
    step = max(np.ptp(times) / most, np.quantile(waits, 0.9)) * (1 + 1e-6) or 1.0
    places = ((times - times.min()) / step + 0.5).astype(int)
    cells = np.full((places.max() + 1, *values.shape[1:]), np.nan)
    signs = np.array([-1, 1, -1, 1, 1])  # a stretch keeps the least of its lows
    np.fmax.at(cells, places, signs * values)
    cells *= signs
    cells[places, :, 3] = values[..., 3]
    return float(times.min()), float(step), cells


def _expected(stream: Stream, local_times: Array) -> Array:
    """The low bound, expected value and high bound (n_times, n_channels, 3) of single readings."""
    limits = stream.band(local_times)
    limits[:, stream.channels["kind"] == ANGLE] = np.nan  # its signal is not on the sensor's scale
    is_total = stream.channels["kind"] == TOTAL
    limits[:, is_total] = limits[:, is_total].clip(0)  # a rate is never negative
    return limits
