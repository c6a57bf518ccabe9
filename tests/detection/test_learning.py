from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.exceptions import NotFittedError

from fedgrav import Detector
from fedgrav.features.encoding import Table, as_frame
from fedgrav.storage import codec

DAY = 86_400
RATE = 0.001
WINDOW = 16
both_kinds = pytest.mark.parametrize("window", [None, "auto"])


def noise(n_rows, channels=3, correlation=0.0, seed=0):
    white = np.random.default_rng(seed).normal(size=(n_rows + 500, channels))
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white, axis=0)[500:]


def fitted(history, window="auto"):
    return Detector(window=window, random_state=0).fit(history)


def alarms(detector, X):
    return detector.watch(X) > 0.5


def learnt_readings(detector):
    """The first column of all that the model, a refit or a summary can draw on."""
    learner = detector.online_
    return np.sinh(
        np.concatenate([learner.vectors(m)[:, 0] for m in [learner.reservoir, *learner.queue]])
    )


def sensor_that_jumps(shape, window):
    """It keeps to 30-80 for 5,000 rows, and then stays near 100.

    Independent rows have no envelope, and would lose so small a step in other columns' noise.
    """
    X = 50 + noise(25_000, 3 if window else 1)
    X[:, 0] += 50
    uniform = np.random.default_rng(1).uniform(30, 80, 5000)
    cycle = 55 + 22 * np.sin(np.arange(5000) / 100) + X[:5000, 0] - 100
    X[:5000, 0] = cycle if shape == "cycle" else uniform
    return X


@both_kinds
@pytest.mark.parametrize("shape", ["cycle", "uniform"])
def test_a_lasting_step_stays_an_alarm_and_is_not_learnt(window, shape):
    X = sensor_that_jumps(shape, window)
    detector = fitted(X[:3000], window)
    assert alarms(detector, X[3000:])[2000 + WINDOW :].mean() > 0.99
    assert learnt_readings(detector).max() < 85


@both_kinds
@pytest.mark.parametrize("shape", ["cycle", "uniform"])
def test_an_accepted_step_is_the_new_normal(window, shape):
    X = sensor_that_jumps(shape, window)
    detector = fitted(X[:3000], window).partial_fit(X[3000:5200]).accept(X[5000:5200])
    assert alarms(detector, X[5200:])[WINDOW:].mean() <= 3 * RATE
    assert learnt_readings(detector).max() > 95
    assert alarms(detector, X[-200:] * 4)[WINDOW:].all()


@pytest.mark.parametrize(("window", "correlation"), [(None, 0), (None, 0.8), ("auto", 0)])
def test_a_slow_ramp_alarms_well_before_its_end(window, correlation):
    X = 200 + noise(5000 + 100 * WINDOW, correlation=correlation)
    X[5000:, 0] += np.linspace(0, 10, 100 * WINDOW)
    detector = fitted(X[:5000], window)
    assert alarms(detector, X[5000:])[70 * WINDOW : 80 * WINDOW].mean() > 0.5
    assert alarms(detector, X[-50:]).all()


@pytest.mark.parametrize(
    ("amplitude", "correlation", "channels"),
    [(0, 0.99, 2), (2, 0.9, 1), (5, 0, 4), (20, 0.99, 4), (50, 0.9, 3)],
)
def test_a_daily_cycle_is_learnt_from_a_short_start(amplitude, correlation, channels):
    days = np.arange(4 * DAY)[:, None] / DAY + np.arange(channels) / 7
    X = 200 + noise(len(days), channels, correlation) + amplitude * np.sin(2 * np.pi * days)
    detector = fitted(X[:300])
    assert alarms(detector, X[300 : 2 * DAY]).mean() < 0.05
    assert alarms(detector, X[2 * DAY :]).mean() <= 1.5 * RATE
    assert alarms(detector, X[:500] + 2 * amplitude + 10)[WINDOW:].all()


def test_a_drift_stays_an_alarm_on_a_stream_that_is_well_known():
    X = 200 + noise(2 * DAY + 27_000)
    X[2 * DAY :, 0] += np.arange(27_000) * 0.003
    assert alarms(fitted(X[: 2 * DAY]), X[2 * DAY :])[2000:].all()


def test_independent_rows_follow_a_gentle_drift():
    X = 200 + noise(300_000)
    X[:, 0] += np.linspace(0, 12, len(X))
    assert alarms(fitted(X[:2000], None), X[2000:]).mean() < 5 * RATE


@both_kinds
@pytest.mark.parametrize("size", [10, 100])
def test_an_accepted_burst_stays_quiet_each_morning_and_a_larger_one_does_not(window, size):
    def day(seed, burst):
        X = 50 + noise(DAY // 2, correlation=0.5, seed=seed)
        X[1000 + seed : 1600 + seed, 0] += burst
        return X

    detector, first = fitted(day(0, 0), window), day(1, size)
    assert alarms(detector, first)[1001:1601].mean() > 0.95
    detector.accept(first[1001:1601])
    for seed in 2, 3, 4:
        assert alarms(detector, day(seed, size))[990:1650].sum() <= 3
    assert alarms(detector, day(5, 5 * size))[1005:1605].all()
    assert alarms(detector, np.add(day(7, 0)[:300], [0, 6, 0]))[WINDOW:].mean() > 0.5
    assert alarms(detector, day(6, -10))[1010:1606].mean() > 0.95


def test_one_accepted_row_excuses_its_like_and_no_more():
    rng = np.random.default_rng(0)
    detector = fitted(pd.DataFrame({"bytes": rng.lognormal(6, 0.3, 2000), "via": "tcp"}), None)
    odd = pd.DataFrame({"bytes": [9000, 9500, 9000, 9e6], "via": ["gre", "gre", "esp", "gre"]})
    assert detector.predict(odd).tolist() == [-1] * 4
    assert detector.accept(odd[:1]).predict(odd).tolist() == [1, 1, -1, -1]


def test_what_is_accepted_is_bounded_and_repeats_do_not_push_it_out():
    detector = fitted(50 + noise(2000)).accept(20 + noise(100))
    for seed in range(20):
        detector.accept(80 + noise(100, seed=seed))
    assert len(codec.encode(detector.online_)) < 600_000
    assert not alarms(detector, 20 + noise(200, seed=99))[2 * WINDOW :].any()


def test_nothing_is_accepted_while_warming_up():
    with pytest.raises(NotFittedError, match="warming up"):
        Detector().accept(noise(50))


@both_kinds
def test_rows_in_review_are_held_and_judged_again(window):
    detector, held = fitted(50 + noise(2000), window), []
    for rows in np.split(50 + 1.2 * noise(1500, seed=1), 15):  # a refit may empty the queue
        queue = detector.partial_fit(rows).online_.queue
        held += [arrival for part in queue for arrival in part.arrivals[~part.is_training]]
    memory = detector.partial_fit(50 + noise(5500, seed=2)).online_.reservoir
    assert memory.is_training[np.isin(memory.arrivals, held)].any()


@both_kinds
@pytest.mark.parametrize("flood", [(50, 1), (50, 0.3), (500, 1)], ids=["usual", "narrow", "odd"])
def test_a_flood_cannot_flush_the_past(window, flood):
    def two_modes(seed):
        return 50 + noise(4000, seed=seed) + 30 * (np.arange(4000)[:, None] // 250 % 2)

    level, spread = flood
    detector = fitted(two_modes(0), window).partial_fit(level + spread * noise(300_000, seed=1))
    is_settled = np.arange(4000) % 250 > 2 * WINDOW
    assert (detector.anomaly_score(two_modes(2))[is_settled] > 0.5).mean() < 0.02


@both_kinds
def test_a_million_clean_rows_keep_their_false_alarm_rate(window):
    X = 50 + noise(1_020_000, correlation=0.5 if window else 0)
    detector = fitted(X[:20_000], window)
    scores = detector.watch(X[20_000:]).reshape(4, -1)
    assert (scores > 0.5).mean(axis=1).max() < 1.5 * RATE
    # The tail is read at 1%, where it is counted and not estimated.
    first, *_, last = (scores > 0.4).mean(axis=1)
    assert 0.5 < last / first < 2
    assert len(codec.encode(detector.online_)) < (600_000 if window else 2_000_000)


@pytest.mark.parametrize("window", [None, "auto"])
def test_a_dead_sensor_cannot_flush_what_was_learnt(window):
    history = np.random.default_rng(0).normal(9, 1, (1000, 3))
    detector = Detector(window=window, random_state=0).fit(history)
    detector.partial_fit(np.full((20_000, 3), np.nan))
    assert np.isnan(detector.online_.reservoir.offsets).all(axis=1).sum() == 0


@both_kinds
@pytest.mark.parametrize("n_early", [0, 2])
def test_a_column_that_fills_late_is_learnt_and_then_watched(window, n_early):
    X = 20 + noise(20_000)
    X[n_early:1500, 1] = np.nan
    X[-50:, 1] += 12
    found = alarms(Detector(window=window, random_state=0), X)
    assert found[:-50].mean() < 5 * RATE
    assert found[-50:].all()


def test_the_first_dict_need_not_show_every_column():
    detector = Detector(random_state=0)
    detector.learn_one({"bytes": 1.0, "protocol": None})
    for size, seconds, _ in noise(500):
        detector.learn_one({"bytes": size, "protocol": "tcp", "seconds": seconds})
    usual = {"bytes": 0.0, "protocol": "tcp", "seconds": 0.0}
    assert detector.score_one(usual) < 0.5
    assert detector.score_one(usual | {"protocol": "gre"}) > 0.5
    assert detector.score_one(usual | {"seconds": 50.0}) > 0.5


@pytest.mark.parametrize("row", [{"typo": 1.0}, {"0": 10**400}])
def test_a_dict_that_cannot_be_a_reading_is_refused(row):
    with pytest.raises(ValueError, match=r"unknown: 'typo'|too large"):
        fitted(noise(100), None).score_one(row)


def test_infinity_can_be_accepted():
    detector, rows = fitted(50 + noise(2000), None), 50 + noise(200, seed=1)
    rows[:, 0] = np.inf
    assert (detector.predict(rows) == -1).all()
    assert (detector.accept(rows[:100]).predict(rows[100:]) == 1).mean() > 0.9
    assert (detector.predict(rows + np.array([0, 30, 0])) == -1).all()


def test_idle_levels_that_creep_are_followed():
    rng = np.random.default_rng(0)
    bursts = rng.exponential(1, (20_000, 12)) * (rng.random((20_000, 12)) < 0.1)
    X = bursts + np.linspace(0, 0.5, 20_000)[:, None] * rng.choice([-1, 1], 12)
    assert alarms(fitted(X[:1500], None), X[1500:]).mean() < 10 * RATE


@both_kinds
def test_excluded_rows_leave_no_trace_and_infinity_still_alarms(window):
    detector, X = fitted(50 + noise(2000), window), 50 + noise(20_000, seed=1)
    online = detector.online_
    for scored in online.watch(Table(as_frame(X), online.profile.columns), RATE):
        scored.exclude = np.ones(len(scored.vectors), bool)
    assert max(part.arrivals.max() for part in [online.reservoir, *online.queue]) <= 2000
    assert detector.anomaly_score(np.full((1, 3), np.inf))[0] > 0.5


@both_kinds
def test_threads_that_share_a_detector_lose_no_rows(window):
    detector, chunks = Detector(window=window, random_state=0), np.split(noise(8000), 400)
    with ThreadPoolExecutor(8) as pool:
        scores = np.concatenate(list(pool.map(detector.watch, chunks)))
    assert detector.online_.n_seen + detector.online_.block.n_rows == len(scores) == 8000
