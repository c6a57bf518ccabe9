"""Days and weeks of a site: what each incident covers, and what is learnt by recurrence."""

from functools import cache

import numpy as np
import pytest

from fedgrav.pipeline import Pipeline, Settings
from fedgrav.pipeline.assumptions import assumptions
from fedgrav.pipeline.incident_json import as_record
from fedgrav.pipeline.wording import describe
from fedgrav.storage import codec
from tests.pipeline.plant import (
    DAY,
    MONDAY,
    dated,
    days_of,
    in_chunks,
    incidents_in,
    is_working,
    opened,
    outline,
    site,
)

ROW = 300 / DAY


def about(*days):
    return pytest.approx(days, abs=1.5 * ROW)


def blamed(incidents):
    return [[reason.column for reason in one.reasons] for one in incidents]


def until(readings, day):
    """The rows up to this day, and the rest."""
    rows, cut = dated(readings), np.searchsorted(readings.index, day)
    return rows.take(slice(cut)), rows.take(slice(cut, None))


def test_a_stuck_sensor_is_dated_from_when_it_stuck_until_it_moved():
    readings = site(7)
    readings.loc[5.125:5.625, "bar"] = 4.02
    [incident] = incidents_in(dated(readings))
    assert describe(incident) == ["bar is stuck"]
    assert incident.reasons[0].seen == pytest.approx(4.02)
    assert days_of(incident) == about(5.125, 5.625)


def test_a_device_that_freezes_whole_is_one_incident():
    readings = site(7)
    readings.loc[5.125:5.625] = readings.loc[5.125].to_numpy()
    [incident] = incidents_in(dated(readings))
    assert {reason.aspect for reason in incident.reasons} == {"stuck"}
    assert days_of(incident) == about(5.125, 5.625)


def test_one_spike_has_no_length():
    readings = site(7)
    readings.loc[5.5, "flow"] = 60
    [incident] = incidents_in(dated(readings))
    assert (days_of(incident), blamed([incident])) == ((5.5, 5.5), [["flow"]])


@pytest.mark.parametrize("period", [60, 600])
def test_a_fault_is_one_incident_that_ends_when_it_does(period):
    readings = site(7, period)
    readings.loc[5.5:5.625, "flow"] -= 15
    assert [days_of(one) for one in incidents_in(dated(readings))] == [(5.5, 5.625)]


def test_a_missing_column_is_dated_from_its_first_gap_until_it_is_back():
    readings = site(7)
    readings.loc[4.125:5.25, "bar"] = np.nan
    [incident] = incidents_in(dated(readings))
    assert describe(incident) == ["no longer reports bar"]
    assert days_of(incident) == about(4.125, 5.25)


@pytest.mark.parametrize("day", [5.5, 7.5])  # while the first is new, and once it has settled
def test_a_second_fault_opens_its_own_incident(day):
    readings = site(8)
    readings.loc[5.25:, "bar"] += 2
    readings.loc[day : day + 0.125, "flow"] -= 15
    first, second = incidents_in(dated(readings))
    assert blamed([first, second]) == [["bar"], ["flow"]]
    assert first.is_open
    assert days_of(second) == about(day, day + 0.125)


def test_a_fault_on_top_of_a_new_setpoint_is_told():
    readings = site(8)
    readings.loc[5.25:, "bar"] += 2
    readings.loc[7.5:7.625, "bar"] += 3
    assert [days_of(one)[0] for one in incidents_in(dated(readings))] == about(5.25, 7.5)


def test_an_incident_is_told_again_when_it_gains_a_reading_and_when_it_gets_worse():
    readings = site(6)
    readings.loc[5.25:, "bar"] += 1
    readings.loc[5.25 + 2 * ROW :, "flow"] -= 15
    readings.loc[5.75:, "bar"] += 20
    events = Pipeline().feed(dated(readings)).events
    assert [(change, one.id) for change, one in events[:2]] == [("opened", 1), ("updated", 1)]
    assert [len(one.reasons) for _, one in events[:2]] == [1, 2]
    assert (events[-1].change, events[-1].incident.reasons[0].seen > 20) == ("updated", True)
    assert (ranks := [one.rank for _, one in events]) == sorted(ranks)
    assert len(events) <= 5


def metered(n_days):
    readings = site(n_days)
    return readings.assign(litres=5_000 + readings.pop("flow").cumsum() / 12)


def test_a_total_is_judged_by_its_rate_and_its_restart_is_no_event():
    readings, pipeline = metered(7), Pipeline()
    readings.loc[3.5:, "litres"] -= readings.loc[3.5, "litres"]
    readings["litres"] += np.clip(readings.index - 5.5, 0, 0.25) * 24 * 60
    [leak] = incidents_in(dated(readings), pipeline)
    assert days_of(leak) == about(5.5, 5.75)
    reason = leak.reasons[0]
    assert (reason.seen, reason.usual) == pytest.approx((90, 30), abs=4)
    assert " an hour, usually " in describe(leak)[0]
    assert assumptions(pipeline.detectors())[0].endswith("judged by their rate: litres")


def test_a_wind_that_veers_through_north_is_no_event():
    readings, pipeline = site(7), Pipeline()
    readings["wind_dir"] = (readings.pop("flow") * 8 + 100) % 360
    readings.loc[5.5:5.75, "wind_dir"] -= 180
    readings["wind_dir"] %= 360
    [incident] = incidents_in(dated(readings), pipeline)
    assert days_of(incident) == about(5.5, 5.75)
    assert all(0 <= value <= 360 for value in incident.reasons[0][2:6])
    assert assumptions(pipeline.detectors()) == ["taken for angles: wind_dir"]


def test_a_kind_that_is_overruled_later_is_learnt_afresh_and_quietly():
    readings = site(12)
    readings["heat"] = readings.pop("temp").cumsum()
    pipeline, (first, rest) = Pipeline(), until(readings, 7)
    pipeline.feed(first)
    for kind in "level", "total":
        pipeline.configure(Settings(kinds=(("he*", kind),)))
        assert next(pipeline.detectors()).stream.kinds["heat"] == kind
    assert pipeline.feed(rest).events == []


@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_burst_in_the_history_is_left_out_until_it_is_accepted(is_accepted):
    readings, pipeline = site(4), Pipeline()
    for day in 0.5, 3.5:
        readings.loc[day : day + 0.0625, "flow"] += 30
    first, rest = until(readings, 2)
    [burst] = incidents_in(first, pipeline)
    assert (burst.kind, days_of(burst), blamed([burst])) == ("burst", (0.5, 0.5625), [["flow"]])
    if is_accepted:
        pipeline.accept(burst.id)
    assert len(opened(pipeline.feed(rest).events)) == (not is_accepted)


def defrosting(n_days):
    """From the sixth day on, `flow` is high for half an hour each morning."""
    readings = site(n_days)
    readings.loc[(readings.index >= 5) & (readings.index * 48 // 1 % 48 == 12), "flow"] += 15
    return readings


def test_a_small_fault_is_no_routine_for_two_large_ones_before_it():
    readings = site(16)
    for day, size in (8.25, 100), (10.25, 100), (14.25, 15):
        readings.loc[day : day + 0.03, "flow"] += size
    assert [one.kind for one in incidents_in(dated(readings), Pipeline())] == ["anomaly"] * 3


def test_an_error_code_that_has_recurred_is_named_and_opens_no_more_incidents():
    readings, pipeline = site(16), Pipeline()
    rows = 500 + np.cumsum([0, 210, 390, 160, 520, 330, 240, 610, 180, 450, 290, 540])
    readings.iloc[rows, readings.columns.get_loc("temp")] = 85
    assert all(days_of(one)[0] < 6 for one in incidents_in(dated(readings), pipeline))
    assert assumptions(pipeline.detectors())[0].endswith("temp = 85")


def test_a_failure_while_rows_are_scored_costs_no_later_row(monkeypatch):
    pipeline, (first, rest) = Pipeline(), until(site(6), 4)
    pipeline.feed(first)
    with monkeypatch.context() as patch:
        patch.setattr(next(pipeline.detectors()), "surprise", lambda _: 1 / 0)
        assert np.isnan(pipeline.feed(rest.take(slice(5))).scores).all()
    assert np.isfinite(pipeline.feed(rest.take(slice(5, None))).scores).all()


@pytest.mark.parametrize("kind", ["anomaly", "routine"])
def test_a_routine_that_is_labelled_an_attack_is_undone_and_never_comes_back(kind):
    pipeline, (first, rest) = Pipeline(), until(defrosting(15), 9)
    last = [one for one in incidents_in(first, pipeline) if one.kind == kind][-1]
    pipeline.label(last.id, "theft")
    found = opened(pipeline.feed(rest).events)
    assert [(one.kind, int(days_of(one)[0])) for one in found] == [
        ("anomaly", day) for day in range(9, 15)
    ]


def test_a_local_schedule_survives_the_change_of_the_clocks():
    readings, zone = site(20).drop(columns="temp"), "Europe/Berlin"
    is_on = is_working(MONDAY + np.round(readings.index * DAY), zone)
    is_on[(readings.index > 19.375) & (readings.index <= 19.625)] = True  # a Saturday
    readings["flow"] += 40 * is_on
    found = incidents_in(dated(readings), Pipeline(Settings(timezone=zone)))
    [incident] = [one for one in found if days_of(one)[0] > 12]
    assert as_record(incident)["start"] == "2027-04-03T11:05:00+02:00"
    assert describe(incident)[0].endswith("Saturday")


def test_a_new_window_takes_over_without_a_gap_or_a_false_incident():
    readings, pipeline = site(8), Pipeline()
    readings.loc[[4.5, 7.5], "flow"] = 60, 0
    first, rest = until(readings, 4)
    pipeline.feed(first)
    pipeline.configure(Settings(window="32"))
    scores, events = pipeline.feed(rest)
    assert np.isfinite(scores).all()
    assert [days_of(one)[0] for one in opened(events)] == [4.5, 7.5]
    assert next(pipeline.detectors()).profile.window == 32


@cache
def a_bad_fortnight():
    """With a burst, a routine, a total, a new setpoint, a stuck sensor, a gap and a lost column."""
    readings = defrosting(12)
    readings["litres"] = readings["flow"].sample(frac=1, random_state=0).to_numpy().cumsum()
    readings.loc[0.5:0.5625, "flow"] += 30
    readings.loc[6.5:, "bar"] += 2
    readings.loc[8.125:8.5, "temp"] = 21
    readings.loc[10:11, "flow"] = np.nan
    rows = dated(readings.drop(readings.loc[9.5:9.75].index))
    return rows, Pipeline().feed(rows)


@pytest.mark.parametrize("sizes", [[1, 7, 211], [97, 2, 399, 31]])
def test_batches_and_restarts_at_any_row_change_nothing(sizes):
    class Restarting:
        state = codec.encode(Pipeline())

        def feed(self, batch):
            outcome = (pipeline := codec.decode(self.state, Pipeline)).feed(batch)
            self.state = codec.encode(pipeline)
            return outcome

    rows, unbroken = a_bad_fortnight()
    scores, events = in_chunks(Restarting(), rows, sizes)
    assert {one.kind for _, one in events} == {"burst", "anomaly", "routine", "silence", "columns"}
    np.testing.assert_allclose(scores, unbroken.scores, atol=1e-4)
    assert outline(events) == outline(unbroken.events)
