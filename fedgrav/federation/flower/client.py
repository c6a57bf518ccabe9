"""The ClientApp, a relay: it carries a FleetModel in and a Summary out, both as bytes.

It holds no state and imports no numba, so a SuperNode stays small.
"""

import logging
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol

from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode

RECORD = "fedgrav"
ACTIONS = EXCHANGE, EVALUATE, ASSESS = "exchange", "evaluate", "assess"

_log = logging.getLogger(__name__)


class Cause(StrEnum):
    """All that a node tells the server of a failure. An exception's text may quote a reading."""

    NO_SOURCE = "its node config has neither data=FILE nor state=DIR"
    NO_PARTITION = "the run has data to deal out, so it needs partition-id and num-partitions"
    NO_FILE = "its data does not exist, or its user may not read it"
    BAD_DATA = "its data cannot be read with the run's options; its own log says why"
    CHANGED_DATA = "its data has changed during the run"
    NO_GATEWAY = "no gateway answers in its state folder, or its user may not write to the spool"
    REFUSED = "its gateway refused the fleet's model; the gateway's log says why"
    OTHER = "it could not answer; its own log says why"


class NodeFailure(Exception):
    """A failure whose cause the server may hear."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause.value)
        self.cause = cause


class Site(Protocol):
    """The gateway behind a node."""

    name: str

    def exchange(self, model: bytes) -> bytes:
        """Take an encoded FleetModel, and give the latest encoded Summary."""

    def evaluate(self, model: bytes) -> bytes:
        """Give the figures of its test rows under a FleetModel, or nothing if it has none."""

    def assess(self, model: bytes) -> bytes:
        """Take the last FleetModel of a run, and give the results in full, or nothing."""


@dataclass(frozen=True)
class Node:
    """What Flower tells a ClientApp of where it runs."""

    run_config: Mapping[str, Any]
    node_config: Mapping[str, Any]
    storage: MutableMapping[str, Any]  # kept from one message of a run to the next
    seed: int = 0  # the server's; one run may go through several

    @property
    def name(self) -> str:
        """The `name` in its config, or else that of its file or folder, or none."""
        path = self.node_config.get("data") or self.node_config.get("state")
        return str(self.node_config.get("name") or (Path(str(path)).resolve().stem if path else ""))


def client_app(open_site: Callable[[Node], AbstractContextManager[Site]]) -> ClientApp:
    """The app for gateways that `open_site` finds."""

    def carry(message: Message, context: Context) -> Message:
        storage = context.state.config_records.setdefault(RECORD, ConfigRecord())
        seed, action = label(message, "seed"), message.metadata.message_type.removeprefix("query.")
        node = Node(context.run_config, context.node_config, storage, seed or 0)
        try:
            with open_site(node) as site:
                answer = getattr(site, action)(payload(message))
        except Exception as failure:
            _log.exception("fedgrav could not answer the server")
            cause = failure.cause if isinstance(failure, NodeFailure) else Cause.OTHER
            error = Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, f"{node.name}: {cause}")
            return Message(error, reply_to=message)
        return Message(envelope(answer, gateway=site.name), reply_to=message)

    app = ClientApp()
    for action in ACTIONS:
        app.query(action)(carry)
    return app


def envelope(data: bytes, **labels: str | int) -> RecordDict:
    """The content of a message."""
    return RecordDict({RECORD: ConfigRecord({"payload": data, **labels})})


def payload(message: Message) -> bytes:
    """The bytes in a message's envelope."""
    data = label(message, "payload")
    if not isinstance(data, bytes):
        raise ValueError("the message is not from fedgrav")
    return data


def label(message: Message, name: str) -> Any:
    """One item of a message's envelope, or None."""
    return message.content.config_records.get(RECORD, ConfigRecord()).get(name)
