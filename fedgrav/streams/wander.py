"""An allowance for a signal whose range still grows, as a temperature's does at first."""

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.streams.ranks import RECURRENCES, Ranked, median
from fedgrav.units import DAY

SHORT_HISTORY = 200  # windows; a shorter one says ever less about how far a level will go
TRIM = 0.1  # of the values, at each end of a range


def youth(age: float) -> float:
    """The share of the allowance that is left after so many seconds. Recurring days replace it."""
    return min(RECURRENCES * DAY / max(age, 1), 1)


def wander(values: Array, later: Array, n_windows: float, chance: float = 0.0) -> Array:
    """How far each column of `values` (n_rows, n_columns), in their order of time, may yet move.

    That goes by the part of its range that some third of the rows missed, which is nothing for a
    cycle seen three times. A single step counts for no more than the usual pace would cover.
    `later` holds values a window on from the first rows, from which comes the part that is only
    noise. A share `chance` of the range may be missed without any wandering.
    """

    def reach(part: Array) -> Array:
        ranked = Ranked(part)
        return ranked.quantile(1 - TRIM) - ranked.quantile(TRIM)

    narrowest = np.fmin.reduce([reach(third) for third in np.array_split(values, RECURRENCES)])
    missed = (1 - chance) * reach(values) - narrowest
    levels = [median(sixth) for sixth in np.array_split(values, 2 * RECURRENCES)]
    at_usual_pace = len(levels) * median(np.abs(np.diff(levels, axis=0)))
    noise = median(np.abs(later - values[: len(later)]))
    beyond: Array = np.fmax(np.minimum(missed, at_usual_pace) - noise / 2, 0)
    return (1 + SHORT_HISTORY / n_windows) * beyond
