"""What a batch of labelled rows goes through before anything that rests on it may leave."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fedgrav.classifier.sample import Sample, apportion
from fedgrav.features.scaling import Scaling
from fedgrav.federation.privacy.anonymity import flatten_rare, form_groups, group_centres
from fedgrav.numerics.clustering import gather
from fedgrav.numerics.compiled import Array


def flattened(batch: Sample, min_group: int) -> Sample:
    """The rows without what fewer than `min_group` of them hold."""
    is_known = ~np.isnan(batch.vectors)
    rows = _filled(batch.vectors, 0 * batch.classes)
    flat = flatten_rare(rows, min_group)
    # The smallest batches can lack a usual value. Flattening would then show one row's.
    is_exposed = (np.ptp(flat, axis=0) == 0) & (2 * (rows == flat).sum(axis=0) <= len(rows))
    flat = np.where(is_exposed, rows, flat)
    flat[~is_known | (is_known.sum(axis=0) < min_group)] = np.nan
    return replace(batch, vectors=flat)


def grouped(
    batch: Sample, n_groups: int, min_group: int, scaling: Scaling, rng: np.random.Generator
) -> tuple[Sample, Array]:
    """Groups of `min_group` rows or more of one class, and each column's scatter around them."""
    present, sizes = np.unique(batch.classes, return_counts=True)
    quotas = apportion(n_groups, np.sqrt(sizes), sizes // min_group)
    rows, labels = scaling.apply(batch.vectors), np.full(len(batch.classes), -1)
    for k, quota in zip(present, quotas, strict=True):
        members, first = batch.classes == k, labels.max() + 1
        labels[members] = first + form_groups(rows[members], quota, min_group, rng)

    centres = group_centres(_filled(batch.vectors, labels), labels, min_group).centres
    # A mean of few known values and many stand-ins would show those few.
    known = gather(np.isfinite(batch.vectors).astype(float), labels, np.ones(len(rows)))
    centres[np.rint(known.centres * known.weights[:, None]) < min_group] = np.nan
    classes = batch.classes[np.unique(labels, return_index=True)[1]]
    squares = np.nan_to_num(np.square(batch.vectors - centres[labels]))
    scatter = batch.weights @ squares * (np.count_nonzero(squares, axis=0) >= min_group)
    return Sample(centres, classes, np.bincount(labels, batch.weights)), scatter


def _filled(rows: Array, labels: Array) -> Array:
    """With each missing value replaced by the median among rows of the same label."""
    if not np.isnan(rows).any():
        return rows
    medians = pd.DataFrame(rows).groupby(labels).transform("median").fillna(0)
    return np.where(np.isnan(rows), medians, rows)
