import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav import Detector
from fedgrav.detection.accepted import LATITUDE, AcceptedPatterns, departures
from fedgrav.features.profile import MAX_WIDTH, Columns, Profile
from fedgrav.features.scaling import Scaling
from fedgrav.storage import codec

WINDOW = 16


def readings(n_rows, channels=3, seed=0):
    return 50 + np.random.default_rng(seed).normal(size=(n_rows, channels))


def fitted(history):
    return Detector(window="auto", random_state=0).fit(history)


def eventful(n_rows):
    """Gaps, a text column and a fault."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(readings(n_rows, 2), columns=["flow", "heat"])
    frame = frame.mask(rng.random(frame.shape) < 0.02).assign(mode=rng.choice(["a", "b"], n_rows))
    frame.loc[700:800, "heat"] += 20
    return frame


@pytest.mark.parametrize("window", [None, "auto", 24])
def test_chunks_of_any_size_give_the_same_scores(window):
    frame = eventful(1100)

    def watched(size):
        detector = Detector(window=window, random_state=0)
        starts = range(0, len(frame), size)
        return np.concatenate([detector.watch(frame[start : start + size]) for start in starts])

    whole = watched(1000)
    np.testing.assert_array_equal(watched(7), whole)
    np.testing.assert_array_equal(watched(1), whole)


def test_dicts_one_at_a_time_score_as_a_batch_does():
    frame = eventful(1200)
    whole, single = fitted(frame[:400]).watch(frame[400:]), fitted(frame[:400])
    for row, expected in zip(frame[400:].to_dict("records"), whole, strict=True):
        assert single.score_one(row) == pytest.approx(expected)
        single.learn_one(row)


def test_scoring_continues_from_what_was_learnt_and_changes_nothing():
    X = readings(3000)
    detector = fitted(X[:1000])
    before = codec.encode(detector.online_)
    scores = detector.anomaly_score(X[1000:])
    assert codec.encode(detector.online_) == before
    np.testing.assert_array_equal(
        detector.partial_fit(X[1000:1005]).watch(X[1005:1050]), scores[5:50]
    )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 1499))
def test_no_score_depends_on_a_later_row(cut):
    X = readings(1800)
    detector, changed = fitted(X[:300]), X[300:].copy()
    changed[cut:] = 1e6
    scores = detector.anomaly_score(X[300:])
    np.testing.assert_array_equal(detector.anomaly_score(changed)[:cut], scores[:cut])


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + 4,
        lambda x: x * 0 + 50,
        lambda x: 50 + 5 * (x - 50),
        lambda x: x + 5 * np.sin(np.arange(len(x))),
    ],
    ids=["shifted", "stuck", "noisy", "oscillating"],
)
def test_a_fault_in_one_channel_alarms(fault):
    X = readings(3500)
    X[3000:, 1] = fault(X[3000:, 1])
    assert (fitted(X[:3000]).watch(X[3000:])[2 * WINDOW :] > 0.5).mean() > 0.95


@pytest.mark.parametrize("channels", [1, 8, 500])
def test_a_single_spike_alarms_at_once(channels):
    X = readings(1100, channels)
    X[1050, 0] += 12
    alarms = fitted(X[:1000]).anomaly_score(X[1000:]) > 0.5
    assert alarms[50] and not alarms[:50].any()


def test_gaps_raise_no_alarm_and_new_text_does():
    frame = eventful(3000)[900:]
    detector, later = fitted(frame[:1500]), frame[1500:].reset_index(drop=True)
    later.loc[100:300, "flow"] = np.nan
    later.loc[400, ["flow", "heat"]] = np.nan
    later.loc[500, "mode"] = "unheard of"
    scores = detector.watch(later)
    assert np.isfinite(scores).all()
    assert scores[500] > 0.5 and (scores > 0.5).sum() <= 3


def test_a_stream_of_text_alone_or_of_constants_works():
    assert fitted(pd.DataFrame({"s": ["on"] * 200})).predict(
        pd.DataFrame({"s": ["on", "x"]})
    ).tolist() == [1, -1]
    assert fitted(np.full((200, 2), 7.0)).predict([[7, 7], [7, 70]]).tolist() == [1, -1]


def test_like_devices_share_a_profile():
    histories = readings(100), readings(5000, seed=1), readings(900, seed=2).cumsum(axis=0)
    cold = Detector(window="auto").partial_fit(readings(5))
    assert {fitted(X).online_.profile for X in histories} == {cold.online_.profile}


def test_a_short_history_fits_or_says_what_it_needs():
    assert np.isfinite(fitted(readings(30)).anomaly_score(readings(5))).all()
    with pytest.raises(ValueError, match="28 more are needed"):
        Detector(window=64).fit(readings(100))
    detector = Detector(window="auto")
    needed = detector.rows_needed
    scores = detector.watch(readings(needed + 1))
    assert np.isnan(scores[:-1]).all() and np.isfinite(scores[-1])


@pytest.mark.parametrize("window", [0, 3, 5000, 16.0, "long", True])
def test_a_bad_window_is_refused(window):
    with pytest.raises(ValueError, match="a window must be"):
        Detector(window=window).fit(readings(100))


@given(st.integers(1, MAX_WIDTH - 64), st.integers(0, 2))
@settings(deadline=None, derandomize=True)
def test_every_item_of_a_vector_is_named_and_fits(n_numeric, n_text):
    profile = Profile(Columns.of(map(str, range(n_numeric)), "ab"[:n_text]), WINDOW)
    assert len(profile.items) == profile.width <= MAX_WIDTH
    assert profile.items[n_numeric - 1] == (str(n_numeric - 1), "reading")


def test_saved_mid_window_and_mid_fault_it_goes_on_in_a_new_process(tmp_path):
    X = readings(4000)
    X[1400:1700, 0] += 15
    detector = fitted(X[:500]).accept(readings(50) - 20)
    detector.watch(X[500:1503])
    detector.save(tmp_path / "model")
    np.save(tmp_path / "rest.npy", X[1503:])
    script = (
        "import numpy as np, fedgrav;"
        "np.save('scores.npy', fedgrav.Detector.load('model').watch(np.load('rest.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    # A kernel that was just compiled may round otherwise than one that is read from the cache.
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), detector.watch(X[1503:]), 1e-4)


def test_departures_match_their_plain_twin():
    rng = np.random.default_rng(0)
    vectors, centres, spreads = (
        rng.normal(size=(50, 6)),
        rng.normal(size=(9, 6)),
        rng.random((9, 6)),
    )
    vectors[::4, 2] = np.nan
    scaling = Scaling.of(np.zeros(6), rng.random(6) + 0.1, 6)
    gaps = (vectors[:, None] - centres) / np.sqrt(2 * scaling.scale**2 + (LATITUDE * spreads) ** 2)
    expected = gaps[np.arange(50), np.nansum(gaps**2, axis=2).argmin(axis=1)] * scaling.scale
    np.testing.assert_allclose(
        departures(vectors, AcceptedPatterns(centres, spreads, scaling.is_linear), scaling),
        expected,
    )


@pytest.mark.parametrize("unit", [0.1, 100, 10_000])
def test_a_spike_alarms_in_a_channel_that_swings_around_zero(unit):
    swinging = (readings(5000) - 50) * unit
    swinging[-1, 0] = 20 * unit
    detector = fitted(swinging[:3000])
    alarms = detector.verdict(swinging[3000:]) == "anomaly"
    assert alarms[-1]
    assert detector.explain(swinging[-1:])["column"][0] == "0"
    assert alarms.mean() < 0.01


def test_a_wide_stream_with_a_short_history_is_mostly_calm():
    X = readings(1600, channels=60)
    assert np.mean(fitted(X[:128]).predict(X[128:]) == -1) < 0.02
