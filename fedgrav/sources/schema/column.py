"""A column's name and a sample of its values, from which its kind is recognised."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fedgrav.features.labels import label_key, tidy
from fedgrav.sources.batch import Floats
from fedgrav.sources.schema import names
from fedgrav.sources.schema.numbers import (
    PLAIN,
    NumberFormat,
    decimal_mark,
    is_placeholder,
    shared_unit,
)
from fedgrav.sources.schema.times import COMPACT, spelling_of

_NOT_READY = re.compile(
    r"init(iali[sz]ing)?|start(ing|up)|boot(ing)?|offline|disconnected|unknown|undefined|pending"
    r"|waiting|calibrating|warm(ing)?[ _-]?up|no[ _-]?data|error",
    re.IGNORECASE,
)
_SURE_POINT = re.compile(r"(?m)^(?!-?[1-9]\d{0,2}\.\d{3}$).*\.")  # which marks no thousands


class Column:
    """Some values under one name: those of a key in a few messages, or cells of a file.

    `values` leaves out what a sensor of any kind may say while it has no value, such as "n/a" or
    "offline". `decimal` is the mark to assume if the values show none.
    """

    def __init__(self, name: str, values: list[str], decimal: str = ".") -> None:
        self.name, self.decimal = name, decimal
        is_clean = _are_plain(values)  # as most columns are, which spares looking at each value
        self.values = values if is_clean else list(filter(_says_something, map(tidy, values)))
        self._is_plain = is_clean or _are_plain(self.values)

    def is_named(self, pattern: str) -> bool:
        return names.is_named(self.name, pattern)

    def mostly(self, pattern: str) -> bool:
        """Whether most of the values match."""
        some = self._some_values()
        return sum(map(bool, map(re.compile(pattern).fullmatch, some))) > 0.7 * len(some)

    @cached_property
    def own_decimal(self) -> str | None:
        """The decimal mark that this column's own values prove."""
        if self._is_plain:
            return "." if _SURE_POINT.search("\n".join(self.values)) else None
        return decimal_mark([value for value in self.values if not value.isdigit()][:30])

    @cached_property
    def format(self) -> NumberFormat | None:
        """How the column writes numbers, or None unless it is mostly numeric."""
        if not self.values:
            return None
        if self._is_plain:
            return NumberFormat(self.own_decimal or self.decimal)
        unit = shared_unit(self.values)
        mark = decimal_mark(v.removesuffix(unit) for v in self.values) if unit else self.own_decimal
        spelling = NumberFormat(mark or self.decimal, unit)
        words = {value for value in set(self.values) if spelling.parse(value) is None}
        mostly = 2 * sum(value in words for value in self.values) <= len(self.values)
        # A sensor that was out of order for long has one word many times, and many numbers.
        return spelling if mostly or len(set(self.values)) > 8 * len(words) else None

    @cached_property
    def numbers(self) -> Floats:
        """Consecutive values as numbers, with NaN for any that is not a finite one."""
        spelling = self.format
        return finite_or_nan([spelling.parse(v) if spelling else None for v in self.values])

    @cached_property
    def finite(self) -> Floats:
        return self.numbers[np.isfinite(self.numbers)]

    @cached_property
    def keys(self) -> set[str]:
        """The distinct values, spelt as labels are compared."""
        return {label_key(value) for value in set(self.values)}

    @property
    def is_text(self) -> bool:
        return bool(self.values) and not self.format

    @cached_property
    def is_discrete(self) -> bool:
        """Whether it holds names or whole numbers, and so could identify something."""
        return bool((self.finite == np.floor(self.finite)).all())

    @property
    def variety(self) -> float:
        """The share of the values that are distinct."""
        return len(set(self.values)) / max(len(self.values), 1)

    @cached_property
    def spelt(self) -> str | None:
        """Which of "datetime", "date" and "clock" most values spell out, if any."""
        compact = self.is_named(".*(date|time).*") and self.mostly(COMPACT)
        if not (self.is_text or compact):
            return None
        return spelling_of(self._some_values(), self.is_named(names.TIME_OF_DAY))

    def _some_values(self) -> list[str]:
        return self.values[:: len(self.values) // 30 + 1]


def _are_plain(values: list[str]) -> bool:
    """Whether all are numbers as programs write them, such as -1.5 or 2e-3."""
    return all(map(PLAIN.fullmatch, values))


def _says_something(value: str) -> bool:
    return value[-1:].isdigit() or not (is_placeholder(value) or _NOT_READY.fullmatch(value))


def finite_or_nan(values: Floats | Sequence[float | None]) -> Floats:
    """The values, with NaN for None and for any so large that differences could overflow."""
    numbers = np.array(values, np.float64)
    return np.where(np.abs(numbers) < 1e300, numbers, np.nan)
