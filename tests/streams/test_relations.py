"""Readings that are each in range, and no longer agree."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.streams.plant import ROWS_A_DAY, alarms, assert_found, clock, during, fitted, reasons


def probes(days, seed):
    """Three probes in one tank, whose temperature wanders by far more than they differ."""
    rng, times = np.random.default_rng(seed), clock(days)
    tank = 40 + lfilter([0.5], [1, -0.97], rng.normal(size=len(times)))
    return pd.DataFrame({name: tank + rng.normal(0, 0.05, len(tank)) for name in "abc"}, times)


@pytest.mark.parametrize("seed", range(3))
def test_a_probe_that_parts_from_its_twins_is_named_with_what_they_predict(seed):
    frame = probes(23, seed)
    is_fault = during(frame, 22, 6, 18)
    frame.loc[is_fault, "b"] += 1.5
    assert_found(alarms(frame, 21), is_fault, share=0.8)
    first = reasons(frame, 21, is_fault).groupby("row").first()
    assert (first["column"] == "b").mean() > 0.9
    assert (first["seen"] - first["usual"]).median() == pytest.approx(1.5, abs=0.7)


@pytest.mark.parametrize("fault", [np.nan, -127.0], ids=["missing", "far out"])
def test_the_others_are_judged_while_one_is_masked(fault):
    frame = probes(23, 0)
    frame.loc[during(frame, 22, 0, 24), "a"] = fault
    is_fault = during(frame, 22, 12, 24)
    frame.loc[is_fault, "b"] += 2
    detector = fitted(frame, 22)
    (scored,) = detector.online_.preview(detector._table(frame[22 * ROWS_A_DAY :]))
    is_raised, is_fault = scored.unexplained > 6.9, is_fault[22 * ROWS_A_DAY :]
    assert is_raised[is_fault].mean() > 0.8 > 0.05 > is_raised[~is_fault].mean()


def test_readings_that_come_to_be_rounded_still_agree():
    frame = probes(24, 1)
    frame.iloc[21 * ROWS_A_DAY :, 0] = frame.iloc[21 * ROWS_A_DAY :, 0].round()
    assert not alarms(frame, 21)[during(frame, 21, 3, 24)].any()
