"""The usual range of each item of a stream's vectors.

Most faults start in one channel, and a distance over all items would drown that in the noise of
the rest. The envelope looks only at the item that is furthest out.
"""

from typing import NamedTuple

import numpy as np

from fedgrav.features.scaling import Scaling, standardise
from fedgrav.numerics.calibration import Curve, either, surprise_of
from fedgrav.numerics.compiled import Array, kernel

OUTSIDE = 0.05  # the share of the rows beyond each end of the range
SHARE = 0.3  # of the false alarms


class Envelope(NamedTuple):
    """The ranges are in scaled units."""

    scaling: Scaling
    low: Array
    high: Array
    curve: Curve

    @classmethod
    def fit(cls, vectors: Array, scaling: Scaling) -> "Envelope":
        rows = scaling.apply(vectors)
        ordered, trim = np.sort(rows, axis=0), int(OUTSIDE * len(rows))
        low, high = ordered[trim].copy(), ordered[-1 - trim].copy()
        return cls(scaling, low, high, Curve.fit(_excess(rows, low, high)))


@kernel
def with_envelope(surprises: Array, vectors: Array, envelope: Envelope) -> Array:
    """The model's `surprises`, fused with those of the envelope."""
    excess = _excess(standardise(vectors, envelope.scaling), envelope.low, envelope.high)
    return either(surprises, surprise_of(excess, envelope.curve), SHARE)


@kernel
def _excess(rows: Array, low: Array, high: Array) -> Array:
    """How far each row's worst item lies outside its range, on the log scale of the fields."""
    out, gaps = np.empty(len(rows)), np.empty(len(low), np.float32)
    bits = gaps.view(np.int32)  # in the same order as the gaps, and their maximum vectorises
    for i in range(len(rows)):
        for k in range(len(low)):
            below, above = low[k] - rows[i, k], rows[i, k] - high[k]
            gaps[k] = below if below > 0 else above if above > 0 else 0
        worst = bits[0]
        for k in range(len(bits)):
            worst = max(worst, bits[k])
        out[i] = np.log1p(np.int32(worst).view(np.float32))
    return out
