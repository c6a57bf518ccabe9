"""The range that a stream's readings have kept to, by which one row can be known for a spike.

A score is calibrated for the false alarm rate, and says little of what is thousands of times rarer.
"""

from dataclasses import dataclass

import numpy as np

from fedgrav.numerics.compiled import Array, kernel
from fedgrav.pipeline import records
from fedgrav.storage.codec import stored_as

MARGIN = 0.5  # of the range, beyond its ends
FEWEST_ROWS = 100


@stored_as(records.ExtremesRecord)
@dataclass
class Extremes:
    """Of each channel, encoded. The margin is measured in the user's units."""

    low: Array
    high: Array
    n_rows: int = 0

    @classmethod
    def empty(cls, channels: int) -> "Extremes":
        return cls(np.full(channels, np.inf), np.full(channels, -np.inf))

    def follow(self, values: Array, is_suspect: Array) -> Array:
        """Which of the suspect rows lie far outside the range. All other rows widen it."""
        trusted = max(FEWEST_ROWS - self.n_rows, 0)
        self.n_rows += len(values)
        return _follow(values, is_suspect, trusted, self.low, self.high)


@kernel
def _follow(values: Array, is_suspect: Array, trusted: int, low: Array, high: Array) -> Array:
    is_spike = np.zeros(len(values), np.bool_)
    for i in range(len(values)):
        if is_suspect[i] and i >= trusted:
            for k in range(len(low)):
                value, least, most = np.sinh(values[i, k]), np.sinh(low[k]), np.sinh(high[k])
                margin = MARGIN * (most - least)
                is_spike[i] |= margin > 0 and max(value - most, least - value) > margin
        for k in range(len(low)):
            if not is_spike[i] and np.isfinite(values[i, k]):
                low[k], high[k] = min(low[k], values[i, k]), max(high[k], values[i, k])
    return is_spike
