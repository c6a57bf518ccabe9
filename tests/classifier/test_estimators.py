import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_iris, load_wine, make_blobs, make_circles
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedgrav.classifier.dkfcm import DKFCM
from fedgrav.classifier.svm import FuzzySVM
from fedgrav.federation.attack_classifier import AttackClassifier
from tests.classifier.fleets import draw, through_wire


def inapplicable(estimator):
    if isinstance(estimator, FuzzySVM):
        return {"check_sample_weight_equivalence_on_dense_data": "memberships are not repeats"}
    return {}


@parametrize_with_checks(
    [DKFCM(), FuzzySVM(), AttackClassifier()], expected_failed_checks=inapplicable
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def flows(seed, **sizes):
    """Raw rows, in which only a text column tells "spoof" from normal, with NaN and inf."""
    vectors, labels = draw(seed, **sizes)
    frame = pd.DataFrame(np.exp(vectors[:, :2] + 8), columns=["packets", "ports"])
    frame["protocol"] = np.where(labels == "spoof", "arp", "tcp")
    frame["jitter"] = np.select([vectors[:, 4] > 2, vectors[:, 4] < -2], [np.inf, np.nan], 1.0)
    return frame, labels


@pytest.fixture(scope="module")
def model():
    return AttackClassifier(0.05, random_state=0).fit(*flows(0, normal=200, flood=40, spoof=40))


def test_names_raw_rows_in_any_column_order(model):
    frame, labels = flows(1, normal=200, flood=100, spoof=100)
    assert model.score(frame, labels) > 0.98
    assert (model.predict(frame.iloc[:, ::-1]) == model.predict(frame)).all()


def test_a_row_like_no_class_is_unknown(model):
    far = flows(1, normal=5)[0].assign(packets=1e200)
    assert set(model.predict(far)) == {"unknown"}
    assert model.identify(far)["confidence"].max() == 0


def test_confidence_is_lower_between_classes(model):
    packets = np.exp(np.linspace(8, 14, 50))
    rows = pd.DataFrame({"packets": packets, "ports": 3e3, "protocol": "tcp", "jitter": 1.0})
    confidence = model.identify(rows)["confidence"].to_numpy()
    assert confidence.min() < 0.7 < 0.9 < confidence[[0, -1]].min()


def test_a_pooled_fit_is_sure_of_clear_attacks(model):
    assert model.identify(flows(1, flood=100)[0])["is_sure"].mean() > 0.9


def test_is_saved_and_restored_as_its_message(model):
    frame = flows(1, normal=50, flood=50)[0]
    restored = AttackClassifier.from_message(through_wire(model.message_), 0.05)
    pd.testing.assert_frame_equal(restored.identify(frame), model.identify(frame))


@pytest.mark.parametrize("labels", [[0, 7], [True, False], [2.0, -1.0], ["BENIGN", "DDoS"]])
def test_labels_come_back_as_they_went_in(labels):
    X, y = np.repeat([[0.0], [9.0]], 10, axis=0), np.repeat(labels, 10)
    predicted = AttackClassifier().fit(X, y).predict(X)
    assert predicted.tolist() == y.tolist()
    assert predicted.dtype.kind == y.dtype.kind


def test_unlabelled_rows_are_skipped():
    y = ["a", "a", "b", "b", None, "", "unknown"]
    assert AttackClassifier().fit(np.arange(7.0)[:, None], y).classes_.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["flood"] * 200, "one class"),
        (["flood", "normal"], "200 rows but 2 labels"),
        ([f"class {n % 50}" for n in range(200)], "50 classes, and room for 48"),
        (["a", "\x1b[2J"] * 100, "cannot name a class"),
    ],
)
def test_bad_labels_get_a_clear_error(labels, message):
    with pytest.raises(ValueError, match=message):
        AttackClassifier().fit(np.arange(200.0)[:, None], labels)


@pytest.mark.parametrize("estimator", [FuzzySVM(), AttackClassifier(random_state=0)], ids=repr)
@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_small_data_needs_no_tuning(estimator, load):
    assert cross_val_score(estimator, *load(return_X_y=True), cv=3).mean() > 0.93


@settings(max_examples=30, deadline=None, derandomize=True)
@given(arrays(float, st.tuples(st.integers(2, 40), st.integers(1, 3))))
def test_any_numbers_give_a_finite_confidence(X):
    found = AttackClassifier(random_state=0).fit(X, np.arange(len(X)) % 2).identify(X)
    assert found["confidence"].between(0, 1).all()


def test_low_memberships_silence_mislabelled_rows():
    X, y = make_circles(400, noise=0.05, factor=0.4, random_state=0)
    is_wrong = (y == 1) & (X[:, 0] > 0.2)
    plain = FuzzySVM().fit(X, y ^ is_wrong)
    fuzzy = FuzzySVM().fit(X, y ^ is_wrong, sample_weight=np.where(is_wrong, 1e-4, 1))
    assert plain.score(X[is_wrong], y[is_wrong]) < 0.1 < 0.8 < fuzzy.score(X[is_wrong], y[is_wrong])


def test_an_overshooting_step_does_not_spoil_the_machine():
    X, y = make_blobs(200, centers=[[1, 4], [2, 1]], random_state=0)
    for seed in range(12):
        jittered = X + np.random.default_rng(seed).normal(0, 1e-5, X.shape)
        assert FuzzySVM().fit(jittered, y).score(X, y) > 0.9
