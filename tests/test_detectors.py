"""What must hold for every detector."""

import pickle

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedgrav import Detector, GravityField, IncrementalDetector

KINDS = Detector, GravityField, IncrementalDetector
each_kind = pytest.mark.parametrize("kind", KINDS)
# A forest and a few centres see only what is far from the bulk, and their score is bounded.
each_field = pytest.mark.parametrize("kind", [Detector, GravityField])


def correlated(n_rows, width=6, seed=0):
    mixing = np.random.default_rng(99).normal(size=(width, width))
    return np.random.default_rng(seed).normal(size=(n_rows, width)) @ mixing / 10


@parametrize_with_checks([kind(false_alarm_rate=0.1) for kind in KINDS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_kind
def test_after_identical_rows_only_a_different_one_alarms(kind):
    detector = kind(random_state=0).fit(np.tile([20.5, 0, 1e6], (1000, 1)))
    assert detector.verdict([[20.5, 0, 1e6], [90, 0, 1e6]]).tolist() == ["normal", "anomaly"]


@each_field
def test_a_constant_column_that_moves_alarms(kind):
    rows = np.c_[correlated(1000), np.full(1000, 5.0)]
    probes = np.c_[np.zeros((2, 6)), [5, 50]]
    assert kind(random_state=0).fit(rows).verdict(probes).tolist() == ["normal", "anomaly"]


@each_kind
def test_gaps_and_infinities_get_finite_scores(kind):
    rng, rows = np.random.default_rng(0), correlated(3000)
    rows[rng.random(rows.shape) < 0.02] = np.nan
    rows[5], rows[::200, 0], rows[7, 1] = np.nan, np.inf, -np.inf
    scores = kind(random_state=0).fit(rows[:2000]).anomaly_score(rows)
    assert ((scores >= 0) & (scores < 1)).all()
    assert np.mean(scores > 0.5) < 0.01


@each_field
def test_a_column_that_goes_missing_raises_no_alarms(kind):
    rows = correlated(4000)
    rows[3000:, 2] = np.nan
    assert np.mean(kind(random_state=0).fit(rows[:3000]).predict(rows[3000:]) == -1) < 0.005


@each_kind
def test_a_row_scores_the_same_in_any_company(kind):
    detector, rows = kind(random_state=0).fit(correlated(1000)), correlated(1000, seed=1)
    alone = detector.anomaly_score(rows[501:502])[0]
    attacks = rows + 50
    attacks[501] = rows[501]
    assert detector.anomaly_score(rows)[501] == alone == detector.anomaly_score(attacks)[501]


@each_kind
def test_threads_change_no_score(kind):
    detector, rows = kind(random_state=0).fit(correlated(500)), correlated(20_000, seed=1)
    assert (detector.anomaly_score(rows)[-3000:] == detector.anomaly_score(rows[-3000:])).all()


@each_kind
def test_scoring_changes_neither_the_detector_nor_the_rows(kind):
    detector, rows = kind(random_state=0).fit(correlated(500)), correlated(500, seed=1) * 3
    rows[3, 3] = np.nan
    before = pickle.dumps((detector, rows))
    detector.anomaly_score(rows)
    assert pickle.dumps((detector, rows)) == before


@each_kind
def test_scores_keep_rising_with_distance(kind):
    probes = np.outer([10, 100, 1e3, 1e6], np.ones(6))
    scores = kind(random_state=0).fit(correlated(1000)).anomaly_score(probes)
    assert scores[0] > 0.5
    assert (np.diff([*scores, 1]) > 0).all()


@each_kind
def test_a_new_false_alarm_rate_needs_no_refit(kind):
    detector, rows = kind(random_state=0).fit(correlated(10_000)), correlated(50_000, seed=1)
    for rate in 0.001, 0.01, 0.1:
        share = np.mean(detector.set_params(false_alarm_rate=rate).predict(rows) == -1)
        assert rate / 3 < share < 3 * rate


@each_kind
def test_a_seed_repeats_a_fit(kind):
    rows = correlated(600)
    first, second = (kind(random_state=3).fit(rows).anomaly_score(rows) for _ in range(2))
    assert (first == second).all()


@each_kind
@pytest.mark.parametrize("rate", [0, 1, -0.1, "low", None, np.nan])
def test_an_impossible_false_alarm_rate_is_refused(kind, rate):
    with pytest.raises(ValueError, match="false_alarm_rate must lie in"):
        kind(false_alarm_rate=rate).fit(correlated(100))


@each_kind
def test_too_short_a_history_says_what_is_needed(kind):
    with pytest.raises(ValueError, match=r"warming up.* 20 more"):
        kind().fit(correlated(10))
