"""From a vector to its surprise: own model, other scorers, the fleet's, and what is accepted."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from fedgrav.detection.accepted import AcceptedPatterns, departures
from fedgrav.detection.fleet import FleetView, blend
from fedgrav.detection.model import Model, own_surprise, write_surprises
from fedgrav.detection.records import EnsembleRecord
from fedgrav.detection.scorers import CalibratedScorer
from fedgrav.detection.stretches import minor_stretches
from fedgrav.features.profile import Profile
from fedgrav.features.scaling import straightened
from fedgrav.numerics.calibration import Calibrator, harmonic_mean
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.internals import compiled_for
from fedgrav.numerics.levels import UNUSUAL
from fedgrav.storage.codec import stored_as


@stored_as(EnsembleRecord)
@dataclass(frozen=True)
class Ensemble:
    """Maps vectors (n_rows, width) to calibrated surprises (n_rows,).

    A newcomer has only the `fleet`'s fields, for each kind of device that it may be. A detector
    with a model of its own has one of them at most.
    """

    model: Model | None = None
    others: tuple[CalibratedScorer, ...] = ()
    fleet: tuple[FleetView, ...] = ()
    accepted: AcceptedPatterns | None = None
    calibrator: Calibrator | None = None  # of its own parts together
    fleet_weight: float = 0.5  # beside the own model
    fleet_vouches: bool = False  # whether a row that only the fleet knows is normal

    @property
    def source(self) -> Model | FleetView:
        """Whose scaling and particles stand for what is normal here."""
        return self.model or self.fleet[0]

    def surprise(self, vectors: Array) -> Array:
        """The calibrated surprise of each vector."""
        surprises = self.unexcused(vectors)
        if self.accepted is not None and (odd := surprises > UNUSUAL).any():
            scaling = self.source.scaling
            straight = straightened(vectors[odd], scaling.is_linear)
            straight = np.where(np.isinf(straight), scaling.unscaled(scaling.infinity), straight)
            moved = departures(straight, self.accepted, scaling) + self.typical()
            moved = np.where(scaling.is_linear, np.arcsinh(moved), moved)
            surprises[odd] = np.minimum(surprises[odd], self.unexcused(moved))
        return surprises

    def unexcused(self, vectors: Array) -> Array:
        """The same, as if nothing had been accepted."""
        if self.model is None or self.calibrator is None:
            surprises: Array = np.min([view.surprise(vectors) for view in self.fleet], axis=0)
            return surprises
        if self.others:
            rows = self.model.scaling.apply(vectors)
            others = (other.surprise(rows) for other in self.others)
            own = harmonic_mean([own_surprise(vectors, self.model), *others])
            surprises = self.calibrator.surprise(own)
        else:
            vectors, surprises = np.ascontiguousarray(vectors, float), np.empty(len(vectors))
            self._write_surprises(vectors, surprises, self.model, self.calibrator)
        return self._blended(surprises, vectors) if self.fleet else surprises

    def calibrated(
        self, vectors: Array, own: Array, tail_factor: float
    ) -> tuple["Ensemble", Array]:
        """Calibrated on normal vectors and their `own` held-out surprises; and their new ones."""
        calibrator = Calibrator.fit(own, tail_factor=tail_factor)
        ensemble = replace(self, calibrator=calibrator)
        surprises = calibrator.surprise(own)
        return ensemble, ensemble._blended(surprises, vectors) if self.fleet else surprises

    def accepting(
        self, vectors: Array, profile: Profile, alarm: float, rng: np.random.Generator
    ) -> "Ensemble":
        """With those of `vectors` that alarm among the accepted patterns."""
        # A normal vector needs no pattern, and as one it would excuse small faults all round.
        vectors = vectors[self.unexcused(vectors) > alarm]
        if not len(vectors):
            return self
        scaling, older = self.source.scaling, self.accepted
        newer = AcceptedPatterns.of(vectors, scaling, rng)
        newer = newer._replace(spreads=newer.spreads * minor_stretches(profile))
        return replace(self, accepted=older.join(newer, scaling) if older else newer)

    def typical(self) -> Array:
        """A typical normal vector: the heavy particle that is nearest to the mean."""
        field, scaling = self.source.field, self.source.scaling
        heavy = field.centres[np.flatnonzero(field.far_weights >= field.far_weights.max() / 3)]
        return scaling.unscaled(heavy[(heavy**2).sum(axis=1).argmin()])

    @cached_property
    def _write_surprises(self) -> Callable[..., None]:
        arrays = np.empty((0, 0)), np.empty(0)
        return compiled_for(write_surprises, *arrays, self.model, self.calibrator)

    def _blended(self, own: Array, vectors: Array) -> Array:
        # The fleet is told of no infinity, so it must not vouch for one that is new here.
        fleet = self.fleet[0].surprise(vectors, self.source.scaling.infinity)
        return blend(own, fleet, self.fleet_weight, self.fleet_vouches)

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}  # and not the kernel
