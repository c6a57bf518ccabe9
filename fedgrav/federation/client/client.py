"""A gateway's side of federation: a Summary out, and the FleetModel into its detectors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fedgrav.classifier.predictor import Predictor
from fedgrav.detection.fleet import FleetView
from fedgrav.detection.online import OnlineDetector
from fedgrav.features.labels import NORMAL
from fedgrav.features.profile import Columns, Profile
from fedgrav.federation.client.clusters import Budget
from fedgrav.federation.client.cohorts import HELD_OUT_SHARE, Cohort, held_out_keys, with_new_rows
from fedgrav.federation.client.labelled import LabelledRows, LabelledState
from fedgrav.federation.client.records import FederationClientRecord, ProfileStateRecord
from fedgrav.federation.messages.classifier import Classifier
from fedgrav.federation.messages.fleet_model import CalibratedField, FleetModel, ProfileModel
from fedgrav.federation.messages.summary import (
    MAX_PROFILES,
    MIN_GROUP,
    CandidateScores,
    ProfileSummary,
    Summary,
)
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import stored_as
from fedgrav.text import counted

STALE_ROUNDS = 3  # new groups are merged in one round, and measured and published in the next two


@stored_as(ProfileStateRecord)
@dataclass
class ProfileState:
    """What a gateway shares of one profile, and what it has got back."""

    cohorts: list[Cohort] = field(default_factory=list)
    labelled: LabelledState | None = None
    published: tuple[CalibratedField, ...] | None = None
    classifier: Classifier | None = None
    n_stale: int = 0  # rounds in which the fleet's fields may still hold withdrawn groups


@stored_as(FederationClientRecord)
@dataclass
class FederationClient:
    """Summarises all of a gateway's detectors, and holds the fleet's models for them."""

    seed: int = 0
    profiles: dict[Profile, ProfileState] = field(default_factory=dict)
    n_models: int = 0  # how many the fleet has sent
    _n_left_out: int = field(default=0, init=False, repr=False)  # devices, in the last summary
    _views: dict[Profile, list[FleetView]] = field(default_factory=dict, init=False, repr=False)
    _predictors: dict[Columns, Predictor] = field(default_factory=dict, init=False, repr=False)

    @property
    def classifier_version(self) -> int:
        """The highest in use, or 0."""
        return max((one.version for one in self._classifiers()), default=0)

    @property
    def attacks(self) -> list[str]:
        """The names that the fleet's classifiers can give."""
        return sorted(set().union(*(one.machine.classes for one in self._classifiers())) - {NORMAL})

    def exchange(
        self,
        model: FleetModel,
        detectors: Iterable[OnlineDetector],
        waiting: Mapping[Profile, int] | None = None,
    ) -> Summary:
        """Keep what the fleet has published, and answer with the gateway's summary.

        `waiting` counts the devices that have no detector yet, for which it asks for the fleet's
        model. A detector scores with the new fields once it is equipped.
        """
        self.n_models, self._predictors, self._views = self.n_models + 1, {}, {}
        offers = {offer.profile: offer for offer in model.profiles}
        for profile, offer in offers.items():
            classifier = offer.classifier and offer.classifier.published
            if offer.published or classifier:
                state = self._state(profile)
                state.published = None if state.n_stale else offer.published or state.published
                state.classifier = classifier or state.classifier
            if offer.classifier and offer.classifier.is_empty and profile in self.profiles:
                self.profiles[profile].classifier = None

        own: dict[Profile, list[OnlineDetector]] = defaultdict(list)
        for detector in detectors:
            own[detector.profile].append(detector)
            self._teach_normal(detector, offers.get(Profile(detector.profile.columns)))
        waiting = waiting or {}
        labelled = [profile for profile, state in self.profiles.items() if state.labelled]
        profiles = [one for one in dict.fromkeys([*labelled, *own, *waiting]) if one.is_federated]
        profiles.sort(key=lambda one: (one not in labelled, -len(own[one]), -waiting.get(one, 0)))
        self._n_left_out = sum(len(own[profile]) for profile in profiles[MAX_PROFILES:])
        parts = (
            self._summarise(offers.get(one, ProfileModel(one)), own[one], one in waiting)
            for one in profiles[:MAX_PROFILES]
        )
        return Summary(tuple(parts))

    def notices(self) -> list[str]:
        """What the last summary left out, and why."""
        lines = [
            f"not shared with the fleet: the label {name!r}, until {MIN_GROUP} rows have it"
            for name in self.kept_home()
            if name != NORMAL and self.n_models
        ]
        if self._n_left_out:
            lines.append(
                f"not shared with the fleet: {counted(self._n_left_out, 'device')}, since a summary"
                f" has room for {MAX_PROFILES} sets of columns, and a few kinds of device in each"
            )
        return lines

    def kept_home(self) -> dict[str, int]:
        """The classes with too few rows for anything of them to be sent, and their rows."""
        labelled = (LabelledRows(one.labelled) for one in self.profiles.values() if one.labelled)
        return {name: n for rows in labelled for name, n in rows.kept_home.items()}

    def views(self, profile: Profile) -> list[FleetView]:
        """The fleet's field for each kind of device with this profile."""
        if profile not in self._views:
            if not (published := self.profiles.get(profile, ProfileState()).published):
                return []
            self._views[profile] = [FleetView(one, profile.n_numeric) for one in published]
        return self._views[profile]

    def equip(self, detector: OnlineDetector) -> None:
        """Have a detector score with the fleet's field for like devices, if there is one."""
        if views := self.views(detector.profile):
            detector.adopt(views)

    def classifier(self, columns: Columns) -> Classifier | None:
        """The fleet's classifier. It names single readings, so it serves every window."""
        return self.profiles.get(Profile(columns), ProfileState()).classifier

    def predictor(self, columns: Columns) -> Predictor | None:
        """The fleet's classifier, laid out for prediction."""
        if columns not in self._predictors and (classifier := self.classifier(columns)):
            self._predictors[columns] = Predictor(classifier)
        return self._predictors.get(columns)

    def teach(self, columns: Columns, rows: Array, labels: Any) -> None:
        """Take encoded rows and their labels, for the fleet's classifier."""
        state = self._state(Profile(columns))
        new = LabelledRows.empty(columns, MIN_GROUP, self.seed)
        labelled = LabelledRows(state.labelled) if state.labelled else new
        labelled.add(rows, labels)
        state.labelled = labelled.state

    def retract(self, columns: Columns, rows: Array, label: str) -> None:
        """Take back encoded rows that were taught with this label."""
        if (state := self._state(Profile(columns))).labelled:
            labelled = LabelledRows(state.labelled)
            labelled.remove(rows, label)
            state.labelled = labelled.state

    def withdraw(self, profile: Profile) -> None:
        """Drop the groups shared of a profile. Only new rows make others: none is grouped twice."""
        state, self._views = self._state(profile), {}
        state.cohorts, state.published, state.n_stale = [], None, STALE_ROUNDS

    def _state(self, profile: Profile) -> ProfileState:
        return self.profiles.setdefault(profile, ProfileState())

    def _classifiers(self) -> list[Classifier]:
        return [state.classifier for state in self.profiles.values() if state.classifier]

    def _teach_normal(self, detector: OnlineDetector, offer: ProfileModel | None) -> None:
        """Once anyone has labelled an attack, show the classifier what is normal here.

        It gets only held-out rows, so that no row is in a group of both kinds.
        """
        columns, reservoir = detector.profile.columns, detector.reservoir
        asked = offer and offer.classifier
        is_wanted = self.profiles.get(Profile(columns), ProfileState()).labelled or (
            asked and (asked.published or asked.candidate)
        )
        if is_wanted and reservoir and detector.sharing.taught < detector.fitted_at:
            is_new = reservoir.is_training & (reservoir.arrivals > detector.sharing.taught)
            is_new &= held_out_keys(reservoir.arrivals) < HELD_OUT_SHARE
            rows = detector.readings(reservoir[is_new])
            self.teach(columns, rows, np.full(len(rows), NORMAL))
            detector.sharing = replace(detector.sharing, taught=detector.fitted_at)

    def _summarise(
        self, offer: ProfileModel, detectors: list[OnlineDetector], is_awaited: bool
    ) -> ProfileSummary:
        profile = offer.profile
        if not detectors and profile not in self.profiles:
            return ProfileSummary(profile, has_newcomers=is_awaited)
        state, classes = self._state(profile), None
        state.cohorts, n_left_out = with_new_rows(state.cohorts, detectors, self.seed)
        self._n_left_out += n_left_out
        state.n_stale = max(state.n_stale - bool(state.cohorts), 0)
        if state.labelled:
            labelled = LabelledRows(state.labelled)
            classes, state.labelled = labelled.answer(offer.classifier), labelled.state
        kinds = [candidate.kind for candidate in offer.candidates]
        scores: dict[int, CandidateScores] = {}
        for cohort in state.cohorts:
            place = cohort.clusters.moments.nearest(kinds)
            if place is not None and place not in scores:
                scores[place] = cohort.scores(offer.candidates[place], profile.n_numeric)
        rank = Budget.of(profile, max(len(state.cohorts), 1)).rank
        groups = tuple(cohort.groups(rank) for cohort in state.cohorts)
        has_newcomers = is_awaited or not all(detector.sharing.shared for detector in detectors)
        return ProfileSummary(profile, groups, tuple(scores.values()), classes, has_newcomers)
