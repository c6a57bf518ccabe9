"""Why a row alarmed, in few enough words for a list of incidents."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from fedgrav.detection.explanation import Explainer
from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.reasons import Reason
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.rows import Sample

MOST_REASONS = 3
OVERSHADOWS = 4  # times as far beyond its usual range


def reasons_of(
    detector: OnlineDetector, row: Sample, vector: Array, moves: Array | None = None
) -> tuple[Reason, ...]:
    """The field's reasons for one row, whose vector is given, worst first."""
    text = row.frame(detector.profile.columns.text)
    found = Explainer(detector).of_vector(vector, text, MOST_REASONS, moves)
    return _telling(plain(reason) for reason, _ in found)


def updated(known: tuple[Reason, ...], later: tuple[Reason, ...]) -> tuple[Reason, ...]:
    """The first reasons point best to the cause, so a later one comes in only if far worse."""
    bar = OVERSHADOWS * max([1, *(reason.excess for reason in known if reason.excess > 0)])
    worse = [reason for reason in later if reason.excess > bar][:1]
    kept = [reason for reason in known if not worse or reason.column != worse[0].column]
    return (*worse, *kept)[:MOST_REASONS]


def plain(found: Reason) -> Reason:
    """With None for what is missing, and without the noise of a model's float32."""
    noise = 1e-6 * max(abs(found.low or 0), abs(found.high or 0))

    def tidy(value: Any) -> Any:
        if isinstance(value, str):
            return value
        return None if pd.isna(value) else 0.0 if abs(value) < noise else float(f"{value:.6g}")

    return Reason._make(map(tidy, found))


def _telling(found: Iterable[Reason]) -> tuple[Reason, ...]:
    """A number within its usual range tells the reader nothing, unless nothing else does."""
    reasons = list(found)
    return tuple([reason for reason in reasons if reason.excess != 0] or reasons[:1])
