"""What a detector has learnt from its own rows: five scores, fused by their surprises."""

from typing import NamedTuple

import numpy as np

from fedgrav.detection.envelope import Envelope, excess
from fedgrav.detection.shapes import misfits
from fedgrav.features.scaling import Scaling, standardise
from fedgrav.gravity.field import Field, shortfalls
from fedgrav.incremental.fusion import IncrementalScorer, fused_score
from fedgrav.numerics.calibration import Calibrator, surprise_at
from fedgrav.numerics.compiled import Array, kernel
from fedgrav.numerics.internals import borrowed
from fedgrav.numerics.levels import UNUSUAL
from fedgrav.numerics.products import TILE_ROWS

NEAR, SHAPE, ENVELOPE, FAR, INCREMENTAL = range(5)
ENVELOPE_SHARE, BULK_SHARE = 0.1, 0.2  # of the false alarms


class Components(NamedTuple):
    """The fitted scorers. From scaled rows they give five scores, of which higher is worse."""

    field: Field
    shapes: Array
    envelope: Envelope
    incremental: IncrementalScorer


class Model(NamedTuple):
    """`curves` holds the knots of a Calibrator for each score."""

    scaling: Scaling
    parts: Components
    curves: Array

    @property
    def field(self) -> Field:
        return self.parts.field

    @property
    def envelope(self) -> Envelope:
        return self.parts.envelope


def own_surprise(vectors: Array, model: Model) -> Array:
    """The fused surprise of vectors (n_rows, width), which is not yet calibrated: (n_rows,)."""
    return fuse(part_scores(standardise(vectors, model.scaling), model.parts), model.curves)


@kernel
def write_surprises(vectors: Array, out: Array, model: Model, calibrator: Calibrator) -> None:
    """The same, calibrated, in a single call that works on a few rows at a time."""
    scaling, parts, curves = borrowed(model)
    for start in range(0, len(vectors), TILE_ROWS):
        rows = standardise(vectors[start : start + TILE_ROWS], scaling)
        for i, surprise in enumerate(fuse(part_scores(rows, parts), curves)):
            out[start + i] = surprise_at(surprise, calibrator.knots)


@kernel
def part_scores(rows: Array, parts: Components) -> Array:
    """The five scores (5, n_rows) of scaled rows, whose gaps are filled in place."""
    fields, homes = shortfalls(rows, parts.field)  # first, since it fills the gaps
    shape = misfits(rows, homes, parts.field.centres, parts.shapes)
    envelope, incremental = excess(rows, parts.envelope), fused_score(rows, parts.incremental)
    scores = np.empty((5, len(rows)))
    for i in range(len(rows)):
        scores[NEAR, i], scores[FAR, i] = fields[0, i], fields[1, i]
        scores[SHAPE, i], scores[ENVELOPE, i] = shape[i], envelope[i]
        scores[INCREMENTAL, i] = incremental[i]
    return scores


@kernel
def fuse(scores: Array, curves: Array) -> Array:
    """Surprises (n_rows,): of the harmonic mean of the parts' p-values, so that any can alarm."""
    surprises, out = np.empty_like(scores), np.empty(scores.shape[1])
    shares = 1 - ENVELOPE_SHARE - BULK_SHARE, ENVELOPE_SHARE, BULK_SHARE
    for part in range(len(scores)):
        knots = curves[part]
        for i in range(len(out)):
            surprises[part, i] = surprise_at(scores[part, i], knots)
    for i in range(len(out)):
        local = (2 * surprises[NEAR, i] + surprises[SHAPE, i]) / 3
        bulk = (surprises[FAR, i] + surprises[INCREMENTAL, i]) / 2
        # The bulk is damped in its tail, or a few odd rows would set the threshold.
        bulk = UNUSUAL + np.log1p(bulk - UNUSUAL) if bulk > UNUSUAL else bulk
        groups = local, surprises[ENVELOPE, i], bulk
        highest, total = max(groups), 0.0
        for k in range(len(groups)):
            total += shares[k] * np.exp(np.float32(groups[k] - highest))
        out[i] = highest + np.log(np.float32(total))
    return out
