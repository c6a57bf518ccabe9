"""The usual range of each item of a stream's vectors.

Most faults start in one channel, and a distance over all items would drown that in the noise of
the rest. The envelope looks only at the item that is furthest out.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.detection.wander import Tolerance
from fedgrav.features.scaling import ROUNDING, Scaling
from fedgrav.numerics.calibration import Curve, either, surprise_of
from fedgrav.numerics.compiled import Array, kernel

SHARE = 0.3  # of the false alarms


class Envelope(NamedTuple):
    """The lines of `bounds` are the low and high ends, and the gains below and above them."""

    bounds: Array
    curve: Curve

    @classmethod
    def fit(cls, vectors: Array, tolerance: Tolerance, scaling: Scaling) -> "Envelope":
        """An item that never varied has the scale that it has in the model."""
        _, low, high, *scales = tolerance
        gains = 1 / np.where(scales > ROUNDING * np.abs(high), scales, scaling.scale)
        bounds = np.vstack([low, high, gains])
        return cls(bounds, Curve.fit(excess(vectors, bounds)))


@kernel
def with_envelope(surprises: Array, vectors: Array, envelope: Envelope) -> Array:
    """The model's `surprises`, fused with those of the envelope."""
    return either(surprises, surprise_of(excess(vectors, envelope.bounds), envelope.curve), SHARE)


@kernel
def excess(vectors: Array, bounds: Array) -> Array:
    """How far each vector's worst finite item lies outside its range, on a log scale."""
    out, gaps = np.empty(len(vectors)), np.empty(vectors.shape[1])
    bits = gaps.view(np.int64)  # in the same order as the gaps, and their maximum vectorises
    for i in range(len(vectors)):
        for k in range(len(gaps)):
            below = (bounds[0, k] - vectors[i, k]) * bounds[2, k]
            above = (vectors[i, k] - bounds[1, k]) * bounds[3, k]
            gap = below if below > above else above
            gaps[k] = gap if (gap > 0) & (gap < np.inf) else 0.0
        worst = bits[0]
        for k in range(len(bits)):
            worst = max(worst, bits[k])
        out[i] = np.log1p(np.int64(worst).view(np.float64))
    return out
