"""The server's side of a simulation: it keeps the results."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from fedgrav.federation.flower.server import ServerHooks
from fedgrav.federation.flower.transport import Replies
from fedgrav.federation.server.figures import profile_figures
from fedgrav.federation.server.rounds import FleetState
from fedgrav.simulation.results import Assessment, Results, Round
from fedgrav.storage import codec


@dataclass
class SimulationHooks(ServerHooks):
    """`on_round` is told of each round's number, and `on_end` of the results."""

    rounds: int
    seed: int
    deadline: float = 3600.0
    on_round: Callable[[int], object] = lambda _: None
    on_end: Callable[[Results], object] = lambda _: None
    results: Results = field(default_factory=Results)
    state: FleetState | None = None
    round_seconds: list[float] = field(default_factory=list)
    _round_start: float = 0.0

    def first_state(self) -> FleetState:
        return FleetState(self.seed)

    def goes_on(self, state: FleetState) -> bool:
        self._round_start = time.monotonic()
        # A field is published only once it is measured, which may take one more round.
        return state.round < self.rounds + state.awaits_calibration

    def round_ended(self, state: FleetState, replies: Replies) -> None:
        self.round_seconds.append(time.monotonic() - self._round_start)
        sizes = self.results.bytes_up
        for gateway, summary in replies.payloads.items():
            sizes[gateway] = max(sizes.get(gateway, 0), len(summary))
        self.results.rounds.append(
            Round(len(replies.payloads), replies.failures, profile_figures(state))
        )
        self.results.failures |= replies.failures
        self.on_round(state.round)

    def run_ended(self, state: FleetState, assess: Callable[[], Replies]) -> None:
        assessments = assess()
        self.state, self.results.suspects = state, state.suspects
        self.results.failures |= assessments.failures
        for gateway, data in assessments.payloads.items():
            self.results.gateways[gateway] = codec.decode(data, Assessment)
        self.on_end(self.results)
