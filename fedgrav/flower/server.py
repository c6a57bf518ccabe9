"""The ServerApp: one exchange with each gateway a round, up to a deadline."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

from flwr.app import Context, Message
from flwr.serverapp import Grid, ServerApp

from fedgrav.federation.rounds import FleetState, advance
from fedgrav.flower.client import ASSESS, EXCHANGE, envelope, label, payload
from fedgrav.messages import wire
from fedgrav.messages.summary import check_gateway_name

POLL_SECONDS = 0.05
START_SECONDS = 120
LIFETIME = 3  # deadlines after which Flower gives up on an answer


@dataclass(frozen=True)
class Replies:
    """What came back in one round, by gateway."""

    payloads: dict[str, bytes]
    failures: dict[str, str]


class Host(Protocol):
    """Whoever runs the server: it sets the length of a run, and hears how it goes."""

    rounds: int
    deadline: float  # in seconds, for each round
    seed: int

    def round_ended(self, state: FleetState, replies: Replies) -> None: ...

    def run_ended(self, state: FleetState, assessments: Replies) -> None: ...


def server_app(open_host: Callable[[Mapping[str, Any], Callable[[], int]], Host]) -> ServerApp:
    """The app for the host that `open_host` makes from the run's config.

    It also gets a function that waits for the nodes to appear, and counts them.
    """
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        host = open_host(context.run_config, lambda: _count_nodes(grid))
        post, state = _Post(grid, host.deadline), FleetState(host.seed)
        # A field is published only once it is measured, which may take one more round.
        while state.round < host.rounds + state.awaits_first_trial:
            replies = post.ask(EXCHANGE, state)
            state = advance(state, replies.payloads)
            host.round_ended(state, replace(replies, failures=replies.failures | state.refused))
        host.run_ended(state, post.ask(ASSESS, state))

    return app


def _wait_for_nodes(grid: Grid, end: float) -> list[int]:
    while not (nodes := sorted(grid.get_node_ids())) and time.monotonic() < end:
        time.sleep(POLL_SECONDS)
    return nodes


def _count_nodes(grid: Grid) -> int:
    """Flower's simulation engine registers its nodes one by one, just as the app starts."""
    before, count = -1, len(_wait_for_nodes(grid, time.monotonic() + START_SECONDS))
    while count != before:
        time.sleep(10 * POLL_SECONDS)
        before, count = count, len(list(grid.get_node_ids()))
    return count


class _Post:
    """Sends questions and collects answers. A late answer counts in the round that it reaches."""

    def __init__(self, grid: Grid, deadline: float) -> None:
        self._grid, self._deadline = grid, deadline
        self._names: dict[int, str] = {}
        self._nodes: dict[str, int] = {}
        self._open: dict[str, tuple[int, str]] = {}  # each unanswered message's node and action

    def ask(self, action: str, state: FleetState) -> Replies:
        end = time.monotonic() + self._deadline
        nodes = _wait_for_nodes(self._grid, end)
        busy = {node for node, asked in self._open.values() if asked == action}
        sent = self._send(action, state, [node for node in nodes if node not in busy])

        replies = Replies({}, {})
        while True:
            for message in self._grid.pull_messages(list(self._open)):
                node, asked = self._open.pop(message.metadata.reply_to_message_id)
                if asked == action:
                    self._file(message, node, replies)
            if sent.isdisjoint(self._open) or time.monotonic() >= end:
                return replies
            time.sleep(POLL_SECONDS)

    def _send(self, action: str, state: FleetState, nodes: list[int]) -> set[str]:
        encoded = cache(lambda columns: wire.encode(state.model_for(columns)))
        messages = [
            Message(
                envelope(encoded(state.columns_of(self._names.get(node)))),
                dst_node_id=node,
                message_type=f"query.{action}",
                ttl=LIFETIME * self._deadline,
                group_id=str(state.round),
            )
            for node in nodes
        ]
        ids = self._grid.push_messages(messages) if messages else ()
        sent = {id_: (node, action) for id_, node in zip(ids, nodes, strict=True) if id_}
        self._open |= sent
        return set(sent)

    def _file(self, message: Message, node: int, replies: Replies) -> None:
        try:
            if message.has_error():
                raise ValueError(f"it did not answer (Flower's error {message.error.code})")
            data, name = payload(message), check_gateway_name(label(message, "gateway"))
            if self._names.get(node, name) != name or self._nodes.setdefault(name, node) != node:
                raise ValueError(f"it calls itself {name!r}, which is not its name")
            self._names[node], replies.payloads[name] = name, data
        except ValueError as error:
            replies.failures[self._names.get(node, f"node {node}")] = str(error)
