"""What a column's name and first cells show."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from fedgrav.features.labels import label_key, tidy
from fedgrav.sources.batch import Floats
from fedgrav.sources.schema.names import Named
from fedgrav.sources.schema.numbers import (
    PLAIN,
    NumberFormat,
    decimal_mark,
    is_placeholder,
    shared_unit,
)
from fedgrav.sources.schema.times import spelt_times
from fedgrav.sources.schema.values import to_numbers, to_text

_SPREAD = 300
_HEAD = 5000


class Column(Named):
    """One column of the first rows. `decimal` is the file's mark, for a column that shows none."""

    def __init__(self, name: str, cells: pa.Array, decimal: str = ".") -> None:
        super().__init__(name)
        self.cells = cells
        self.decimal = decimal

    @cached_property
    def values(self) -> list[str]:
        """Cells from all over the column, without those that only say a value is lacking."""
        known = self.cells.drop_null()
        picks = np.unique(np.linspace(0, len(known) - 1, min(len(known), _SPREAD)).astype(int))
        values = map(tidy, known.take(picks).cast(pa.string()).to_pylist())
        return [value for value in values if not is_placeholder(value)]

    @cached_property
    def own_decimal(self) -> str | None:
        """The decimal mark that this column's own values prove."""
        return decimal_mark([value for value in self.values if not value.isdigit()][:30])

    @cached_property
    def format(self) -> NumberFormat | None:
        """How the column writes numbers, or None unless it is mostly numeric."""
        if pa.types.is_timestamp(self.cells.type) or not self.values:
            return None
        if not pa.types.is_string(self.cells.type):
            return NumberFormat()
        if all(map(PLAIN.match, self.values)):  # as most are, which spares parsing them
            return NumberFormat(self.own_decimal or self.decimal)
        unit = shared_unit(self.values)
        mark = decimal_mark(v.removesuffix(unit) for v in self.values) if unit else self.own_decimal
        spelling = NumberFormat(mark or self.decimal, unit)
        words = {value for value in set(self.values) if spelling.parse(value) is None}
        mostly = 2 * sum(value in words for value in self.values) <= len(self.values)
        # A sensor that was offline for long has one word many times, and many numbers.
        return spelling if mostly or len(set(self.values)) > 8 * len(words) else None

    @cached_property
    def numbers(self) -> Floats:
        """The first rows as numbers; all NaN unless the column is numeric."""
        head = self.cells[:_HEAD]
        return to_numbers(head, self.format)[0] if self.format else np.full(len(head), np.nan)

    @cached_property
    def finite(self) -> Floats:
        return self.numbers[np.isfinite(self.numbers)]

    @cached_property
    def text(self) -> pd.Categorical:
        """The first rows as text."""
        return to_text(self.cells[:_HEAD])

    @cached_property
    def keys(self) -> set[str]:
        """The distinct values, spelt as labels are compared."""
        return {label_key(value) for value in [*self.values, *self.text.categories[:_SPREAD]]}

    @property
    def is_text(self) -> bool:
        return bool(self.values) and not self.format

    @property
    def is_discrete(self) -> bool:
        """Whether it holds names or whole numbers, and so could identify something."""
        return bool((self.finite % 1 == 0).all())

    @property
    def variety(self) -> float:
        """The share of the first cells that are new values."""
        return len(self.text.categories) / max(int((self.text.codes >= 0).sum()), 1)

    @cached_property
    def spelt(self) -> str | None:
        """Which of "datetime", "date" and "clock" most cells spell out, if any."""
        if pa.types.is_timestamp(self.cells.type):
            return "datetime"
        compact = self.is_named(".*(date|time).*") and self.mostly(r"(19|20)\d{6}(\d{6})?")
        if not (self.is_text or compact):
            return None
        dated, clocked, either = spelt_times(pa.array(self.values[:: len(self.values) // 30 + 1]))
        if either < 0.7:
            return None
        return "clock" if not dated else "datetime" if clocked else "date"

    def mostly(self, pattern: str) -> bool:
        """Whether most of the values match."""
        some = self.values[:: len(self.values) // 30 + 1]
        return sum(bool(re.fullmatch(pattern, value)) for value in some) > 0.7 * len(some)
