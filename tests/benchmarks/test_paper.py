import numpy as np
import pandas as pd
import pytest

from benchmarks.datasets import Labelled, Split
from benchmarks.paper import contenders, metrics, patent, preprocessing, ranks, synthetic
from benchmarks.paper.patches import ABLATIONS
from benchmarks.patching import patched
from fedgrav import Detector
from fedgrav.simulation.synthetic import FAULTS

ROWS = np.random.default_rng(0).normal(size=(1200, 6))


@pytest.mark.parametrize("name", ABLATIONS)
def test_an_ablation_changes_the_scores_and_is_undone(name):
    def scores():
        return Detector(random_state=0).fit(ROWS[:600]).anomaly_score(2 * ROWS[600:])

    before = scores()
    with patched(ABLATIONS[name]):
        assert not np.allclose(scores(), before)
    np.testing.assert_array_equal(scores(), before)


def test_a_patch_whose_target_is_gone_fails():
    with pytest.raises(AttributeError), patched({"gravity.feedback.GONE": lambda _: 0}):
        pass


def test_each_contender_alarms_on_remote_rows_and_few_others():
    frame = pd.DataFrame(ROWS).add_prefix("c")
    test = pd.concat([frame[1000:], frame[:10] + 30])
    split = Split(frame[:1000], test, np.arange(len(test)) >= 200, frame[:0])
    outcomes = [*contenders.in_a_fleet(split, 0), *contenders.central(split, 0)]
    assert len({one.detector for one in outcomes}) == 8
    for detector, scores, threshold in outcomes:
        assert (scores[-10:] > threshold).all()
        assert (scores[:-10] > threshold).mean() < 0.05 or "alone" in detector  # on a skewed part
    assert all(np.isfinite(job()()) for job in contenders.jobs(split).values())


def test_f1_at_the_threshold_and_at_the_best_one():
    found = metrics.quality(np.array([0.1, 0.2, 0.3, 0.9]), np.array([False, False, True, True]))
    assert (found["F1"], found["best F1"]) == pytest.approx((2 / 3, 1))


@pytest.mark.parametrize(("is_ordered", "expected"), [(True, (1 + 3) / 2), (False, 1)])
def test_a_missed_attack_delays_by_its_length(is_ordered, expected):
    classes = np.array(["scan", "scan", "normal", "scan", "scan", "scan"])
    alarms = np.array([False, True, True, False, False, False])
    assert metrics.delay(alarms, metrics.bursts(classes, is_ordered)) == expected


def test_ranks_and_tests_agree_with_the_formulas():
    table = ranks.ranked(pd.DataFrame([[0.9, 0.8, 0.7]] * 10))
    assert table["mean rank"].tolist() == [1, 2, 3]
    assert table["Friedman's p"][0] == pytest.approx(np.exp(-10))  # chi-squared is 20
    assert table["critical difference"][0] == pytest.approx(2.343 * np.sqrt(0.2), abs=1e-3)


def test_preprocessing_drops_copies_and_constants():
    rows = np.column_stack([ROWS[:, 0], np.ones(len(ROWS)), -2 * ROWS[:, 0], ROWS[:, 1]])
    assert preprocessing.distinct_columns(rows) == [0, 3]
    history, test = preprocessing.components(pd.DataFrame(rows), pd.DataFrame(rows[:5]))
    np.testing.assert_allclose(test, history.iloc[:5, :2])


def test_faults_are_planted_where_they_are_labelled_and_nowhere_else():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(len(FAULTS) * synthetic.SLOT_ROWS, 8))
    planted = synthetic.with_faults(rows, rng)
    changed = pd.Series(~np.isclose(planted.readings, rows).all(axis=1)).groupby(planted.classes)
    lengths = {inject.__name__: length for inject, length in FAULTS.items()}
    assert changed.sum().to_dict() == pytest.approx(lengths | {"normal": 0}, rel=0.02)


def test_a_shifting_stream_moves_from_mode_to_mode():
    rng = np.random.default_rng(0)
    modes = rng.integers(patent.MODES, size=14_000)
    classes = np.where(np.arange(len(modes)) < 1000, "attack", "normal")
    stream = patent.shifting(Labelled(pd.DataFrame(np.eye(patent.MODES)[modes]), classes), 0)
    first, last = stream.readings[:1000].mean(), stream.readings[-1000:].mean()
    assert first @ last < 0.01
    assert np.mean(stream.classes == "attack") == pytest.approx(patent.ATTACK_SHARE, rel=0.3)
