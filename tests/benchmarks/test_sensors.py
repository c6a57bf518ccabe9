import numpy as np
import pytest

from benchmarks import planted
from benchmarks.mechanisms import ABLATIONS
from benchmarks.patching import patched
from benchmarks.sensors import batadal_score
from fedgrav import Detector


def test_batadal_score_weighs_delay_and_balanced_accuracy_alike():
    is_attack = np.array([0, 1, 1, 1, 1, 0, 1, 1, 0, 0], bool)
    alarms = np.array([1, 0, 1, 1, 1, 0, 0, 0, 0, 0], bool)
    assert batadal_score(is_attack, is_attack) == 1
    assert batadal_score(alarms, is_attack) == pytest.approx((3 / 8 + (3 / 6 + 3 / 4) / 2) / 2)


@pytest.mark.parametrize("site", planted.SITES)
def test_planted_faults_lie_where_they_are_said_to(site):
    frame, faults = planted.with_faults(site, 0)
    is_changed = frame != site(np.random.default_rng(0)).round(3)
    for fault in faults:
        cells = slice(fault.first, fault.last + 1), frame.columns == (fault.column or frame.columns)
        assert is_changed.iloc[cells].any(axis=None)
        is_changed.iloc[cells] = False
    assert not is_changed.any(axis=None)


def test_each_ablation_changes_some_score():
    sites = [planted.with_faults(site, 0)[0] for site in planted.SITES]

    def scores(frame):
        history, later = frame[: planted.FIRST_FAULT], frame[planted.FIRST_FAULT :]
        return Detector(window="auto", random_state=0).fit(history).watch(later)

    wholes = [(frame, scores(frame)) for frame in sites]
    for name in ABLATIONS.keys() - {"whole"}:
        with patched(ABLATIONS[name]):
            assert any((scores(frame) != whole).any() for frame, whole in wholes), name
