"""One surprise for a stream's row, from those of the field, the relations and the bounds."""

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import USUAL_ALARM

RELATIONS = 0.6  # their weight beside the field's, where there are many channels
FIELD_LEAD = 16.0  # the most that they can take off the field's surprise
MOST_EXCUSED = 0.94 * USUAL_ALARM


def fused(field: Array, relations: Array, n_channels: int) -> Array:
    """The mean of the two surprises is the surer, yet either can alarm by itself."""
    if np.isnan(relations[:1]).all():
        return field
    weight, lead = RELATIONS * n_channels / (n_channels + 1), relations - USUAL_ALARM
    alone = field - FIELD_LEAD
    if n_channels > 1:  # one channel has only its own past to go by
        alone = np.maximum(alone, USUAL_ALARM + np.minimum(2 * lead, np.log1p(np.abs(lead))))
    surprises: Array = np.maximum((1 - weight) * field + weight * relations, alone)
    return surprises


def discounted(surprises: Array, is_excused: Array) -> Array:
    """For rows with hidden readings: in the same order, but lower, and no alarm if excused."""
    slight = np.minimum(surprises, USUAL_ALARM + 2 * np.log1p(np.abs(surprises - USUAL_ALARM)))
    return np.where(is_excused, MOST_EXCUSED * np.tanh(surprises / MOST_EXCUSED), slight)


def ratio_surprise(ratios: Array) -> Array:
    """A reading beyond its bounds alarms at the usual false alarm rate; a far one at any."""
    return np.where(ratios > 1, USUAL_ALARM * (1 + np.log(np.clip(ratios, 1, 1e12))), 0)


def least_ratio(alarm: float) -> float:
    """The ratio above which a reading's surprise is above `alarm`."""
    return float(np.exp(max(alarm / USUAL_ALARM - 1, 0)))
