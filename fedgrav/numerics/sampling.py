"""Samples that are the same however the rows are batched."""

import numpy as np

from fedgrav.numerics.compiled import Array

HORIZON = 2**21  # rows: the age at which a stream's row is 1/e as likely to stay in a sample

_GOLDEN = (5**0.5 - 1) / 2
_RUN = 64
_PRIME = 2**31 - 1


def sampling_keys(numbers: Array) -> Array:
    """From 0 to 1, for row numbers. Those below any cut are evenly spread."""
    turns = numbers * _GOLDEN
    fractions: Array = turns - np.floor(turns)
    return fractions


def stream_keys(numbers: Array) -> Array:
    """The same, but in step with no cycle: each run of rows starts at a scrambled place.

    Even steps would come round again after 144 rows, and so skip some times of day for weeks.
    """
    runs = numbers // _RUN % _PRIME
    return sampling_keys(numbers + runs * runs % _PRIME * 48_271 % _PRIME)
