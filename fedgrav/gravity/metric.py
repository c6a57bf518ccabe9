"""The distance between rows (formulas 6-8): Euclidean, once their local scatter is whitened."""

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import spotrf, strtri

from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array

NEIGHBOURHOODS = 96
ROWS_PER_NEIGHBOURHOOD = 10
SAMPLE_ROWS = 8192
TOWARD_DIAGONAL = 0.2
TOWARD_SPHERE = 0.15
GROUP = 256  # the most columns whose covariance counts, so that cost grows in line with width
MIN_VARIANCE = 1e-4  # of scaled columns, whose own variance is 1


def local_scatter(rows: Array, rng: np.random.Generator) -> Array:
    """The covariance of rows around the centres of their neighbourhoods, within each GROUP."""
    rows = rows[rng.permutation(len(rows))[:SAMPLE_ROWS]]
    n_clusters = np.clip(len(rows) // ROWS_PER_NEIGHBOURHOOD, 1, NEIGHBOURHOODS)
    clusters = kmeans(rows, n_clusters, rng, steps=2)
    residuals = rows - clusters.centres[clusters.labels]
    # Whether a wild row won a centre of its own is chance, and must not decide the metric.
    lengths = np.linalg.norm(residuals, axis=1)
    limit = np.sort(lengths)[int(0.99 * len(rows))]
    wild = lengths > limit
    residuals[wild] *= (limit / lengths[wild])[:, None]
    groups = (residuals[:, own] for own in _groups(rows.shape[1]))
    scatter: Array = block_diag(*((own.T @ own).astype(float) / len(rows) for own in groups))
    return scatter


def whitener(scatter: Array) -> Array:
    """The upper triangular matrix that turns scaled rows into the coordinates of the metric."""
    variances = np.diag(scatter)
    typical = variances.sum() / max(np.count_nonzero(variances), 1)
    blocks = []
    for own in _groups(len(scatter)):
        shrunk = (1 - TOWARD_DIAGONAL) * scatter[own, own]
        np.fill_diagonal(shrunk, variances[own] + TOWARD_SPHERE * typical + MIN_VARIANCE)
        blocks.append(strtri(spotrf(shrunk)[0])[0])  # the shrinking makes float32 enough
    matrix: Array = block_diag(*blocks)
    return matrix


def deviations(whitener: Array) -> Array:
    """Each scaled column's local deviation, as the metric takes it to be."""
    lengths: Array = np.linalg.norm(strtri(whitener)[0], axis=0)
    return lengths


def _groups(width: int) -> list[slice]:
    return [slice(first, first + GROUP) for first in range(0, width, GROUP)]
