"""The test of whether two devices, or two sets of devices, are of one kind."""

from dataclasses import dataclass

import numpy as np

from fedgrav.federation.messages.checks import MAX_LEVEL, check_array

LIKE = 2.5  # the widest gap, in deviations, at which two histories still overlap
LEAST_DEVIATION = 0.01  # after asinh: constants that differ by a few percent are alike


@dataclass(frozen=True)
class Moments:
    """Each column's mean and standard deviation (width,), where enough rows make it `known`."""

    mean: np.ndarray
    deviation: np.ndarray
    known: np.ndarray

    def __post_init__(self) -> None:
        check_array("mean", self.mean, (None,), -MAX_LEVEL, MAX_LEVEL)
        check_array("deviation", self.deviation, self.mean.shape, 0, MAX_LEVEL)
        check_array("known", self.known, self.mean.shape, 0, 1)

    def gap(self, other: "Moments") -> float:
        """The largest difference of means in any column, in the deviations of both together."""
        scale = np.hypot(np.hypot(self.deviation, other.deviation), LEAST_DEVIATION)
        return float(np.max(np.abs(self.mean - other.mean) / scale * self.known * other.known))

    def nearest(self, others: list["Moments"]) -> int | None:
        """The place of the one that it is most like, or None if it is like none."""
        gaps = [self.gap(other) for other in others]
        return int(np.argmin(gaps)) if min(gaps, default=np.inf) <= LIKE else None
