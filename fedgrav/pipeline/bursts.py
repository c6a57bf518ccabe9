"""The incident that shows which rows of a history were not taken for normal."""

from dataclasses import replace

import numpy as np

from fedgrav.detection.online import OnlineDetector
from fedgrav.detection.reasons import finding_reason
from fedgrav.detection.scored import Burst
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.features.clock import LINE, TIME
from fedgrav.pipeline.incidents import Incident
from fedgrav.pipeline.reasons import MOST_REASONS, plain, reasons_of
from fedgrav.pipeline.rows import Sample


def burst_incident(
    device: str, burst: Burst, history: Sample, detector: OnlineDetector
) -> Incident:
    """For a burst that `detector` left out of the `history` that it was fitted to."""
    rows = history[burst.rows]
    assert rows.stamps is not None
    times, (first, last) = rows.stamps[:, TIME], map(int, np.nan_to_num(rows.stamps[[0, -1], LINE]))
    start, end = (None, None) if np.isnan(times).any() else (times.min().item(), times.max().item())
    incident = Incident("burst", device, start, end, first, last, alarms=len(rows))
    if isinstance(detector, StreamDetector) and burst.worst and burst.signals is not None:
        stream, (judged, position) = detector.stream, burst.worst
        ratios = judged.ratios[position]
        worst = [k for k in np.argsort(-ratios)[:MOST_REASONS].tolist() if ratios[k] > 1]
        incident.reasons = tuple(plain(finding_reason(stream, judged, position, k)) for k in worst)
        incident.sides = tuple((reason.column, reason.side) for reason in incident.reasons)
        rows = replace(rows, numeric=stream.names, numbers=burst.signals)
    else:
        vectors = rows.table(detector.profile.columns).encode()
        odd = np.argsort(detector.surprise(vectors))[len(rows) * 3 // 4]
        incident.reasons = reasons_of(detector, rows[odd : odd + 1], vectors[odd])
    incident.keep(rows)
    return incident
