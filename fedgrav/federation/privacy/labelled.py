"""Groups of labelled rows, whose centroids may leave a gateway."""

import numpy as np

from fedgrav.classifier.sample import Sample, apportion
from fedgrav.features.scaling import Scaling
from fedgrav.federation.privacy.grouping import form_groups
from fedgrav.numerics.clustering import gather, kmeans
from fedgrav.numerics.compiled import Array


def grouped(
    batch: Sample, n_groups: int, min_group: int, scaling: Scaling, rng: np.random.Generator
) -> tuple[Sample, Array]:
    """Groups of `min_group` rows or more of one class, and each column's scatter around them."""
    present, sizes = np.unique(batch.classes, return_counts=True)
    quotas = apportion(n_groups, np.sqrt(sizes), sizes // min_group)
    rows, labels = scaling.apply(batch.vectors), np.full(len(batch.classes), -1)
    for k, quota in zip(present, quotas, strict=True):
        members, first = batch.classes == k, labels.max() + 1
        if min_group > 1:
            labels[members] = first + form_groups(rows[members], quota, min_group)
        else:
            labels[members] = first + kmeans(rows[members], quota, rng).labels

    ones, is_known = np.ones(len(rows)), ~np.isnan(batch.vectors)
    shares, counts, _ = gather(is_known.astype(float), labels, ones)
    # The mean of a column that too few of a group's rows have would show those few.
    shares[np.rint(shares * counts[:, None]) < min_group] = np.nan
    centres = gather(np.nan_to_num(batch.vectors), labels, ones).centres / shares
    classes = batch.classes[np.unique(labels, return_index=True)[1]]
    scatter = batch.weights @ np.nan_to_num(np.square(batch.vectors - centres[labels]))
    return Sample(centres, classes, np.bincount(labels, batch.weights)), scatter
