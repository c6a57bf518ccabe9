"""Batches of readings to scores and incidents, for many devices. Start from `Pipeline`."""

from fedgrav.detection.reasons import Reason
from fedgrav.pipeline.incidents import Event, Incident
from fedgrav.pipeline.pipeline import Outcome, Pipeline
from fedgrav.pipeline.settings import Settings

__all__ = ["Event", "Incident", "Outcome", "Pipeline", "Reason", "Settings"]
