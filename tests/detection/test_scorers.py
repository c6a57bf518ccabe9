import numpy as np
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor

from fedgrav import Detector, GravityField, IncrementalDetector, Scorer
from fedgrav.pipeline import Pipeline
from tests.pipeline.plant import batch_of, healthy


class NearCentre:
    """Takes the very centre for odd, which no density does."""

    def fit(self, X):
        self.centre = X.mean(axis=0)

    def anomaly_score(self, X):
        return -np.log(np.linalg.norm(X - self.centre, axis=1) + 1e-9)


class AsPyodHasIt:
    def fit(self, X):
        self.decision_scores_ = self.decision_function(X)

    def decision_function(self, X):
        return np.abs(X).max(axis=1)


def rows(n_rows, seed):
    return np.random.default_rng(seed).normal(size=(n_rows, 6)) / 10


def test_the_built_in_detectors_are_scorers():
    assert all(isinstance(one, Scorer) for one in (GravityField(), IncrementalDetector()))


@pytest.mark.parametrize(
    "scorer",
    [
        IsolationForest(n_estimators=20, random_state=0),
        LocalOutlierFactor(novelty=True),
        AsPyodHasIt(),
        GravityField(random_state=0),
    ],
    ids=lambda scorer: type(scorer).__name__,
)
def test_another_scorer_keeps_the_false_alarm_rate_and_the_direction(scorer):
    detector = Detector(0.01, random_state=0, scorers=[scorer]).fit(rows(3000, 0))
    assert 0.004 < np.mean(detector.predict(rows(10_000, 1)) == -1) < 0.025
    [other] = detector.online_.ensemble.others
    usual, far = other.surprise(np.array([[0.0] * 6, [4.0] * 6], np.float32))
    assert far > usual + 3


def test_another_scorer_can_raise_an_alarm_and_must_be_given_again_on_loading(tmp_path):
    history, centre = rows(3000, 0), np.zeros((1, 6))
    assert Detector(random_state=0).fit(history).predict(centre) == 1
    Detector(random_state=0, scorers=[NearCentre()]).fit(history).save(tmp_path / "model")
    assert Detector.load(tmp_path / "model", [NearCentre()]).predict(centre) == -1
    with pytest.raises(ValueError, match=r"saved with scorers \(NearCentre"):
        Detector.load(tmp_path / "model")


def test_a_pipeline_takes_scorers_as_a_detector_does():
    readings, scorers = healthy(1_500), [AsPyodHasIt()]
    scores, _ = Pipeline(scorers=scorers).feed(batch_of(readings, timed=False))
    expected = Detector(random_state=0, scorers=scorers).watch(readings)
    np.testing.assert_allclose(scores[1_000:], expected[1_000:])


def test_what_cannot_score_new_rows_is_refused():
    with pytest.raises(ValueError, match="a scorer needs fit and one of"):
        Detector(scorers=[LocalOutlierFactor()]).fit(rows(100, 0))
