"""The detector that users call: raw rows in, one calibrated score out."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fedgrav.detection.creation import detector_for
from fedgrav.detection.explanation import Explainer
from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.reasons import Reason
from fedgrav.detection.records import SavedDetectorRecord
from fedgrav.detection.scorers import check_scorers
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.detection.stream_rules import WARM_UP_WINDOWS
from fedgrav.features.clock import stamp_of, stamps_of
from fedgrav.features.encoding import Rows, Table, as_frame, as_record, compressed, record_values
from fedgrav.features.profile import window_length
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import fewest_rows
from fedgrav.numerics.outliers import OutlierDetector, draw_seed
from fedgrav.storage import codec
from fedgrav.streams.signals import check_overrules


@codec.stored_as(SavedDetectorRecord)
@dataclass(frozen=True)
class SavedDetector:
    """A model file. Of the user's scorers it has only the names, since nothing is pickled."""

    false_alarm_rate: float
    window: int | str | None
    random_state: int | None
    scorers: tuple[str, ...]
    names: tuple[str, ...]
    detector: OnlineDetector
    kinds: dict[str, str] | None = None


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
        A DatetimeIndex or a datetime column is then the clock.
    random_state
        Seeds the sampling, the clustering and the forest.
    scorers
        Other detectors to stand beside these: a `Scorer`, or one of scikit-learn or PyOD. Copies
        are fitted and calibrated at each refit, and any of them can raise an alarm.
    kinds
        For a stream, patterns of column names with what those columns are, in place of what their
        values suggest: "level", "total", "angle" or "state".

    Attributes
    ----------
    left_out_
        Slices of the history that `fit` did not take for normal, since they were bursts.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> history = pd.DataFrame({"bytes": rng.lognormal(6, 1, 2000), "protocol": "tcp"})
    >>> detector = Detector(random_state=0).fit(history)
    >>> detector.verdict(pd.DataFrame({"bytes": [400, 400], "protocol": ["tcp", "gre"]})).tolist()
    ['normal', 'anomaly']
    """

    online_: OnlineDetector
    _first_rows: tuple[dict[str, Any], ...] = ()  # they wait, since one may not show every column
    _later_rows: list[Array]  # independent ones, which are learnt together once they fill a block

    def __init__(
        self,
        false_alarm_rate: float = 0.001,
        window: int | str | None = None,
        random_state: Any = None,
        scorers: Sequence[Any] = (),
        kinds: Mapping[str, str] | None = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.window = window
        self.random_state = random_state
        self.scorers = scorers
        self.kinds = kinds

    @classmethod
    def from_online(cls, online: OnlineDetector, names: tuple[str, ...], **parameters: Any) -> Self:
        """A detector around a state that exists. `names` is the order of an array's columns."""
        detector = cls(**{"window": online.profile.window or None, **parameters})
        detector._hold(online, names)
        return detector

    @property
    def rows_needed(self) -> int:
        """How many more rows it must learn before it can score."""
        if not hasattr(self, "online_"):
            windows = WARM_UP_WINDOWS * window_length(self.window)
            return max(max(fewest_rows(self.false_alarm_rate), windows) - len(self._first_rows), 1)
        return 0 if self.online_.is_ready else self.online_.room(self.false_alarm_rate)

    def fit(self, X: Any, y: None = None) -> Self:
        """Start afresh, with `X` as the history."""
        frame = as_frame(X)
        self._check_history(len(frame))
        online = self._untaught(frame, len(frame))
        if (needed := 2 * online.profile.window) > len(frame):
            raise ValueError(
                f"warming up: fit needs two windows, {needed} rows, and got {len(frame)}, "
                f"so {needed - len(frame)} more are needed"
            )
        bursts = online.fit(
            Table(frame, online.profile.columns, stamps_of(X)), self.false_alarm_rate
        )
        with self._lock:
            self._first_rows = ()
            self._hold(online, frame.columns)
            self.left_out_ = [slice(int(rows[0]), int(rows[-1]) + 1) for rows, *_ in bursts]
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn on from `X`, leaving out what alarms. The model is refitted as rows add up."""
        self.watch(X)
        return self

    def watch(self, X: Any) -> Array:
        """Score each row, then learn it, as if they came one at a time. NaN while warming up."""
        with self._lock:
            self._learn_waiting()
            if not hasattr(self, "online_"):
                self._hold(self._untaught(frame := as_frame(X), np.inf), frame.columns)
            blocks = self.online_.watch(self._table(X), self.false_alarm_rate)
            scores: Array = self._to_score(np.concatenate([one.surprises for one in blocks]))
        return scores

    def accept(self, X: Any) -> Self:
        """Take rows like these for normal from now on, whatever else is learnt later.

        For a stream `X` is a run of consecutive readings from any time; the stream does not move.
        """
        self._check_ready()
        with self._lock:
            self._learn_waiting()
            self.online_.accept(self._table(X).rows(), self.false_alarm_rate)
        return self

    def surprise(self, X: Any) -> Array:
        """For each row, minus the log of the share of normal rows that are as odd."""
        self._check_ready()
        return self.online_.score(self._table(X))

    def explain(self, X: Any, top: int = 3) -> pd.DataFrame:
        """Up to `top` columns at fault in each row, worst first, with seen and usual values."""
        self._check_ready()
        frame, explainer = as_frame(X, self), Explainer(self.online_)
        blocks = self.online_.preview(self._table(X))
        rows = enumerate((one, place) for one in blocks for place in range(len(one.vectors)))
        records = (
            (row, *reason[:-2], share)
            for row, (scored, place) in rows
            for reason, share in explainer.reasons(scored, place, frame.iloc[row : row + 1], top)
        )
        return pd.DataFrame(records, columns=["row", *Reason._fields[:-2], "share"])

    @property
    def kinds_(self) -> dict[str, str]:
        """What a stream's numeric columns are taken for."""
        return self.online_.stream.kinds if isinstance(self.online_, StreamDetector) else {}

    def score_one(self, row: Mapping[Any, Any]) -> float:
        """`anomaly_score` for one dict. As in River, it is 0 until `rows_needed` is."""
        if not self.__sklearn_is_fitted__():
            return 0.0
        online = self.online_
        values = record_values(row, columns := online.profile.columns)
        if online.profile.window:
            surprise = online.fork().judge(Rows(values, stamp_of(row))).surprises
        else:
            surprise = online.ensemble.surprise(compressed(values, len(columns.numeric)))
        score: float = self._to_score(surprise.item())
        return score

    def learn_one(self, row: Mapping[Any, Any]) -> None:
        """`partial_fit` for one dict."""
        with self._lock:
            if hasattr(self, "online_"):
                online, rate = self.online_, self.false_alarm_rate
                values = record_values(row, online.profile.columns)
                if online.profile.window:
                    online.take(online.judge(Rows(values, stamp_of(row))), rate)
                    return
                if not self._later_rows:
                    self._room = 1 if online.reservoir is None else online.room(rate)
                self._later_rows.append(values)
                if len(self._later_rows) >= self._room:
                    self._learn_waiting()
                return
            is_last = self.rows_needed == 1
            self._first_rows = (*self._first_rows, as_record(row))
            if is_last:
                self._learn_waiting()

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that was learnt. It includes rows, so only the file's owner can read it."""
        with self._lock:
            self._learn_waiting()
            if not hasattr(self, "online_"):
                self._check_ready()
            seed = self.random_state if isinstance(self.random_state, int) else None
            scorers = tuple(type(scorer).__name__ for scorer in self.scorers)
            parameters = self.false_alarm_rate, self.window, seed, scorers
            kinds = dict(self.kinds) if self.kinds else None
            codec.write(Path(path), SavedDetector(*parameters, self.names_, self.online_, kinds))

    @classmethod
    def load(cls, path: str | PathLike[str], scorers: Sequence[Any] = ()) -> Self:
        """Read what `save` wrote. Any `scorers` must be given again, and are fitted again.

        Raises ValueError if the file is damaged, or is from a newer fedgrav.
        """
        saved = codec.read(Path(path), SavedDetector)
        if saved.scorers and not scorers:
            raise ValueError(
                f"{path} was saved with scorers ({', '.join(saved.scorers)}): pass them"
            )
        if scorers:
            saved.detector.use_scorers(check_scorers(scorers))
        detector = cls(
            saved.false_alarm_rate, saved.window, saved.random_state, scorers, saved.kinds
        )
        detector._hold(saved.detector, saved.names)
        return detector

    @property
    def _lock(self) -> threading.RLock:
        """Held while it learns. It is made on first use, since a lock cannot be cloned."""
        state = self.__dict__
        lock: threading.RLock = state.get("_held") or state.setdefault("_held", threading.RLock())
        return lock

    def _untaught(self, frame: pd.DataFrame, n_rows: float) -> OnlineDetector:
        window, seed = window_length(self.window, n_rows), draw_seed(self.random_state)
        kinds = check_overrules([*(self.kinds or {}).items()])
        return detector_for(frame, window, seed, check_scorers(self.scorers), kinds)

    def _learn_waiting(self) -> None:
        if rows := self._first_rows:
            self._first_rows = ()
            self.watch(list(rows))
        elif hasattr(self, "online_") and self._later_rows:
            values, self._later_rows = np.concatenate(self._later_rows), []
            vectors = compressed(values, len(self.online_.profile.columns.numeric))
            self.online_.learn(vectors, self.false_alarm_rate)

    def _hold(self, online: OnlineDetector, names: Collection[str]) -> None:
        self.online_, self.names_, self.n_features_in_ = online, tuple(names), len(names)
        self._later_rows = []

    def _table(self, X: Any) -> Table:
        profile = self.online_.profile
        return Table(as_frame(X, self), profile.columns, stamps_of(X) if profile.window else None)

    def _check_ready(self) -> None:
        if needed := self.rows_needed:
            raise NotFittedError(f"warming up: {needed} more rows are needed before any is scored")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_held"}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "online_") and self.online_.is_ready

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
