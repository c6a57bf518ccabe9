"""The fuzzy weight of each labelled row: s in formula 16."""

import numpy as np

from fedgrav.classifier.clusters import cluster
from fedgrav.classifier.sample import Sample
from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array

ROWS_PER_CLUSTER = 40
MAX_CLUSTERS = 256
POINTS_PER_CLUSTER = 2
DOUBT = 20.0  # how much the estimated label noise counts against a row


def fuzzy_weights(sample: Sample, rng: np.random.Generator) -> Array:
    """Cluster scaled rows without their labels, and weigh each by its class's share there."""
    n_clusters = int(np.clip(len(sample.classes) // ROWS_PER_CLUSTER, 1, MAX_CLUSTERS))
    points = kmeans(sample.vectors, POINTS_PER_CLUSTER * n_clusters, rng)
    labels = cluster(points.centres, points.weights, n_clusters).labels(points.centres)
    return weights_in(labels[points.labels], sample)


def weights_in(clusters: Array, sample: Sample) -> Array:
    """A class's membership of a cluster, set against how many labels seem to be wrong.

    So where labels are clean, even a class's stray rows count in full.
    """
    mass = np.zeros((clusters.max() + 1, sample.classes.max() + 1))
    np.add.at(mass, (clusters, sample.classes), sample.weights)
    membership = mass[clusters, sample.classes] / mass.max(axis=1)[clusters]
    return membership / (membership + DOUBT * _label_noise(mass, clusters) * (1 - membership))


def _label_noise(mass: Array, clusters: Array) -> float:
    """The share of other labels in the purest clusters, from `mass` (n_clusters, n_classes).

    Classes that overlap mix some clusters, but wrong labels mix even the purest. That counts only
    as far as the clusters tell classes apart at all.
    """
    totals = mass.sum(axis=1)
    strays = totals - mass.max(axis=1)
    strays_unclustered = totals.sum() - mass.sum(axis=0).max()
    explained = 1 - strays.sum() / strays_unclustered if strays_unclustered > 0 else 0.0
    return float(np.quantile(strays[clusters] / totals[clusters], 0.1) * max(explained, 0))
