import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fedgrav.gravity import forces

sizes = st.integers(2, 70), st.integers(1, 9), st.integers(0, 999)


@given(*sizes)
def test_neighbours_agree_with_a_sort(n, width, seed):
    positions = np.random.default_rng(seed).normal(size=(n, width)).astype(np.float32)
    places, gaps = forces.neighbours(positions, 5)
    distances = cdist(positions, positions)
    np.testing.assert_allclose(gaps, np.sort(distances)[:, 1:6], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(distances, places, 1), gaps, atol=1e-5)


@given(*sizes, st.integers(4, 11))
def test_what_particles_feel_agrees_with_numpy(n, width, seed, exponent):
    rng = np.random.default_rng(seed)
    positions = rng.normal(size=(n, width)).astype(np.float32)
    names = "spreads", "softening", "near", "far", "own_shares"
    spreads, softening, near, far, own_shares = traits = rng.uniform(0.1, 1, (5, n))
    places, _ = forces.neighbours(positions, 5)
    felt = forces.among(
        positions, **dict(zip(names, traits, strict=True)), neighbours=places, exponent=exponent
    )
    softened = cdist(positions, positions, "sqeuclidean") + spreads[:, None] + softening
    steep = softened**-exponent * np.where(np.eye(n), own_shares, 1)
    local = np.take_along_axis(steep, places, 1).sum(axis=1) + steep.diagonal()
    strengths = ((far * softened**-1.5)[..., None] * (positions - positions[:, None])).sum(axis=1)
    np.testing.assert_allclose(felt.log_densities, np.log(steep @ near), atol=1e-3)
    np.testing.assert_allclose(felt.potentials, softened**-0.5 @ far, rtol=1e-4)
    np.testing.assert_allclose(felt.strengths, strengths, atol=1e-3)
    np.testing.assert_allclose(felt.leaks, 1 - local / steep.sum(axis=1), atol=1e-4)
