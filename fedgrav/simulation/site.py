"""A simulated gateway: a real one's pipeline, which replays rows and has no sockets."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.detection.creation import new_detector
from fedgrav.detection.detector import Detector
from fedgrav.detection.fleet import FleetView, of_the_majority
from fedgrav.detection.online import OnlineDetector
from fedgrav.features.encoding import Table, infer_columns
from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.features.profile import Profile, window_length
from fedgrav.federation.attack_classifier import AttackClassifier
from fedgrav.federation.client.client import FederationClient
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import ProfileSummary, Summary
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import MIN_ROWS
from fedgrav.pipeline import Incident, Pipeline, Settings
from fedgrav.pipeline.device import Device
from fedgrav.simulation.results import Assessment, Figures
from fedgrav.sources import Batch
from fedgrav.storage import codec


@dataclass(frozen=True)
class Holdings:
    """A gateway's rows: those that it learns from, and those that it is then tested on."""

    name: str
    history: Batch
    test: Batch
    is_infected: bool = False


@dataclass
class SiteState:
    """All that changes from one message to the next."""

    pipeline: Pipeline
    alone: Figures
    summary: Summary | None = None  # the last that it made


class SimulatedSite:
    """Streams and flow logs are tested as they are learnt; independent rows by a fixed model."""

    def __init__(
        self,
        holdings: Holdings,
        settings: Settings,
        state: SiteState | None = None,
        scorers: Sequence[Any] = (),
    ) -> None:
        """With no `state`, it learns the history."""
        self.name, self.history, self.test = holdings.name, holdings.history, holdings.test
        window = settings.window_for(self.history.times is not None, np.nan)
        self._is_stream = window is not None
        length = 0 if self.history.are_flows else window_length(window)
        self._profile = Profile(infer_columns(self.history.readings), length)
        self.state = state or SiteState(
            Pipeline(settings, member=FederationClient(settings.seed)), Figures()
        )
        self.pipeline.use_scorers(scorers)
        if state is None:
            self._learn_history()
            self.state.alone = self.tested(self.test)[0]

    @property
    def pipeline(self) -> Pipeline:
        return self.state.pipeline

    @property
    def profile(self) -> Profile:
        """That of its first device, or of one that it would have."""
        return next((one.profile for one in self.pipeline.detectors()), self._profile)

    def exchange(self, model: bytes) -> bytes:
        summary = self.take(_decoded(model))
        if all(part.profile != self.profile for part in summary.profiles):
            # A real gateway asks with its first rows, which here come after the rounds.
            asking = ProfileSummary(self.profile, has_newcomers=True)
            summary = replace(summary, profiles=(*summary.profiles, asking))
        return codec.encode(summary)

    def evaluate(self, model: bytes) -> bytes:
        if not len(self.test):
            return b""
        has_field = any(one.published for one in _decoded(model).profiles)
        figures = self._federated(model)[0] if has_field else self.state.alone
        return codec.encode(replace(figures, scores=None))

    def assess(self, model: bytes) -> bytes:
        return codec.encode(self.assessment(model))

    def take(self, model: FleetModel) -> Summary:
        """Each round's model is taken once, so that an evaluation changes no later summary."""
        last = self.state.summary
        if not (last and last.health and last.health.model_round == model.round):
            self.state.summary = last = self.pipeline.exchange(model)
        return last

    def assessment(self, model: bytes) -> Assessment:
        federated, incidents = self._federated(model)
        return Assessment(
            rows_learnt=int(np.count_nonzero(~attacks_and_normals(self.history)[0])),
            rows_tested=len(self.test),
            alone=self.state.alone,
            federated=federated,
            confusion=self._confusion(federated.scores),
            kept_home=self.pipeline.member.kept_home(),
            incidents=incidents,
            rows_set_aside=sum(
                len(one.sharing.set_aside or ()) for one in self.pipeline.detectors()
            ),
        )

    def detector(self) -> Detector:
        """That of its first device. With none, a newcomer's, which may not be able to score."""
        own = next(self.pipeline.detectors(), None)
        return (
            self._wrapped(own) if own else self.newcomer(self.pipeline.member.views(self.profile))
        )

    def newcomer(self, views: list[FleetView]) -> Detector:
        """A detector with no history, which may be of any of these kinds but a minority's."""
        settings = self.pipeline.settings
        online = new_detector(self.profile, settings.seed, self.pipeline.scorers, settings.kinds)
        online.adopt(of_the_majority(views))
        return self._wrapped(online)

    def classifier(self, views: Sequence[FleetView] = ()) -> AttackClassifier | None:
        if not (message := self.pipeline.member.classifier(self.profile.columns)):
            return None
        rate = self.pipeline.settings.false_alarm_rate
        classifier = AttackClassifier.from_message(message, rate, views)
        classifier.names_ = list(self.history.readings.columns)
        return classifier

    def _wrapped(self, online: OnlineDetector) -> Detector:
        names, rate = tuple(self.history.readings.columns), self.pipeline.settings.false_alarm_rate
        return Detector.from_online(online, names, false_alarm_rate=rate, scorers=online.scorers)

    def _learn_history(self) -> None:
        history, pipeline = self.history, self.pipeline
        if not len(history):
            return
        if not self._is_stream:  # one detector takes them, whatever device each came from
            history = replace(history, devices=None, times=None, are_flows=False)
        if history.devices is None and len(history) >= MIN_ROWS:
            pipeline.devices[""] = device = Device.named("")
            device.monitors[0].names = self._profile.columns.names  # also those that are empty
        pipeline.teach(history)
        pipeline.finish_teaching(history.times is not None)
        if history.labels is not None:
            columns = self.profile.columns
            rows = Table(history.readings[list(columns.names)], columns).encode()
            pipeline.member.teach(columns, rows, history.labels)
            for one in pipeline.detectors() if (history.labels == NORMAL).any() else ():
                one.sharing = replace(one.sharing, taught=one.fitted_at)

    def _federated(self, model: bytes) -> tuple[Figures, list[Incident]]:
        self.take(_decoded(model))
        for detector in self.pipeline.detectors():
            self.pipeline.member.equip(detector)
        return self.tested(self.test)

    def tested(self, test: Batch) -> tuple[Figures, list[Incident]]:
        """How it fares on these rows. Changes nothing."""
        if not len(test):
            return Figures(), []
        is_attack, is_normal = attacks_and_normals(test)
        if not self._is_stream:
            if (detector := self.detector()).rows_needed:
                return Figures(), []
            scores = detector.anomaly_score(test.readings[list(self.profile.columns.names)])
            return Figures.of(scores, is_attack, is_normal), []
        scores, events = deepcopy(self.pipeline).feed(test)
        latest = {incident.id: replace(incident, samples=()) for _, incident in events}
        incidents = [incident for incident in latest.values() if incident.kind == "anomaly"]
        n_false = sum(not is_attack[_rows_of(incident, test)].any() for incident in incidents)
        figures = replace(Figures.of(scores, is_attack, is_normal), incidents=len(incidents))
        return replace(figures, false_incidents=None if test.labels is None else n_false), incidents

    def _confusion(self, scores: Array | None) -> dict[str, dict[str, int]]:
        """A row that alarms is never called normal."""
        classifier = self.classifier()
        if not classifier or self.test.labels is None or not len(self.test):
            return {}
        names = classifier.predict(self.test.readings)
        if scores is not None:
            names[(names == NORMAL) & (scores > 0.5)] = UNKNOWN
        counts = pd.crosstab(np.array(self.test.labels), names)
        return {str(truth): row[row > 0].to_dict() for truth, row in counts.iterrows()}  # type: ignore[misc]


@lru_cache(maxsize=1)
def _decoded(model: bytes) -> FleetModel:
    """Gateways in one process share one copy."""
    return codec.decode(model, FleetModel)


def _rows_of(incident: Incident, test: Batch) -> Array:
    last = test.lines.max() if incident.is_open else incident.last_line
    rows: Array = (incident.first_line <= test.lines) & (test.lines <= last)
    if test.flows is not None:  # a host is at either end
        return rows & (test.flows[["source", "destination"]] == incident.device).any(axis=1).values
    return rows if test.devices is None else rows & (test.devices == incident.device)


def attacks_and_normals(batch: Batch) -> tuple[Array, Array]:
    """Which rows are labelled as attacks, and which as normal."""
    if batch.labels is None:
        return np.zeros(len(batch), bool), np.zeros(len(batch), bool)
    is_normal = np.asarray(batch.labels == NORMAL)
    return ~batch.labels.isna() & ~is_normal, is_normal
