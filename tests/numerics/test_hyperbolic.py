import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.numerics.hyperbolic import asinh


@given(st.lists(st.floats(), min_size=1, max_size=40))
def test_asinh_agrees_with_numpy(values):
    values = np.array([values])
    np.testing.assert_allclose(asinh(values), np.arcsinh(values), rtol=2e-15, atol=1e-320)


@given(st.floats(allow_nan=False), st.integers(1, 40))
def test_a_value_has_the_same_asinh_wherever_it_stands(value, width):
    assert len(set(asinh(np.full((1, width), value))[0])) == 1
