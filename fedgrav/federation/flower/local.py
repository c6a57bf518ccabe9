"""A Grid that runs every node in this process. All use of Flower's internals is here."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as WireMessage
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_RUN = _SERVER_NODE = 1
FIRST_NODE = 2


class LocalGrid(Grid):
    """Each message is encoded, decoded and answered as it is pushed."""

    def __init__(self, client: ClientApp, n_nodes: int) -> None:
        self._client, self._run, self._ids = client, Run.create_empty(_RUN), count()
        self._replies: dict[str, Message] = {}
        self._contexts = {
            node: Context(_RUN, node, {"partition-id": index}, RecordDict(), {})
            for index, node in enumerate(range(FIRST_NODE, FIRST_NODE + n_nodes))
        }

    def serve(self, server: ServerApp) -> None:
        """Run the server to its end."""
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = _RUN, _RUN, _SERVER_NODE
        server(self, Context(_RUN, _SERVER_NODE, {}, RecordDict(), {}))

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def get_node_ids(self) -> Iterable[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            ids.append(str(next(self._ids)))
            message.metadata.__dict__["_message_id"] = ids[-1]
            context = self._contexts[message.metadata.dst_node_id]
            self._replies[ids[-1]] = _transmit(self._client(_transmit(message), context))
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(id_) for id_ in message_ids if id_ in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))

    def create_message(self, *arguments: Any, **keywords: Any) -> Message:
        raise NotImplementedError("Flower has replaced this by Message(...)")


def _transmit(message: Message) -> Message:
    return message_from_proto(WireMessage.FromString(message_to_proto(message).SerializeToString()))
