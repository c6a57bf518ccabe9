import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

from fedgrav import GravityField
from fedgrav.gravity.diagnostics import felt
from fedgrav.gravity.field import shortfalls

HISTORY, USUAL, WINDOW = np.split(np.random.default_rng(0).normal(size=(2200, 3)), [1000, 2000])


@pytest.fixture(scope="module")
def fitted():
    return GravityField(random_state=0).fit(HISTORY)


@settings(max_examples=15)
@given(st.integers(1, 8), st.integers(0, 999))
def test_derivatives_agree_with_finite_differences(width, seed):
    history, rows = np.split(np.random.default_rng(seed).normal(size=(105, width)), [100])
    field, step = GravityField(n_particles=10, random_state=0).fit(history).field_, 1e-4
    potentials, gradients, laplacians = felt(rows, field)
    axes = step * np.linalg.inv(field.whitener[:, :width].astype(float))
    pairs = [(felt(rows + axis, field), felt(rows - axis, field)) for axis in axes]
    slopes = np.transpose([ahead[0] - behind[0] for ahead, behind in pairs]) / (2 * step)
    bends = sum(ahead[1] + behind[1] - 2 * gradients for ahead, behind in pairs) / step**2
    far = shortfalls(rows.astype(np.float32), field)[0][1]
    np.testing.assert_allclose(-np.log(potentials), far, atol=1e-3)
    np.testing.assert_allclose(gradients, slopes, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(laplacians, bends, rtol=1e-3, atol=1e-6)


def test_the_usual_rows_are_the_unit(fitted):
    assert fitted.diagnose(USUAL, USUAL)[:3] == pytest.approx([1, 1, 1])
    assert fitted.diagnose(WINDOW, USUAL)[1:3] == pytest.approx([1, 1], abs=0.35)


def test_remote_rows_feel_an_unusual_and_even_pull(fitted):
    found = fitted.diagnose(WINDOW + 50, USUAL)
    assert found.local_distortion > 2
    assert found.gradient_variance < 0.01


def test_one_normal_row_among_remote_ones_takes_the_focus(fitted):
    found = fitted.diagnose(np.vstack([WINDOW[:1], WINDOW + 1000]), USUAL)
    assert found.focus > 100
    assert found.potential_entropy < 1 < fitted.diagnose(WINDOW, USUAL).potential_entropy


def test_a_stuck_window_is_even_and_continuous(fitted):
    found = fitted.diagnose(np.ones((64, 3)), USUAL)
    assert (found.potential_entropy, found.focus, found.continuity) == pytest.approx((6, 1, 1))


def test_only_continuity_depends_on_the_order(fitted):
    shuffled = fitted.diagnose(WINDOW, USUAL)
    ordered = fitted.diagnose(WINDOW[WINDOW[:, 0].argsort()], USUAL)
    assert ordered[:5] == pytest.approx(shuffled[:5])
    assert ordered.continuity > shuffled.continuity


@pytest.mark.parametrize("cell", [np.nan, np.inf, 1e300, 0])
def test_odd_cells_give_finite_figures(fitted, cell):
    odd = np.full((2, 3), cell)
    assert np.isfinite([fitted.diagnose(odd, USUAL), fitted.diagnose(WINDOW, odd)]).all()


def test_bad_input_is_refused(fitted):
    with pytest.raises(NotFittedError):
        GravityField().diagnose(WINDOW, USUAL)
    with pytest.raises(ValueError, match="minimum of 2"):
        fitted.diagnose(WINDOW[:1], USUAL)
    with pytest.raises(ValueError, match="2 features"):
        fitted.diagnose(WINDOW, USUAL[:, :2])
