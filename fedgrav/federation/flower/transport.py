"""The transport of a round: messages to the nodes, and their replies by gateway."""

import time
from collections import Counter
from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from flwr.app import Error, Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fedgrav.federation.flower.client import Cause, envelope, label, payload
from fedgrav.federation.flower.nodes import Nodes, poll
from fedgrav.federation.server.rounds import FleetState, read_summary
from fedgrav.storage import codec

PULL_SECONDS = 1.0  # that are waited for a pull, before the others go on
LIFETIME = 3  # deadlines after which Flower gives up on an answer
MAX_WELCOMES = 3  # for one gateway between two rounds

# A pull hangs for minutes on an answer that was cut off halfway, and with it its whole batch.
LANES = 8
MAX_PULLS = 64

LATE = "it did not answer in time"
_CAUSES = {
    ErrorCode.CLIENT_APP_RAISED_EXCEPTION: "it could not answer, or is older; its own log says why",
    ErrorCode.LOAD_CLIENT_APP_EXCEPTION: "it could not load the app; is this fedgrav installed?",
    ErrorCode.CLIENT_APP_CRASHED: "its process was killed, perhaps for want of memory",
    ErrorCode.MESSAGE_UNAVAILABLE: LATE,
    ErrorCode.NODE_UNAVAILABLE: "it went offline",
}


@dataclass(frozen=True)
class Replies:
    """What came back in one round, by gateway."""

    payloads: dict[str, bytes] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    bytes_down: int = 0  # of all the models that were sent for them


class RoundTransport:
    """Asks the nodes for one `action`. A late answer counts in the round that it reaches."""

    def __init__(self, grid: Grid, nodes: Nodes, action: str, deadline: float) -> None:
        self._grid, self._nodes, self._action, self._deadline = grid, nodes, action, deadline
        self._open: dict[str, int] = {}  # the node of each unanswered message
        self._told: dict[int, object] = {}  # the audience that each node was in this round
        self._inbox, self._bytes_down = Replies(), 0
        self._pool = ThreadPoolExecutor(MAX_PULLS)
        self._pulls: dict[Future[list[Message]], list[str]] = {}

    def ask(self, state: FleetState, only: Collection[str] | None = None) -> Replies:
        """Ask each node that is not still busy, or `only` these, and wait up to the deadline."""
        end = time.monotonic() + self._deadline
        self._told, self._bytes_down = {}, 0
        poll(self._nodes.online, self._deadline)
        self._collect()
        self._send(
            state, [n for n in self._idle_nodes() if only is None or self._nodes.name(n) in only]
        )

        def all_answered() -> bool:
            self._collect()
            return not self._open

        poll(all_answered, end - time.monotonic())
        inbox, self._inbox = self._inbox, Replies()
        late = map(self._nodes.name, self._open.values())
        failures = dict.fromkeys(late, LATE) | inbox.failures
        failures = {name: why for name, why in failures.items() if name not in inbox.payloads}
        return Replies(dict(sorted(inbox.payloads.items())), failures, self._bytes_down)

    def welcome(self, state: FleetState, seconds: float) -> None:
        """Between rounds, bring the model to gateways that join, return or have new devices."""
        known = replace(state, summaries=dict(state.summaries))
        welcomes: Counter[int] = Counter()

        def serve() -> None:
            for name in self._collect():
                with suppress(ValueError):  # the next round refuses it, and says why
                    known.summaries[name] = read_summary(self._inbox.payloads[name])
            waiting = [
                node
                for node in self._idle_nodes()
                if welcomes[node] < MAX_WELCOMES
                and self._told.get(node) != known.audience(self._nodes.name(node))
            ]
            welcomes.update(waiting)
            self._send(known, waiting)

        if seconds > 0:
            poll(serve, seconds)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _idle_nodes(self) -> list[int]:
        return sorted(self._nodes.online() - set(self._open.values()))

    def _send(self, state: FleetState, nodes: list[int]) -> None:
        encoded = cache(lambda audience: codec.encode(state.model_for(audience)))
        self._told |= {node: state.audience(self._nodes.name(node)) for node in nodes}
        messages = [
            Message(
                envelope(encoded(self._told[node]), seed=state.seed),
                dst_node_id=node,
                message_type=f"query.{self._action}",
                ttl=LIFETIME * self._deadline,
                group_id=str(state.round),
            )
            for node in nodes
        ]
        self._bytes_down += sum(len(payload(message)) for message in messages)
        # The ids cannot be matched by place: Flower's simulation leaves out those it refuses.
        taken = set(self._grid.push_messages(messages) if messages else ())
        sent = {message.metadata.message_id: message.metadata.dst_node_id for message in messages}
        self._open |= {id_: node for id_, node in sent.items() if id_ in taken}

    def _collect(self) -> list[str]:
        """File the answers that have come, and tell whose they are."""
        free = list(self._open.keys() - {id_ for ids in self._pulls.values() for id_ in ids})
        for ids in filter(None, (free[lane::LANES] for lane in range(LANES))):
            self._pulls[self._pool.submit(self._pull, ids)] = ids
        answered = []
        for pull in wait(self._pulls, PULL_SECONDS).done:
            for node, message in self._match(self._pulls.pop(pull), pull):
                try:
                    answered.append(self._file(node, message))
                except ValueError as error:
                    self._inbox.failures[self._nodes.name(node)] = str(error)
        return answered

    def _pull(self, ids: list[str]) -> list[Message]:
        return list(self._grid.pull_messages(ids))

    def _match(
        self, ids: list[str], pull: Future[list[Message]]
    ) -> Iterable[tuple[int, Message | None]]:
        """Each answer with its node. One that Flower cannot unpack takes its batch with it."""
        answers: dict[str, Message | None] = dict.fromkeys(ids)
        if not pull.exception():
            answers = {message.metadata.reply_to_message_id: message for message in pull.result()}
        return [
            (self._open.pop(id_), answers[id_])
            for id_ in ids
            if id_ in answers and id_ in self._open
        ]

    def _file(self, node: int, message: Message | None) -> str:
        if message is None:
            raise ValueError("its answer was lost on the way")
        if message.has_error():
            raise ValueError(self._cause(node, message.error))
        data = payload(message)
        self._nodes.claim(node, label(message, "gateway"))
        self._inbox.payloads[self._nodes.name(node)] = data
        return self._nodes.name(node)

    def _cause(self, node: int, error: Error) -> str:
        """In fixed words. The text of an error that is not fedgrav's might hold anything."""
        name, _, cause = (error.reason or "").rpartition(": ")
        if cause not in set(Cause):
            return _CAUSES.get(error.code, f"Flower gave error {error.code}")
        with suppress(ValueError):  # it may not know its name yet
            self._nodes.claim(node, name)
        return cause
