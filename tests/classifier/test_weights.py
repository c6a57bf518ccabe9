import numpy as np

from fedgrav.classifier.sample import Sample
from fedgrav.classifier.weights import fuzzy_weights


def weights(rows, classes):
    sample = Sample(rows.astype(np.float32), classes.astype(int), np.ones(len(rows)))
    return fuzzy_weights(sample, np.random.default_rng(0))


def test_wrong_labels_weigh_little():
    rng = np.random.default_rng(0)
    classes, is_wrong = rng.random((2, 4000)) < [[0.5], [0.1]]
    found = weights(rng.normal(size=(4000, 3)) + 9 * classes[:, None], classes ^ is_wrong)
    assert np.median(found[is_wrong]) < 0.3 < 0.99 < np.median(found[~is_wrong])


def test_a_class_that_overlaps_another_keeps_its_weight():
    rng = np.random.default_rng(0)
    classes = rng.random(4000) < 0.2
    assert weights(rng.normal(size=(4000, 2)) + classes[:, None], classes)[classes].mean() > 0.9


def test_a_class_that_the_clusters_do_not_show_keeps_most_of_its_weight():
    rows = np.random.default_rng(0).normal(size=(4000, 200))
    classes = np.abs(rows[:, 0]) > 1.3
    assert weights(rows, classes)[classes].mean() > 0.8
