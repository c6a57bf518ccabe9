"""Stretches of a timed history of independent rows that are like nothing in the rest of it."""

import numpy as np

from fedgrav.features.scaling import Scaling
from fedgrav.numerics.clustering import kmeans
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.products import nearest
from fedgrav.streams.ranks import RECURRENCES

PARTS = 5
CENTRES = 64
USUAL_QUANTILE = 0.99
RUN, ODD_SHARE = 32, 0.4  # so many rows in a row, of which this share is odd, are part of a burst
LONGEST = 0.15  # of the history; a longer stretch is another state, or drift


def find_bursts(vectors: Array, n_numeric: int, rng: np.random.Generator) -> list[Array]:
    """The positions of each burst among `vectors`, which are in the order of time.

    A row is odd if it lies further from the other parts' centres than rows recurrently do.
    """
    if len(vectors) * LONGEST < RUN:
        return []
    rows, places = Scaling.fit(vectors, n_numeric).apply(vectors), np.arange(len(vectors))
    distances = []
    for part in np.array_split(places, PARTS):
        # A burst that crosses into the next part must not vouch for itself.
        is_apart = np.abs(places - part.mean()) > len(part) / 2 + LONGEST * len(rows)
        distances.append(nearest(rows[part], kmeans(rows[is_apart], CENTRES, rng).centres)[1])
    limit = np.sort([np.quantile(own, USUAL_QUANTILE) for own in distances])[-RECURRENCES]
    is_odd = np.concatenate(distances) > limit
    is_dense = np.convolve(is_odd, np.ones(RUN), "same") > ODD_SHARE * RUN
    odd = places[is_odd & (np.convolve(is_dense, np.ones(RUN), "same") > 0)]
    runs = np.split(odd, np.flatnonzero(np.diff(odd) > 2 * RUN) + 1)
    spans = [np.arange(run[0], run[-1] + 1) for run in runs if len(run)]
    return spans if sum(map(len, spans)) <= LONGEST * len(rows) else []
