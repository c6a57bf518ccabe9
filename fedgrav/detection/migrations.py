"""Stored detectors of version 1, as version 2. The model is refitted from the stored rows."""

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.summary import SCORE_BINS, SCORE_RANGE
from fedgrav.numerics.calibration import Calibrator
from fedgrav.storage.codec import Document, build

_HALF_WAY = 1.3  # as in version 1's envelope
_CALIBRATING_ROWS = 10_000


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
        "ensemble": _ensemble(old["scorer"], old["profile"]),
    }


def _reservoir(old: Document) -> Document:
    return old | {"is_training": old["teaches"]}


def _ensemble(old: Document, profile: Document) -> Document:
    if accepted := old["precedents"]:
        accepted |= {"is_linear": (old["model"] or old["fleet"])["scaling"]["is_linear"]}
    fleet = [_fleet_view(old["fleet"], build(profile, Profile))] if old["fleet"] else []
    return {"fleet": fleet, "accepted": accepted}


def _fleet_view(old: Document, profile: Profile) -> Document:
    """The message that lays out as this field did, with counts that give its calibration."""
    field, mean, scale = old["field"], old["scaling"]["centre"], old["scaling"]["scale"]
    n, width = field["centres"].shape
    counts = np.maximum(field["near_weights"][:n] / field["masses"], 1e-3).astype(float) ** 2
    edges = np.linspace(*SCORE_RANGE, SCORE_BINS + 1)
    beyond = [np.exp(-Calibrator(curve["knots"]).surprise(edges)) for curve in old["curves"]]
    published = {
        "id": 0,
        "kind": {"mean": mean, "deviation": scale, "known": np.ones(width, bool)},
        "n_gateways": 2,
        "mean": mean,
        "deviation": scale,
        "whitener": np.ascontiguousarray(field["whitener"][:, :width]),
        "limits": np.array([[-1], [1]]) / (_HALF_WAY * old["envelope"]["bounds"][2:]),
        "centres": field["centres"],
        "spreads": (old["shapes"] ** -0.5).clip(1e-3, 1e4),
        "counts": counts,
        "masses": field["masses"],
        "bandwidths": np.sqrt(field["softening"][:n]),
        "radius": 1.0,
        "bandwidth": 1.0,
        "exponent": field["exponent"],
        "g1": float(field["far_weights"].sum()),
    }
    score_counts = (-_CALIBRATING_ROWS * np.diff(beyond)).clip(0).round(3)
    return {
        "published": {"field": published, "score_counts": score_counts},
        "n_numeric": profile.n_numeric,
    }
