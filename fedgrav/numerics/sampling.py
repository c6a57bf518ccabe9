"""Samples that are the same however the rows are batched."""

from fedgrav.numerics.compiled import Array

_GOLDEN = (5**0.5 - 1) / 2


def sampling_keys(numbers: Array) -> Array:
    """From 0 to 1. Those below any cut are evenly spread, and in step with no machine's cycle."""
    fractions: Array = numbers * _GOLDEN % 1
    return fractions
