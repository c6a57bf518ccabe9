"""The fleet's field as a gateway uses it: to score, and to report how its own rows fare."""

from typing import NamedTuple

import numpy as np

from fedgrav.detection.envelope import Envelope, excess
from fedgrav.detection.shapes import misfits, shapes_among
from fedgrav.features.scaling import Scaling, standardise
from fedgrav.federation.messages.fleet_model import CalibratedField, FleetField
from fedgrav.federation.messages.summary import SCORE_BINS, SCORE_RANGE, Trial
from fedgrav.gravity.field import Field, fill_missing, shortfalls
from fedgrav.gravity.metric import deviations
from fedgrav.gravity.particles import whiten
from fedgrav.numerics.calibration import Calibrator, either
from fedgrav.numerics.compiled import Array, kernel

FAR_SHARE, ENVELOPE_SHARE = 0.05, 0.15  # of the false alarms
KNEE = 5  # local deviations beyond the outermost particles
EQUAL_SAY_ROWS = 1000  # the history at which a gateway trusts itself as much as the fleet
MIN_FLEET_WEIGHT = 0.01
FAMILIAR, DOUBT = 3.0, 1.5  # past this surprise, the fleet's counts for up to this much more
STEADY_ROWS = 300

_EDGES = np.linspace(*SCORE_RANGE, SCORE_BINS + 1)


class FleetView(NamedTuple):
    """The fleet's field laid out for scoring, with what else can be read off its particles."""

    scaling: Scaling
    field: Field
    shapes: Array
    envelope: Envelope
    knees: Array  # a line of low ones, of high ones, and of the columns' local deviations
    curves: tuple[Calibrator, ...] = ()  # none while the field is on trial

    @classmethod
    def of(cls, published: CalibratedField, n_numeric: int) -> "FleetView":
        middles = (_EDGES[:-1] + _EDGES[1:]) / 2
        curves = tuple(Calibrator.fit(middles[c > 0], c[c > 0]) for c in published.score_counts)
        return _lay_out(published.field, n_numeric)._replace(curves=curves)

    def surprise(self, vectors: Array) -> Array:
        """How odd encoded rows are to the fleet."""
        *counted, _ = self.scores(vectors)
        local, outside, far = map(Calibrator.surprise, self.curves, counted)
        return either(either(local, far, FAR_SHARE), outside, ENVELOPE_SHARE)

    def scores(self, vectors: Array) -> tuple[Array, Array, Array, Array]:
        """Those that are counted: what is close by, the envelope, the far field. Then the near."""
        rows = standardise(vectors, self.scaling)
        fill_missing(rows, self.field)
        outside = np.log(excess(rows, self.envelope) + 0.01)
        rows = tamed(rows, self.knees)
        (near, far), homes = shortfalls(rows, self.field)
        shape = misfits(rows, homes, self.field.centres, self.shapes)
        return (2 * near + shape) / 3, outside, far, near


def try_field(field: FleetField, vectors: Array, n_numeric: int) -> Trial:
    """Count the scores of held-out rows, and sum their densities for the global bandwidth."""
    *counted, near = np.clip(_lay_out(field, n_numeric).scores(vectors), *SCORE_RANGE)
    counts = np.array([np.histogram(line, SCORE_BINS, SCORE_RANGE)[0] for line in counted])
    log_p = -2 * field.exponent * near
    p = np.exp(log_p)
    return Trial(field.version, counts.astype(np.uint16), float(p.sum()), float(p @ log_p))


def blend(own: Array, fleet: Array, n_rows: int) -> Array:
    """A row is as likely as the two models make it on average, so either can vouch for it.

    The fleet's weight falls as the gateway's own history grows, and so does its word for a row
    that is rare in the fleet too.
    """
    weight = max(EQUAL_SAY_ROWS / (EQUAL_SAY_ROWS + n_rows), MIN_FLEET_WEIGHT)
    doubt = DOUBT * (1 - weight) * np.maximum(fleet - FAMILIAR, 0)
    return -either(-own, -fleet - doubt, weight)


def steadied(blended: Array) -> Array:
    """Blended surprises, topped up with ideal ones at their level if they are few.

    The fleet has calibrated its part on many rows, which a tail fitted to a few would undo.
    """
    n_ideal = max(STEADY_ROWS - len(blended), 0)
    ideal = np.log(n_ideal / (np.arange(n_ideal) + 0.5))
    return np.concatenate([blended, ideal + max(np.median(blended) - np.log(2), 0)])


@kernel
def tamed(rows: Array, knees: Array) -> Array:
    """With each column growing only as a logarithm past its knees.

    The fleet is never told of rare values. Normal rows that have one would lie so far out that
    the threshold landed above every attack.
    """
    rows = rows.copy()
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            low, high, unit = knees[0, k], knees[1, k], knees[2, k]
            if not low <= rows[i, k] <= high:
                knee = low if rows[i, k] < low else high
                rows[i, k] = knee + unit * np.arcsinh((rows[i, k] - knee) / unit)
    return rows


def _lay_out(fleet: FleetField, n_numeric: int) -> FleetView:
    positions = whiten(fleet.centres, fleet.whitener)
    field = Field.lay_out(
        whitener=fleet.whitener,
        centres=fleet.centres,
        positions=positions,
        counts=fleet.counts,
        masses=fleet.masses,
        softening=(fleet.bandwidths * fleet.bandwidth * fleet.radius) ** 2,
        blind_spots=np.zeros(len(fleet.counts)),
        exponent=fleet.exponent,
        g1=fleet.g1,
    )
    centres, local = field.centres, deviations(fleet.whitener)
    low, high = centres.min(axis=0), centres.max(axis=0)
    return FleetView(
        scaling=Scaling.of(fleet.mean, fleet.deviation, n_numeric),
        field=field,
        shapes=shapes_among(centres, positions, local),
        envelope=Envelope.beyond(centres),
        knees=np.array([low - KNEE * local, high + KNEE * local, local], np.float32),
    )
