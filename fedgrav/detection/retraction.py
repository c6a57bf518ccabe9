"""Takes back what a detector has learnt because rows were accepted as normal."""

from dataclasses import replace

import numpy as np

from fedgrav.detection.block import PendingBlock
from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.reservoir import Reservoir
from fedgrav.features.encoding import Rows
from fedgrav.numerics.levels import MIN_ROWS, review_level


def forget_accepted(detector: OnlineDetector) -> None:
    """Drop all its accepted patterns, and the fleet's field, which may have learnt them from it."""
    fleet = detector.ensemble.fleet if detector.reservoir is None else ()  # a newcomer has no other
    detector.ensemble = replace(detector.ensemble, accepted=None, fleet=fleet)


def unlearn_like(detector: OnlineDetector, rows: Rows, since: int, rate: float) -> None:
    """Refit a detector of independent rows, without those after arrival `since` like `rows`.

    Those are the ones that its earlier rows do not account for, and that accepting `rows` excuses.
    It is left with no accepted patterns.
    """
    forget_accepted(detector)
    if detector.reservoir is None:
        return
    detector.block = PendingBlock()  # its rows were judged with those patterns
    known = Reservoir.join([detector.reservoir, *detector.queue])
    is_earlier = known.arrivals <= since
    if not MIN_ROWS <= np.count_nonzero(is_earlier) < len(known):
        return
    detector.refit_to(known[is_earlier])
    detector.accept(rows, rate)
    vectors, ensemble = detector.vectors(known), detector.ensemble
    alone = ensemble.unexcused(vectors)
    is_like = ~is_earlier & (alone > review_level(rate)) & (ensemble.surprise(vectors) < alone)
    forget_accepted(detector)
    detector.queue, detector.fitted_at = [], detector.n_seen
    detector.refit_to(known[~is_like])
