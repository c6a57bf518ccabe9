"""Which detector suits which rows."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.features.encoding import common_words, infer_columns
from fedgrav.features.profile import Profile
from fedgrav.features.windows import Windows
from fedgrav.streams.signals import Overrules
from fedgrav.streams.stream import Stream


def new_detector(
    profile: Profile, seed: int, scorers: Sequence[Any] = (), kinds: Overrules = ()
) -> OnlineDetector:
    """One that has learnt nothing. A stream of text alone has no signals, and is judged by rows."""
    if not (profile.window and profile.columns.numeric):
        return OnlineDetector(profile, seed, scorers=scorers)
    stream, windows = Stream.of(profile.columns.numeric, profile.window, kinds), Windows.of(profile)
    return StreamDetector(profile, seed, scorers=scorers, stream=stream, windows=windows)


def detector_for(
    frame: pd.DataFrame, window: int, seed: int, scorers: Sequence[Any] = (), kinds: Overrules = ()
) -> OnlineDetector:
    """The same for rows like these, whose usual text values it notes for its explanations."""
    columns = infer_columns(frame)
    detector = new_detector(Profile(columns, window), seed, scorers, kinds)
    detector.words = {name: common_words(frame[name]) for name in columns.text}
    return detector
