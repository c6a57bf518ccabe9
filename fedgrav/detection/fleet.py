"""The fleet's field as a gateway uses it: to score, and to report how its own rows fare."""

from typing import NamedTuple

import numpy as np

from fedgrav.features.scaling import Scaling, standardise
from fedgrav.gravity.field import FAR_SHARE, Field, shortfalls
from fedgrav.gravity.particles import whiten
from fedgrav.messages.fleet_model import CalibratedField, FleetField
from fedgrav.messages.summary import SCORE_BINS, SCORE_RANGE, Trial
from fedgrav.numerics.calibration import Curve, either
from fedgrav.numerics.compiled import Array

EQUAL_SAY_ROWS = 1000  # the history at which a gateway trusts itself as much as the fleet
MIN_FLEET_WEIGHT = 0.01
STEADY_ROWS = 300

_EDGES = np.linspace(*SCORE_RANGE, SCORE_BINS + 1)


class FleetView(NamedTuple):
    """The fleet's field, laid out for scoring, with the curves of its near and far parts."""

    scaling: Scaling
    field: Field
    curves: tuple[Curve, Curve]

    @classmethod
    def of(cls, published: CalibratedField, n_numeric: int) -> "FleetView":
        middles = (_EDGES[:-1] + _EDGES[1:]) / 2
        near, far = (Curve.fit(middles[c > 0], c[c > 0]) for c in published.score_counts)
        return cls(*_lay_out(published.field, n_numeric), (near, far))


def try_field(field: FleetField, vectors: Array, n_numeric: int) -> Trial:
    """Count the scores of held-out rows, and sum their densities for the global bandwidth."""
    scaling, laid_out = _lay_out(field, n_numeric)
    scores = shortfalls(standardise(vectors, scaling), laid_out)[0].clip(*SCORE_RANGE)
    counts = np.array([np.histogram(part, SCORE_BINS, SCORE_RANGE)[0] for part in scores])
    log_p = -2 * field.exponent * scores[0]
    p = np.exp(log_p)
    return Trial(field.version, counts.astype(np.uint16), float(p.sum()), float(p @ log_p))


def fleet_surprise(vectors: Array, view: FleetView) -> Array:
    """How odd encoded rows are to the fleet."""
    scores, _ = shortfalls(standardise(vectors, view.scaling), view.field)
    near, far = map(Curve.surprise, view.curves, scores)
    return either(near, far, FAR_SHARE)


def blend(own: Array, fleet: Array, n_rows: int) -> Array:
    """A row is as likely as the two models make it on average, so either can vouch for it.

    The fleet's weight falls as the gateway's own history grows.
    """
    weight = max(EQUAL_SAY_ROWS / (EQUAL_SAY_ROWS + n_rows), MIN_FLEET_WEIGHT)
    return -either(-own, -fleet, weight)


def steadied(blended: Array) -> Array:
    """Blended surprises, topped up with ideal ones at their level if they are few.

    The fleet has calibrated its part on many rows, which a tail fitted to a few would undo.
    """
    n_ideal = max(STEADY_ROWS - len(blended), 0)
    ideal = np.log(n_ideal / (np.arange(n_ideal) + 0.5))
    return np.concatenate([blended, ideal + max(np.median(blended) - np.log(2), 0)])


def _lay_out(fleet: FleetField, n_numeric: int) -> tuple[Scaling, Field]:
    field = Field.lay_out(
        whitener=fleet.whitener,
        centres=fleet.centres,
        positions=whiten(fleet.centres, fleet.whitener),
        counts=fleet.counts,
        masses=fleet.masses,
        softening=(fleet.bandwidths * fleet.bandwidth * fleet.radius) ** 2,
        blind_spots=np.zeros(len(fleet.counts)),
        exponent=fleet.exponent,
        g1=fleet.g1,
    )
    return Scaling.of(fleet.mean, fleet.deviation, n_numeric), field
