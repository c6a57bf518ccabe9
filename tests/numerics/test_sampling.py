import numpy as np
import pytest

from fedgrav.numerics.sampling import stream_keys


@pytest.mark.parametrize("rows_a_day", [24, 89, 96, 144, 288, 1440])
def test_a_sample_of_a_stream_leaves_out_no_time_of_day(rows_a_day):
    is_kept = stream_keys(np.arange(60 * rows_a_day)).reshape(60, -1) < 0.25
    assert is_kept.any(axis=0).all()
    assert is_kept.mean() == pytest.approx(0.25, abs=0.01)
