"""Brings a journal's steps and a model file from version 1 to version 2."""

from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.incidents import ACCEPT, LABEL, Decision
from fedgrav.storage import codec


def step(entry: codec.Document) -> codec.Document:
    """Flows were kept apart, and the fleet's model was in a format that is no longer read."""
    flows = [rows | {"are_flows": True} for rows in entry["flows"]]
    decision = None
    if entry["accept"] is not None:
        decision = Decision(ACCEPT, entry["accept"], time=entry["now"])
    if entry["label"]:
        number, attack = entry["label"]
        decision = Decision(LABEL, number, attack, time=entry["now"])
    return entry | {"batches": entry["readings"] + flows, "decision": decision, "model": None}


def joined(pipeline: Pipeline, flows: Pipeline) -> Pipeline:
    """Version 1 had a second pipeline for flows, whose incidents were in the first one's log."""
    pipeline.flow_log, pipeline.n_rows = flows.flow_log, pipeline.n_rows + flows.n_rows
    log, monitors = pipeline.log, flows.flow_log.monitors if flows.flow_log else []
    for evidence in (monitor.evidence for monitor in monitors):
        for source, episode in list(evidence.episodes.items()):
            key = evidence.key(source)
            old = key._replace(owner=key.owner._replace(is_flow_log=False))
            if episode.draft:
                continue
            if source in pipeline.devices or old not in log.open:  # a sensor had the same name
                del evidence.episodes[source]
            else:
                log.open[key] = log.open.pop(old)
                log.open[key].owner = key.owner
    for incident in log.recent if monitors else ():
        if incident.device not in pipeline.devices:
            incident.owner = incident.owner._replace(is_flow_log=True)
    return pipeline
