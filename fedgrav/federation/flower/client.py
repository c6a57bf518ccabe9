"""The ClientApp, a relay: it carries a FleetModel in and a Summary out, both as bytes.

It holds no state and imports no numba, so a SuperNode stays small.
"""

import logging
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode

RECORD = "fedgrav"
EXCHANGE, ASSESS = "exchange", "assess"

_log = logging.getLogger(__name__)


class Site(Protocol):
    """The gateway behind a node."""

    name: str

    def exchange(self, model: bytes) -> bytes:
        """Take an encoded FleetModel, and give the latest encoded Summary."""

    def assess(self, model: bytes) -> bytes:
        """Take the last FleetModel of a run, and tell how the gateway fares with it."""


@dataclass(frozen=True)
class Node:
    """What Flower tells a ClientApp of where it runs."""

    run_config: Mapping[str, Any]
    node_config: Mapping[str, Any]
    storage: MutableMapping[str, Any]  # kept from one message of a run to the next


def client_app(open_site: Callable[[Node], AbstractContextManager[Site]]) -> ClientApp:
    """The app for gateways that `open_site` finds."""

    def carry(message: Message, context: Context) -> Message:
        storage = context.state.config_records.setdefault(RECORD, ConfigRecord())
        try:
            with open_site(Node(context.run_config, context.node_config, storage)) as site:
                is_last = message.metadata.message_type.endswith(ASSESS)
                answer = (site.assess if is_last else site.exchange)(payload(message))
        except Exception:
            # Flower would send the exception's text, which may quote a reading.
            _log.exception("fedgrav could not answer the server")
            error = Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "see the gateway's own log")
            return Message(error, reply_to=message)
        return Message(envelope(answer, gateway=site.name), reply_to=message)

    app = ClientApp()
    app.query(EXCHANGE)(carry)
    app.query(ASSESS)(carry)
    return app


def envelope(data: bytes, **labels: str) -> RecordDict:
    """The content of a message."""
    return RecordDict({RECORD: ConfigRecord({"payload": data, **labels})})


def payload(message: Message) -> bytes:
    """The bytes in a message's envelope."""
    data = label(message, "payload")
    if not isinstance(data, bytes):
        raise ValueError("the message is not from fedgrav")
    return data


def label(message: Message, name: str) -> object:
    """One item of a message's envelope, or None."""
    return message.content.config_records.get(RECORD, ConfigRecord()).get(name)
