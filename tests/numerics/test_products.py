import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.numerics.clustering import gather, kmeans
from fedgrav.numerics.products import (
    manhattan_distances,
    multiply,
    nearest,
    pairwise,
    panel,
    triangle,
)

shapes = st.tuples(st.integers(1, 70), st.integers(1, 70), st.integers(1, 40), st.integers(0, 999))


def draw(n_rows, n_points, width, seed):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, width)).astype(np.float32) for n in (n_rows, n_points))


@given(shapes)
def test_kernels_agree_with_numpy(shape):
    rows, points = draw(*shape)
    squared = ((rows[:, None] - points) ** 2).sum(axis=2)
    matrix = np.triu(np.tril(points.T, 10))
    product = multiply(rows, *triangle(matrix))[:, : len(points)]
    np.testing.assert_allclose(product, rows @ matrix, atol=1e-4)
    np.testing.assert_allclose(pairwise(rows, points), squared, rtol=1e-5)
    gaps = manhattan_distances(rows, panel(points))[:, : len(points)]
    np.testing.assert_allclose(gaps, np.abs(rows[:, None] - points).sum(axis=2), rtol=1e-5)
    index, distance = nearest(rows, points)
    np.testing.assert_allclose(distance, squared.min(axis=1), rtol=1e-5)
    np.testing.assert_allclose(squared[np.arange(len(rows)), index], distance, rtol=1e-5)


def test_close_points_far_from_the_origin_keep_their_distance():
    assert pairwise(np.array([[1e5, 0.0]]), np.array([[1e5, 0.5]])).item() == 0.25


@given(shapes)
def test_gather_takes_weighted_means(shape):
    rows, _ = draw(*shape)
    rng = np.random.default_rng(shape[3])
    labels, weights = rng.integers(shape[1], size=len(rows)), rng.uniform(0.5, 2, len(rows))
    means = [np.average(rows[labels == k], 0, weights[labels == k]) for k in np.unique(labels)]
    np.testing.assert_allclose(gather(rows, labels, weights).centres, means, atol=1e-5)


def test_kmeans_finds_separate_blobs():
    rng = np.random.default_rng(0)
    blobs = np.repeat(np.arange(4), 100)
    rows = (100 * np.eye(4)[blobs] + rng.normal(size=(400, 4))).astype(np.float32)
    clusters = kmeans(rows, 8, rng)
    assert all(len(set(blobs[clusters.labels == k])) == 1 for k in range(len(clusters.centres)))
