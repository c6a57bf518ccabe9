"""Six figures for how the field lies over a window of rows (the paper's formulas 32-37)."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import entropy

from fedgrav.gravity.field import Field
from fedgrav.numerics.compiled import Array

_TINY = 1e-150  # in place of a spread of zero


class Diagnostics(NamedTuple):
    """The first three are in units of what the usual rows feel, and are 1 on those rows."""

    distortion: float  # GFD (32): how far the strength's Laplacian is from its usual mean
    gradient_variance: float  # GPV (33): how much the potential's gradient varies in the window
    local_distortion: float  # LFDR (34): how far the gradient's size is from its usual mean
    potential_entropy: float  # PDE (35): in bits, of the potential above the window's lowest
    focus: float  # GFFF (36): the greatest force over the median one
    continuity: float  # GSCI (37): from 0 to 1, how alike the strengths at consecutive rows are


def diagnose(window: Array, usual: Array, field: Field) -> Diagnostics:
    """From scaled rows."""
    potentials, gradients, laplacians = felt(window, field)
    _, usual_gradients, usual_laplacians = felt(usual, field)
    forces, usual_forces = _lengths(gradients), _lengths(usual_gradients)
    steps = _lengths(np.diff(gradients, axis=0))
    return Diagnostics(
        distortion=_departure(laplacians, usual_laplacians),
        gradient_variance=(_spread(gradients) / _spread(usual_gradients)) ** 2,
        local_distortion=_departure(forces[:, None], usual_forces[:, None]),
        potential_entropy=float(entropy(potentials - potentials.min() + _TINY, base=2)),
        focus=float((forces.max() + _TINY) / (np.median(forces) + _TINY)),
        continuity=float(np.exp(-steps / _spread(usual_gradients)).mean()),
    )


def felt(rows: Array, field: Field) -> tuple[Array, Array, Array]:
    """The potential at each row, its gradient in the metric, and that gradient's Laplacian."""
    positions, width = field.positions.T.astype(float), len(field.positions)
    whitened = rows.astype(float) @ field.whitener[:, :width]
    inverse = 1 / (cdist(whitened, positions, "sqeuclidean") + field.softening)

    def toward_particles(weights: Array) -> Array:
        pull: Array = weights @ positions - weights.sum(axis=1, keepdims=True) * whitened
        return pull

    potentials = field.far_weights * np.sqrt(inverse)
    bends = potentials * inverse**2 * (9 - 3 * width - 15 * field.softening * inverse)
    return potentials.sum(axis=1), toward_particles(potentials * inverse), toward_particles(bends)


def _lengths(vectors: Array) -> Array:
    lengths: Array = np.linalg.norm(vectors, axis=1)
    return lengths


def _spread(vectors: Array) -> float:
    return max(float(np.sqrt(vectors.var(axis=0).sum())), _TINY)


def _departure(vectors: Array, usual: Array) -> float:
    """In mean deviations, since the few rows next to a particle would set a standard one."""
    seen, typical = (_lengths(part - usual.mean(axis=0)).mean() for part in (vectors, usual))
    return float(seen / max(typical, _TINY))
