"""What the streams' detectors have taken their columns for, and how much time they have seen."""

from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np

from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.streams.signals import Overrules
from fedgrav.streams.stream import Stream
from fedgrav.streams.weekdays import WEEK
from fedgrav.text import listed
from fedgrav.units import DAY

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
    kinds = Counter(pair for stream in streams for pair in stream.kinds.items())
    totals = Counter(name for stream in streams for name in stream.names)
    lines = []
    for kind, meaning in _MEANINGS.items():
        names = [
            name if n == totals[name] else f"{name} (on {n} of {totals[name]} devices)"
            for (name, own), n in sorted(kinds.items())
            if own == kind
        ]
        lines += [f"taken for {meaning}: {listed(names)}"] if names else []
    if codes := sorted({code for stream in streams for code in _codes(stream)}):
        lines.append(f"taken for error codes, and passed over unless they last: {listed(codes)}")
    seen = [len(np.unique(s.past.timeline.times // DAY)) for s in streams if s.is_dated]
    if (days := min(seen, default=WEEK)) < WEEK:
        whose = "the youngest device has" if len(seen) > 1 else "it has"
        unknown = "the time of day and the weekend" if days <= RECURRENCES else "the weekend"
        lines.append(f"{whose} seen {days} of the week's 7 days, too few to know {unknown}")
    return lines


def _codes(stream: Stream) -> list[str]:
    codes = stream.channels["codes"]
    return [f"{stream.names[k]} = {codes[k, end]:.5g}" for k, end in np.argwhere(~np.isnan(codes))]
