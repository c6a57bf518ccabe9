"""Federated anomaly and intrusion detection for IoT edge gateways."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedgrav.classifier.dkfcm import DKFCM as DKFCM
    from fedgrav.classifier.svm import FuzzySVM as FuzzySVM
    from fedgrav.detection.detector import Detector as Detector
    from fedgrav.detection.scorers import Scorer as Scorer
    from fedgrav.features.window_features import WindowFeatures as WindowFeatures
    from fedgrav.federation.attack_classifier import AttackClassifier as AttackClassifier
    from fedgrav.gravity.estimator import GravityField as GravityField
    from fedgrav.incremental.estimator import IncrementalDetector as IncrementalDetector
    from fedgrav.simulation.fleet import simulate as simulate

# Imported on first use, so that a SuperNode, which needs none of them, stays small.
_HOMES = {
    "AttackClassifier": "federation.attack_classifier",
    "DKFCM": "classifier.dkfcm",
    "FuzzySVM": "classifier.svm",
    "Detector": "detection.detector",
    "Scorer": "detection.scorers",
    "simulate": "simulation.fleet",
    "GravityField": "gravity.estimator",
    "IncrementalDetector": "incremental.estimator",
    "WindowFeatures": "features.window_features",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedgrav' has no attribute {name!r}")
    return getattr(import_module(f"fedgrav.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
