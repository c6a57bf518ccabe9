"""What a detector has learnt from its own rows: both methods, fused by surprise."""

from typing import NamedTuple

import numpy as np

from fedgrav.features.scaling import Scaling, standardise
from fedgrav.gravity.feedback import settle
from fedgrav.gravity.field import Field, shortfalls
from fedgrav.gravity.particles import Particles
from fedgrav.incremental.fusion import CLUSTERS, Fusion, confident_normals, fused_score
from fedgrav.numerics.calibration import FOLDS, Curve, either, held_out_scores, surprise_of
from fedgrav.numerics.compiled import Array, kernel

REMOTE = 3.0  # the surprise of the 5% of rows furthest from the bulk
SHELTERED = 1.2  # a near-field surprise below this has company close by


class Model(NamedTuple):
    """The curves are those of the near field, the far field and the incremental detector."""

    scaling: Scaling
    field: Field
    fusion: Fusion
    curves: tuple[Curve, Curve, Curve]
    bulk_share: float


class History(NamedTuple):
    """Rows to fit to. One item of each array for each row."""

    vectors: Array
    ages: Array
    folds: Array
    teaches: Array  # the other rows only calibrate
    is_latest: Array  # the block that the forest grows on


def fit_model(
    history: History, scaling: Scaling, n_particles: int, rng: np.random.Generator
) -> tuple[Model, Array]:
    """The model, and each row's surprise under a like model that was fitted without it."""
    vectors, ages, folds, teaches, is_latest = history
    gapped = standardise(vectors, scaling)
    rows = np.where(np.isnan(gapped), np.float32(0), gapped)
    particles = Particles.fit(rows[teaches], ages[teaches], rng, n_particles)
    rest = settle(particles)
    confident = confident_normals(rows[teaches], CLUSTERS, rng)
    fusion = Fusion.fit(confident, rows[teaches & is_latest], CLUSTERS, rng)

    def score_fold(held: Array) -> Array:
        others = teaches & ~held
        field = Field.like(Particles.fit(rows[others], ages[others], rng, n_particles), rest)
        block = others & is_latest if (others & is_latest).any() else others
        return _part_scores(gapped[held], field, fusion.regrown(rows[block], rng))

    scores, field = held_out_scores(folds, score_fold), Field.of(particles, rest)
    if (is_repeat := _is_repeat(rows)).mean() > 0.5:
        # Switches and coarse counts leave the metric to chance, so folds are unlike the model.
        # Nor are they needed: a row that keeps coming back cannot be held out.
        own = _part_scores(gapped, field, fusion)
        scores = np.where(is_repeat, own, np.maximum(own, scores))
    curves = Curve.fit(scores[0]), Curve.fit(scores[1]), Curve.fit(scores[2])
    near, bulk = _near_and_bulk(scores, curves)
    model = Model(scaling, field, fusion, curves, _bulk_share(near, bulk))
    return model, either(near, bulk, model.bulk_share)


@kernel
def own_surprise(vectors: Array, model: Model) -> Array:
    """Encoded rows are odd if nothing like them was seen, or if they lie far from the bulk."""
    scores = _part_scores(standardise(vectors, model.scaling), model.field, model.fusion)
    near, bulk = _near_and_bulk(scores, model.curves)
    return either(near, bulk, model.bulk_share)


def _is_repeat(rows: Array) -> Array:
    """Which rows occur at least once for each fold, going by a checksum of their bits."""
    weights = np.random.default_rng(0).integers(2**32, size=rows.shape[1], dtype=np.uint64)
    checksums = np.einsum("ij,j->i", rows.view(np.uint32), weights)
    _, kinds, counts = np.unique(checksums, return_inverse=True, return_counts=True)
    return counts[kinds] >= FOLDS


def _bulk_share(near: Array, bulk: Array) -> float:
    """The more of the history lies in remote knots, the more the bulk has to say.

    Such knots may be attacks, and the near field takes them for normal.
    """
    is_remote = bulk >= np.quantile(bulk, 1 - np.exp(-REMOTE))
    odds = np.clip(2.3 * np.mean(near[is_remote] < SHELTERED), 0.1, 0.9)
    return float(odds / (1 + odds))


@kernel
def _part_scores(rows: Array, field: Field, fusion: Fusion) -> Array:
    near_and_far, incremental = shortfalls(rows, field), fused_score(rows, fusion)
    scores = np.empty((3, len(rows)))
    for i in range(len(rows)):
        scores[0, i], scores[1, i] = near_and_far[0, i], near_and_far[1, i]
        scores[2, i] = incremental[i]
    return scores


@kernel
def _near_and_bulk(scores: Array, curves: tuple[Curve, Curve, Curve]) -> tuple[Array, Array]:
    """Surprises. The bulk's is damped in its tail, or a few odd rows would set the threshold."""
    bulk, incremental = surprise_of(scores[1], curves[1]), surprise_of(scores[2], curves[2])
    for i in range(len(bulk)):
        mean = (bulk[i] + incremental[i]) / 2
        bulk[i] = REMOTE + np.log1p(mean - REMOTE) if mean > REMOTE else mean
    return surprise_of(scores[0], curves[0]), bulk
