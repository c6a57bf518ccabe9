"""The fleet's fields as a detector uses them: which one fits it, and how it scores rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedgrav.detection.envelope import Envelope, excess
from fedgrav.detection.records import FleetViewRecord, SharingRecord
from fedgrav.detection.reservoir import Reservoir
from fedgrav.detection.shapes import misfits
from fedgrav.features.scaling import Scaling, standardise
from fedgrav.federation.messages.fleet_model import CalibratedField, FleetField
from fedgrav.federation.messages.moments import Moments
from fedgrav.federation.messages.summary import SCORE_BINS, SCORE_RANGE, CandidateScores
from fedgrav.federation.privacy.clipping import clip_outliers
from fedgrav.gravity.field import Field, shortfalls
from fedgrav.gravity.particles import whiten
from fedgrav.numerics.calibration import Calibrator, either
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import UNUSUAL, USUAL_ALARM
from fedgrav.storage.codec import stored_as

FAR_SHARE, ENVELOPE_SHARE = 0.05, 0.25  # of the false alarms
LEAST_COUNT = 0.01  # added to the envelope's count of columns, which is binned by its logarithm
WEIGHT_RANGE = 0.01, 0.6  # of the fleet's field beside a detector's own model
VOUCHING_WEIGHT = 0.25  # the least at which the fleet may vouch for a row
FAR_FEWER = 4  # times a device's rows, for one gateway's field to serve it
YOUNG_STREAM = 400  # the rows at which a stream's own model weighs as much as the fleet's field

SCORE_EDGES = np.linspace(*SCORE_RANGE, SCORE_BINS + 1)


@stored_as(SharingRecord)
@dataclass(frozen=True)
class Sharing:
    """How far a detector's rows have gone to the fleet, and what has come of the fleet's vote."""

    shared: int = 0  # the arrival up to which they have been summarised
    taught: int = 0  # and up to which the classifier has been shown them as normal
    set_aside: Reservoir | None = None  # rows that no like gateway has
    kept: Array | None = None  # the centres of such rows that the operator has accepted
    excursion_began: float | None = None  # in a young stream, whose first hour peers may excuse


@stored_as(FleetViewRecord)
@dataclass(frozen=True)
class FleetView:
    """The fleet's field for one kind of device, laid out for scoring on first use."""

    published: CalibratedField
    n_numeric: int

    @classmethod
    def uncalibrated(cls, candidate: FleetField, n_numeric: int) -> "FleetView":
        """A view that serves only to `count_scores`."""
        return cls(CalibratedField(candidate, np.ones((3, SCORE_BINS))), n_numeric)

    @cached_property
    def scaling(self) -> Scaling:
        fleet = self.published.field
        return Scaling.of(fleet.mean, fleet.deviation, self.n_numeric)

    @cached_property
    def field(self) -> Field:
        fleet = self.published.field
        return Field.lay_out(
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

    @cached_property
    def envelope(self) -> Envelope:
        return Envelope.between(*self.published.field.limits)

    def surprise(self, vectors: Array, infinity: Array | None = None) -> Array:
        """The calibrated surprise of each vector. `infinity` is as in a Scaling."""
        scaling = self.scaling if infinity is None else self.scaling._replace(infinity=infinity)
        *scores, _ = self._scores(standardise(vectors, scaling))
        local, outside, far = map(Calibrator.surprise, self._calibrators, scores)
        return either(either(local, far, FAR_SHARE), outside, ENVELOPE_SHARE)

    def count_scores(self, vectors: Array) -> CandidateScores:
        """Count the scores of held-out rows, and sum their densities for the global bandwidth."""
        fleet = self.published.field
        local, outside, far, near = self._scores(standardise(vectors, self.scaling))
        *scores, near = np.clip([local, np.log(outside + LEAST_COUNT), far, near], *SCORE_RANGE)
        counts = np.array([np.histogram(line, SCORE_BINS, SCORE_RANGE)[0] for line in scores])
        log_p = -2 * fleet.exponent * near
        p = np.exp(log_p)
        return CandidateScores(fleet.id, counts.astype(np.uint16), float(p.sum()), float(p @ log_p))

    @cached_property
    def _shapes(self) -> Array:
        return self.published.field.spreads.astype(np.float32) ** -2

    @cached_property
    def _calibrators(self) -> list[Calibrator]:
        middles = (SCORE_EDGES[:-1] + SCORE_EDGES[1:]) / 2
        scores = middles, np.exp(middles) - LEAST_COUNT, middles
        pairs = zip(scores, self.published.score_counts, strict=True)
        return [Calibrator.fit(bins[counts > 0], counts[counts > 0]) for bins, counts in pairs]

    def _scores(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Of scaled rows: the local score, the envelope's, the far field's and the near field's."""
        (near, far), homes = shortfalls(rows, self.field)  # first, since it fills the gaps
        shape = misfits(rows, homes, self.field.centres, self._shapes)
        return (near + shape) / 2, excess(rows, self.envelope), far, near


def moments_of(vectors: Array) -> Moments:
    """Each column's mean and deviation over `vectors` (n_rows, width), with outliers clipped."""
    rows: np.ma.MaskedArray = np.ma.masked_invalid(clip_outliers(vectors), copy=False)
    return Moments(rows.mean(axis=0).filled(0), rows.std(axis=0).filled(0), rows.count(axis=0) > 0)


def like_view(views: Sequence[FleetView], vectors: Array, n_rows: float) -> tuple[FleetView, ...]:
    """The one view, or none, of the kind that a device is of, from a sample of its `vectors`.

    One gateway's field has had no vote, and serves only a device whose own `n_rows` are far fewer.
    """
    place = moments_of(vectors).nearest([view.published.field.kind for view in views])
    if place is None:
        return ()
    view, field = views[place], views[place].published.field
    is_informed = field.n_gateways > 1 or field.counts.sum() > FAR_FEWER * n_rows
    return (view,) if is_informed and np.median(view.surprise(vectors)) <= UNUSUAL else ()


def views_that_fit(views: Sequence[FleetView], vectors: Array) -> tuple[FleetView, ...]:
    """For too few vectors for `like_view`: the views in which they fit, the best first."""
    medians = [np.median(view.surprise(vectors)) for view in views]
    return tuple(views[k] for k in np.argsort(medians) if medians[k] <= USUAL_ALARM)


def of_the_majority(views: Sequence[FleetView]) -> Sequence[FleetView]:
    """The views for a device of unknown kind: all but those that most gateways outvote."""
    return [view for view in views if not view.published.is_minority] or views


def fleet_part(view: FleetView, n_remembered: int, n_streamed: int) -> tuple[float, bool]:
    """The weight of a field beside a detector's own model, and whether it may vouch for a row.

    The weight is its share of the rows of both. Groups of windows blur what a stream's own model
    learns, so there it falls with the `n_streamed` rows seen, and the field never vouches: the
    faults that it let pass would be learnt.
    """
    n_fleet = view.published.field.counts.sum()
    weight = min(n_fleet / (n_fleet + n_remembered), YOUNG_STREAM / (YOUNG_STREAM + n_streamed))
    return float(np.clip(weight, *WEIGHT_RANGE)), bool(weight >= VOUCHING_WEIGHT and not n_streamed)


def blend(own: Array, fleet: Array, weight: float, vouches: bool) -> Array:
    """The weighted mean of two calibrated surprises (n_rows,), where `weight` is the fleet's.

    If the fleet `vouches`, it is the surprise under a mixture of the two models where that is
    lower, so a row is normal if either knows it. Past UNUSUAL a tail is more fitted than
    counted, so there each model's surprise is first raised by the other's weight.
    """
    mean: Array = own + weight * (fleet - own)
    if not vouches:
        return mean
    own_raised = own + weight * np.maximum(own - UNUSUAL, 0)
    fleet_raised = fleet + (1 - weight) * np.maximum(fleet - UNUSUAL, 0)
    blended: Array = np.minimum(-either(-own_raised, -fleet_raised, weight), mean)
    return blended
