"""The detectors that the server measures itself, on each gateway's test rows.

They are a newcomer, which has only the fleet's model; one detector of all gateways' rows pooled;
and any baseline. The last two are for independent rows.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

import numpy as np

from fedgrav.detection.detector import Detector
from fedgrav.features.encoding import infer_columns
from fedgrav.features.profile import Columns
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import MAX_PROFILES
from fedgrav.federation.server.rounds import FleetState
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import MIN_ROWS
from fedgrav.simulation.autoencoder import FedAvgAutoencoder
from fedgrav.simulation.comparison import Evaluation
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.results import Figures
from fedgrav.simulation.site import Holdings, attacks_and_normals
from fedgrav.simulation.standardise import Standardiser
from fedgrav.sources import concatenate
from fedgrav.storage import codec

NUMBER_BYTES = 4  # of a reading or a weight that is sent


class References:
    """Gateways with other columns are pooled apart."""

    def __init__(self, plan: Plan) -> None:
        groups: dict[Columns, list[Holdings]] = defaultdict(list)
        for holdings in plan.holdings:
            groups[infer_columns(holdings.history.readings)].append(holdings)
        self._n_gateways = len(plan.holdings)
        self._groups = [
            _Group(plan, columns, own)
            for columns, own in groups.items()
            if any(len(one.test) for one in own)
        ]

    def after_round(
        self, state: FleetState, participants: Collection[str] | None
    ) -> dict[str, Evaluation]:
        """By detector. Call it once for each round, since the baseline trains here."""
        found: dict[str, Evaluation] = {}
        for group in self._groups:
            for detector, (figures, up, down) in group.after_round(state, participants).items():
                so_far = found.get(detector, Evaluation({}))
                found[detector] = Evaluation(
                    so_far.figures | figures,
                    so_far.bytes_up + up / self._n_gateways,
                    so_far.bytes_down + down / self._n_gateways,
                )
        return found


class _Group:
    """Gateways with the same columns. The bytes in its evaluations are those of all of them."""

    def __init__(self, plan: Plan, columns: Columns, gateways: list[Holdings]) -> None:
        self._plan, self._columns, self._gateways = plan, columns, gateways
        self._tests = {id(one.test): one.test for one in gateways}  # a shared one is scored once
        self._weights_sent = 0
        if not plan.are_streams:
            names = list(columns.names)
            self._test_rows = concatenate(list(self._tests.values())).readings[names]
            normal = [one.history.take(~attacks_and_normals(one.history)[0]) for one in gateways]
            self._history = concatenate(normal).readings[names]
            self._ends = np.cumsum([len(rows) for rows in normal])

    def after_round(
        self, state: FleetState, participants: Collection[str] | None
    ) -> dict[str, Evaluation]:
        found = {"newcomer": self._newcomer(state)}
        if not self._plan.are_streams and len(self._history) >= MIN_ROWS:
            found["pooled"] = self._pooled
            if self._plan.baseline and state.round:
                found["autoencoder"] = self._trained_on(participants)
        return {detector: one for detector, one in found.items() if one.figures}

    def _newcomer(self, state: FleetState) -> Evaluation:
        own = [one for one in state.profiles if one.profile.columns == self._columns]
        model = FleetModel(
            state.round, tuple(one.model(None, "", {}) for one in own[:MAX_PROFILES])
        )
        nothing = self._gateways[0].history.take(slice(0))
        site = self._plan.site(Holdings("newcomer", nothing, nothing))
        site.take(model)
        if not any(one.published for one in own):
            figures = {}
        elif self._plan.are_streams:
            figures = {one.name: site.tested(one.test)[0] for one in self._gateways}
        else:
            figures = self._figures(site.detector().anomaly_score(self._test_rows))
        return Evaluation(figures, 0, len(self._gateways) * len(codec.encode(model)))

    @cached_property
    def _pooled(self) -> Evaluation:
        plan = self._plan
        detector = Detector(plan.false_alarm_rate, random_state=plan.seed, scorers=plan.scorers)
        detector.fit(self._history.sample(frac=1, random_state=plan.seed))
        figures = self._figures(detector.anomaly_score(self._test_rows))
        return Evaluation(figures, NUMBER_BYTES * self._history.size)

    @cached_property
    def _baseline(self) -> tuple[FedAvgAutoencoder, Array]:
        """The autoencoder and its test rows. It is given the pooled scaling for nothing."""
        standardise = Standardiser(self._history)
        parts = np.split(standardise(self._history), self._ends[:-1])
        rows = {one.name: part for one, part in zip(self._gateways, parts, strict=True)}
        return FedAvgAutoencoder(rows, self._plan.seed), standardise(self._test_rows)

    def _trained_on(self, participants: Collection[str] | None) -> Evaluation:
        """The baseline after one more round. Its threshold too comes from pooled rows."""
        autoencoder, test = self._baseline
        self._weights_sent += autoencoder.train(participants) * autoencoder.n_weights
        if not len(autoencoder.held_out):
            return Evaluation({})
        usual, errors = autoencoder.errors(autoencoder.held_out), autoencoder.errors(test)
        threshold = np.quantile(usual, 1 - self._plan.false_alarm_rate)
        scores = 1 - threshold / (errors + threshold)  # in the same order, and 0.5 at the threshold
        sent = NUMBER_BYTES * self._weights_sent
        return Evaluation(self._figures(scores), sent, sent)

    def _figures(self, scores: Array) -> dict[str, Figures]:
        """By gateway, from the scores of all the test rows."""
        parts = np.split(scores, np.cumsum([len(test) for test in self._tests.values()])[:-1])
        by_test = {
            key: Figures.of(part, *attacks_and_normals(test))
            for (key, test), part in zip(self._tests.items(), parts, strict=True)
        }
        return {one.name: by_test[id(one.test)] for one in self._gateways}
