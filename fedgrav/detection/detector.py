"""The detector that users call: raw rows in, one calibrated score out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fedgrav.detection.learner import Learner
from fedgrav.detection.memory import capacity
from fedgrav.features.encoding import Table, as_frame, encode_record, infer_columns
from fedgrav.messages import wire
from fedgrav.messages.profile import Profile
from fedgrav.numerics.compiled import Array, map_chunks
from fedgrav.numerics.outliers import OutlierDetector, draw_seed, fewest_rows


@dataclass(frozen=True)
class SavedDetector:
    """A model file."""

    false_alarm_rate: float
    random_state: int | None
    names: tuple[str, ...]
    learner: Learner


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
        None, for rows that are independent.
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

    learner_: Learner

    def __init__(
        self, false_alarm_rate: float = 0.001, window: None = None, random_state: Any = None
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.window = window
        self.random_state = random_state

    @classmethod
    def from_learner(cls, learner: Learner, names: tuple[str, ...], **parameters: Any) -> Self:
        """A detector around a state that exists. `names` is the order of an array's columns."""
        detector = cls(**parameters)
        detector._hold(learner, names)
        return detector

    @property
    def rows_needed(self) -> int:
        """How many more rows it must learn before it can score."""
        if not hasattr(self, "learner_"):
            return fewest_rows(self.false_alarm_rate)
        return 0 if self.learner_.is_ready else self.learner_.room(self.false_alarm_rate)

    def fit(self, X: Any, y: None = None) -> Self:
        """Start afresh, with all of `X` as the history."""
        frame = as_frame(X)
        self._check_history(len(frame))
        learner = self._start(frame)
        chosen = np.random.default_rng(learner.seed).permutation(len(frame))
        chosen = np.sort(chosen[: capacity(learner.profile.width)])
        learner.fit(Table(frame, learner.profile.columns).encode(chosen))
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn on from `X`, leaving out what alarms. The model is refitted as rows add up."""
        for block in self._blocks(X):
            self.learner_.learn(block, self.false_alarm_rate)
        return self

    def watch(self, X: Any) -> Array:
        """Score each row, then learn it, as if they came one at a time. NaN while warming up."""
        surprises = []
        for block in self._blocks(X):
            ready = self.learner_.is_ready
            surprises.append(
                self.learner_.surprise(block) if ready else np.full(len(block), np.nan)
            )
            self.learner_.learn(block, self.false_alarm_rate)
        scores: Array = self._to_score(np.concatenate(surprises))
        return scores

    def surprise(self, X: Any) -> Array:
        """For each row, minus the log of the share of normal rows that are as odd."""
        self._check_ready()
        table = self._table(X)
        return map_chunks(lambda chunk: self.learner_.surprise(table.encode(chunk)), len(table))

    def score_one(self, row: Mapping[Any, Any]) -> float:
        """`anomaly_score` for one dict. As in River, it is 0 until `rows_needed` is."""
        if not self.__sklearn_is_fitted__():
            return 0.0
        vector = encode_record(row, self.learner_.profile.columns)
        score: float = self._to_score(self.learner_.surprise(vector).item())
        return score

    def learn_one(self, row: Mapping[Any, Any]) -> None:
        """`partial_fit` for one dict."""
        if not hasattr(self, "learner_"):
            self._start(as_frame([row]))
        vector = encode_record(row, self.learner_.profile.columns)
        self.learner_.learn(vector, self.false_alarm_rate)

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that was learnt. The file holds rows of the history, so only its owner can read it."""
        if not hasattr(self, "learner_"):
            self._check_ready()
        seed = self.random_state if isinstance(self.random_state, int) else None
        saved = SavedDetector(self.false_alarm_rate, seed, self._names, self.learner_)
        wire.write(Path(path), saved)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. Raises ValueError if the file is damaged."""
        saved = wire.read(Path(path), SavedDetector)
        parameters = {
            "false_alarm_rate": saved.false_alarm_rate,
            "random_state": saved.random_state,
        }
        return cls.from_learner(saved.learner, saved.names, **parameters)

    def _start(self, frame: pd.DataFrame) -> Learner:
        learner = Learner(Profile(infer_columns(frame)), draw_seed(self.random_state))
        self._hold(learner, tuple(frame.columns))
        return learner

    def _hold(self, learner: Learner, names: tuple[str, ...]) -> None:
        self.learner_, self._names, self.n_features_in_ = learner, names, len(names)

    def _table(self, X: Any) -> Table:
        return Table(as_frame(X, self._names), self.learner_.profile.columns)

    def _blocks(self, X: Any) -> Iterator[Array]:
        """Encoded rows, cut wherever learning them may change the model."""
        if not hasattr(self, "learner_"):
            self._start(as_frame(X))
        table, start = self._table(X), 0
        while start < len(table):
            stop = start + self.learner_.room(self.false_alarm_rate)
            yield table.encode(slice(start, stop))
            start = stop

    def _check_ready(self) -> None:
        if needed := self.rows_needed:
            raise NotFittedError(f"warming up: {needed} more rows are needed before any is scored")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_") and self.learner_.is_ready

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
