"""A gateway's side of federation: a Summary out, and the FleetModel into its detectors."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedgrav.classifier.predictor import Predictor
from fedgrav.detection.fleet import FleetView, try_field
from fedgrav.detection.online import OnlineDetector
from fedgrav.features.labels import NORMAL
from fedgrav.features.profile import Columns, Profile
from fedgrav.federation.client.clusters import MIN_BATCH, ClusterSummary, digest
from fedgrav.federation.client.labelled import LabelledRows, LabelledState
from fedgrav.federation.messages.classifier import Classifier
from fedgrav.federation.messages.fleet_model import (
    CalibratedField,
    FleetField,
    FleetModel,
    ProfileModel,
)
from fedgrav.federation.messages.summary import (
    MAX_PROFILES,
    MIN_GROUP,
    ProfileSummary,
    Summary,
    Trial,
)
from fedgrav.numerics.compiled import Array

HELD_OUT_FOLD = 0  # its rows join no group, and so can measure the fleet's field
MAX_BATCH = 32_768


@dataclass
class ProfileState:
    """What a gateway has given to one profile's model, and what it has got back."""

    profile: Profile
    digest: ClusterSummary | None = None
    labelled: LabelledState | None = None
    published: CalibratedField | None = None
    classifier: Classifier | None = None


@dataclass
class FederationClient:
    """All of a gateway's devices of one profile speak as one."""

    seed: int = 0
    shares: list[ProfileState] = field(default_factory=list)
    n_models: int = 0  # how many the fleet has sent
    _views: dict[Profile, FleetView] = field(default_factory=dict, init=False, repr=False)
    _namers: dict[Columns, Predictor | None] = field(default_factory=dict, init=False, repr=False)

    @property
    def classifier_version(self) -> int:
        """The highest in use, or 0."""
        return max((s.classifier.version for s in self.shares if s.classifier), default=0)

    @property
    def attacks(self) -> list[str]:
        """The names that the fleet's classifiers can give."""
        classes = (s.classifier.machine.classes for s in self.shares if s.classifier)
        return sorted(set().union(*classes) - {NORMAL})

    @property
    def has_fleet(self) -> bool:
        return any(share.published for share in self.shares)

    def share(self, profile: Profile) -> ProfileState:
        """The profile's share. Once it has one, the gateway asks for the fleet's model."""
        for share in self.shares:
            if share.profile == profile:
                return share
        self.shares.append(ProfileState(profile))
        return self.shares[-1]

    def exchange(self, model: FleetModel, learners: Iterable[OnlineDetector]) -> Summary:
        """Swap in what the fleet has published, and answer with the gateway's summary."""
        self.receive(model)
        for learner in (learners := list(learners)):
            self.equip(learner)
        return self.answer(model, learners)

    def receive(self, model: FleetModel) -> None:
        """Keep what the fleet has published. A detector scores with it once it is equipped."""
        self.n_models, self._namers, self._views = self.n_models + 1, {}, {}
        for offer in model.profiles:
            share = self.share(offer.profile)
            share.published = offer.published or share.published
            share.classifier = (offer.classifier and offer.classifier.published) or share.classifier

    def answer(self, model: FleetModel, learners: Iterable[OnlineDetector]) -> Summary:
        offers = {offer.profile: offer for offer in model.profiles}
        by_profile: dict[Profile, list[OnlineDetector]] = defaultdict(list)
        for learner in learners:
            by_profile[self.share(learner.profile).profile].append(learner)
        shares = [share for share in self.shares if share.profile.is_federated]
        shares.sort(key=lambda share: -len(by_profile[share.profile]))
        return Summary(
            tuple(
                self._summarise(share, offers.get(share.profile), by_profile[share.profile])
                for share in shares[:MAX_PROFILES]
            )
        )

    def notices(self) -> list[str]:
        """What the gateway does not share with the fleet, and why."""
        n_over = sum(share.profile.is_federated for share in self.shares) - MAX_PROFILES
        if n_over <= 0 or not self.n_models:
            return []
        return [
            f"not shared with the fleet: the {n_over:,} rarest of this gateway's kinds of device,"
            f" since a summary has room for {MAX_PROFILES}"
        ]

    def kept_home(self) -> dict[str, int]:
        """The classes with too few rows for anything of them to be sent, and their rows."""
        labelled = (LabelledRows(share.labelled) for share in self.shares if share.labelled)
        return {name: n for rows in labelled for name, n in rows.kept_home.items()}

    def equip(self, learner: OnlineDetector) -> None:
        """Have a detector score with the fleet's field for its profile, if there is one."""
        profile = learner.profile
        if published := self.share(profile).published:
            if profile not in self._views:
                self._views[profile] = FleetView.of(published, profile.n_numeric)
            learner.adopt(self._views[profile])

    def newcomer(self, columns: Columns, name: str = "") -> OnlineDetector | None:
        """A detector with no history, if the fleet knows devices with these columns and name."""
        known = [
            (float(share.published.score_counts.sum()), share.profile)
            for share in self.shares
            if share.published and (share.profile.columns, share.profile.name) == (columns, name)
        ]
        if not known:
            self.share(Profile(columns, name=name))
            return None
        learner = OnlineDetector(max(known)[1], self.seed)
        self.equip(learner)
        return learner

    def classifier(self, columns: Columns) -> Classifier | None:
        """The fleet's classifier. It names single readings, so it serves every window."""
        plain = (share.classifier for share in self.shares if share.profile == Profile(columns))
        return next(plain, None)

    def namer(self, columns: Columns) -> Predictor | None:
        """The fleet's classifier, laid out for prediction."""
        if columns not in self._namers:
            classifier = self.classifier(columns)
            self._namers[columns] = Predictor(classifier) if classifier else None
        return self._namers[columns]

    def teach_normal(self, model: FleetModel, learners: Iterable[OnlineDetector]) -> None:
        """Once anyone has labelled an attack, show the classifier what is normal here.

        It gets only held-out rows, so that no row is in a group of both kinds.
        """
        offers = [(offer.profile, offer.classifier) for offer in model.profiles]
        wanted = {
            p.columns for p, offer in offers if offer and (offer.published or offer.candidate)
        }
        wanted |= {share.profile.columns for share in self.shares if share.labelled}
        for learner in learners:
            profile, memory = learner.profile, learner.reservoir
            if memory and profile.columns in wanted:
                is_new = memory.is_training & ~memory.shared & (memory.folds == HELD_OUT_FOLD)
                rows = learner.readings(memory[is_new])
                self.teach(profile.columns, rows, np.full(len(rows), NORMAL))
                memory.shared[is_new] = True

    def teach(self, columns: Columns, rows: Array, labels: Any) -> None:
        """Take encoded rows and their labels, for the fleet's classifier."""
        share = self.share(Profile(columns))
        new = LabelledRows.empty(columns, MIN_GROUP, self.seed)
        labelled = LabelledRows(share.labelled) if share.labelled else new
        labelled.add(rows, labels)
        share.labelled = labelled.state

    def _summarise(
        self, share: ProfileState, offer: ProfileModel | None, learners: list[OnlineDetector]
    ) -> ProfileSummary:
        offer, classes = offer or ProfileModel(share.profile), None
        self._digest_new_rows(share, learners)
        if share.labelled:
            labelled = LabelledRows(share.labelled)
            classes, share.labelled = labelled.answer(offer.classifier), labelled.state
        groups = share.digest.groups(share.profile) if share.digest else None
        trial = _measure(offer.candidate, learners) if offer.candidate else None
        return ProfileSummary(share.profile, groups, trial, classes)

    def _digest_new_rows(self, share: ProfileState, learners: list[OnlineDetector]) -> None:
        fresh = [
            (learner, memory, memory.is_training & ~memory.shared & (memory.folds != HELD_OUT_FOLD))
            for learner in learners
            if (memory := learner.reservoir)
        ]
        if sum(np.count_nonzero(is_new) for *_, is_new in fresh) < MIN_BATCH:
            return
        vectors, masses = [], []
        for learner, memory, is_new in fresh:
            vectors.append(_thinned(learner.vectors(memory[is_new]), len(fresh)))
            masses.append(learner.masses(vectors[-1]))
            memory.shared[is_new] = True
        rng = np.random.default_rng([self.seed, sum(learner.n_seen for learner in learners)])
        batch = np.concatenate(vectors), np.concatenate(masses)
        share.digest = digest(share.digest, *batch, share.profile, rng)


def _measure(candidate: FleetField, learners: list[OnlineDetector]) -> Trial | None:
    held_out = [
        _thinned(learner.vectors(memory[memory.folds == HELD_OUT_FOLD]), len(learners))
        for learner in learners
        if (memory := learner.reservoir)
    ]
    if sum(map(len, held_out)) < MIN_GROUP:
        return None
    return try_field(candidate, np.concatenate(held_out), learners[0].profile.n_numeric)


def _thinned(vectors: Array, n_devices: int) -> Array:
    """One device's part of a batch."""
    return vectors[:: 1 + len(vectors) * n_devices // MAX_BATCH]
