"""A stream's first fit: to a whole history, but for what has not recurred in it."""

import numpy as np

from fedgrav.features.clock import EARLIEST_DATE, TIME
from fedgrav.numerics.compiled import Array
from fedgrav.streams import signals
from fedgrav.streams.bounds import fit_bounds
from fedgrav.streams.past import Past
from fedgrav.streams.ranks import median
from fedgrav.streams.relations import RUN
from fedgrav.streams.state import CHANNEL, fields
from fedgrav.streams.stream import Stream
from fedgrav.streams.tracker import Judged

PARTS = 64  # the blocks that a history is cut into


def learn_history(stream: Stream, values: Array, stamps: Array) -> list[Judged]:
    """Fit a stream that has no past to these rows. Returns them as judged, part by part."""
    stream.past.n_history = len(values)
    times = stamps[np.isfinite(stamps[:, TIME]), TIME]
    stream.is_dated = bool(len(times) and np.median(times) > EARLIEST_DATE)
    _settle_kinds(stream, values)
    first = stream.fork().judge(values[:1024], stamps[:1024]).signals
    stream.origin = np.nan_to_num(median(np.where(np.isinf(first), np.nan, first)))
    # With no time of day, all of the history fits one timeline, and a burst is one episode.
    rough = stream.fork()
    rough.past = Past.empty(len(stream.names))
    _replay(rough, values, np.c_[stamps[:, TIME], -stamps[:, TIME], stamps[:, -1]])
    stream.note_codes(rough.past.timeline)
    stream.fitted_bounds = fit_bounds(rough.past, stream.origin, rough.channels, is_dated=False)
    judged, tracks = _replay(stream, values, stamps), stream.tracks
    tracks["home"] = tracks["first_home"] = tracks["step"] + tracks["offset"]
    stream.fit()
    return judged


def _settle_kinds(stream: Stream, values: Array) -> None:
    counted = stream.tracker.channels.copy()
    signals.convert(values, np.arange(len(values), dtype=float), fields(counted, CHANNEL), 1.0)
    signals.revise(counted, stream.names)
    for name in "kind", "reference":
        stream.channels[name] = fields(counted, CHANNEL)[name]


def _replay(stream: Stream, values: Array, stamps: Array) -> list[Judged]:
    size, parts = RUN * -(-len(values) // (RUN * PARTS)), []
    for at in range(0, len(values), size):
        parts.append(stream.judge(values[at : at + size], stamps[at : at + size]))
        stream.take(parts[-1])
        is_calm = np.count_nonzero(parts[-1].flags, axis=1) == 0
        stream.remember(np.zeros_like(is_calm), is_calm)
    return parts
