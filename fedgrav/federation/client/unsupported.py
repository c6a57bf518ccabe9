"""Takes out of a detector's history the rows that the server found at no like gateway."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedgrav.detection.fleet import FleetView
from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.reservoir import Reservoir
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.federation.messages.summary import MIN_GROUP
from fedgrav.gravity.particles import whiten
from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import MIN_ROWS, alarm_level, review_level
from fedgrav.numerics.products import nearest
from fedgrav.streams.decisions import accept, leave_out

LEAST_SHARE = 0.02  # of a detector's rows must alarm; every device has a few oddities
KEPT_CENTRES = 32


def set_aside(detector: OnlineDetector, unsupported: Array, rate: float) -> Reservoir | None:
    """Refit the detector without its rows near the `unsupported` centres, and give those rows.

    Nothing is done unless the fleet's field alarms on enough of them.
    """
    reservoir, sharing = detector.reservoir, detector.sharing
    if reservoir is None or not detector.ensemble.fleet:
        return None
    (view,), vectors = detector.ensemble.fleet, detector.vectors(reservoir)
    known = view.scaling.unscaled(view.field.centres)
    if sharing.kept is not None:
        unsupported = unsupported[~_is_nearer(unsupported, sharing.kept, known, view)]
        known = np.concatenate([known, sharing.kept])
    if not len(unsupported):
        return None
    surprises, is_near = view.surprise(vectors), _is_nearer(vectors, unsupported, known, view)
    is_alarm = surprises > alarm_level(rate)
    if np.count_nonzero(is_near & is_alarm) < max(MIN_GROUP, LEAST_SHARE * len(reservoir)):
        return None
    if sharing.kept is not None:
        is_alarm &= is_near
    is_odd = is_alarm | is_near & (surprises > review_level(rate))
    if np.count_nonzero(reservoir.is_training & ~is_odd) < MIN_ROWS:
        return None
    odd = reservoir[is_odd]
    held = Reservoir.join([sharing.set_aside, odd]) if sharing.set_aside else odd
    detector.sharing = replace(sharing, set_aside=held[-len(reservoir) :])
    if isinstance(detector, StreamDetector):  # its readings' own bounds have learnt them too
        for channel, low, high in _ranges_left(detector, odd, reservoir[~is_odd]):
            leave_out(detector.stream, channel, low, high)
    detector.refit_to(reservoir[~is_odd])
    return odd


def restore(detector: OnlineDetector) -> None:
    """Count the rows that were set aside as normal again, whatever the fleet says of them."""
    sharing = detector.sharing
    if detector.reservoir is None or sharing.set_aside is None:
        return
    scaling, rng = detector.ensemble.source.scaling, np.random.default_rng(detector.seed)
    vectors = detector.vectors(sharing.set_aside)
    labels = kmeans(scaling.apply(vectors), KEPT_CENTRES, rng).labels
    kept = vectors[np.unique(labels, return_index=True)[1]]
    kept = kept if sharing.kept is None else np.concatenate([sharing.kept, kept])
    detector.sharing = replace(sharing, set_aside=None, kept=kept[-8 * KEPT_CENTRES :])
    if isinstance(detector, StreamDetector):
        stream, signals = detector.stream, np.sinh(vectors[:, : len(detector.stream.names)])
        for channel, low, high in _ranges_left(detector, sharing.set_aside, detector.reservoir):
            stream.tracks["is_barred"][channel] = 0
            for side, is_out in (-1, signals[:, channel] < low), (1, signals[:, channel] > high):
                if is_out.any():
                    accept(stream, signals[is_out], [(channel, side)])
    both = Reservoir.join([detector.reservoir, sharing.set_aside])
    detector.refit_to(both[np.argsort(both.arrivals)])


def _ranges_left(
    detector: StreamDetector, odd: Reservoir, rest: Reservoir
) -> Iterator[tuple[int, float, float]]:
    """Each channel in which many `odd` rows lie outside the range of the `rest`, and the range."""
    for channel in range(len(detector.stream.names)):
        seen, usual = (np.sinh(detector.vectors(part)[:, channel]) for part in (odd, rest))
        if len(usual := usual[np.isfinite(usual)]):
            low, high = np.quantile(usual, [0.01, 0.99])
            low, high = low - (high - low) / 4, high + (high - low) / 4
            if np.mean((seen < low) | (seen > high)) > 1 / 4:
                yield channel, low, high


def _is_nearer(vectors: Array, these: Array, those: Array, view: FleetView) -> Array:
    """Whether each vector is nearer to one of `these` than to any of `those`, in the metric."""
    points, first, second = (
        whiten(view.scaling.apply(part), view.published.field.whitener)
        for part in (vectors, these, those)
    )
    is_nearer: Array = nearest(points, first)[1] < nearest(points, second)[1]
    return is_nearer
