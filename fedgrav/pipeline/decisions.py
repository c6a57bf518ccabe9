"""What an operator decides of an incident, and how that is taken back.

An incident has one decision at most, so a new one first takes back the one before.
"""

from dataclasses import replace

from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.federation.client.labelled import class_names
from fedgrav.federation.messages.classifier import check_classes
from fedgrav.pipeline import corrections
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.host_kinds import labelled_rows
from fedgrav.pipeline.incidents import (
    ACCEPT,
    LABEL,
    MUTE,
    RETIRE,
    UNDO,
    Decision,
    Incident,
    IncidentLog,
)
from fedgrav.pipeline.monitor import Context
from fedgrav.pipeline.network import Network


def decide(
    decision: Decision,
    incident: Incident,
    device: Device | None,
    network: Network,
    context: Context,
) -> None:
    """Raises ValueError, and changes nothing, if the decision does not suit the incident.

    A device that has been forgotten is None, and its incident then only gets the mark.
    """
    decision, earlier = replace(decision, attack=decision.attack.strip()), incident.decision
    if device and incident.owner.monitor >= len(device.monitors):  # it has since started afresh
        device = None
    _check(decision, incident, device)
    if earlier and (earlier.action, earlier.attack) == (decision.action, decision.attack):
        return
    if incident.is_of_host:
        _decide_of_host(decision, incident, device, network, context)
        return
    if earlier:
        _take_back(earlier, incident, device, context)
    if earlier and decision.action == UNDO:
        return
    incident.decision = decision
    if decision.action == LABEL:
        incident.attack = decision.attack
    if device:
        _carry_out(decision, incident, device, context)


def _check(decision: Decision, incident: Incident, device: Device | None) -> None:
    action, earlier, it = decision.action, incident.decision, f"incident {incident.id}"
    if action == LABEL:
        if class_names([decision.attack])[1][0] in (NORMAL, UNKNOWN):
            raise ValueError(
                f"{decision.attack!r} names no attack; to call an incident normal, accept it"
            )
        check_classes((decision.attack,))
        if not incident.samples:
            raise ValueError(f"{it} is a {incident.kind}, and has no rows to label")
    if action == UNDO and not earlier and incident.kind != "routine":
        raise ValueError(f"nothing has been decided of {it}, so there is nothing to undo")
    if action == UNDO and earlier and earlier.action == UNDO:
        raise ValueError(f"{it} is already undone; to make it routine again, accept it")
    if action in (MUTE, RETIRE) and not (earlier and earlier.action == action):
        if not (incident.is_of_host or (device and not device.is_flow_log)):
            raise ValueError(f"{it} is not of a device that is watched")
        if action == MUTE and not (incident.kind == "silence" and incident.is_open):
            raise ValueError(f"only an open silence can be muted, and {it} is none")


def _decide_of_host(
    decision: Decision,
    incident: Incident,
    flow_log: Device | None,
    network: Network,
    context: Context,
) -> None:
    """A host learns nothing from a decision, so only a label's rows need be taken back."""
    earlier, log, member = incident.decision, context.log, context.member
    detectors = [one.detector for one in flow_log.monitors[:1]] if flow_log else []
    tables = labelled_rows(incident.samples, [one.profile.columns for one in detectors if one])
    if earlier and earlier.action == LABEL:
        incident.attack = None
        for columns, rows in tables:
            member.retract(columns, rows, earlier.attack)
    if earlier and log.muted.get(incident.device) == earlier:
        network.await_again(incident.device, log)
    incident.decision = None if earlier and decision.action == UNDO else decision
    _note_mute(decision, incident, log)
    network.decide(incident)
    if decision.action == LABEL:
        incident.attack = decision.attack
        for columns, rows in tables:
            member.teach(columns, rows, [decision.attack] * len(rows))
    elif decision.action == RETIRE:
        network.retire(incident.device, log)
    elif incident.decision:
        network.close([incident], log)


def _note_mute(decision: Decision, incident: Incident, log: IncidentLog) -> None:
    """Any decision that closes an open silence mutes the device, so that this stays visible."""
    if decision.action in (MUTE, RETIRE) or (incident.kind == "silence" and incident.is_open):
        log.muted[incident.device] = decision


def _carry_out(decision: Decision, incident: Incident, device: Device, context: Context) -> None:
    log, action = context.log, decision.action
    _note_mute(decision, incident, log)
    if action == ACCEPT:
        device.accept(incident, context)
    elif action == LABEL and (detector := device.monitors[incident.owner.monitor].detector):
        corrections.label(detector, incident, decision.attack, context.member)
    elif action == UNDO and (detector := device.monitors[incident.owner.monitor].detector):
        corrections.bar(detector, incident, context.member)
    elif action == RETIRE:
        device.end_incidents(log)
    if action != LABEL or incident.kind == "unsupported":
        log.close(incident)


def _take_back(
    decision: Decision, incident: Incident, device: Device | None, context: Context
) -> None:
    """Have the detector forget all decisions of this kind, and replay those that stand."""
    log, incident.decision = context.log, None
    if log.muted.get(incident.device) == decision:
        del log.muted[incident.device]
    if decision.action == LABEL:
        incident.attack = None
    if not device:
        return
    detector = device.monitors[incident.owner.monitor].detector
    others = [
        (one.decision.action, one)
        for one in log.incidents()
        if one.decision
        and one.owner == incident.owner
        and not one.is_of_host
        and (device.is_flow_log or one.device == device.name)
    ]
    if decision.action == ACCEPT and incident.kind != "columns":
        device.retract(incident, context)
        for action, one in others:
            # What the fleet outvoted stays accepted by itself, and must not excuse a later vote.
            is_alike = (one.kind == "silence") == (incident.kind == "silence")
            if action == ACCEPT and is_alike and one.kind != "unsupported":
                device.accept(one, context)
    if detector and decision.action == LABEL:
        corrections.unlabel(detector, incident, decision.attack, context.member)
    if detector and decision.action in (LABEL, UNDO):
        barring = [one for action, one in others if action in (LABEL, UNDO)]
        corrections.unbar(detector, incident, barring)
