"""From labelled points to an untrained machine, whose basis is DKFCM's centres."""

import numpy as np

from fedgrav.classifier.clusters import MAX_POINTS, cluster
from fedgrav.classifier.sample import Sample, apportion
from fedgrav.features.scaling import Scaling
from fedgrav.federation.messages.classifier import MAX_BASIS, MAX_POINT, MAX_WEIGHTS, SvmParameters
from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.products import pairwise

KERNEL_WIDTH = 2.0  # the gap in every scaled column at which the kernel is a half
SHARPNESS = 4  # 1 / (m - 1). At the paper's m = 2 the largest class would lead everywhere.
LEAST_WEIGHT = 0.001
TINY = 1e-12


def choose_basis(sample: Sample, scaling: Scaling) -> Array:
    """Scaled basis points, closest together where classes meet."""
    rows = scaling.apply(sample.vectors).clip(-MAX_POINT, MAX_POINT)
    points = _condense(Sample(rows, sample.classes, sample.weights))
    sizes, weights = np.bincount(points.classes), _boundary_weights(points)
    size = min(MAX_BASIS, MAX_WEIGHTS // len(sizes))
    centres = []
    for k, quota in enumerate(apportion(size, np.bincount(points.classes, weights) ** 0.7, sizes)):
        members = points.classes == k
        centres.append(cluster(points.vectors[members], weights[members], quota).centre_rows())
    return np.vstack(centres)


def untrained_machine(classes: tuple[str, ...], scaling: Scaling, basis: Array) -> SvmParameters:
    """A machine with no weights yet, in whose metric all columns count alike."""
    varying = int(np.count_nonzero(np.ptp(basis, axis=0))) or 1
    metric = np.full(basis.shape[1], 1 / (KERNEL_WIDTH * varying))
    basis = basis.astype(np.float16)
    weights = np.zeros((len(basis), len(classes)), np.float32)
    return SvmParameters(classes, scaling.centre, scaling.scale, metric, basis, weights)


def _condense(sample: Sample) -> Sample:
    """Few enough distinct points that all their distances fit in memory."""
    sizes, rng, parts = np.bincount(sample.classes), np.random.default_rng(0), []
    for k, quota in enumerate(
        apportion(2 * MAX_POINTS, np.sqrt(sizes), sizes.clip(max=MAX_POINTS))
    ):
        part = sample[sample.classes == k]
        centres, weights, _ = kmeans(part.vectors, quota, rng, part.weights)
        parts.append(Sample(centres, np.full(len(centres), k), weights))
    return Sample.join(*parts)


def _boundary_weights(points: Sample) -> Array:
    """Each point's weight in the choice of the basis: highest where two classes are as likely."""
    squared = pairwise(points.vectors, points.vectors)
    np.fill_diagonal(squared, 1e30)
    closest = np.partition(squared, 1, axis=1)[:, :2]
    softening = 0.1 * closest[:, 1:] + np.float32(TINY)
    memberships = ((closest[:, :1] + softening) / (squared + softening)) ** SHARPNESS
    is_own = points.classes[:, None] == np.arange(points.classes.max() + 1)
    mass = memberships @ (is_own * points.weights[:, None]).astype(np.float32) + TINY
    odds = mass[is_own].astype(float) / mass.max(axis=1, where=~is_own, initial=0)
    # A point that is outnumbered may be a rare attack, or may be mislabelled.
    return np.minimum(1 / odds, odds + 0.2).clip(max=1) + LEAST_WEIGHT
