"""Totals, angles, states and coarse or frozen sensors, through `Detector`."""

import numpy as np
import pytest

from fedgrav import Detector
from fedgrav.streams.signals import parse_overrules
from tests.streams.plant import ROWS_A_DAY, alarms, assert_found, during, fitted, office, room


def usage(frame):
    """About 6 an hour."""
    return np.random.default_rng(1).normal(1, 0.05, len(frame))


def wind(frame):
    """From around north."""
    return np.random.default_rng(2).normal(0, 12, len(frame)) % 360


def every_kind(days):
    frame = office(days)
    running = (frame["fan_kw"] > 5).astype(int)
    return frame.assign(energy=9000 + usage(frame).cumsum(), wind_dir=wind(frame), running=running)


KINDS = dict.fromkeys(["temp", "pressure", "fan_kw"], "level") | {
    "energy": "total",
    "wind_dir": "angle",
    "running": "state",
}


def test_it_says_what_it_takes_each_column_for():
    assert fitted(every_kind(7)).kinds_ == KINDS
    assert Detector(window="auto").partial_fit(every_kind(7)).kinds_ == KINDS


def test_values_decide_a_kind_whatever_the_name():
    frame = every_kind(7).rename(columns={"energy": "a", "wind_dir": "b", "temp": "total_count"})
    kinds = fitted(frame).kinds_
    assert (kinds["a"], kinds["b"], kinds["total_count"]) == ("total", "angle", "level")


def test_the_first_pattern_to_match_overrules_the_values_and_is_saved(tmp_path):
    kinds, frame = {"wind_dir": "angle", "*n*": "level"}, every_kind(9)
    fitted(frame, 7, kinds=kinds).save(tmp_path / "model")
    loaded = Detector.load(tmp_path / "model").partial_fit(frame[7 * ROWS_A_DAY :])
    assert loaded.kinds == kinds
    assert loaded.kinds_ == KINDS | {"energy": "level", "running": "level"}


def test_an_unknown_kind_is_refused_with_those_that_there_are():
    with pytest.raises(ValueError, match="'counter': the kinds are level, total, angle, state"):
        fitted(room(2), kinds={"temp": "counter"})


def test_a_kind_is_written_as_a_pattern_and_its_kind():
    assert parse_overrules(["a=b_*=total"]) == (("a=b_*", "total"),)
    with pytest.raises(ValueError, match="COLUMN=KIND"):
        parse_overrules(["meter"])


@pytest.mark.parametrize("factor", [0, 3], ids=["stopped", "leaking"])
def test_a_total_is_judged_by_its_rate_also_after_a_reset(factor):
    frame = room(21)
    is_fault = during(frame, 18, 2, 6)
    total = 9000 + (usage(frame) * np.where(is_fault, factor, 1)).cumsum()
    for reset in 700, 2300:
        total[reset:] -= total[reset]
    assert_found(alarms(frame.assign(water=total), 14), is_fault)


@pytest.mark.parametrize("gap", ["no rows", "no values", "one zero"])
def test_a_gap_in_a_total_is_no_leap(gap):
    frame = room(21)[["pressure"]].assign(energy=9000 + usage(room(21)).cumsum())
    if gap == "no rows":
        frame = frame[~during(frame, 16, 3, 15)]
    elif gap == "no values":
        frame.loc[during(frame, 16, 3, 15), "energy"] = np.nan
    else:
        frame.loc[during(frame, 16, 3, 3.1), "energy"] = 0
    assert alarms(frame, 14).sum() <= 2


def test_an_angle_that_crosses_north_is_calm_and_one_that_turns_round_is_not():
    frame = room(18)
    is_fault = during(frame, 16, 2, 6)
    frame["wind_dir"] = (wind(frame) + 150 * is_fault) % 360
    assert_found(alarms(frame, 14), is_fault)


def test_a_switch_that_is_on_at_the_wrong_time_alarms():
    frame = every_kind(24)[["pressure", "running"]]
    is_fault = during(frame, 22, 0, 5)
    frame.loc[is_fault, "running"] = 1
    assert_found(alarms(frame, 21), is_fault, share=0.7, most_false=12)  # at its switching


def test_a_coarse_sensor_may_rest_on_its_next_step_and_hides_no_fault():
    frame = room(21).assign(level=100.0)
    frame.loc[during(frame, 15, 0, 24 * 6), "level"] = 99
    is_fault = during(frame, 18, 2, 6)
    frame.loc[is_fault, "pressure"] += 1
    assert_found(alarms(frame, 14), is_fault)


@pytest.mark.parametrize("step", [0.001, 0.1, 0.5])
def test_a_frozen_sensor_alarms_at_any_resolution(step):
    frame = room(19)
    frame["temp"] = (frame["temp"] / step).round() * step
    is_fault = during(frame, 16, 0, 24)
    raised = alarms(frame.assign(temp=frame["temp"].mask(is_fault).ffill()), 14)
    assert_found(raised, is_fault, share=0.5)


def test_coarse_sensors_that_freeze_together_alarm():
    rng, frame = np.random.default_rng(0), room(18)
    frame[:] = (20.3 + rng.normal(0, 0.3, frame.shape)).round()
    is_fault = during(frame, 16, 0, 24)
    frame[is_fault] = 20
    assert_found(alarms(frame, 14), is_fault, share=0.3)
