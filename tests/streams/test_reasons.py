"""What `Detector.explain` says of a stream is true."""

import numpy as np
import pytest

from tests.streams.plant import during, office, reasons, room


def test_a_reason_gives_what_was_seen_against_what_was_expected_at_that_time():
    frame = office(23)
    is_fault = during(frame, 22, 1, 4)
    frame.loc[is_fault, "fan_kw"] += 11.5
    found = reasons(frame, 21, is_fault)
    assert set(found["column"]) == {"fan_kw"}
    np.testing.assert_allclose(found["seen"], frame["fan_kw"][is_fault], rtol=1e-5)
    np.testing.assert_allclose(found["usual"], 0.5, atol=0.1)
    assert ((found["low"] <= found["usual"]) & (found["high"] < found["seen"])).all()


def test_a_totals_reason_is_its_rate_an_hour():
    frame = room(16)
    is_fault = during(frame, 15, 1, 4)
    used = np.random.default_rng(1).normal(1, 0.02, len(frame)) * np.where(is_fault, 3, 1)
    found = reasons(frame.assign(water=9000 + used.cumsum()), 14, is_fault)
    assert set(found["column"]) == {"water"}
    np.testing.assert_allclose(found["seen"], 18, rtol=0.1)
    np.testing.assert_allclose(found["usual"], 6, rtol=0.1)


def test_an_angles_figures_are_as_its_sensor_gives_them():
    frame = room(16)
    is_fault = during(frame, 15, 1, 4)
    frame["heading"] = np.random.default_rng(1).normal(np.where(is_fault, 250, 5), 8) % 360
    found = reasons(frame, 14, is_fault)
    np.testing.assert_allclose(found["seen"], frame["heading"][is_fault], atol=1e-3)
    np.testing.assert_allclose(found["usual"], 5, atol=4)
    assert found["low"].between(320, 360).all() and found["high"].between(5, 50).all()


def test_no_usual_range_is_one_that_the_sensor_never_had():
    frame = room(16)
    frame["humidity"] = np.minimum(np.random.default_rng(1).normal(96, 4, len(frame)), 100)
    is_fault = during(frame, 15, 1, 4)
    frame.loc[is_fault, "humidity"] -= 60
    found = reasons(frame, 14, is_fault)
    assert found["low"].min() > 75 and found["high"].max() <= 100.001


def test_no_jump_is_larger_than_the_readings_allow():
    frame = office(16).reset_index(drop=True)
    is_fault = during(frame, 15, 9, 17)
    frame.loc[is_fault & (frame.index % 2 == 0), "fan_kw"] = 0.5
    figures = reasons(frame, 14, is_fault)[["seen", "usual", "low", "high"]]
    assert figures.abs().max(axis=None) <= frame["fan_kw"].max() + 1e-3


def test_a_stuck_sensor_is_said_to_be_stuck():
    frame = room(16)
    is_fault = during(frame, 15, 3, 15)
    frame.loc[is_fault, "pressure"] = 4.01
    found = reasons(frame, 14, is_fault)
    assert set(found["column"]) == {"pressure"}
    assert found.iloc[-1][["aspect", "seen"]].tolist() == ["stuck", pytest.approx(4.01)]


@pytest.mark.parametrize("size", [2, 1000])
def test_a_healthy_reading_is_not_blamed_for_its_partner(size):
    frame = room(16)
    frame["outlet"] = frame["temp"] + np.random.default_rng(1).normal(5, 0.1, len(frame))
    is_fault = during(frame, 15, 1, 6)
    frame.loc[is_fault, "outlet"] += size
    assert set(reasons(frame, 14, is_fault)["column"]) == {"outlet"}


def test_two_faults_at_once_are_both_named():
    frame = room(16)
    is_fault = during(frame, 15, 1, 4)
    frame.loc[is_fault, ["temp", "pressure"]] += [500, 1]
    named = reasons(frame, 14, is_fault).groupby("row")["column"].agg(tuple)
    assert set(named) == {("temp", "pressure")}
