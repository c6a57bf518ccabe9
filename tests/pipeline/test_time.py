import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav.pipeline import Pipeline, Settings
from fedgrav.pipeline.heartbeat import Heartbeat
from fedgrav.pipeline.rows import BatchView
from tests.pipeline.plant import (
    DAY,
    HOUR,
    MONDAY,
    START,
    batch_of,
    healthy,
    incidents_in,
    is_working,
)

YEAR = 365 * DAY


def test_silence_opens_during_the_gap_and_closes_on_the_return():
    pipeline, rows = Pipeline(), batch_of(healthy(600), np.r_[0:500, 900:1_000])
    pipeline.feed(rows.take(slice(500)))
    assert pipeline.tick(START + 505) == []
    [(change, silence)] = pipeline.tick(START + 560)
    assert (change, silence.kind, silence.start) == ("opened", "silence", START + 499)
    assert pipeline.tick(START + 800) == []
    [(change, silence)] = pipeline.feed(rows.take(slice(500, None))).events
    assert (change, silence.id, silence.end) == ("closed", 1, START + 900)


def test_a_gap_in_a_file_is_a_silence_until_it_is_accepted():
    pipeline, rows = Pipeline(), batch_of(healthy(300), np.r_[0:100, 700:800, 1_400:1_500])
    [silence] = incidents_in(rows.take(slice(200)), pipeline)
    assert (silence.start - START, silence.end - START, silence.is_open) == (99, 700, False)
    pipeline.accept(silence.id)
    assert pipeline.feed(rows.take(slice(200, None))).events == []


@pytest.mark.parametrize("seed", range(3))
def test_a_device_with_irregular_gaps_is_silent_only_far_beyond_them(seed):
    gaps, pipeline = np.random.default_rng(seed).lognormal(5, 2, 390), Pipeline()
    assert incidents_in(batch_of(healthy(390), gaps.cumsum()), pipeline) == []
    assert pipeline.tick(START + gaps.sum() + 3 * gaps.max()) == []
    [(_, silence)] = pipeline.tick(START + gaps.sum() + 30 * gaps.max())
    assert silence.kind == "silence"


def test_a_door_that_rests_at_night_and_at_weekends_is_silent_only_after_far_longer():
    seconds = np.random.default_rng(0).exponential(900, 2_300).cumsum()
    seconds = seconds[is_working(MONDAY + seconds)]
    door, pipeline = pd.DataFrame({"open": np.arange(len(seconds)) % 2.0}), Pipeline()
    assert incidents_in(batch_of(door, MONDAY - START + seconds), pipeline) == []
    assert pipeline.tick(MONDAY + seconds[-1] + 3 * DAY) == []
    assert len(pipeline.tick(MONDAY + seconds[-1] + 60 * DAY)) == 1


@pytest.mark.parametrize("is_live", [False, True])
def test_a_device_that_sleeps_is_silent_only_when_it_should_be_awake(is_live):
    times = MONDAY + np.arange(0, 25 * DAY, 600)
    is_out = (times > MONDAY + 23 * DAY + 10 * HOUR) & (times < MONDAY + 23 * DAY + 15 * HOUR)
    is_sent, pipeline = is_working(times) & ~is_out, Pipeline()
    rows = batch_of(pd.DataFrame({"on": np.ones(is_sent.sum())}), times[is_sent] - START)
    for hour in times[::6] if is_live else ():
        pipeline.tick(hour)
        pipeline.feed(rows.take(np.flatnonzero(rows.times // HOUR == hour // HOUR)))
    found = pipeline.incidents() if is_live else incidents_in(rows, pipeline)
    [silence] = [one for one in found if one.start > MONDAY + 15 * DAY]
    assert (silence.start, silence.end) == (times[is_out][0] - 600, times[is_out][-1] + 600)
    assert len(found) <= 6  # its first nights and weekends


def test_a_flow_log_is_never_silent():
    pipeline = Pipeline(Settings(flows=True))
    assert incidents_in(batch_of(healthy(200), np.r_[0:100, 900:1_000], "a"), pipeline) == []
    assert pipeline.tick(START + 1e5) == []


def test_silence_goes_by_the_callers_clock_when_the_devices_is_wrong():
    pipeline = Pipeline()
    pipeline.feed(batch_of(healthy(100)), now=START + YEAR)
    assert pipeline.tick(START + YEAR + 5) == []
    assert len(pipeline.tick(START + YEAR + 60)) == 1


def test_a_device_that_sends_in_bulk_is_taken_for_silent_once():
    pipeline, opened = Pipeline(), 0
    for first in range(0, 360, 60):
        opened += len(pipeline.tick(START + first + 59))
        pipeline.feed(batch_of(healthy(60), first=first), now=START + first + 60)
    assert opened == 1


def test_the_callers_own_downtime_is_no_silence():
    pipeline = Pipeline()
    pipeline.feed(batch_of(healthy(100)))
    pipeline.resume()
    assert pipeline.tick(START + 5_000) == []
    assert pipeline.feed(batch_of(healthy(100), first=5_000)).events == []


def test_late_repeated_and_misdated_rows_are_counted_and_scored():
    seconds = np.arange(1_500.0)
    seconds[500:510] -= 300
    seconds[600] = seconds[599]
    seconds[[700, 750]] += YEAR, 3_600
    seconds[800] = np.nan
    readings = healthy(1_500)
    readings.loc[1_200, "bar"] = 80
    pipeline = Pipeline()
    scores, _ = pipeline.feed(batch_of(readings, seconds))
    assert pipeline.disorder() == {"late": 10, "repeated": 1, "misdated": 2}
    assert np.isfinite(scores[400:]).all()
    assert [(one.kind, one.start - START) for one in pipeline.incidents()] == [("anomaly", 1_200)]


def test_a_clock_that_runs_a_year_ahead_for_a_while_is_no_silence():
    seconds = np.arange(300.0)
    seconds[100:200] += YEAR
    pipeline = Pipeline()
    assert incidents_in(batch_of(healthy(300), seconds), pipeline) == []
    assert pipeline.latest_time() == START + 299


def test_a_window_may_be_a_duration():
    pipeline = Pipeline(Settings(window="5min"))
    pipeline.feed(batch_of(healthy(500), 10 * np.arange(500)))
    assert [learner.profile.window for learner in pipeline.detectors()] == [30]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.01, 600), st.sets(st.integers(3, 29), max_size=5))
def test_a_heartbeat_finds_the_long_gaps_that_numpy_does(period, places):
    gaps = np.full(300, period)
    gaps[[10 * place for place in places]] = 50 * period + 30
    arrival = BatchView(batch_of(healthy(300), gaps.cumsum()), 0, None)
    times = arrival.times.copy()
    after = np.flatnonzero(np.diff(times) > 20 + 10 * period) + 1
    found = Heartbeat().follow(arrival, np.arange(300))
    assert [gap[1:3] for gap in found] == list(zip(times[after - 1], times[after], strict=True))
