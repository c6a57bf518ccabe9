"""The distance between rows (formulas 6-8): Euclidean, once their local scatter is whitened."""

import numpy as np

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
    scatter = np.zeros((rows.shape[1],) * 2)
    for own in _groups(len(scatter)):
        scatter[own, own] = residuals[:, own].T @ residuals[:, own] / len(rows)
    return scatter


def whitener(scatter: Array) -> Array:
    """The upper triangular matrix that turns scaled rows into the coordinates of the metric."""
    variances, matrix = np.diag(scatter), np.zeros(scatter.shape, np.float32)
    typical = variances.sum() / max(np.count_nonzero(variances), 1)
    for own in _groups(len(scatter)):
        shrunk = (1 - TOWARD_DIAGONAL) * scatter[own, own]
        np.fill_diagonal(shrunk, variances[own] + TOWARD_SPHERE * typical + MIN_VARIANCE)
        matrix[own, own] = _inverse(np.linalg.cholesky(shrunk, upper=True))
    return matrix


def deviations(whitener: Array) -> Array:
    """Each scaled column's local deviation, as the metric takes it to be."""
    blocks = (_inverse(whitener[own, own]) for own in _groups(len(whitener)))
    return np.concatenate([np.linalg.norm(block, axis=0) for block in blocks])


def _inverse(upper: Array) -> Array:
    """Of an upper triangular matrix, by halves. `np.linalg.inv` does six times the work."""
    if len(upper) <= 32:
        return np.linalg.inv(upper)
    half, inverse = len(upper) // 2, np.zeros_like(upper)
    first = inverse[:half, :half] = _inverse(upper[:half, :half])
    second = inverse[half:, half:] = _inverse(upper[half:, half:])
    inverse[:half, half:] = -first @ upper[:half, half:] @ second
    return inverse


def _groups(width: int) -> list[slice]:
    return [slice(first, first + GROUP) for first in range(0, width, GROUP)]
