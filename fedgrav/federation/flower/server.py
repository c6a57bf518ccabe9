"""The ServerApp: one exchange with each gateway a round, up to a deadline."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedgrav.federation.flower.client import ASSESS, EXCHANGE
from fedgrav.federation.flower.transport import Replies, RoundTransport, poll
from fedgrav.federation.server.aggregation import Aggregation, vote
from fedgrav.federation.server.rounds import FleetState, advance

START_SECONDS = 120
SETTLING_SECONDS = 0.5


class ServerHooks(ABC):
    """What a deployment and a simulation do differently: the pace, the length and the records."""

    deadline: float  # in seconds, for each round

    @abstractmethod
    def first_state(self) -> FleetState: ...

    @abstractmethod
    def goes_on(self, state: FleetState) -> bool: ...

    def admit(self, state: FleetState, replies: Replies) -> tuple[FleetState, Replies]:
        """Both without the gateways that have no place in the fleet."""
        return state, replies

    def has_quorum(self, replies: Replies) -> bool:
        return True

    @abstractmethod
    def round_ended(self, state: FleetState, replies: Replies) -> None: ...

    def pause(self, state: FleetState) -> float:
        """The seconds until the next round."""
        return 0.0

    @abstractmethod
    def run_ended(self, state: FleetState, assess: Callable[[], Replies]) -> None:
        """`assess` asks each gateway how it fares with the last model."""


def server_app(
    open_hooks: Callable[[Mapping[str, Any], Callable[[], int]], ServerHooks],
    aggregation: Aggregation = vote,
) -> ServerApp:
    """The app for the hooks that `open_hooks` makes from the run's config.

    It also gets a function that waits for the nodes to appear, and counts them.
    """
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        hooks = open_hooks(context.run_config, lambda: _count_nodes(grid))
        with closing(RoundTransport(grid, hooks.deadline)) as transport:
            state = hooks.first_state()
            while hooks.goes_on(state):
                state, replies = hooks.admit(state, transport.ask(EXCHANGE, state))
                if hooks.has_quorum(replies):
                    state = advance(state, replies.payloads, aggregation)
                    replies = replace(replies, failures=replies.failures | state.refused)
                hooks.round_ended(state, replies)
                transport.welcome(state, hooks.pause(state))
            hooks.run_ended(state, lambda: transport.ask(ASSESS, state))

    return app


def _count_nodes(grid: Grid) -> int:
    """Flower's simulation engine registers its nodes one by one, just as the app starts."""
    poll(lambda: list(grid.get_node_ids()), START_SECONDS)
    before, count = -1, len(list(grid.get_node_ids()))
    while count != before:
        time.sleep(SETTLING_SECONDS)
        before, count = count, len(list(grid.get_node_ids()))
    return count
