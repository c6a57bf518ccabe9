"""What is expected by the time of day and the kind of day, through `Detector`."""

import numpy as np
import pytest

from tests.streams.plant import ROWS_A_DAY, alarms, assert_found, during, fitted, office, room


def watched(frame):
    return fitted(frame, 14).watch(frame[14 * ROWS_A_DAY :])


@pytest.mark.parametrize(
    "dated",
    [
        lambda frame: frame.reset_index(names="time"),
        lambda frame: frame.reset_index(names="time").iloc[:, ::-1],
        lambda frame: frame.reset_index(names="time").to_dict("records"),
        lambda frame: frame.set_axis(frame.index.as_unit("s")),
        lambda frame: frame.tz_localize("UTC"),
        lambda frame: frame.tz_localize("Asia/Kolkata"),
    ],
    ids=["first column", "last column", "dicts", "seconds", "UTC", "zoned"],
)
def test_the_same_local_times_in_any_form_give_the_same_scores(dated):
    frame = office(17)
    frame.loc[during(frame, 15, 1, 4), "fan_kw"] += 11.5
    np.testing.assert_allclose(watched(dated(frame)), watched(frame), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_working_week_is_calm(seed):
    assert alarms(office(35, seed), 21).sum() <= 6


@pytest.mark.parametrize(
    ("day", "first_hour", "last_hour", "change"),
    [(22, 1, 5, 11.5), (26, 9, 17, 11.5), (23, 9, 17, -11.5)],
    ids=["on at night", "on on a Saturday", "fails to start"],
)
def test_a_usual_value_at_an_unusual_time_alarms(day, first_hour, last_hour, change):
    frame = office(29)
    is_fault = during(frame, day, first_hour, last_hour)
    usual = frame["fan_kw"][frame["fan_kw"].gt(5) == (change > 0)]
    frame.loc[is_fault, "fan_kw"] = usual[: is_fault.sum()].to_numpy()
    assert_found(alarms(frame, 21), is_fault)


@pytest.mark.parametrize("start", ["2026-03-02", "2026-09-28"], ids=["spring", "autumn"])
def test_a_local_schedule_survives_a_change_of_the_clocks(start):
    frame = office(33, start=start, tz="Europe/Berlin")
    is_fault = during(frame, 31, 1, 4)
    frame.loc[is_fault, "fan_kw"] += 11.5
    assert_found(alarms(frame, 21), is_fault)


def test_a_history_that_begins_on_a_saturday_learns_the_working_week():
    raised = alarms(office(23, start="2026-03-07"), 2)
    assert raised[9 * ROWS_A_DAY :].mean() < 0.005


@pytest.mark.parametrize(
    "undated",
    [lambda frame: frame.reset_index(drop=True), lambda frame: frame.to_numpy()],
    ids=["frame", "array"],
)
def test_with_no_clock_a_cycle_is_calm_and_a_plain_fault_alarms(undated):
    frame = room(21)
    is_fault = during(frame, 18, 2, 6)
    frame.loc[is_fault, "temp"] += 10
    assert_found(alarms(undated(frame), 14), is_fault)


def test_rows_with_no_time_follow_on_from_the_last():
    frame = office(16)
    detector, later = fitted(frame, 14), frame[14 * ROWS_A_DAY :]
    expected = detector.anomaly_score(later)
    np.testing.assert_allclose(detector.anomaly_score(later.reset_index(drop=True)), expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_load_that_grows_with_the_season_is_followed_and_a_drop_still_alarms(seed):
    frame = room(43, seed)[["pressure"]]
    frame["pressure"] += np.arange(len(frame)) / ROWS_A_DAY * 0.03
    is_fault = during(frame, 42, 6, 18)
    frame.loc[is_fault, "pressure"] -= 1.0  # to where it was five weeks before
    assert_found(alarms(frame, 21), is_fault, share=0.8, most_false=15)
