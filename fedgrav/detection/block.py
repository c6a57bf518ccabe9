"""Vectors that wait to be judged for learning together."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fedgrav.detection.records import PendingBlockRecord
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import stored_as


@stored_as(PendingBlockRecord)
@dataclass
class PendingBlock:
    """Vectors are `waiting` until they are thinned to a sample; the surprises of all are kept.

    A surprise is NaN until it is known, and infinite for a row that must not be learnt.
    """

    n_rows: int = 0
    n_waiting: int = 0
    waiting: list[Array] = field(default_factory=list)
    sampled: list[Array] = field(default_factory=list)
    surprises: list[Array] = field(default_factory=list)

    def add(self, vectors: Array, surprises: Array) -> None:
        self.waiting.append(vectors)
        self.surprises.append(surprises)
        self.n_rows += len(vectors)
        self.n_waiting += len(vectors)

    def thin(self, surprise: Callable[[Array], Array], is_sampled: Array) -> None:
        """Score the waiting vectors that have no surprise, and keep only the sampled ones."""
        vectors, n_parts = np.concatenate(self.waiting), len(self.waiting)
        surprises = np.concatenate(self.surprises[-n_parts:])
        if (is_unknown := np.isnan(surprises)).any():
            surprises[is_unknown] = surprise(vectors[is_unknown])
        self.surprises[-n_parts:] = [surprises]
        self.sampled.append(vectors[is_sampled])
        self.waiting, self.n_waiting = [], 0
