"""What an operator, or the fleet, can tell a stream: this is normal, and that is not."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import UNUSUAL
from fedgrav.streams.bounds import fit_bounds
from fedgrav.streams.regression import fresh_state
from fedgrav.streams.relations import Relations
from fedgrav.streams.stream import Stream
from fedgrav.streams.timeline import ALARMED, HIGH, LEFT_OUT, LOW

MOST_ACCEPTED = 256  # ranges that are kept, and rows that are looked at


def accept(stream: Stream, found: Array, sides: Iterable[tuple[int, float]]) -> None:
    """Take signals like those `found` (n_rows, n_channels) for normal from now on.

    `sides` has each channel that was at fault, with 1 for high, -1 for low or 0 for stuck. With
    none, what is accepted is that the signals disagreed.
    """
    tracks = stream.tracks
    levels = tracks["step"] + tracks["offset"]
    named = [(k, side) for k, side in sides if not np.isnan(found[:, k]).all()]
    for k, side in named:
        values = found[~np.isnan(found[:, k]), k]
        low, high, finite = values.min(), values.max(), values[np.isfinite(values)]
        noise = stream.bounds.noise[k] + (finite.std() if len(finite) else 0)
        also_stuck = [0.0] * bool(side and len(values) > 1 and low == high)
        ranges = [[k, one, low - noise, high + noise] for one in (side, *also_stuck)]
        stream.accepted = np.concatenate([stream.accepted, ranges])[-MOST_ACCEPTED:]
        if (levels[k] - tracks["home"][k]) * side > 0:
            tracks["home"][k] = levels[k]
    if stream.fitted_relations and not named:
        steady = (found - stream.origin - levels)[-MOST_ACCEPTED:]
        stream.slack = _slack_for(steady, stream.fitted_relations, stream.slack)


def forget_accepted(stream: Stream, channels: list[int]) -> None:
    """Take back all that `accept` was given, and expect these channels at their first levels."""
    stream.accepted, stream.slack = stream.accepted[:0], np.zeros_like(stream.slack)
    tracks = stream.tracks
    for k in channels:
        if tracks["home"][k] != tracks["first_home"][k]:
            tracks["home"][k] = tracks["first_home"][k]
            tracks["step"][k] = tracks["first_home"][k] - tracks["offset"][k]


def bar(stream: Stream, channels: list[int]) -> None:
    """Let no excursion of these channels become routine, past or future."""
    stream.tracks["is_barred"][channels], stream.channels["codes"][channels] = 1, np.nan
    flags = stream.past.timeline.flags
    flags[:, channels] = np.where(flags[:, channels] == ALARMED, LEFT_OUT, flags[:, channels])
    stream.fit()


def leave_out(stream: Stream, channel: int, low: float, high: float) -> None:
    """Unlearn the times at which a signal was outside this range, and `bar` it."""
    timeline = stream.past.timeline
    values = timeline.values[:, :, channel] + stream.origin[channel]
    timeline.flags[((values < low) | (values > high)).any(axis=1), channel] = LEFT_OUT
    bar(stream, [channel])


def unlearn(stream: Stream, channels: list[int], since: int) -> None:
    """Unlearn where these channels have gone, after row `since`, that they had not gone before."""
    past, timeline = stream.past, stream.past.timeline
    is_later = past.n_rows - timeline.ages >= since
    earlier = replace(past, timeline=timeline[~is_later])
    bounds = fit_bounds(earlier, stream.origin, stream.channels, stream.is_dated)
    is_chosen = np.isin(np.arange(len(stream.names)), channels)

    def is_out(times: Array, lowest: Array, highest: Array) -> Array:
        band = bounds.band(times)
        outside: Array = is_chosen & ((lowest < band[..., 0]) | (highest > band[..., 2]))
        return outside

    outside = is_out(timeline.times, timeline.values[:, LOW], timeline.values[:, HIGH])
    timeline.flags[is_later[:, None] & outside] = LEFT_OUT
    for times, (signals, _, flags) in past.pending:
        flags[is_out(times, signals, signals)] = LEFT_OUT
    past.drop_runs(since)
    stream.fit()


def _slack_for(signals: Array, relations: Relations, slack: Array) -> Array:
    """`slack`, widened until the consecutive `signals` agree."""
    state, slack = fresh_state(len(slack)), slack.copy()
    for row in signals[:, None]:
        surprises, energies, excesses = relations.judge(row, slack[None], state)
        if surprises.item() > UNUSUAL:
            k = int(energies.argmax())
            slack[k] = max(slack[k], abs(excesses.item(k)))
    return slack
