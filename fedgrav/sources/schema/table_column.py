"""A column of a file's first rows."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from fedgrav.features.labels import label_key
from fedgrav.sources.batch import Floats
from fedgrav.sources.schema.column import Column, finite_or_nan
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.values import to_numbers, to_text

_SPREAD = 300  # values that are taken from all over the column
_HEAD = 5000  # rows


class TableColumn(Column):
    """A column of a table. `numbers` and `text` hold its first rows, in step with other columns."""

    def __init__(self, name: str, cells: pa.Array, decimal: str = ".") -> None:
        known = cells.drop_null()
        picks = np.linspace(0, len(known) - 1, min(len(known), _SPREAD)).round().astype(int)
        super().__init__(name, known.take(picks).cast(pa.string()).to_pylist(), decimal)
        self.cells = cells

    @cached_property
    def format(self) -> NumberFormat | None:
        if pa.types.is_string(self.cells.type):
            return super().format
        return None if pa.types.is_timestamp(self.cells.type) or not self.values else NumberFormat()

    @cached_property
    def numbers(self) -> Floats:
        head = self.cells[:_HEAD]
        return finite_or_nan(
            to_numbers(head, self.format)[0] if self.format else [None] * len(head)
        )

    @cached_property
    def text(self) -> pd.Categorical:
        return to_text(self.cells[:_HEAD])

    @cached_property
    def keys(self) -> set[str]:
        return {label_key(value) for value in {*self.values, *self.text.categories[:_SPREAD]}}

    @property
    def variety(self) -> float:
        return len(self.text.categories) / max(int((self.text.codes >= 0).sum()), 1)


Columns = list[TableColumn]


def highest(columns: Iterable[TableColumn], rank: Callable[[TableColumn], float]) -> Columns:
    """The first column of the highest rank, if any ranks above 0."""
    best = max(columns, key=rank, default=None)
    return [best] if best and rank(best) else []
