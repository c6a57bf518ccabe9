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


def test_a_history_that_begins_on_a_saturday_learns_the_working_week():
    raised = alarms(office(23, start="2026-03-07"), 2)
    assert raised[9 * ROWS_A_DAY :].mean() < 0.01  # a row or two alarm where the fan switches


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
