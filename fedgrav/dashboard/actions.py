"""Which buttons an incident has, and what each says that it will do."""

from fedgrav.pages.page import Action
from fedgrav.pipeline import Incident
from fedgrav.pipeline.incidents import ACCEPT, LABEL, MUTE, RETIRE, UNDO

_ACCEPT_READINGS = "If nothing was wrong: this closes it, and similar readings will not alarm."
_ACCEPTS = {
    "silence": "If nothing was wrong: gaps of up to twice this length will raise no incident.",
    "columns": "This closes the notice, and changes nothing else.",
}
_LABEL = "If it was a fault or an attack: the fleet learns its name. It never becomes routine."
_MUTE = "If it is being seen to: this closes the incident. It shows as muted until it reports."
_RETIRE = "If it is gone for good: its incidents close, and it is no longer counted or missed."
_UNDOES = {
    ACCEPT: ("Undo the accept", "Similar readings will alarm again, and leave the fleet's model."),
    LABEL: ("Undo the label", "Its rows are withdrawn from the fleet's classifier."),
    MUTE: ("Undo the mute", "If the device is still silent, a new incident opens."),
    RETIRE: ("Undo the retirement", "The device is counted again, and missed if it is silent."),
}


def actions(incident: Incident, decided: str | None) -> list[Action]:
    """For an incident on which the action `decided` stands, if any does."""
    is_of_rows = incident.kind not in ("silence", "columns", "drift")
    labels = [Action(LABEL, "Label", _LABEL)] if is_of_rows else []
    retire = Action(RETIRE, "Retire the device", _RETIRE)
    if decided == UNDO:
        return [Action(ACCEPT, "Accept as normal", _ACCEPT_READINGS), *labels]
    if decided == LABEL:
        labels = [
            Action(LABEL, "Correct", "The new name takes the place of the old, in the fleet too.")
        ]
    if decided == ACCEPT:
        labels = [one._replace(effect=f"{_LABEL} This also undoes the accept.") for one in labels]
    if decided:
        return [Action(UNDO, *_UNDOES[decided]), *labels, *[retire] * (decided == MUTE)]
    if incident.kind == "routine":
        effect = "If it is a fault: it is unlearnt, alarms again, and never becomes routine."
        return [Action(UNDO, "Undo the routine", effect), *labels]
    if incident.kind == "silence" and incident.is_open:
        return [Action(MUTE, "Mute the device", _MUTE), retire]
    return [
        Action(ACCEPT, "Accept as normal", _ACCEPTS.get(incident.kind, _ACCEPT_READINGS)),
        *labels,
    ]
