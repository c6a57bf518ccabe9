"""From frames of raw rows to a learner, for `Detector` and for the pipeline."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedgrav.detection.explanation import common_words
from fedgrav.detection.online import OnlineDetector
from fedgrav.features.encoding import Table, infer_columns
from fedgrav.features.profile import Profile, check_window
from fedgrav.numerics.compiled import CHUNK_ROWS, Array

AUTO_WINDOWS = 8, 16

Window = int | str | None


def window_length(window: Window, n_rows: float = np.inf) -> int:
    """0 for independent rows. "auto" ignores the readings, on which like devices might disagree."""
    if window is None:
        return 0
    short, usual = AUTO_WINDOWS
    if window == "auto":
        return usual if n_rows >= 4 * usual else short
    return check_window(window)


def untaught(frame: pd.DataFrame, length: int, seed: int) -> OnlineDetector:
    """A learner for rows like these, which has learnt none of them."""
    columns = infer_columns(frame)
    words = {name: common_words(frame[name]) for name in columns.text}
    return OnlineDetector(Profile(columns, length), seed, words=words)


def fitted(history: pd.DataFrame, window: Window, seed: int, rate: float) -> OnlineDetector:
    """A learner that has taken all of `history` for normal."""
    length = window_length(window, len(history))
    if len(history) < 2 * length:
        raise ValueError(
            f"warming up: fit needs two windows, {2 * length} rows, and got {len(history)}, "
            f"so {2 * length - len(history)} more are needed"
        )
    learner = untaught(history, length, seed)
    table = Table(history, learner.profile.columns)
    chosen = learner.rules.sample(len(table), np.random.default_rng(seed))
    if length:  # a stream must slide over every row
        is_chosen = np.isin(np.arange(len(table)), chosen)
        parts = [learner.advance(table.encode(part))[is_chosen[part]] for part in _parts(table)]
        learner.fit(np.concatenate(parts), chosen, len(table), rate)
    else:
        learner.fit(table.encode(chosen), chosen, len(table), rate)
    return learner


def learn(learner: OnlineDetector, frame: pd.DataFrame, rate: float) -> None:
    """Go on from what was last learnt, leaving out what alarms."""
    for block in blocks(learner, frame, rate):
        learner.learn(block, rate)


def blocks(learner: OnlineDetector, frame: pd.DataFrame, rate: float) -> Iterator[Array]:
    """The vectors of rows to learn, cut wherever learning them may change the model."""
    table, start = Table(frame, learner.profile.columns), 0
    while start < len(table):
        stop = start + learner.room(rate)
        yield learner.advance(table.encode(slice(start, stop)))
        start = stop


def previews(learner: OnlineDetector, table: Table) -> Iterator[Array]:
    """The vectors of rows that continue from what was last learnt. Changes nothing."""
    windows = learner.windows
    for part in _parts(table):
        vectors, windows = learner.describe(table.encode(part), windows)
        yield vectors


def _parts(table: Table) -> Iterator[slice]:
    return (slice(start, start + CHUNK_ROWS) for start in range(0, len(table), CHUNK_ROWS))
