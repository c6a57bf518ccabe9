"""How far a signal whose range still grows, as a temperature's does at first, may yet go."""

import numpy as np

from fedgrav.numerics.compiled import Array
from fedgrav.streams.ranks import RECURRENCES, Ranked, median
from fedgrav.streams.timeline import DAY

SHORT_HISTORY = 200  # windows; a shorter one says ever less about how far a level will go


def youth(age: float) -> float:
    """The share of the allowance that is left after so many seconds. Recurring days replace it."""
    return min(RECURRENCES * DAY / max(age, 1), 1)


def wander(values: Array, later: Array, n_windows: float, chance: float = 0.0) -> Array:
    """For each column of `values`, in their order of time, from the range that some third missed.

    That is nothing for a cycle seen three times. A single step is no wandering either, so it
    counts for no more than the usual pace would cover. `later` holds values a window on from
    some of them, from which comes the part that is only noise. A share `chance` of the range may
    be missed without any wandering.
    """

    def reach(part: Array) -> Array:
        ranked = Ranked(part)
        return ranked.quantile(0.9) - ranked.quantile(0.1)

    missed = (1 - chance) * reach(values) - np.fmin.reduce(
        [reach(third) for third in np.array_split(values, 3)]
    )
    levels = [median(sixth) for sixth in np.array_split(values, 6)]
    pace = median(np.abs(np.diff(levels, axis=0)))
    noise = median(np.abs(later - values[: len(later)]))
    beyond: Array = np.fmax(np.minimum(missed, 6 * pace) - noise / 2, 0)
    return (1 + SHORT_HISTORY / n_windows) * beyond
