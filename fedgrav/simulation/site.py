"""Gateways that replay rows, behind the same interface as a real one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.detection.detector import Detector
from fedgrav.detection.online import OnlineDetector
from fedgrav.features.encoding import Table, infer_columns
from fedgrav.features.labels import NORMAL
from fedgrav.features.profile import window_length
from fedgrav.federation.attack_classifier import AttackClassifier
from fedgrav.federation.client.client import FederationClient
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.incidents import Incident
from fedgrav.pipeline.settings import Settings
from fedgrav.simulation.results import Assessment, Figures
from fedgrav.sources import Batch
from fedgrav.storage import codec


@dataclass(frozen=True)
class Holdings:
    """A gateway's rows: those that it learns from, and those that it is then tested on."""

    name: str
    history: Batch
    test: Batch


class ReplayedSite(ABC):
    """All that changes from one message to the next is in `state`."""

    state: Any

    def __init__(self, holdings: Holdings) -> None:
        self.name, self.history, self.test = holdings.name, holdings.history, holdings.test
        self.columns = infer_columns(self.history.readings)

    @property
    def member(self) -> FederationClient:
        member: FederationClient = self.state.member
        return member

    @abstractmethod
    def learners(self) -> Iterable[OnlineDetector]: ...

    @abstractmethod
    def _try(self) -> tuple[Figures, list[Incident]]:
        """How it fares on the test rows. Changes nothing."""

    def exchange(self, model: bytes) -> bytes:
        return codec.encode(self.member.exchange(_decoded(model), self.learners()))

    def assess(self, model: bytes) -> bytes:
        self.exchange(model)
        federated, incidents = self._try()
        assessment = Assessment(
            rows_learnt=int(np.count_nonzero(~_kinds(self.history)[0])),
            rows_tested=len(self.test),
            alone=self.state.alone,
            federated=federated,
            confusion=self._confusion(),
            kept_home=self.member.kept_home(),
            incidents=incidents,
        )
        return codec.encode(assessment)

    def classifier(self) -> AttackClassifier | None:
        if not (message := self.member.classifier(self.columns)):
            return None
        classifier = AttackClassifier.from_message(message, self.state.rate)
        classifier.names_ = list(self.history.readings.columns)
        return classifier

    def _teach_classes(self) -> None:
        if self.history.labels is not None and len(self.history):
            rows = Table(self.history.readings, self.columns).encode()
            self.member.teach(self.columns, rows, self.history.labels)

    def _confusion(self) -> dict[str, dict[str, int]]:
        classifier = self.classifier()
        if not classifier or self.test.labels is None or not len(self.test):
            return {}
        counts = pd.crosstab(np.array(self.test.labels), classifier.predict(self.test.readings))
        return {str(truth): row[row > 0].to_dict() for truth, row in counts.iterrows()}  # type: ignore[misc]


@dataclass
class TableState:
    learner: OnlineDetector
    member: FederationClient
    rate: float
    alone: Figures


class TableSite(ReplayedSite):
    """One detector, which does not learn from the test rows."""

    state: TableState

    def start(self, rate: float, window: int | str | None, seed: int) -> None:
        """Fit to the history. A detector with too little waits for more, or for the fleet."""
        detector = Detector(rate, window, seed)
        normal = self.history.readings[~_kinds(self.history)[0]]
        if len(normal) >= detector.rows_needed:
            learner = detector.fit(normal).online_
        elif len(normal):
            learner = detector.partial_fit(normal).online_
        else:
            learner = OnlineDetector.for_rows(normal, window_length(window), seed)
        self.state = TableState(learner, FederationClient(seed), rate, Figures())
        self.state.alone = self._try()[0]
        self._teach_classes()

    def detector(self, learner: OnlineDetector | None = None) -> Detector:
        names, rate = tuple(self.history.readings.columns), self.state.rate
        return Detector.from_online(learner or self.state.learner, names, false_alarm_rate=rate)

    def learners(self) -> Iterable[OnlineDetector]:
        return [self.state.learner]

    def _try(self) -> tuple[Figures, list[Incident]]:
        if not (len(self.test) and self.state.learner.is_ready):
            return Figures(), []
        return Figures.of(self.detector().anomaly_score(self.test.readings), *_kinds(self.test)), []


@dataclass
class StreamState:
    pipeline: Pipeline
    alone: Figures

    @property
    def member(self) -> FederationClient:
        return self.pipeline.member

    @property
    def rate(self) -> float:
        return self.pipeline.settings.false_alarm_rate


class StreamSite(ReplayedSite):
    """A gateway's pipeline, which scores each test row and then learns from it."""

    state: StreamState

    def start(self, settings: Settings) -> None:
        pipeline = Pipeline(settings, member=FederationClient(settings.seed))
        pipeline.teach(self.history)
        pipeline.finish_teaching(self.history.times is not None)
        pipeline.member.newcomer(self.columns)  # with no history, this asks for the fleet's model
        self.state = StreamState(pipeline, Figures())
        self.state.alone = self._try()[0]
        self._teach_classes()

    def learners(self) -> Iterable[OnlineDetector]:
        return self.state.pipeline.detectors()

    def _try(self) -> tuple[Figures, list[Incident]]:
        if not len(self.test):
            return Figures(), []
        scores, events = deepcopy(self.state.pipeline).feed(self.test)
        latest = {incident.id: replace(incident, samples=()) for _, incident in events}
        incidents = [incident for incident in latest.values() if incident.kind == "anomaly"]
        is_attack, is_normal = _kinds(self.test)
        n_false = sum(not is_attack[self._rows_of(incident)].any() for incident in incidents)
        figures = Figures.of(scores, is_attack, is_normal)
        false_incidents = None if self.test.labels is None else n_false
        return replace(
            figures, incidents=len(incidents), false_incidents=false_incidents
        ), incidents

    def _rows_of(self, incident: Incident) -> Array:
        lines, devices = self.test.lines, self.test.devices
        last = lines.max() if incident.is_open else incident.last_line
        rows: Array = (incident.first_line <= lines) & (lines <= last)
        return rows if devices is None else rows & (devices == incident.device)


@lru_cache(maxsize=1)
def _decoded(model: bytes) -> FleetModel:
    """Gateways in one process share one copy."""
    return codec.decode(model, FleetModel)


def _kinds(batch: Batch) -> tuple[Array, Array]:
    """Which rows are labelled as attacks, and which as normal."""
    if batch.labels is None:
        return np.zeros(len(batch), bool), np.zeros(len(batch), bool)
    is_normal = np.asarray(batch.labels == NORMAL)
    return ~batch.labels.isna() & ~is_normal, is_normal
