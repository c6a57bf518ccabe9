import numpy as np
import pandas as pd
import pytest

from fedgrav import Detector
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.pipeline.wording import describe
from tests.pipeline.plant import START, batch_of, healthy, incidents_in, opened


def test_a_healthy_device_stays_quiet_for_days():
    pipeline = Pipeline()
    scores, events = pipeline.feed(batch_of(healthy(3 * 86_400, cycle=1.5)))
    assert events == []
    assert (scores > 0.5).any()  # rows do alarm; they are just no incident


@pytest.mark.parametrize("period", [288, 1_440, 8_640])
def test_a_gentle_cycle_raises_nothing_however_often_it_is_sampled(period):
    readings = healthy(5 * period, cycle=1, period=period)
    assert incidents_in(batch_of(readings, np.arange(len(readings)) * 86_400 / period)) == []


def test_each_gross_spike_is_an_incident_from_its_own_row():
    readings = healthy(4_000)
    readings.loc[[2_000, 3_000], "bar"] = 62
    events = Pipeline().feed(batch_of(readings)).events
    assert [(change, one.id) for change, one in events] == [
        ("opened", 1), ("closed", 1), ("opened", 2), ("closed", 2),
    ]  # fmt: skip
    assert [one.last_line for change, one in events if change == "opened"] == [2_000, 3_000]
    reason = events[0].incident.reasons[0]
    assert (reason.column, reason.seen) == ("bar", 62)
    assert 45 < reason.low < reason.usual < reason.high < 55


def test_a_stuck_sensor_is_named_within_a_few_windows():
    readings = healthy(4_000)
    readings.loc[3_000:, "temp"] = 50.2
    [incident] = opened(Pipeline().feed(batch_of(readings)).events)
    assert 3_000 < incident.last_line < 3_100
    assert describe(incident)[0] == "temp is stuck"


def stepped(n_rows):
    """A level that keeps to 30-80 for 2,000 rows, and is then 100."""
    rng = np.random.default_rng(0)
    level = np.where(np.arange(n_rows) < 2_000, rng.uniform(30, 80, n_rows), 100)
    return batch_of(healthy(n_rows).assign(level=level))


def test_a_lasting_step_is_one_open_incident_and_is_never_learnt():
    pipeline = Pipeline()
    [incident] = opened(pipeline.feed(stepped(12_000)).events)
    assert abs(incident.start - START - 2_000) < 16
    assert incident.reasons[0].column == "level"
    assert pipeline.incidents()[0].is_open
    [learner] = pipeline.detectors()
    assert max(part.arrivals.max() for part in [learner.reservoir, *learner.queue]) <= 2_016


def test_an_accepted_step_is_the_new_normal():
    pipeline, rows = Pipeline(), stepped(9_000)
    pipeline.feed(rows.take(slice(2_400)))
    assert [(change, one.id) for change, one in pipeline.accept(1)] == [("closed", 1)]
    scores, events = pipeline.feed(rows.take(slice(2_400, None)))
    assert events == []
    assert np.mean(scores > 0.5) < 0.005


def test_an_accepted_burst_stays_quiet_and_a_larger_one_does_not():
    readings, morning = healthy(20_000), np.arange(600)
    for start, size in [(4_000, 10), (9_000, 10), (14_000, 10), (19_000, 50)]:
        readings.loc[start + morning, "flow"] += size
    pipeline, rows = Pipeline(), batch_of(readings)
    assert len(incidents_in(rows.take(slice(6_000)), pipeline)) == 1
    assert pipeline.accept(1) == []
    events = pipeline.feed(rows.take(slice(6_000, None))).events
    assert [one.first_line // 100 for change, one in events if change == "opened"] == [190]


def test_accepting_an_unknown_incident_is_refused():
    with pytest.raises(ValueError, match="no incident 7"):
        Pipeline().accept(7)


@pytest.mark.parametrize("history", [500, 5_000])
@pytest.mark.parametrize("rows_for_a_deviation", [160, 320])
def test_a_slow_ramp_is_told_well_before_its_end(history, rows_for_a_deviation):
    length = 10 * rows_for_a_deviation
    readings = healthy(history + length)
    readings.loc[history:, "temp"] += np.linspace(0, 10, length)
    first = Pipeline().feed(batch_of(readings)).events[0].incident
    assert history < first.last_line < history + 0.8 * length
    assert first.reasons[0].column == "temp"


def test_independent_rows_make_incidents_by_their_lines():
    readings = pd.DataFrame(np.random.default_rng(0).normal(size=(5_000, 4)), columns=list("abcd"))
    readings.loc[3_000:3_049, "c"] += 20
    readings.loc[4_000, "a"] = 1_000
    run, outlier = incidents_in(batch_of(readings, timed=False))
    assert (run.first_line, run.last_line, run.start) == (3_000, 3_049, None)
    assert (outlier.first_line, outlier.reasons[0].column) == (4_000, "a")


def test_a_run_of_rows_that_are_only_odd_is_an_incident_and_is_not_learnt():
    rng = np.random.default_rng(0)
    readings = pd.DataFrame(rng.normal(size=(9_000, 3)), columns=list("abc"))
    pipeline = Pipeline()
    pipeline.feed(batch_of(readings[:3_000], timed=False))
    detector = Detector.from_online(*pipeline.detectors(), tuple(readings))
    others = readings[3_000:]
    odd = others[detector.verdict(others) == "review"]
    middling = odd.iloc[[np.argsort(detector.anomaly_score(odd))[len(odd) * 3 // 4]] * 6_000]
    before = detector.anomaly_score(middling[:1])
    _, events = pipeline.feed(batch_of(middling, first=3_000, timed=False))
    assert detector.anomaly_score(middling[:1]) == before
    assert [one.last_line < 3_050 for one in opened(events)] == [True]
    assert pipeline.incidents()[0].is_open


def test_flows_share_one_detector_and_are_grouped_by_source():
    rng = np.random.default_rng(0)
    readings = pd.DataFrame({"bytes": rng.lognormal(6, 0.5, 6_000), "protocol": "tcp"})
    sources = np.array([f"10.0.0.{k}" for k in rng.integers(0, 200, 6_000)], object)
    for source, rows in [("a", np.arange(3_000, 4_000, 10)), ("b", np.arange(3_005, 4_000, 10))]:
        sources[rows], readings.loc[rows, "protocol"] = source, "gre"
    pipeline = Pipeline(Settings(flows=True))
    first, second = incidents_in(batch_of(readings, devices=sources), pipeline)
    assert len(list(pipeline.detectors())) == 1
    assert {first.device, second.device} == {"a", "b"}
    assert first.alarms >= 100
    assert describe(first)[0] == "protocol 'gre', usually 'tcp'"
    assert pipeline.tick(START + 6_000) == []
    assert [change for change, _ in pipeline.tick(START + 60_000)] == ["closed", "closed"]
