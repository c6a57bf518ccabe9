import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedgrav.features.encoding import Table, as_frame, infer_columns, record_values
from fedgrav.features.scaling import (
    FAR,
    Scaling,
    _moments,
    linear_columns,
    standardise,
    straightened,
)

cells = st.floats(-700, 700) | st.sampled_from([np.nan, np.inf, -np.inf])


@given(arrays(float, (12, 5), elements=cells))
def test_moments_are_those_of_the_finite_cells(vectors):
    finite = np.ma.masked_invalid(vectors)
    mean, deviation, counts, had_infinity = _moments(vectors)
    assert (counts == np.isfinite(vectors).sum(axis=0)).all()
    np.testing.assert_allclose(mean, finite.mean(axis=0).filled(0), atol=1e-9)
    np.testing.assert_allclose(deviation, finite.std(axis=0).filled(0), atol=1e-9)
    assert (had_infinity == np.isinf(vectors).any(axis=0)).all()


@given(arrays(float, (12, 5), elements=cells))
def test_standardise_agrees_with_numpy(vectors):
    scaling = Scaling.fit(vectors[:6], 5)
    with np.errstate(over="ignore"):
        scaled = np.clip((vectors - scaling.centre) / scaling.scale, -FAR, FAR)
    expected = np.where(np.isinf(vectors), scaling.infinity, scaled).astype(np.float32)
    np.testing.assert_allclose(standardise(vectors, scaling), expected, rtol=1e-6, atol=1e-30)


@given(arrays(float, (12, 5), elements=st.floats(-40, 40) | st.sampled_from([np.nan, np.inf])))
def test_straightening_is_sinh(vectors):
    is_linear = np.arange(5) % 2 == 0
    expected = np.where(is_linear, np.sinh(vectors), vectors)
    np.testing.assert_allclose(straightened(vectors, is_linear), expected, rtol=1e-5, atol=1e-12)


def test_signals_stay_linear_and_sizes_do_not():
    rng = np.random.default_rng(0)
    columns = rng.normal(0, 100, 3000), rng.normal(100, 30, 3000), rng.lognormal(5, 2, 3000)
    assert linear_columns(np.arcsinh(np.column_stack(columns))).tolist() == [True, True, False]


def test_an_error_code_does_not_set_the_scale():
    readings = np.random.default_rng(0).normal(3, 0.02, (2000, 1))
    readings[7] = 70
    assert Scaling.fit(readings, 1).scale[0] < 0.07


def test_a_record_is_encoded_as_its_row_of_a_frame():
    records = [{"t": 1.5, "n": "7", "p": "tcp"}, {"t": None, "n": "bad", "p": None}, {"n": 2}]
    frame = as_frame(records)
    columns = infer_columns(frame)
    assert (columns.numeric, columns.text) == (("n", "t"), ("p",))
    one_by_one = np.concatenate([record_values(record, columns) for record in records])
    np.testing.assert_array_equal(one_by_one, Table(frame, columns).rows().values)


def test_times_are_not_readings():
    frame = pd.DataFrame({"at": pd.date_range("2026-01-01", periods=3), "x": [1, 2, 3]})
    assert infer_columns(as_frame(frame)).names == ("x",)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="room for 1 to 2048"):
        infer_columns(as_frame(np.zeros((2, 3000))))
