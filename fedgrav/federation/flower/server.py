"""The ServerApp: one exchange with each gateway a round, up to a deadline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedgrav.federation.flower.client import ACTIONS
from fedgrav.federation.flower.nodes import Nodes
from fedgrav.federation.flower.transport import Replies, RoundTransport
from fedgrav.federation.server.aggregation import Aggregation
from fedgrav.federation.server.rounds import FleetState, advance

Ask = Callable[[FleetState], Replies]


class ServerHooks(ABC):
    """What a deployment and a simulation do differently: the pace, the length and the records."""

    deadline: float  # in seconds, for each round
    aggregation: Aggregation

    @abstractmethod
    def first_state(self) -> FleetState: ...

    @abstractmethod
    def goes_on(self, state: FleetState) -> bool: ...

    def participants(self, state: FleetState) -> Collection[str] | None:
        """The gateways to ask for a summary in the next round, or None for all."""
        return None

    def admit(self, state: FleetState, replies: Replies) -> tuple[FleetState, Replies]:
        """Both without the gateways that have no place in the fleet."""
        return state, replies

    def has_quorum(self, replies: Replies) -> bool:
        return True

    @abstractmethod
    def round_ended(self, state: FleetState, replies: Replies) -> None: ...

    def evaluate(self, state: FleetState, ask_figures: Ask, ask_results: Ask) -> None:
        """Before the first round and after each, the gateways may be asked how they fare."""
        return

    def pause(self, state: FleetState) -> float:
        """The seconds until the next round."""
        return 0.0

    @abstractmethod
    def run_ended(self, state: FleetState) -> None: ...


def server_app(open_runs: Callable[[Mapping[str, Any], Nodes], Iterable[ServerHooks]]) -> ServerApp:
    """The app that federates with each of the hooks that `open_runs` makes of the run config."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        nodes = Nodes(grid)
        for hooks in open_runs(context.run_config, nodes):
            with ExitStack() as stack:
                transports = (RoundTransport(grid, nodes, one, hooks.deadline) for one in ACTIONS)
                _federate(hooks, *map(stack.enter_context, map(closing, transports)))

    return app


def _federate(
    hooks: ServerHooks, exchange: RoundTransport, evaluation: RoundTransport, last: RoundTransport
) -> None:
    state = hooks.first_state()
    hooks.evaluate(state, evaluation.ask, last.ask)
    while hooks.goes_on(state):
        state, replies = hooks.admit(state, exchange.ask(state, hooks.participants(state)))
        if hooks.has_quorum(replies):
            state = advance(state, replies.payloads, hooks.aggregation)
            replies = replace(replies, failures=replies.failures | state.refused)
        hooks.round_ended(state, replies)
        hooks.evaluate(state, evaluation.ask, last.ask)
        exchange.welcome(state, hooks.pause(state))
    hooks.run_ended(state)
