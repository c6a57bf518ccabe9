"""Rows as a file holds them."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fedgrav.sources.batch import Alert, Integers, Unread
from fedgrav.sources.server_names import Named


@dataclass
class Cells:
    """Consecutive rows as their format holds them, before any column has a role."""

    columns: dict[str, pa.Array]
    lines: Integers
    unread: list[Unread] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    names: list[Named] = field(default_factory=list)  # each since its line

    @classmethod
    def empty(cls) -> "Cells":
        return cls({}, np.empty(0, np.int64))

    def __getitem__(self, name: str) -> pa.Array:
        """The column, all null if these rows lack it."""
        return self.columns[name] if name in self.columns else pa.nulls(len(self.lines), "string")
