"""Vectors that wait to be judged together."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fedgrav.numerics.compiled import Array


@dataclass
class PendingBlock:
    """Of the vectors that have been sifted, only a sample is kept, with the surprises of all."""

    n_rows: int = 0
    n_waiting: int = 0
    waiting: list[Array] = field(default_factory=list)
    known: list[Array] = field(default_factory=list)  # surprises that came with waiting vectors
    sampled: list[Array] = field(default_factory=list)
    surprises: list[Array] = field(default_factory=list)

    def add(self, vectors: Array, surprises: Array | None) -> None:
        self.waiting.append(vectors)
        if surprises is not None:
            self.known.append(surprises)
        self.n_rows += len(vectors)
        self.n_waiting += len(vectors)

    def sift(self, surprise: Callable[[Array], Array], is_sampled: Array) -> None:
        """Score the waiting vectors, and let go of those that would not be remembered."""
        vectors, is_known = np.concatenate(self.waiting), len(self.known) == len(self.waiting)
        self.surprises.append(np.concatenate(self.known) if is_known else surprise(vectors))
        self.sampled.append(vectors[is_sampled])
        self.waiting, self.known, self.n_waiting = [], [], 0
