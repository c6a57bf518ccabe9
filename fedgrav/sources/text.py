"""Cells as text, and as labels."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedgrav.messages.labels import NORMAL as NORMAL
from fedgrav.messages.labels import NORMAL_WORDS as NORMAL_WORDS
from fedgrav.messages.labels import label_key as label_key
from fedgrav.messages.labels import tidy as tidy
from fedgrav.messages.labels import to_label as to_label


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
