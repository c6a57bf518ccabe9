"""A column of cells as numbers, text or labels."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedgrav.features.labels import NORMAL, tidy, to_label
from fedgrav.sources.batch import Floats
from fedgrav.sources.schema.numbers import PLAIN, NumberFormat

_WHOLE = r"^-?\d+$"


def to_numbers(cells: pa.Array, spelling: NumberFormat) -> tuple[Floats, NDArray[np.bool_] | None]:
    """The values, NaN where there is none, and which cells were bad if any could be."""
    if not pa.types.is_string(cells.type):
        return _floats(cells), None
    plain = cells
    if spelling.decimal == "," and not pc.any(pc.match_substring(cells, ".")).as_py():
        plain = pc.replace_substring(cells, ",", ".")
    points_are_decimal = spelling.decimal == "." or plain is not cells
    if points_are_decimal:
        with suppress(pa.ArrowInvalid):
            return _floats(plain), None
    plain = pc.ascii_trim_whitespace(plain)
    is_plain = pc.match_substring_regex(plain, PLAIN.pattern if points_are_decimal else _WHOLE)
    odd = pc.if_else(is_plain, None, cells).dictionary_encode()
    parsed = [*map(spelling.parse, odd.dictionary.to_pylist()), math.nan]
    rows = odd.indices.fill_null(-1).to_numpy()
    values = _floats(pc.if_else(is_plain, plain, None))
    values = np.where(rows < 0, values, np.array(parsed, dtype=np.float64)[rows])
    return values, np.array([value is None for value in parsed])[rows]


def to_text(cells: pa.Array, spell: Callable[[str], str | None] = tidy) -> pd.Categorical:
    """The cells as categories, with each distinct value spelt once; empty ones are null."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    encoded = cells.cast(pa.string()).dictionary_encode()
    categories: dict[str, int] = {}
    codes = [
        categories.setdefault(name, len(categories)) if (name := spell(value)) else -1
        for value in encoded.dictionary.to_pylist()
    ]
    rows = np.array([*codes, -1])[encoded.indices.fill_null(-1).to_numpy()]
    return pd.Categorical.from_codes(rows, pd.Index(list(categories), dtype="str"), validate=False)


def to_labels(
    cells: pa.Array, classes: pa.Array | None = None, normal: Collection[str] = ()
) -> pd.Categorical:
    """The label of each row. Rows that are not normal take their name from `classes`, if any."""
    labels = to_text(cells, lambda value: to_label(value, normal))
    if classes is None:
        return labels
    names = to_text(classes, lambda value: None if (name := to_label(value)) == NORMAL else name)
    every = labels.categories.union(names.categories)
    named = (labels != NORMAL) & (labels.codes >= 0) & (names.codes >= 0)
    codes = np.where(named, names.set_categories(every).codes, labels.set_categories(every).codes)
    return pd.Categorical.from_codes(codes, every).remove_unused_categories()


def _floats(cells: pa.Array) -> Floats:
    floats = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
    return floats.to_numpy(zero_copy_only=False)
