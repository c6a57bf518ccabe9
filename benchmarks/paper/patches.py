"""Parts of fedgrav, taken out from outside: the product has no switches for them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import numpy as np

Patches = dict[str, Callable[[Any], Any]]  # a name in fedgrav, and what becomes of its value
NEAR, FAR, INCREMENTAL = range(3)


def _parts(change: Callable[[np.ndarray], np.ndarray]) -> Patches:
    """Change the three raw scores. A compiled caller would not notice, so it runs as Python."""
    return {
        "detection.model._part_scores": lambda score: lambda *given: change(score(*given)),
        "detection.learner.own_surprise": lambda kernel: kernel.py_func,
    }


def _skipped(loop: str) -> Patches:
    return {f"gravity.feedback._System.{loop}": lambda _: lambda *_, **__: None}


def history_weight(weight: float) -> Patches:
    """At 1 the incremental detector is its k-means alone, and at 0 its forest."""
    return {"incremental.fusion.WEIGHT_RANGE": lambda _: (weight, weight)}


ABLATIONS: dict[str, Patches] = {
    "no field": _parts(lambda scores: scores[[INCREMENTAL] * 3]),
    "no potential": _parts(lambda scores: scores[[NEAR, INCREMENTAL, INCREMENTAL]]),
    "no density": _parts(lambda scores: scores * (np.arange(3) != NEAR)[:, None]),
    "no calibrated score": _parts(lambda scores: np.tile(scores.sum(axis=0), (3, 1))),
    "no adaptive bandwidth": _skipped("adapt_bandwidths"),
    "no mass update": _skipped("adapt_masses"),
    "no feedback": {"gravity.feedback.MAX_PASSES": lambda _: 0},
    "no forest": history_weight(1.0),
}


@contextmanager
def patched(patches: Patches) -> Iterator[None]:
    """Raises AttributeError if a target is gone."""
    with ExitStack() as stack:
        for name, change in patches.items():
            target = f"fedgrav.{name}"
            stack.enter_context(patch(target, change(resolve_name(target))))
        yield
