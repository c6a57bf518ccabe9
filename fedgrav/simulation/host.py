"""The server's side of a simulation: it keeps the results."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fedgrav.federation.rounds import FleetState
from fedgrav.flower.server import Replies
from fedgrav.messages import wire
from fedgrav.simulation.results import Assessment, Feedback, Results, Round


@dataclass
class SimulationHost:
    """`on_round` is told of each round's number, and `on_end` of the results."""

    rounds: int
    seed: int
    deadline: float = 3600.0
    on_round: Callable[[int], object] = lambda _: None
    on_end: Callable[[Results], object] = lambda _: None
    results: Results = field(default_factory=Results)
    state: FleetState | None = None

    def round_ended(self, state: FleetState, replies: Replies) -> None:
        sizes = self.results.bytes_up
        for gateway, summary in replies.payloads.items():
            sizes[gateway] = max(sizes.get(gateway, 0), len(summary))
        self.results.rounds.append(Round(len(replies.payloads), replies.failures, _feedback(state)))
        self.results.failures |= replies.failures
        self.on_round(state.round)

    def run_ended(self, state: FleetState, assessments: Replies) -> None:
        self.state = state
        self.results.failures |= assessments.failures
        for gateway, data in assessments.payloads.items():
            self.results.gateways[gateway] = wire.decode(data, Assessment)
        self.on_end(self.results)


def _feedback(state: FleetState) -> list[Feedback]:
    parts = [part for summary in state.summaries.values() for part in summary.profiles]
    feedback = []
    for model in (profile.model for profile in state.profiles):
        if latest := model.on_trial or (model.published and model.published.field):
            gateways = sum(part.profile == model.profile and bool(part.groups) for part in parts)
            classifier = model.classifier and model.classifier.published
            version = classifier.version if classifier else 0
            feedback.append(Feedback(gateways, latest.g1, latest.bandwidth, version))
    return feedback
