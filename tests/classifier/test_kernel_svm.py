from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav.classifier.kernel_svm import JITTER, KernelSvm
from fedgrav.classifier.sample import Sample, apportion
from fedgrav.federation.messages.classifier import SvmParameters

quickly = settings(max_examples=25, deadline=None, derandomize=True)


def random_machine(rng, n_points=12, width=4):
    basis, weights = rng.normal(size=(n_points, width)), rng.normal(size=(n_points, 3))
    scale, metric = rng.uniform(0.5, 2, (2, width))
    return SvmParameters(tuple("abc"), rng.normal(size=width), scale, metric, basis, weights)


def distances(machine, scaled):
    return np.abs(scaled[:, None] - machine.basis) @ machine.metric


def similarity(machine, scaled):
    return 1 + 1 / (1 + distances(machine, scaled))


@quickly
@given(st.integers(0, 70), st.integers(4, 70), st.integers(1, 20))
def test_compiled_scores_match_plain_numpy(n_rows, n_points, width):
    rng = np.random.default_rng(n_rows)
    machine, scaled = random_machine(rng, n_points, width), rng.normal(size=(n_rows, width))
    scores, gaps = KernelSvm(machine).scores(scaled * machine.scale + machine.centre)
    np.testing.assert_allclose(scores, similarity(machine, scaled) @ machine.weights, atol=1e-4)
    nearest = machine.basis[distances(machine, scaled).argmin(axis=1)]
    np.testing.assert_allclose(gaps, np.sqrt(np.square(scaled - nearest).mean(axis=1)), atol=1e-3)


def test_a_column_in_which_the_basis_agrees_changes_the_gap_but_no_score():
    machine = random_machine(np.random.default_rng(0))
    svm = KernelSvm(replace(machine, basis=machine.basis * [1, 1, 1, 0]))
    scores, gaps = svm.scores(np.array([[0, 0, 0, 0], [0, 0, 0, 99.0]]))
    assert scores[0].tolist() == scores[1].tolist()
    assert gaps[1] > 5 * gaps[0]


def test_sums_are_the_slopes_of_the_fuzzy_loss():
    rng = np.random.default_rng(0)
    machine, scaled = random_machine(rng), rng.normal(size=(60, 4))
    classes, memberships = rng.integers(0, 3, 60), rng.uniform(0.1, 1, (60, 1))
    svm = KernelSvm(machine)
    values = svm.gram @ machine.weights

    def loss(move, stretch):
        moved = replace(machine, metric=machine.metric * np.exp(stretch))
        gram = similarity(moved, moved.basis) + JITTER * np.eye(len(values))
        scores = similarity(moved, scaled) @ np.linalg.solve(gram, values + move)
        slack = np.maximum(1 - (2 * np.eye(3)[classes] - 1) * scores, 0)
        return (memberships * np.where(slack < 2, slack**2 / 2, 2 * slack - 2)).sum()

    sums = svm.sums(scaled * machine.scale + machine.centre, classes, memberships)
    move, stretch = 1e-5 * rng.normal(size=values.shape), 1e-5 * rng.normal(size=4)
    assert loss(move, 0) - loss(-move, 0) == pytest.approx(2 * (sums.values * move).sum(), rel=0.01)
    slope = sums.metric - svm.gram_slope(sums.values)
    assert loss(0, stretch) - loss(0, -stretch) == pytest.approx(2 * slope @ stretch, rel=0.01)


@quickly
@given(st.lists(st.tuples(st.floats(1e-6, 1e6), st.integers(1, 50)), min_size=1, max_size=10))
def test_apportioning_keeps_to_the_total_and_gives_everyone_one(pairs):
    claims, most = np.transpose(pairs)
    shares = apportion(40, claims, most)
    assert min(40 - len(pairs), most.sum()) <= shares.sum() <= 40
    assert ((shares >= 1) & (shares <= most)).all()


def test_thinning_keeps_old_rows_in_proportion():
    rng, sample = np.random.default_rng(0), Sample.empty(1)
    for day in range(100):
        new = Sample(np.full((100, 1), day), np.zeros(100, int), np.ones(100))
        sample = sample.join(new).thinned(500, rng)
    assert sample.weights.sum() == pytest.approx(10_000)
    assert np.average(sample.vectors[:, 0], weights=sample.weights) == pytest.approx(49.5, abs=5)
