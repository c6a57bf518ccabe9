"""What the streams' detectors have taken their columns for, and how much time they have seen."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np

from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.streams.signals import Overrules
from fedgrav.streams.timeline import DAY
from fedgrav.text import listed

_MEANINGS = {
    "total": "running totals, and judged by their rate",
    "angle": "angles",
    "state": "states, on or off",
}


def unmatched(kinds: Overrules, detectors: Iterable[OnlineDetector]) -> list[str]:
    """A line for each pattern of `kinds` that names no reading, once there is a detector."""
    found = list(detectors) if kinds else []
    names = {name for one in found if isinstance(one, StreamDetector) for name in one.stream.names}
    return [
        f"--kind {pattern}={kind} matches no numeric reading of a stream"
        for pattern, kind in (kinds if found else ())
        if pattern not in names and not any(fnmatchcase(name, pattern) for name in names)
    ]


def assumptions(detectors: Iterable[OnlineDetector]) -> list[str]:
    """Lines for people."""
    streams = [one.stream for one in detectors if isinstance(one, StreamDetector)]
    kinds = {pair for stream in streams for pair in stream.kinds.items()}
    lines = [
        f"taken for {meaning}: {listed(names)}"
        for kind, meaning in _MEANINGS.items()
        if (names := sorted(name for name, own in kinds if own == kind))
    ]
    seen = [len(np.unique(s.past.timeline.times // DAY)) for s in streams if s.is_dated]
    if (days := min(seen, default=7)) < 7:
        whose = "the youngest device has" if len(seen) > 1 else "it has"
        unknown = "the time of day and the weekend" if days <= RECURRENCES else "the weekend"
        lines.append(f"{whose} seen {days} of the week's 7 days, too few to know {unknown}")
    return lines
