"""Stored detectors of version 1, as version 2. The model is refitted from the stored rows."""

import numpy as np

from fedgrav.storage.codec import Document


def saved_detector(old: Document) -> Document:
    return old | {"scorers": [], "detector": online_detector(old["learner"])}


def online_detector(old: Document) -> Document:
    block, is_new = old["block"], old["memory"] is None
    unknown = [np.full(len(vectors), np.nan) for vectors in block["waiting"]]
    return old | {
        "warm_up": block["waiting"] if is_new else None,
        "n_seen": old["n_seen"] + is_new * block["n_rows"],
        "block": {} if is_new else block | {"surprises": block["surprises"] + unknown},
        "queue": list(map(_reservoir, old["queue"])),
        "strayed": old["strayed"] and _reservoir(old["strayed"]),
        "reservoir": old["memory"] and _reservoir(old["memory"]),
        "ensemble": _ensemble(old["scorer"]),
    }


def _reservoir(old: Document) -> Document:
    return old | {"is_training": old["teaches"]}


def _ensemble(old: Document) -> Document:
    if accepted := old["precedents"]:
        accepted |= {"is_linear": (old["model"] or old["fleet"])["scaling"]["is_linear"]}
    return {"fleet": old["fleet"], "accepted": accepted}
