"""What a detector has learnt from its own rows: both methods, fused by surprise."""

from typing import NamedTuple

import numpy as np

from fedgrav.features.scaling import Scaling, standardise
from fedgrav.gravity.feedback import settle
from fedgrav.gravity.field import Field, shortfalls
from fedgrav.gravity.particles import Particles
from fedgrav.incremental.fusion import CLUSTERS, Fusion, confident_normals, fused_score
from fedgrav.numerics.calibration import Curve, either, held_out_scores, surprise_of
from fedgrav.numerics.compiled import Array, kernel

BULK_SHARE = 0.42


class Model(NamedTuple):
    """The curves are those of the near field, the far field and the incremental detector."""

    scaling: Scaling
    field: Field
    fusion: Fusion
    curves: tuple[Curve, Curve, Curve]


class History(NamedTuple):
    """Rows to fit to. One item of each array for each row."""

    vectors: Array
    ages: Array
    folds: Array
    teaches: Array  # the other rows only calibrate
    is_latest: Array  # the block that the forest grows on


def fit_model(history: History, n_numeric: int, rng: np.random.Generator) -> tuple[Model, Array]:
    """The model, and each row's surprise under a like model that was fitted without it."""
    vectors, ages, folds, teaches, is_latest = history
    scaling = Scaling.fit(vectors[teaches], n_numeric)
    gapped = standardise(vectors, scaling)
    rows = np.where(np.isnan(gapped), np.float32(0), gapped)
    particles = Particles.fit(rows[teaches], ages[teaches], rng)
    rest = settle(particles)
    confident = confident_normals(rows[teaches], CLUSTERS, rng)
    fusion = Fusion.fit(confident, rows[teaches & is_latest], CLUSTERS, rng)

    def score_fold(held: Array) -> Array:
        others = teaches & ~held
        field = Field.like(Particles.fit(rows[others], ages[others], rng), rest)
        block = others & is_latest if (others & is_latest).any() else others
        return _part_scores(gapped[held], field, fusion.regrown(rows[block], rng))

    scores = held_out_scores(folds, score_fold)
    near, far, incremental = map(Curve.fit, scores)
    model = Model(scaling, Field.of(particles, rest), fusion, (near, far, incremental))
    return model, _fuse(scores, model.curves)


@kernel
def own_surprise(vectors: Array, model: Model) -> Array:
    """The fused surprise of encoded rows, before its last calibration."""
    rows = standardise(vectors, model.scaling)
    return _fuse(_part_scores(rows, model.field, model.fusion), model.curves)


@kernel
def _part_scores(rows: Array, field: Field, fusion: Fusion) -> Array:
    near_and_far, incremental = shortfalls(rows, field), fused_score(rows, fusion)
    scores = np.empty((3, len(rows)))
    for i in range(len(rows)):
        scores[0, i], scores[1, i] = near_and_far[0, i], near_and_far[1, i]
        scores[2, i] = incremental[i]
    return scores


@kernel
def _fuse(scores: Array, curves: tuple[Curve, Curve, Curve]) -> Array:
    """A row is odd if nothing like it was seen, or if it lies far from the bulk.

    The near field alone would take a knot of attacks in the history for normal.
    """
    near = surprise_of(scores[0], curves[0])
    bulk, incremental = surprise_of(scores[1], curves[1]), surprise_of(scores[2], curves[2])
    for i in range(len(bulk)):
        bulk[i] = (bulk[i] + incremental[i]) / 2
    return either(near, bulk, BULK_SHARE)
