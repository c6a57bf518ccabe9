"""The gravity field as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from fedgrav.features.scaling import Scaling, standardise
from fedgrav.gravity.diagnostics import Diagnostics, diagnose
from fedgrav.gravity.feedback import settle
from fedgrav.gravity.field import Field, shortfalls
from fedgrav.gravity.particles import PARTICLES, Particles
from fedgrav.numerics.calibration import Calibrator, either, held_out_scores, random_folds
from fedgrav.numerics.compiled import Array, map_chunks
from fedgrav.numerics.outliers import NUMBERS, OutlierDetector, draw_seed

FAR_SHARE = 0.15  # of the false alarms


class GravityField(OutlierDetector):
    """Finds rows that the field of normal rows holds weakly.

    The history is condensed to particles. A row is odd where their near field (the density) or
    their far field (the potential) falls short of what held-out history felt. It takes numbers
    only; `Detector` takes raw data and learns on.

    Parameters
    ----------
    false_alarm_rate
        The share of normal rows that may alarm.
    n_particles
        The most particles. With no more rows than this, each row is one, as in the paper.
    random_state
        Seeds the clustering and the calibration.

    Attributes
    ----------
    particles_
        The metric, and each particle's centre, count, spread and age.
    equilibrium_
        Each particle's mass, bandwidth, density, potential, force and field strength, with G1,
        the global bandwidth, the exponent, and whether the feedback loops converged.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> GravityField(random_state=0).fit(rows).predict([[0, 0], [9, 9]])
    array([ 1, -1])
    """

    def __init__(
        self,
        false_alarm_rate: float = 0.001,
        n_particles: int = PARTICLES,
        random_state: Any = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.n_particles = n_particles
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, ages: Any = 0.0) -> Self:
        """Learn the field. `ages` run from 0, a new row, to 1; older rows attract less."""
        vectors = validate_data(self, X, **NUMBERS)
        self._check_history(len(vectors))
        check_scalar(self.n_particles, "n_particles", Integral, min_val=1)
        ages = np.broadcast_to(np.clip(ages, 0, 1), len(vectors))
        rng = np.random.default_rng(draw_seed(self.random_state))
        self.scaling_ = Scaling.fit(vectors, vectors.shape[1])
        rows = self.scaling_.apply(vectors)
        self.particles_, _ = Particles.fit(rows, ages, rng, self.n_particles)
        self.equilibrium_ = settle(self.particles_)
        self.field_ = Field.of(self.particles_, self.equilibrium_)

        def score_fold(held: Array) -> Array:
            particles, _ = Particles.fit(rows[~held], ages[~held], rng, self.n_particles)
            field = Field.of(particles, self.equilibrium_.imposed_on(particles))
            return self._shortfalls(vectors[held], field)

        near, far = held_out_scores(random_folds(len(rows), rng), score_fold)
        self.curves_ = Calibrator.fit(near), Calibrator.fit(far)
        return self

    def surprise(self, X: Any) -> Array:
        """For each row, minus the log of the share of normal rows that are as odd."""
        check_is_fitted(self)
        vectors = validate_data(self, X, reset=False, **NUMBERS)

        def score(chunk: slice) -> Array:
            near, far = map(
                Calibrator.surprise, self.curves_, self._shortfalls(vectors[chunk], self.field_)
            )
            return either(near, far, FAR_SHARE)

        return map_chunks(score, len(vectors))

    def diagnose(self, X: Any, usual: Any) -> Diagnostics:
        """The paper's six figures for a window of consecutive rows, against `usual` normal rows."""
        check_is_fitted(self)
        window, normal = (
            self.scaling_.apply(
                validate_data(self, rows, reset=False, ensure_min_samples=2, **NUMBERS)
            )
            for rows in (X, usual)
        )
        return diagnose(window, normal, self.field_)

    def _shortfalls(self, vectors: Array, field: Field) -> Array:
        return shortfalls(standardise(vectors, self.scaling_), field)[0]
