"""The detector that users call: raw rows in, one calibrated score out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fedgrav.detection import feeding
from fedgrav.detection.explanation import Explainer, Reason
from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.stream_rules import WARM_UP_WINDOWS
from fedgrav.features.encoding import Table, as_frame, as_record, encode_record
from fedgrav.numerics.compiled import Array, map_chunks
from fedgrav.numerics.levels import fewest_rows
from fedgrav.numerics.outliers import OutlierDetector, draw_seed
from fedgrav.storage import codec


@dataclass(frozen=True)
class SavedDetector:
    """A model file."""

    false_alarm_rate: float
    window: int | str | None
    random_state: int | None
    names: tuple[str, ...]
    learner: OnlineDetector


class Detector(OutlierDetector):
    """Learns what is normal from raw rows, and scores others from 0 to 1.

    It fuses the gravity field with the incremental detector, and calibrates the result on rows
    that they were not fitted to. Columns need no preparation: any scale, text, NaN and infinity.
    Attacks that make up much of the history are learnt as normal.

    Parameters
    ----------
    false_alarm_rate
        The share of normal rows that may alarm. A change takes effect without a refit.
    window
        None, for rows that are independent. With a length or "auto" they are consecutive readings
        of one device: `X` continues from what was last learnt, and no score depends on a later row.
    random_state
        Seeds the sampling, the clustering and the forest.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> history = pd.DataFrame({"bytes": rng.lognormal(6, 1, 2000), "protocol": "tcp"})
    >>> detector = Detector(random_state=0).fit(history)
    >>> detector.verdict(pd.DataFrame({"bytes": [400, 400], "protocol": ["tcp", "gre"]})).tolist()
    ['normal', 'anomaly']
    """

    learner_: OnlineDetector
    _first_rows: tuple[dict[str, Any], ...] = ()  # they wait, since one may not show every column

    def __init__(
        self,
        false_alarm_rate: float = 0.001,
        window: int | str | None = None,
        random_state: Any = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.window = window
        self.random_state = random_state

    @classmethod
    def from_learner(
        cls, learner: OnlineDetector, names: tuple[str, ...], **parameters: Any
    ) -> Self:
        """A detector around a state that exists. `names` is the order of an array's columns."""
        detector = cls(**{"window": learner.profile.window or None, **parameters})
        detector._hold(learner, names)
        return detector

    @property
    def rows_needed(self) -> int:
        """How many more rows it must learn before it can score."""
        if not hasattr(self, "learner_"):
            windows = WARM_UP_WINDOWS * feeding.window_length(self.window)
            return max(max(fewest_rows(self.false_alarm_rate), windows) - len(self._first_rows), 1)
        return 0 if self.learner_.is_ready else self.learner_.room(self.false_alarm_rate)

    def fit(self, X: Any, y: None = None) -> Self:
        """Start afresh, with all of `X` as the history."""
        frame = as_frame(X)
        self._check_history(len(frame))
        seed, self._first_rows = draw_seed(self.random_state), ()
        self._hold(feeding.fitted(frame, self.window, seed, self.false_alarm_rate), frame.columns)
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn on from `X`, leaving out what alarms. The model is refitted as rows add up."""
        frame = self._started(X)
        feeding.learn(self.learner_, frame, self.false_alarm_rate)
        return self

    def watch(self, X: Any) -> Array:
        """Score each row, then learn it, as if they came one at a time. NaN while warming up."""
        frame, parts = self._started(X), []
        for block in feeding.blocks(self.learner_, frame, self.false_alarm_rate):
            ready = self.learner_.is_ready
            parts.append(self.learner_.surprise(block) if ready else np.full(len(block), np.nan))
            self.learner_.learn(block, self.false_alarm_rate, parts[-1])
        scores: Array = self._to_score(np.concatenate(parts))
        return scores

    def accept(self, X: Any) -> Self:
        """Take rows like these for normal from now on, whatever else is learnt later.

        For a stream `X` is a run of consecutive readings from any time; the stream does not move.
        """
        self._check_ready()
        self.learner_.accept(self._table(X).encode(), self.false_alarm_rate)
        return self

    def surprise(self, X: Any) -> Array:
        """For each row, minus the log of the share of normal rows that are as odd."""
        self._check_ready()
        learner, table = self.learner_, self._table(X)
        if not learner.profile.window:
            return map_chunks(lambda chunk: learner.surprise(table.encode(chunk)), len(table))
        return np.concatenate(
            [learner.surprise(vectors) for vectors in feeding.previews(learner, table)]
        )

    def explain(self, X: Any, top: int = 3) -> pd.DataFrame:
        """Up to `top` columns at fault in each row, worst first, with seen and usual values."""
        self._check_ready()
        frame, explainer = as_frame(X, self), Explainer(self.learner_)
        vectors = enumerate(
            chain.from_iterable(feeding.previews(self.learner_, self._table(frame)))
        )
        reasons = [r for row, vector in vectors for r in explainer.reasons(row, vector, frame, top)]
        return pd.DataFrame(reasons, columns=Reason._fields)

    def score_one(self, row: Mapping[Any, Any]) -> float:
        """`anomaly_score` for one dict. As in River, it is 0 until `rows_needed` is."""
        if not self.__sklearn_is_fitted__():
            return 0.0
        learner = self.learner_
        vector, _ = learner.describe(encode_record(row, learner.profile.columns), learner.windows)
        score: float = self._to_score(learner.surprise(vector).item())
        return score

    def learn_one(self, row: Mapping[Any, Any]) -> None:
        """`partial_fit` for one dict."""
        if not hasattr(self, "learner_"):
            is_last = self.rows_needed == 1
            self._first_rows = (*self._first_rows, as_record(row))
            if is_last:
                self._learn_first_rows()
            return
        learner = self.learner_
        vector = learner.advance(encode_record(row, learner.profile.columns))
        learner.learn(vector, self.false_alarm_rate)

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that was learnt. It includes rows, so only the file's owner can read it."""
        self._learn_first_rows()
        if not hasattr(self, "learner_"):
            self._check_ready()
        seed = self.random_state if isinstance(self.random_state, int) else None
        saved = SavedDetector(self.false_alarm_rate, self.window, seed, self.names_, self.learner_)
        codec.write(Path(path), saved)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. Raises ValueError if the file is damaged."""
        saved = codec.read(Path(path), SavedDetector)
        parameters = {
            "false_alarm_rate": saved.false_alarm_rate,
            "window": saved.window,
            "random_state": saved.random_state,
        }
        return cls.from_learner(saved.learner, saved.names, **parameters)

    def _started(self, X: Any) -> pd.DataFrame:
        """`X` as a frame. The first rows to be learnt set the columns."""
        self._learn_first_rows()
        if not hasattr(self, "learner_"):
            frame, length = as_frame(X), feeding.window_length(self.window)
            self._hold(feeding.untaught(frame, length, draw_seed(self.random_state)), frame.columns)
        return as_frame(X, self)

    def _learn_first_rows(self) -> None:
        if rows := self._first_rows:
            self._first_rows = ()
            self.partial_fit(list(rows))

    def _hold(self, learner: OnlineDetector, names: Collection[str]) -> None:
        self.learner_, self.names_, self.n_features_in_ = learner, tuple(names), len(names)

    def _table(self, X: Any) -> Table:
        return Table(as_frame(X, self), self.learner_.profile.columns)

    def _check_ready(self) -> None:
        if needed := self.rows_needed:
            raise NotFittedError(f"warming up: {needed} more rows are needed before any is scored")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_") and self.learner_.is_ready

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
