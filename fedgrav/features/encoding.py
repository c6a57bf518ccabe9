"""Raw rows to float64 vectors, in a way that needs no agreement between gateways.

A number becomes its asinh. A text value lights two of its column's buckets, so that an unseen value
rarely hides behind a known one. What is missing becomes NaN.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from fedgrav.features.profile import TEXT_BUCKETS, Columns
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.hyperbolic import asinh

NOTED_WORDS = 16

_HALF = TEXT_BUCKETS // 2
_MISSING = _HALF * _HALF
# Row c holds the buckets of hash code c.
_BUCKETS = np.vstack(
    [
        np.hstack([np.eye(_HALF).repeat(_HALF, axis=0), np.tile(np.eye(_HALF), (_HALF, 1))]),
        np.full(TEXT_BUCKETS, np.nan),
    ]
)


def as_frame(X: Any, fitted: Any = None, allow_empty: bool = False) -> pd.DataFrame:
    """`X` as a frame with text for column names and without its time columns.

    The columns of an array get the `names_` of a `fitted` estimator, or else "0", "1" and so on.
    """
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        X = pd.DataFrame(X)
    if not isinstance(X, pd.DataFrame):
        from sklearn.utils import check_array  # slow to import, and files never need it

        array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
        names = None if fitted is None else fitted.names_
        if names is not None and len(names) != array.shape[1]:
            raise ValueError(
                f"X has {array.shape[1]} features, but {type(fitted).__name__} is expecting "
                f"{len(names)} features as input"
            )
        X = pd.DataFrame(array, columns=names, copy=False)
    if not len(X) and not allow_empty:
        raise ValueError("X has no rows")
    frame: pd.DataFrame = X.set_axis([str(name) for name in X.columns], axis=1)
    if frame.columns.has_duplicates:
        raise ValueError(f"X has the column {frame.columns[frame.columns.duplicated()][0]!r} twice")
    is_time = [dtype.kind == "M" for dtype in frame.dtypes]
    return frame.drop(columns=frame.columns[is_time]) if any(is_time) else frame


def infer_columns(frame: pd.DataFrame) -> Columns:
    """A column is text if it is categorical, or if most of what it holds is not a number."""
    text = [name for name, dtype in frame.dtypes.items() if _is_text(frame[name], dtype)]
    return Columns.of(frame.columns.difference(text), map(str, text))


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with float64 and categorical columns, as a Batch has, which encode as it does."""
    text = infer_columns(frame).text
    columns = {
        name: column.map(spelt, na_action="ignore").astype("category")
        if name in text
        else _to_numbers(column)
        for name, column in frame.reset_index(drop=True).items()
    }
    return pd.DataFrame(columns)


@dataclass(slots=True)
class Rows:
    """Raw numbers and then text buckets, (n_rows, width), with their stamps, (n_rows, 3)."""

    values: Array
    stamps: Array


class Table:
    """A frame checked against `columns`, to be encoded whole or a chunk at a time."""

    def __init__(self, frame: pd.DataFrame, columns: Columns, stamps: Array | None = None) -> None:
        _check_names(frame.columns, columns)
        numeric = frame.drop(columns=list(columns.text)) if columns.text else frame
        if not all(map(types.is_numeric_dtype, numeric.dtypes)):
            numeric = numeric.apply(_to_numbers)
        self.columns, self.stamps = columns, stamps
        # Columns are put in order chunk by chunk, which spares a copy of the whole frame.
        self._order = numeric.columns.get_indexer(pd.Index(columns.numeric))
        self._numbers = numeric.to_numpy(np.float64)
        self._codes = [_hash_column(frame[name]) for name in columns.text]

    def __len__(self) -> int:
        return len(self._numbers)

    def rows(self, chosen: slice | Array = slice(None)) -> Rows:
        values = self._numbers[chosen].take(self._order, axis=1, mode="wrap")
        if self._codes:
            values = np.hstack([values, *(_BUCKETS[codes[chosen]] for codes in self._codes)])
        if self.stamps is None:
            return Rows(values, np.full((len(values), 3), np.nan))
        return Rows(values, self.stamps[chosen])

    def encode(self, chosen: slice | Array = slice(None)) -> Array:
        """The vectors of the chosen rows."""
        return compressed(self.rows(chosen).values, len(self.columns.numeric))


def compressed(values: Array, n_numeric: int) -> Array:
    """Raw rows as vectors: with the asinh of their numbers."""
    if n_numeric == values.shape[1]:
        return asinh(np.ascontiguousarray(values))
    return np.concatenate([asinh(values[:, :n_numeric].copy()), values[:, n_numeric:]], axis=1)


def as_record(row: Any) -> dict[str, Any]:
    """One row, with text for its keys."""
    if not hasattr(row, "items"):
        raise ValueError(f"one row is a dict of columns and values, not a {type(row).__name__}")
    return {str(key): value for key, value in row.items()}


def record_values(record: Mapping[Any, Any], columns: Columns) -> Array:
    """One dict as a raw row. An absent key is missing, and an unknown one ignored."""
    names, record = columns.numeric, record if type(record) is dict else as_record(record)
    try:
        numbers = np.fromiter(map(record.__getitem__, names), float, len(names))
    except (KeyError, TypeError, ValueError, OverflowError):
        record = as_record(record)
        if record and record.keys().isdisjoint(columns.names):
            _check_names(record, columns)
        numbers = _odd_numbers(list(map(record.get, names)))
    numbers = numbers[None]
    if not columns.text:
        return numbers
    values = map(as_record(record).get, columns.text)
    codes = [_MISSING if pd.isna(value) else _hash(spelt(value)) for value in values]
    return np.concatenate([numbers, _BUCKETS[codes].reshape(1, -1)], axis=1)


def spelt(value: Any) -> str:
    """A category as text. 3.0 is 3, since one gap turns a column's whole numbers into floats."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def common_words(column: pd.Series) -> list[str]:
    """The values that an explanation can call usual. A model itself holds only their hashes."""
    counts = column.value_counts()
    return [word for word in map(spelt, counts[counts > 0].index[:NOTED_WORDS]) if len(word) <= 200]


def buckets_of(text: str) -> Array:
    """The buckets that a text value lights."""
    buckets: Array = _BUCKETS[_hash(text)]
    return buckets


def _odd_numbers(values: list[Any]) -> Array:
    """Where some are absent, or are not plain numbers."""
    try:
        return np.array(values, np.float64)
    except OverflowError:
        raise ValueError("a whole number is too large to be a reading") from None
    except (TypeError, ValueError):
        values = [v.total_seconds() if isinstance(v, timedelta) else v for v in values]
        return _to_numbers(pd.Series(values, dtype=object)).to_numpy()


def _is_text(column: pd.Series, dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(dtype):
        return False
    if not column.count():
        return isinstance(dtype, pd.StringDtype)
    return _to_numbers(column).count() < column.count() / 2


def _to_numbers(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "m":  # or the number would depend on the unit that it is stored in
        return column.dt.total_seconds()
    return pd.to_numeric(column, errors="coerce").astype(np.float64)


def _check_names(names: Iterable[str], columns: Columns) -> None:
    given, wanted = set(names), set(columns.names)
    faults = [
        f"{what}: {', '.join(map(repr, sorted(names)[:5]))}{', ...' * (len(names) > 5)}"
        for what, names in [("missing", wanted - given), ("unknown", given - wanted)]
        if names
    ]
    if faults:
        raise ValueError(f"X has other columns than the model learnt ({'; '.join(faults)})")


def _hash_column(column: pd.Series) -> Array:
    positions, values = pd.factorize(column)  # a missing value gets position -1
    return np.array([*(_hash(spelt(value)) for value in values), _MISSING], np.uint16)[positions]


@lru_cache(maxsize=4096)
def _hash(text: str) -> int:
    return blake2b(text.encode(errors="replace"), digest_size=1).digest()[0]
