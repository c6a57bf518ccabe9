"""Why a row alarmed, in few enough words for a list of incidents."""

import math
from typing import Any, NamedTuple

import pandas as pd

from fedgrav.detection import explanation
from fedgrav.detection.online import OnlineDetector
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import records
from fedgrav.pipeline.rows import BatchView, Sample
from fedgrav.storage.codec import stored_as

MOST_REASONS = 3
OVERSHADOWS = 4  # times as far beyond its usual range


@stored_as(records.ReasonRecord)
class Reason(NamedTuple):
    """One reading that was off, in the user's units. `low` to `high` is its usual range."""

    column: str
    aspect: str
    seen: float | str | None = None
    usual: float | str | None = None
    low: float | None = None
    high: float | None = None

    @property
    def excess(self) -> float:
        """How far a number lies beyond the usual range, in widths of it. NaN if it has none."""
        if not isinstance(self.seen, float) or self.low is None or self.high is None:
            return math.nan
        beyond = max(self.seen - self.high, self.low - self.seen, 0)
        return beyond / (self.high - self.low or max(abs(self.high), 1) / 10)


def reasons_for(
    detector: OnlineDetector, view: BatchView, rows: Array, vectors: Array, position: int
) -> tuple[Reason, ...]:
    """Those of the row at `position`, worst first. `vectors` are the detector's, of `rows`."""
    return reasons_of(detector, view.sample(rows[position : position + 1]), vectors[position])


def reasons_of(detector: OnlineDetector, row: Sample, vector: Array) -> tuple[Reason, ...]:
    """Those of one row, whose vector is given, worst first."""
    text = row.frame(detector.profile.columns.text)
    found = explanation.Explainer(detector).reasons(0, vector, text, MOST_REASONS)
    reasons = list(map(_plain, found))
    # A number within its usual range tells the reader nothing, unless nothing else does.
    return tuple([reason for reason in reasons if reason.excess != 0] or reasons[:1])


def updated(known: tuple[Reason, ...], later: tuple[Reason, ...]) -> tuple[Reason, ...]:
    """The first reasons point best to the cause, so a later one comes in only if far worse."""
    bar = OVERSHADOWS * max([1, *(reason.excess for reason in known if reason.excess > 0)])
    worse = [reason for reason in later if reason.excess > bar][:1]
    kept = [reason for reason in known if not worse or reason.column != worse[0].column]
    return (*worse, *kept)[:MOST_REASONS]


def _plain(found: explanation.Reason) -> Reason:
    """With None for what is missing, and without the noise of a model's float32."""
    noise = 1e-6 * max(abs(found.low), abs(found.high))

    def tidy(value: Any) -> Any:
        if isinstance(value, str):
            return value
        return None if pd.isna(value) else 0.0 if abs(value) < noise else float(f"{value:.6g}")

    figures = found.seen, found.usual, found.low, found.high
    return Reason(found.column, found.aspect, *map(tidy, figures))
