import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.numerics.calibration import Calibrator, either, held_out_scores


@given(st.lists(st.floats(-50, 50).map(lambda x: round(x, 3)), min_size=2, max_size=300))
def test_a_curve_rises_and_agrees_with_interpolation(scores):
    curve, probes = Calibrator.fit(np.array(scores)), np.linspace(-60, 60, 500)
    knots, heights = curve.knots
    tail_scale = knots[-1] - knots[-2]
    expected = np.interp(probes, knots, heights) + np.maximum(probes - knots[-1], 0) / tail_scale
    expected /= 1 + np.maximum(knots[0] - probes, 0)
    np.testing.assert_allclose(curve.surprise(probes), expected, rtol=1e-9)
    assert (np.diff(expected) > 0).all()


@pytest.mark.parametrize("draw", ["normal", "exponential", "gumbel"])
def test_a_surprise_is_a_tail_probability(draw):
    sample = getattr(np.random.default_rng(0), draw)
    surprises = Calibrator.fit(sample(size=20_000)).surprise(sample(size=200_000))
    for rate in 0.1, 0.01, 0.001:
        assert np.mean(surprises > -np.log(rate)) == pytest.approx(rate, rel=0.5)


def test_counts_stand_for_repeated_scores():
    values, counts = np.arange(50.0), np.arange(50, 0, -1)
    for found, expected in zip(
        Calibrator.fit(values, counts), Calibrator.fit(values.repeat(counts)), strict=True
    ):
        np.testing.assert_allclose(found, expected)


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6), st.floats(0.01, 0.99))
def test_either_is_a_weighted_log_sum_exp(first, second, weight):
    expected = np.logaddexp(first + np.log(1 - weight), second + np.log(weight))
    assert either(np.array([first]), np.array([second]), weight) == pytest.approx(
        expected, abs=1e-6
    )


def test_held_out_scores_come_back_in_the_order_of_the_rows():
    folds, rows = np.array([2, 0, 1, 0, 2]), np.arange(5.0)
    assert held_out_scores(folds, lambda held: rows[held]).tolist() == rows.tolist()
