"""What a detector finds of the rows that it scores, and of a history that it is fitted to."""

from dataclasses import dataclass
from typing import NamedTuple

from fedgrav.features.encoding import Rows
from fedgrav.numerics.compiled import Array
from fedgrav.streams.tracker import Judged


@dataclass
class Scored:
    """Consecutive rows that one model has scored."""

    rows: Rows
    encoded: Array  # (n_rows, n_columns): the asinh of their numbers or signals, and text buckets
    vectors: Array  # (n_rows, width): the same, with a stream's window features
    surprises: Array  # (n_rows,): NaN until there is a model
    unexplained: Array  # the same, less what a stream's readings that are out of bounds explain
    judged: Judged | None = None  # a stream's readings against their bounds
    exclude: Array | None = None  # which rows must not be learnt; the caller may add to them

    def also_exclude(self, rows: Array) -> None:
        self.exclude = rows if self.exclude is None else self.exclude | rows


class Burst(NamedTuple):
    """Rows of a history that were left out of what is normal."""

    rows: Array  # their positions
    signals: Array | None = None  # in a stream
    worst: tuple[Judged, int] | None = None  # the rows around its worst, and that one's position
