"""Fitting a model, and calibrating its parts on rows that they were not fitted to."""

from typing import NamedTuple

import numpy as np

from fedgrav.detection.envelope import Envelope, drifting_columns
from fedgrav.detection.model import Components, Model, fuse, part_scores
from fedgrav.detection.reservoir import Reservoir
from fedgrav.detection.shapes import shapes_of
from fedgrav.features.scaling import Scaling, standardise
from fedgrav.gravity.feedback import settle
from fedgrav.gravity.field import Field
from fedgrav.gravity.particles import Particles
from fedgrav.incremental.forest import TREE_ROWS
from fedgrav.incremental.fusion import IncrementalScorer, confident_normals
from fedgrav.numerics.calibration import FOLDS, Calibrator, held_out_scores
from fedgrav.numerics.compiled import Array

AGEING = 4  # reservoirs' worth of rows, after which a row's age is 1 - 1/e
CLUSTERS = 4
TREES = 16
AMPLE_PER_PARTICLE, AMPLE_PER_COLUMN = 7, 10  # rows


class FitSettings(NamedTuple):
    """What is settled before a fit, and differs between independent rows and a stream."""

    scaling: Scaling
    n_particles: int
    n_independent: float  # how many rows the history is worth

    @property
    def is_ample(self) -> bool:
        """Whether rows are so many that folds can share the metric and the clusters."""
        needed = AMPLE_PER_PARTICLE * self.n_particles, AMPLE_PER_COLUMN * len(self.scaling.scale)
        return self.n_independent >= max(needed)


class TrainingSet(NamedTuple):
    """Rows to fit to. One item of each array for each row."""

    vectors: Array
    ages: Array
    folds: Array
    is_training: Array  # the other rows only calibrate
    is_latest: Array  # the block that the forest grows on

    @classmethod
    def of(cls, reservoir: Reservoir, vectors: Array, first_new: int, now: int) -> "TrainingSet":
        """`first_new` and `now` are counts of the rows that the detector has seen."""
        ages = -np.expm1((reservoir.arrivals - now) / (AGEING * len(reservoir)))
        since = min(first_new, np.sort(reservoir.arrivals[reservoir.is_training])[-TREE_ROWS:][0])
        return cls(
            vectors, ages, reservoir.folds, reservoir.is_training, reservoir.arrivals >= since
        )


def fit_model(
    history: TrainingSet, settings: FitSettings, rng: np.random.Generator
) -> tuple[Model, Array]:
    """The model, and each row's surprise (n_rows,) under one fitted to the other folds."""
    vectors, ages, folds, is_training, is_latest = history
    gapped = standardise(vectors, settings.scaling)
    rows = np.where(np.isnan(gapped), np.float32(0), gapped)

    training = rows[is_training]
    particles, labels = Particles.fit(training, ages[is_training], rng, settings.n_particles)
    rest = settle(particles)
    confident = confident_normals(training, CLUSTERS, rng)
    fusion = IncrementalScorer.fit(confident, rows[is_training & is_latest], CLUSTERS, TREES, rng)
    shapes = shapes_of(particles, training, labels)
    is_drifting = drifting_columns(training)  # once, or the folds' scores would be on another scale
    envelope = Envelope.around(training, is_drifting)
    parts = Components(Field.of(particles, rest), shapes, envelope, fusion)

    def score_fold(held: Array) -> Array:
        others = is_training & ~held
        training, block = rows[others], others & is_latest
        if settings.is_ample:
            fewer, joined = particles.regathered(training, labels[others[is_training]])
        else:
            fewer, joined = Particles.fit(training, ages[others], rng, settings.n_particles)
        like = Components(
            Field.of(fewer, rest.imposed_on(fewer)),
            shapes_of(fewer, training, joined),
            Envelope.around(training, is_drifting),
            fusion.regrown(rows[block] if block.any() else training, rng),
        )
        return part_scores(gapped[held], like)

    scores = held_out_scores(folds, score_fold)
    if (is_repeat := _is_repeat(rows)).mean() > 0.5:
        # Switches and coarse counts leave the metric to chance, so folds are unlike the model.
        # Nor are they needed: a row that keeps coming back cannot be held out.
        own = part_scores(gapped, parts)
        scores = np.where(is_repeat, own, np.maximum(own, scores))
    curves = np.array([Calibrator.fit(part).knots for part in scores])
    surprises = fuse(np.ascontiguousarray(scores), curves)
    return Model(settings.scaling, parts, curves), surprises


def _is_repeat(rows: Array) -> Array:
    """Which rows occur at least once for each fold, going by a checksum of their bits."""
    weights = np.random.default_rng(0).integers(2**32, size=rows.shape[1], dtype=np.uint64)
    checksums = np.einsum("ij,j->i", rows.view(np.uint32), weights)
    _, kinds, counts = np.unique(checksums, return_inverse=True, return_counts=True)
    return counts[kinds] >= FOLDS
