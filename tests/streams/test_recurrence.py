"""What recurs is learnt, and what comes once widens nothing, through `Detector`."""

import numpy as np
import pandas as pd
import pytest

from fedgrav import Detector
from tests.streams.plant import ROWS_A_DAY, alarms, assert_found, during, fitted, hours, room


def test_a_new_routine_is_learnt_on_its_third_day_and_a_larger_one_still_alarms():
    frame = room(23)
    for day in range(14, 23):
        frame.loc[during(frame, day, 6, 6.5), "pressure"] += 5 if day == 22 else 1
    raised = alarms(frame, 14)
    assert raised[during(frame, 14, 6, 6.5)].all()
    assert not any(raised[during(frame, day, 6, 8)].any() for day in range(17, 22))
    assert raised[during(frame, 22, 6, 6.5)].all()


@pytest.mark.parametrize("seed", range(3))
def test_a_routine_in_the_history_is_normal(seed):
    frame = room(14, seed)
    frame.loc[hours(frame.index) % 8 < 0.5, "temp"] += 15
    assert alarms(frame, 7).sum() <= 3
    assert fitted(frame[: 7 * ROWS_A_DAY]).left_out_ == []


@pytest.mark.parametrize("code", [-127, 65535, np.inf])
@pytest.mark.parametrize("learn", [Detector.fit, Detector.partial_fit])
def test_one_error_code_in_the_history_blinds_nothing(code, learn):
    frame = room(4)
    frame.iloc[50, 1] = code
    detector = learn(Detector(window="auto", random_state=0), frame[:500])
    assert (detector.predict(frame[500:]) == -1).sum() <= 2
    assert (detector.predict(frame[500:] + np.array([0, 0.6])) == -1).mean() > 0.95


def with_codes(frame, code):
    is_code = np.random.default_rng(1).random(len(frame)) < 0.005
    return frame.assign(pressure=frame["pressure"].mask(is_code, code))


@pytest.mark.parametrize("code", [-127, 85, np.inf])
@pytest.mark.parametrize("learn", [Detector.fit, Detector.partial_fit])
def test_an_error_code_that_keeps_coming_hides_no_fault_on_its_side(code, learn):
    frame = room(16)
    is_fault = during(frame, 15, 3, 3.25)
    frame.loc[is_fault, "pressure"] += np.sign(code)
    frame = with_codes(frame, code)
    detector = learn(Detector(window="auto", random_state=0), frame[: 14 * ROWS_A_DAY])
    raised = detector.watch(frame[14 * ROWS_A_DAY :]) > 0.5
    assert raised[is_fault[14 * ROWS_A_DAY :]].all()
    assert raised[:ROWS_A_DAY].sum() <= 3


def test_a_sensor_that_stays_at_its_error_code_alarms():
    frame = with_codes(room(15), 85)
    is_dead = during(frame, 14, 6, 8)
    frame.loc[is_dead, "pressure"] = 85
    assert alarms(frame, 14)[is_dead][1:].all()


def test_a_sensor_that_gives_its_error_code_every_other_row_alarms():
    frame = with_codes(room(15), 85)
    is_failing = during(frame, 14, 6, 10)
    frame.loc[is_failing & (np.arange(len(frame)) % 2 == 0), "pressure"] = 85
    assert alarms(frame, 14)[is_failing][12::2].all()


def test_two_error_codes_on_one_side_are_both_passed_over():
    frame = with_codes(room(24), -127)
    frame.loc[np.random.default_rng(2).random(len(frame)) < 0.005, "pressure"] = -20
    assert alarms(frame, 14)[-4 * ROWS_A_DAY :].sum() <= 6


def test_a_daily_pulse_to_one_value_is_no_error_code_and_alarms_at_another_hour():
    frame, wrong = room(15), 14 * ROWS_A_DAY + 100
    frame.iloc[[*range(40, len(frame), ROWS_A_DAY), wrong], 1] = 50
    assert alarms(frame, 14)[[14 * ROWS_A_DAY + 40, wrong]].tolist() == [False, True]


def test_a_column_of_denormal_numbers_blinds_no_other():
    frame = room(15).assign(register=lambda own: 1e-42 * np.random.default_rng(0).random(len(own)))
    is_fault = during(frame, 14, 6, 8)
    frame.loc[is_fault, "pressure"] += 1
    assert alarms(frame, 14)[is_fault].all()


@pytest.mark.parametrize("place", range(10, 64, 6))
@pytest.mark.parametrize("n_rows", [40, 64, 70])
def test_a_short_history_with_a_spike_can_be_fitted(n_rows, place):
    frame = room(1)
    frame.iloc[place, 1] = 1e6
    assert np.isfinite(fitted(frame[:n_rows]).anomaly_score(frame[n_rows:])).all()


def test_a_clean_history_has_nothing_left_out():
    assert fitted(room(14)).left_out_ == []


def test_a_burst_in_a_streams_history_is_left_out_until_it_is_accepted():
    frame = room(18)
    was_fault, is_fault = during(frame, 5, 2, 10), during(frame, 16, 2, 10)
    frame.loc[was_fault | is_fault, "pressure"] += 1
    assert_found(alarms(frame, 14), is_fault)

    detector = fitted(frame, 14)
    (burst,) = detector.left_out_
    assert (burst.start, burst.stop - 1) == pytest.approx(np.flatnonzero(was_fault)[[0, -1]], abs=3)
    scores = detector.accept(frame[burst]).watch(frame[14 * ROWS_A_DAY :])
    assert (scores > 0.5).sum() <= 3


def test_a_burst_in_a_timed_history_of_rows_is_left_out_until_it_is_accepted():
    rng, times = np.random.default_rng(0), pd.date_range("2026-03-02", periods=4000, freq="s")
    history = pd.DataFrame(rng.lognormal(5, 0.5, (4000, 4)), times)
    attacks = rng.lognormal([9, 9, 2, 5], 0.1, (400, 4))
    assert Detector(random_state=0).fit(history).left_out_ == []

    history[1500:1700] = attacks[:200]
    detector = Detector(random_state=0).fit(history)
    (burst,) = detector.left_out_
    assert (burst.start, burst.stop) == pytest.approx((1500, 1700), abs=32)
    assert (detector.predict(attacks[200:]) == -1).mean() > 0.95
    assert (detector.accept(history[burst]).predict(attacks[200:]) == -1).mean() < 0.05


def test_a_new_setpoint_hides_no_later_fault():
    frame = room(28)
    frame.loc[during(frame, 15, 12, 24 * 13), "temp"] += 6
    is_fault = during(frame, 25, 2, 6)
    frame.loc[is_fault, "temp"] += 5
    raised = alarms(frame, 14)
    assert raised[during(frame, 15, 12, 36)].mean() > 0.95
    assert_found(raised[21 * ROWS_A_DAY :], is_fault[21 * ROWS_A_DAY :])


@pytest.mark.parametrize("seed", range(3))
def test_a_young_device_catches_a_plain_fault_within_its_first_hours(seed):
    times = pd.date_range("2026-03-02", periods=240, freq="min")
    frame = pd.DataFrame(np.random.default_rng(seed).normal(20, 0.2, (240, 3)), times)
    frame.iloc[200:, 0] += 4
    raised = Detector(window="auto", random_state=0).watch(frame) > 0.5
    assert raised[200:].all() and raised[:200].mean() < 0.025
