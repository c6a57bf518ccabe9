"""One surprise for a stream's row, from those of the field, the relations and the bounds."""

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import USUAL_ALARM
from fedgrav.streams.relations import Disagreement

RELATIONS = 0.6  # their weight beside the field's, where there are many channels


def fused(field: Array, disagreement: Disagreement | None) -> Array:
    """The mean of the two surprises is the surer, yet the relations can alarm by themselves."""
    if disagreement is None:
        return field
    relations, n_channels = disagreement.surprises, disagreement.energies.shape[1]
    weight = RELATIONS * n_channels / (n_channels + 1)
    mean: Array = (1 - weight) * field + weight * relations
    if n_channels > 1:  # one channel has only its own past to go by
        is_alone = relations > USUAL_ALARM
        # An alarm of theirs alone ranks below most of those that the field shares.
        alone = USUAL_ALARM + np.log1p(relations[is_alone] - USUAL_ALARM)
        mean[is_alone] = np.maximum(mean[is_alone], alone)
    return mean


def excused(surprises: Array) -> Array:
    """In the same order, but no alarm at the usual false alarm rate."""
    lowered: Array = USUAL_ALARM * np.tanh(surprises / USUAL_ALARM)
    return lowered


def with_ratios(surprises: Array, ratios: Array) -> Array:
    """A reading beyond its bounds alarms at the usual false alarm rate; a far one at any."""
    raised = np.maximum(surprises, USUAL_ALARM) + USUAL_ALARM * np.log(np.clip(ratios, 1, 1e12))
    return np.where(ratios > 1, raised, surprises)


def least_ratio(alarm: float) -> float:
    """The ratio above which a reading's surprise is sure to be above `alarm`."""
    return float(np.exp(max(alarm / USUAL_ALARM - 1, 0)))
