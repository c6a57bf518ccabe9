"""Notices of levels that creep away while a stream is so young that its bounds follow any trend."""

import numpy as np

from fedgrav.detection.reasons import Reason, as_read
from fedgrav.detection.stream_rules import WARM_UP_ROWS
from fedgrav.features.clock import LINE, TIME
from fedgrav.pipeline.incidents import Incident
from fedgrav.pipeline.reasons import plain
from fedgrav.pipeline.stream_block import StreamBlock
from fedgrav.streams.bounds import FEWEST_BUCKETS
from fedgrav.streams.ranks import Ranked, median
from fedgrav.streams.timeline import CALM, HIGH, LOW, MEAN
from fedgrav.units import HOUR

YOUTH = 1.5 * HOUR  # over a longer time, any daily cycle would pass for drift


def drift_notices(device: str, block: StreamBlock, told: list[str]) -> list[Incident]:
    """One for each reading, not among the `told`, that is off by the width of its first range."""
    stream, timeline = block.stream, block.stream.past.timeline
    is_young = len(timeline) > 0 and stream.past.n_rows * stream.bounds.period < YOUTH
    if block.detector.block.n_rows or not is_young:
        return []
    first = timeline[: np.searchsorted(timeline.counts.cumsum(), WARM_UP_ROWS) + 1].values
    low, high = Ranked(first[:, LOW]).quantile(0.01), Ranked(first[:, HIGH]).quantile(0.99)
    latest = timeline[-FEWEST_BUCKETS:]
    level = median(latest.values[:, MEAN])
    is_far = np.abs(level - (low + high) / 2) > high - low + stream.bounds.floors[:, 0]
    is_far[stream.accepted[:, 0].astype(int)] = False
    stamp, notices = block.judged.stamps[0], []
    time, line = stamp.item(TIME) if block.view.timed else None, int(stamp[LINE])
    for k in np.flatnonzero(is_far & (latest.flags == CALM).all(axis=0)):
        if (name := stream.names[k]) not in told:
            figures = stream.origin[k] + [level[k], (low[k] + high[k]) / 2, low[k], high[k]]
            seen, usual, lowest, highest = figures.tolist()
            reason = plain(as_read(Reason(name, "level", seen, usual, lowest, highest), stream, 0))
            notices.append(Incident("drift", device, time, time, line, line, (reason,)))
            told.append(name)
    return notices
