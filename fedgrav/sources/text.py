"""Cells as text, and as labels."""

import unicodedata
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NORMAL = "normal"
NORMAL_WORDS = frozenset({"normal", "benign"})

_NO_LABEL = frozenset({"", "unknown", "-", "nan", "n/a", "null"})


def tidy(text: str) -> str:
    """The text without padding, and with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", text.strip().strip("\0"))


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


def label_key(value: str) -> str:
    """What the spellings of one label share: `Normal.` and `normal`, or `0.0`, `false` and `0`."""
    key = unicodedata.normalize("NFKC", tidy(value)).casefold().removesuffix(".")
    try:
        return f"{float(key):.15g}"
    except ValueError:
        return {"false": "0", "true": "1"}.get(key, key)


def to_label(value: str, normal: Collection[str] = ()) -> str | None:
    """NORMAL, the name of a class, or None for no label. `normal` replaces the usual values."""
    key = label_key(value)
    if key in ({label_key(name) for name in normal} or {*NORMAL_WORDS, "0"}):
        return NORMAL
    if key in _NO_LABEL:
        return None
    if key == NORMAL:
        return f"{NORMAL} (as labelled)"
    return key if key.lstrip("-").isdigit() else tidy(value)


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
