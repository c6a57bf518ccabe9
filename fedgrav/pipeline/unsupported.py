"""The incident that shows which of a device's normal rows no like gateway has."""

from dataclasses import replace

import numpy as np

from fedgrav.detection.online import OnlineDetector
from fedgrav.features.encoding import buckets_of
from fedgrav.features.profile import TEXT_BUCKETS
from fedgrav.federation.client.unsupported import set_aside
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.incidents import SAMPLE_CELLS, Incident, IncidentKey
from fedgrav.pipeline.monitor import Context
from fedgrav.pipeline.reasons import reasons_of
from fedgrav.pipeline.rows import Sample

OTHER_TEXT = "(a rare value)"


def apply_vote(model: FleetModel, devices: list[Device], context: Context) -> None:
    """Each detector sets aside its rows in unsupported groups, and opens one incident for them."""
    outvoted = {
        one.profile: one.unsupported for one in model.profiles if one.unsupported is not None
    }
    for device in devices if outvoted else ():
        for monitor in device.monitors:
            if (detector := monitor.detector) and detector.profile in outvoted:
                monitor.enrol(context)
                rate = context.settings.false_alarm_rate
                if rows := set_aside(detector, outvoted[detector.profile], rate):
                    key = IncidentKey("unsupported", device.name, monitor.evidence.owner)
                    if incident := context.log.open.get(key):
                        incident.alarms += len(rows)
                    else:
                        incident = _incident(device, key, detector, detector.vectors(rows))
                        context.log.begin(key, replace(incident, alarms=len(rows)), 0)


def _incident(
    device: Device, key: IncidentKey, detector: OnlineDetector, vectors: Array
) -> Incident:
    """It is dated when the vote came, and explains the median of the rows by their surprise."""
    vectors = vectors[:: 1 + vectors.size // SAMPLE_CELLS]
    sample, middle = (
        _decoded(detector, vectors),
        np.argsort(detector.surprise(vectors))[len(vectors) // 2],
    )
    reasons = reasons_of(detector, sample[middle : middle + 1], vectors[middle])
    now = None if np.isnan(device.heartbeat.clock) else device.heartbeat.clock
    place = now, now, device.last_line, device.last_line
    return Incident("unsupported", device.name, *place, reasons, samples=(sample,), owner=key.owner)


def _decoded(detector: OnlineDetector, vectors: Array) -> Sample:
    """The readings in `vectors`. Of text, only the values that the detector keeps can be told."""
    columns = detector.profile.columns
    buckets = vectors[:, detector.profile.n_numeric :].reshape(len(vectors), -1, TEXT_BUCKETS)
    text: dict[str, list[str | None]] = {}
    for place, name in enumerate(columns.text):
        cells = np.full(len(vectors), OTHER_TEXT, object)
        for word in detector.words.get(name, []):
            cells[np.abs(buckets[:, place] - buckets_of(word)).max(axis=1) < 0.01] = word
        text[name] = cells.tolist()
    return Sample(columns.numeric, np.sinh(vectors[:, : len(columns.numeric)]), text)
