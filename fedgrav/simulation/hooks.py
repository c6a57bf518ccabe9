"""The server's side of an experiment: it samples the gateways, and keeps the results."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from fedgrav.federation.flower.server import Ask, ServerHooks
from fedgrav.federation.flower.transport import Replies
from fedgrav.federation.server.aggregation import Aggregation, vote
from fedgrav.federation.server.figures import profile_figures
from fedgrav.federation.server.rounds import FleetState
from fedgrav.simulation.comparison import Evaluation, compare
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.references import References
from fedgrav.simulation.results import Assessment, Figures, Results, Round
from fedgrav.storage import codec

Record = TypeVar("Record")


@dataclass
class SimulationHooks(ServerHooks):
    """For one seed. `on_round` is told of each round's number."""

    rounds: int
    seed: int
    deadline: float = 3600.0
    participation: float = 1.0
    aggregation: Aggregation = vote
    references: References | None = None
    on_round: Callable[[int], object] = lambda _: None
    results: Results = field(default_factory=Results)
    state: FleetState | None = None
    round_seconds: list[float] = field(default_factory=list)
    _round_start: float = 0.0
    _present: list[str] = field(default_factory=list)  # those asked in the last evaluation
    _chosen: Collection[str] | None = None
    _bytes_up: int = 0
    _bytes_down: int = 0
    _evaluations: list[dict[str, Evaluation]] = field(default_factory=list)  # by round, from 0

    @classmethod
    def of(cls, plan: Plan, **others: Any) -> Self:
        infected = [one.name for one in plan.holdings if one.is_infected]
        return cls(
            plan.rounds,
            plan.seed,
            participation=plan.participation,
            aggregation=plan.aggregation,
            references=None if plan.is_demo else References(plan),
            results=Results(infected=infected, options=plan.options()),
            **others,
        )

    def joined_by(self, later: "SimulationHooks") -> Self:
        """These hooks, with a later seed's comparison and failures among their results."""
        self.results.comparison = pd.concat([self.results.comparison, later.results.comparison])
        self.results.failures |= later.results.failures
        return self

    def first_state(self) -> FleetState:
        return FleetState(self.seed)

    def goes_on(self, state: FleetState) -> bool:
        # A field is published only once it is measured, which may take one more round.
        return state.round < self.rounds + state.awaits_calibration

    def participants(self, state: FleetState) -> Collection[str] | None:
        """Drawn by name, so that the same gateways take part on every engine."""
        self._round_start = time.monotonic()
        if self.participation < 1:
            rng, names = np.random.default_rng([self.seed, state.round]), self._present
            n_chosen = max(round(self.participation * len(names)), 1)
            self._chosen = {names[k] for k in rng.permutation(len(names))[:n_chosen]}
        return self._chosen

    def round_ended(self, state: FleetState, replies: Replies) -> None:
        self.round_seconds.append(time.monotonic() - self._round_start)
        sizes = self.results.bytes_up
        for gateway, summary in replies.payloads.items():
            sizes[gateway] = max(sizes.get(gateway, 0), len(summary))
            self._bytes_up += len(summary)
        self._bytes_down += replies.bytes_down
        self.results.rounds.append(
            Round(len(replies.payloads), replies.failures, profile_figures(state))
        )
        self.results.failures |= replies.failures
        self.on_round(state.round)

    def evaluate(self, state: FleetState, ask_figures: Ask, ask_results: Ask) -> None:
        if self.goes_on(state):
            figures = _decoded(replies := ask_figures(state), Figures)
        else:
            assessed = _decoded(replies := ask_results(state), Assessment)
            running = [name for name, data in replies.payloads.items() if not data]
            assessed |= {name: _untested(name, state) for name in running}
            self.results.gateways = dict(sorted(assessed.items()))
            figures = {name: one.federated for name, one in assessed.items()}
        self._present = sorted(replies.payloads.keys() | replies.failures.keys())
        n_gateways = max(len(replies.payloads), 1)
        sent = self._bytes_up / n_gateways, self._bytes_down / n_gateways
        found = self.references.after_round(state, self._chosen) if self.references else {}
        self.evaluated(state, replies, {"federated": Evaluation(figures, *sent), **found})

    def evaluated(self, state: FleetState, replies: Replies, found: dict[str, Evaluation]) -> None:
        """`found` is by detector. Only the last round's scores are kept."""
        self.results.failures |= replies.failures
        self.results.references = {k: one.figures for k, one in found.items() if k != "federated"}
        self._evaluations.append({name: one.without_scores() for name, one in found.items()})

    def run_ended(self, state: FleetState) -> None:
        self.state, self.results.suspects = state, state.suspects
        alone = {
            name: replace(one.alone, scores=None) for name, one in self.results.gateways.items()
        }
        self.results.comparison = compare(self.seed, alone, self._evaluations)


def _decoded(replies: Replies, kind: type[Record]) -> dict[str, Record]:
    """The answers that are not empty. One that cannot be read joins the failures."""
    found: dict[str, Record] = {}
    for name, data in replies.payloads.items():
        try:
            found |= {name: codec.decode(data, kind)} if data else {}
        except ValueError as error:
            replies.failures[name] = str(error)
    return found


def _untested(name: str, state: FleetState) -> Assessment:
    """That of a running gateway, which has only told how many rows it has taken."""
    health = state.summaries[name].health if name in state.summaries else None
    return Assessment(health.rows if health else 0, 0, Figures(), Figures(), {}, {}, [])
