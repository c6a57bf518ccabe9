"""The rows that a detector is first fitted to, while they gather."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pandas as pd

from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import records
from fedgrav.pipeline.rows import BatchView, Sample
from fedgrav.pipeline.schema_tracker import WORTH_WATCHING
from fedgrav.pipeline.settings import Settings, fewest_history
from fedgrav.storage.codec import stored_as

MOST_PARTS = 16  # a reading that is held by itself takes twenty times its size


@stored_as(records.WarmUpRecord)
@dataclass
class WarmUp:
    """`needed` is how many more rows a fit takes. Rows are `is_taught`, or else assumed normal."""

    parts: list[Sample] = field(default_factory=list)
    n_rows: int = 0
    needed: int = 0
    is_taught: bool = False
    has_hosts: bool = False

    def wanted(self, settings: Settings, window: int | str | None) -> int:
        return fewest_history(window) if self.is_taught else settings.history_for(window)

    def take(self, view: BatchView, rows: Array, most: int) -> Array:
        """Hold rows until it has had `most`, and give the rest."""
        room, self.has_hosts = max(most - self.n_rows, 0), view.hosts is not None
        if len(taken := rows[:room]):
            if len(self.parts) == MOST_PARTS:
                self.parts = [Sample.join(self.parts)]
            self.parts.append(view.sample(taken))
            self.n_rows += len(taken)
        self.needed = max(most - self.n_rows, 0)
        return rows[room:]

    def drain(self) -> Sample:
        parts, self.parts = self.parts, []
        return Sample.join(parts)


def well_filled(rows: Sample) -> pd.DataFrame:
    """A handful of values shows no range, so a rare column waits for a monitor of its own."""
    counts = np.count_nonzero(~np.isnan(rows.numbers), axis=0)
    enough = counts >= min(WORTH_WATCHING, counts.max(initial=0) / 2)
    return rows.frame([*compress(rows.numeric, enough), *rows.text])
