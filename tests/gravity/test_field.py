import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgrav import GravityField
from fedgrav.gravity import feedback
from fedgrav.gravity.field import FILL_SWEEPS, Field, fill_missing, shortfalls
from fedgrav.gravity.particles import Particles


def field_of(rows, rng):
    particles, _ = Particles.fit(rows, rng.random(len(rows)), rng, 40)
    return Field.of(particles, feedback.settle(particles))


def correlated(rng, n_rows, width):
    return (rng.normal(size=(n_rows, width)) @ rng.normal(size=(width, width))).astype(np.float32)


@given(st.integers(1, 40), st.integers(4, 11), st.integers(0, 999))
def test_shortfalls_agree_with_the_formulas(width, exponent, seed):
    rng = np.random.default_rng(seed)
    rows = correlated(rng, 150, width)
    field, probes = field_of(rows, rng)._replace(exponent=exponent), 3 * rows[:37]
    whitened = (probes.astype(float) @ field.whitener)[:, :width]
    squared = ((whitened[:, :, None] - field.positions) ** 2).sum(axis=1)
    softened = np.where(squared < field.blind_spots, np.inf, squared + field.softening)
    density = softened**-exponent @ field.near_weights
    potential = softened**-0.5 @ field.far_weights
    expected = [-np.log(density) / (2 * exponent), -np.log(potential)]
    found, homes = shortfalls(probes, field)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(softened[np.arange(37), homes], softened.min(axis=1), rtol=1e-3)


@given(st.integers(2, 12), st.integers(0, 999))
def test_filling_agrees_with_gauss_seidel(width, seed):
    rng = np.random.default_rng(seed)
    rows = correlated(rng, 150, width)
    field, row, missing = field_of(rows, rng), rows[0].copy(), rng.random(width) < 0.4
    centres = field.centres
    home = centres[((centres - row)[:, ~missing] ** 2).sum(axis=1).argmin()]
    residual, precision = np.where(missing, 0, row - home), field.whitener @ field.whitener.T
    for k in np.tile(np.flatnonzero(missing), FILL_SWEEPS):
        residual[k] -= precision[k] @ residual / precision[k, k]
    row[missing] = np.nan
    fill_missing(row[None], field)
    np.testing.assert_allclose(row, home + residual, atol=1e-3)


def test_a_small_window_keeps_a_particle_for_each_row():
    rows = np.random.default_rng(0).normal(size=(60, 15))
    assert GravityField(random_state=0).fit(rows).particles_.counts.tolist() == [1] * 60


@pytest.fixture(scope="module")
def blob_and_stragglers():
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal(size=(3000, 2)), rng.uniform(8, 30, (6, 2))])


def test_the_loops_settle_within_their_bounds(blob_and_stragglers):
    rest = GravityField(random_state=0).fit(blob_and_stragglers).equilibrium_
    assert rest.converged
    assert 1 < rest.passes < feedback.MAX_PASSES
    assert feedback.MASS_RANGE[0] <= rest.masses.min() < rest.masses.max() <= feedback.MASS_RANGE[1]
    assert feedback.BANDWIDTH_RANGE[0] <= rest.bandwidth <= feedback.BANDWIDTH_RANGE[1]
    assert 0.7 < rest.potentials.max() < 1  # G1 puts the potential on this scale


def test_stragglers_end_light_and_are_pulled_toward_the_bulk(blob_and_stragglers):
    field = GravityField(random_state=0).fit(blob_and_stragglers)
    rest, remote = field.equilibrium_, field.particles_.centres.min(axis=1) > 5
    assert remote.any()
    assert rest.masses[remote].max() < np.median(rest.masses)
    assert rest.potentials[remote].max() < rest.potentials[~remote].min()
    assert ((rest.strengths * rest.positions).sum(axis=1)[remote] < 0).all()


def test_the_exponent_moves_both_ways():
    def exponent(width):
        rows = np.random.default_rng(0).normal(size=(3000, width))
        return GravityField(random_state=0).fit(rows).equilibrium_.exponent

    assert exponent(1) < feedback.START_EXPONENT < exponent(60)


def test_the_global_bandwidth_narrows_an_even_density_and_widens_a_peaked_one():
    even, peaked = np.ones(1000), np.r_[1e6, np.ones(999)]
    after = [feedback.next_bandwidth(0.7, 1000, p.sum(), p @ np.log(p)) for p in (even, peaked)]
    assert after[0] < 0.7 < after[1]


def test_old_rows_attract_less():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(500, 2)) + 6
    ages = np.repeat([0.0, 1.0], 500)
    field = GravityField(random_state=0).fit(np.concatenate([half, -half]), ages=ages)
    assert np.median(field.anomaly_score(-half)) > np.median(field.anomaly_score(half))


def test_a_row_of_the_history_does_not_vouch_for_itself():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    rows[17] = 9
    assert GravityField(0.01, random_state=0).fit_predict(rows)[17] == -1
