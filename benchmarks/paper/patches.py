"""The parts of the published methods, as patches that take each out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.patching import Patches
from fedgrav.detection.model import ENVELOPE, FAR, INCREMENTAL, NEAR, SHAPE, own_surprise


def _parts(change: Callable[[np.ndarray], np.ndarray]) -> Patches:
    """Change the five raw scores. A compiled caller would not notice, so it runs as Python."""

    def changed(score: Callable) -> Callable:
        return lambda *given: change(score(*given))

    return {
        "detection.fitting.part_scores": changed,
        "detection.model.part_scores": changed,
        "detection.ensemble.compiled_for": lambda _: lambda *_: _uncompiled,
    }


def _uncompiled(vectors: np.ndarray, out: np.ndarray, model: Any, calibrator: Any) -> None:
    out[:] = calibrator.surprise(own_surprise(vectors, model))


def _replaced(stand_ins: dict[int, int]) -> Patches:
    """Some parts' scores give way to those of other parts."""
    return _parts(lambda scores: scores[[stand_ins.get(part, part) for part in range(5)]])


def _skipped(loop: str) -> Patches:
    return {f"gravity.feedback._System.{loop}": lambda _: lambda *_, **__: None}


def history_weight(weight: float) -> Patches:
    """At 1 the incremental detector is its k-means alone, and at 0 its forest."""
    return {"incremental.fusion.WEIGHT_RANGE": lambda _: (weight, weight)}


ABLATIONS: dict[str, Patches] = {
    "no field": _replaced(dict.fromkeys([NEAR, SHAPE, FAR], INCREMENTAL)),
    "no potential": _replaced({FAR: INCREMENTAL}),
    "no density": _replaced({NEAR: SHAPE}),
    "no shape": _replaced({SHAPE: NEAR}),
    "no envelope": _replaced({ENVELOPE: NEAR}),
    "no calibrated score": _parts(lambda scores: np.tile(scores.sum(axis=0), (5, 1))),
    "no adaptive bandwidth": _skipped("adapt_bandwidths"),
    "no mass update": _skipped("adapt_masses"),
    "no feedback": {"gravity.feedback.MAX_PASSES": lambda _: 0},
    "no forest": history_weight(1.0),
}


def _field_with(change: Callable[[Any], dict[str, Any]]) -> Patches:
    """The server's field, changed as it is made."""

    def changed(field: Callable) -> Callable:
        return lambda **parts: replace(made := field(**parts), **change(made))

    return {"federation.server.merge.FleetField": changed}


FLEET_ABLATIONS: dict[str, Patches] = {
    "G1 fixed at 1": _field_with(lambda _: {"g1": 1.0}),
    "no far field": {"detection.fleet.FAR_SHARE": lambda _: 1e-300},
    "no bandwidth loop": {"federation.server.merge.next_bandwidth": lambda _: lambda old, *_: old},
    "one bandwidth for all particles": _field_with(
        lambda field: {"bandwidths": np.full_like(field.bandwidths, field.bandwidths.mean())}
    ),
    "equal masses": _field_with(lambda field: {"masses": np.ones_like(field.masses)}),
}
