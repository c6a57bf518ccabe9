import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.ensemble import IsolationForest

from fedgrav import IncrementalDetector
from fedgrav.incremental import forest as trees
from fedgrav.incremental.fusion import (
    WEIGHT_RANGE,
    IncrementalScorer,
    confident_normals,
    fused_score,
)


def leaves(rows, forest):
    """Each row's leaf in each tree."""
    nodes, tree = np.ones((len(rows), trees.TREES), int), np.arange(trees.TREES)
    for _ in range(trees.DEPTH):
        values = np.take_along_axis(rows, forest.columns[tree, nodes].astype(int), axis=1)
        nodes = 2 * nodes + (values > forest.cuts[tree, nodes])
    return nodes - trees.LEAVES


@given(st.integers(1, 20), st.integers(0, 999))
def test_the_fused_score_agrees_with_numpy(width, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(300, width)).astype(np.float32)
    fusion, probes = (
        IncrementalScorer.fit(rows[:200], rows[200:], 4, trees.TREES, rng),
        2 * rows[:50],
    )
    paths = fusion.forest.path_lengths[np.arange(trees.TREES), leaves(probes, fusion.forest)]
    distance = np.linalg.norm(probes[:, None] - fusion.centres, axis=2).min(axis=1)
    weight = fusion.history_weight
    expected = weight * distance / (distance + 2 * fusion.reach)
    expected += (1 - weight) * 2.0 ** -paths.sum(axis=1)
    np.testing.assert_allclose(fused_score(probes, fusion), expected, rtol=1e-5)


@given(st.integers(2, trees.TREE_ROWS), st.integers(0, 999))
def test_a_leaf_holds_its_depth_plus_the_usual_path_of_its_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(5, size=(n_rows, 3)).astype(np.float32)
    forest = trees.Forest.grow(rows, trees.TREES, rng)
    ends = leaves(rows, forest)[:, 0]
    ancestors = (ends[:, None] + trees.LEAVES) >> np.arange(1, trees.DEPTH + 1)
    depths = (forest.cuts[0, ancestors] < 1e38).sum(axis=1)
    expected = (depths + trees.usual_path(np.bincount(ends)[ends])) / trees.usual_path(n_rows)
    np.testing.assert_allclose(trees.TREES * forest.path_lengths[0, ends], expected, rtol=1e-5)


def test_the_forest_ranks_rows_as_scikit_learns_does():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 4)).astype(np.float32)
    theirs = -IsolationForest(random_state=0).fit(rows).score_samples(rows)
    assert (
        spearmanr(trees.isolation(rows, trees.Forest.grow(rows, trees.TREES, rng)), theirs)[0] > 0.9
    )


def test_confident_normals_leave_out_the_sparse_rim():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 2)).astype(np.float32)
    confident = confident_normals(rows, 1, rng)
    assert len(confident) == 800
    assert np.linalg.norm(confident, axis=1).max() < 2.3


def test_history_counts_less_when_the_block_is_unlike_it():
    first, second = np.random.default_rng(0).normal(size=(2, 600, 3))
    detector = IncrementalDetector(random_state=0).fit(first)
    assert detector.partial_fit(second).fusion_.history_weight == WEIGHT_RANGE[1]
    assert detector.partial_fit(second + 30).fusion_.history_weight == WEIGHT_RANGE[0]


def test_it_follows_a_drift_that_a_frozen_detector_alarms_on():
    blocks = np.random.default_rng(0).normal(size=(20, 500, 3)) + np.arange(20)[:, None, None] / 3
    frozen = IncrementalDetector(0.01, random_state=0).fit(blocks[0])
    moving = IncrementalDetector(0.01, random_state=0)
    for block in blocks[:-1]:
        moving.partial_fit(block)
    assert np.mean(frozen.predict(blocks[-1]) == -1) > 0.9
    assert np.mean(moving.predict(blocks[-1]) == -1) < 0.1
    assert np.mean(moving.predict(blocks[-1] + 8) == -1) > 0.9
