import tracemalloc

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from fedgrav.classifier.dkfcm import DKFCM
from fedgrav.classifier.peaks import density_peaks

CENTRES = np.array([[0, 0], [10, 0], [0, 10]])


def test_density_and_separation_match_their_definitions():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(40, 3)), rng.uniform(1, 5, 40)
    gaps = np.linalg.norm(points[:, None] - points, axis=2)
    peaks = density_peaks(gaps**2, weights, 3)
    cutoff = np.sqrt(np.quantile(gaps[gaps > 0] ** 2, 0.02))
    density = np.array([(weights * np.exp(-((row / cutoff) ** 2))).sum() for row in gaps])
    separation = [
        min(row[density > own], default=row.max()) for row, own in zip(gaps, density, strict=True)
    ]
    np.testing.assert_allclose(peaks.density, density)
    np.testing.assert_allclose(peaks.separation, separation)


def test_finds_clusters_of_very_unequal_size():
    X, y = make_blobs([1000, 100, 20], centers=CENTRES, random_state=0)
    assert adjusted_rand_score(y, DKFCM(3).fit_predict(X)) == 1


def test_outliers_are_untypical_and_do_not_drag_centres():
    X, _ = make_blobs(600, centers=CENTRES, random_state=0)
    outliers = np.random.default_rng(0).uniform(20, 40, (20, 2))
    model = DKFCM(3).fit(np.vstack([X, outliers]))
    assert np.linalg.norm(model.cluster_centers_[:, None] - CENTRES, axis=2).min(axis=0).max() < 0.5
    assert model.typicalities(outliers).max() < 0.1 < 0.8 < model.typicalities(CENTRES).max(1).min()


def test_a_weight_counts_as_that_many_rows():
    X, _ = make_blobs(90, centers=CENTRES, random_state=0)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weighted, repeated = DKFCM(3).fit(X, sample_weight=weights), DKFCM(3).fit(X.repeat(weights, 0))
    np.testing.assert_allclose(weighted.memberships(X), repeated.memberships(X), atol=1e-4)


def test_memory_does_not_grow_with_the_square_of_the_rows():
    X, y = make_blobs(40_000, centers=CENTRES, random_state=0)
    tracemalloc.start()
    labels = DKFCM(3, random_state=0).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert adjusted_rand_score(y, labels) > 0.99


@settings(max_examples=40, deadline=None, derandomize=True)
@given(arrays(float, st.tuples(st.integers(1, 30), st.just(2)), elements=st.floats(-1e9, 1e9)))
def test_memberships_add_up_to_one_and_typicalities_are_shares(X):
    model = DKFCM(4).fit(X)
    np.testing.assert_allclose(model.memberships(X).sum(axis=1), 1)
    assert 0 <= model.typicalities(X).min() <= model.typicalities(X).max() <= 1
