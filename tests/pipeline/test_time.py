import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav.pipeline import Pipeline, Settings, drift
from fedgrav.pipeline.extremes import FEWEST_ROWS, MARGIN, Extremes
from fedgrav.pipeline.heartbeat import Heartbeat
from fedgrav.pipeline.rows import BatchView
from tests.pipeline.plant import START, batch_of, healthy, incidents_in

YEAR = 365 * 86_400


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
def test_a_device_with_irregular_gaps_is_never_silent(seed):
    seconds = np.random.default_rng(seed).lognormal(4, 2, 390).cumsum()
    pipeline = Pipeline()
    assert incidents_in(batch_of(healthy(390), seconds), pipeline) == []
    assert pipeline.tick(START + seconds[-1] + 1e6) == []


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
def test_cadence_finds_the_long_gaps_that_numpy_does(period, places):
    gaps = np.full(300, period)
    gaps[[10 * place for place in places]] = 50 * period + 30
    arrival = BatchView(batch_of(healthy(300), gaps.cumsum()), 0, None)
    times = arrival.times.copy()
    after = np.flatnonzero(np.diff(times) > 20 + 10 * period) + 1
    found = Heartbeat().follow(arrival, np.arange(300))
    assert [gap[1:3] for gap in found] == list(zip(times[after - 1], times[after], strict=True))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1_000))
def test_extremes_agree_with_plain_numpy(seed):
    rng = np.random.default_rng(seed)
    values, is_suspect = rng.standard_cauchy((300, 2)), rng.random(300) < 0.7
    values[rng.random(values.shape) < 0.05] = np.nan
    is_spike = np.zeros(300, bool)
    for row in range(FEWEST_ROWS, 300):
        past = values[:row][~is_spike[:row]]
        low, high = np.nanmin(past, axis=0), np.nanmax(past, axis=0)
        is_far = np.abs(values[row] - (low + high) / 2) > (0.5 + MARGIN) * (high - low)
        is_spike[row] = is_suspect[row] and is_far.any()
    assert np.array_equal(Extremes.empty(2).follow(np.arcsinh(values), is_suspect), is_spike)


def plain_distance(past, level):
    """Of one channel. `past` has a row for each stretch."""
    counts = np.isfinite(past).sum(axis=1)
    if counts.sum() < drift.FEWEST * drift.STRETCH / 2:
        return np.nan
    usual, variance = np.nanmean(past), np.nanvar(past)
    slow = np.average((np.nanmean(past, axis=1) - usual) ** 2, weights=counts)
    doubt = 1 + (slow / variance) ** 2 * drift.FEWEST * drift.STRETCH / counts.sum()
    return abs(level - usual) / (np.sqrt(variance) * doubt)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1_000), st.integers(1, 500))
def test_drift_agrees_with_plain_numpy(seed, size):
    rng, n_rows = np.random.default_rng(seed), 200 * drift.STRETCH
    values = rng.normal(size=(n_rows, 1)) + 0.05 * rng.normal(size=(n_rows, 1)).cumsum(axis=0)
    is_faulty = rng.random(n_rows) < 0.1
    stretches = np.where(is_faulty, np.nan, values[:, 0]).reshape(-1, drift.STRETCH)
    expected = []
    for number, level in enumerate(np.nanmean(stretches, axis=1), 1):
        near = plain_distance(stretches[: number - min(number // 2, drift.LAG)], level)
        far = plain_distance(stretches[: 2 ** number.bit_length() // 4], level)
        expected.append(np.fmax(near, drift.REMOTE_WEIGHT * far))
    watcher, cuts = drift.Drift.around(values[0]), range(size, n_rows, size)
    found = map(watcher.compare, np.split(values, cuts), np.split(is_faulty, cuts))
    np.testing.assert_allclose(np.concatenate([part[:, 0, 0] for part, _ in found]), expected)
