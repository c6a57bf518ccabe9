"""The gateway's MQTT client: a lasting session, and acknowledgements only for what is stored."""

import socket
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from fedgrav.gateway.config import SHARED, Mqtt
from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inputs.bulk_client import BulkClient, Message
from fedgrav.gateway.inputs.inbox import CAPACITY, Connected, Inbox, Published
from fedgrav.gateway.outputs import Rejected
from fedgrav.pipeline.wording import duration
from fedgrav.text import printable

PART = "broker"
SESSION_SECONDS = 30 * 86_400
KEEPALIVE = 30
PING = 2.0  # seconds; a dead link must show well before any device could be called silent
FIRST_RETRY, LONGEST_RETRY = 1.0, 5.0
ANSWER_TIMEOUT = 5.0  # for MQTT 5, which some older brokers misread and never answer
PUBLISH_TIMEOUT = 30.0
PUBLISH_OVERHEAD = 10  # bytes in a packet, beside its topic and payload

V5, V311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311


class Broker:
    """Keeps a connection open, with MQTT 5 if the broker speaks it and otherwise with 3.1.1.

    `session` is stored by the caller: the client's name, and the topics it ever asked for.
    """

    def __init__(
        self, options: Mqtt, session: dict[str, Any], inbox: Inbox, health: Health
    ) -> None:
        self.options, self.inbox, self.health = options, inbox, health
        self.client_name: str = session["name"]
        self.old_topics = sorted(set(session["topics"]) - set(options.topics))
        session["topics"] = self.old_topics + options.topics
        self.tls = _tls_context(options) if options.url.startswith("mqtts") else None
        self.connection = Connection(self, V5)
        self.is_closed = False

    def close(self) -> None:
        """Disconnect. Until then a gateway that is stopping can still acknowledge."""
        self.is_closed = True

    def is_listening(self) -> bool:
        """Whether readings that are published now would reach the gateway."""
        return self.connection.is_open and self.connection.quiet_seconds < 3 * PING

    def run(self) -> None:
        """Connect, and connect again, until the gateway stops."""
        pause = FIRST_RETRY
        while not self.inbox.stopping.is_set():
            for version in V5, V311:
                self.connection = connection = Connection(self, version)
                problem = connection.serve()
                if not connection.wants_older_version or self.inbox.stopping.is_set():
                    break
            if not self.inbox.stopping.is_set():
                self.health.report(PART, problem)
            pause = FIRST_RETRY if connection.was_accepted else min(2 * pause, LONGEST_RETRY)
            self.inbox.stopping.wait(pause)


class Connection:
    """One attempt to connect, and all that follows. A packet id means nothing on another one."""

    def __init__(self, broker: Broker, version: MQTTProtocolVersion) -> None:
        self.is_open = self.was_accepted = self.wants_older_version = False
        self._broker, self._options, self._is_5 = broker, broker.options, version == V5
        self._limits = Properties(PacketTypes.CONNACK)
        self._qos = 1  # the highest that the broker takes
        self._problem = ""
        self._ended = threading.Event()
        self._puback: Future[ReasonCode | None] | None = None  # of the last message published
        self._client = client = BulkClient(broker.client_name, version)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_publish
        client.on_messages, client.on_socket_open = self._on_messages, _set_no_delay

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self._client.last_heard

    def serve(self) -> str:
        """Connect, and return the cause once the connection has ended or the broker is closed."""
        try:
            self._connect()
        except OSError as error:
            advice = "trying again; start the broker, or check --mqtt"
            return f"cannot reach {self._options.url} ({error.strerror or error}); {advice}"
        self._client.loop_start()
        next_ping, deadline = 0.0, time.monotonic() + ANSWER_TIMEOUT
        while not (self._broker.is_closed or self._ended.wait(0.05)):
            if self._is_5 and not self.was_accepted and time.monotonic() > deadline:
                break
            if self.is_open and time.monotonic() > next_ping:
                next_ping = time.monotonic() + PING
                self._client.ping()
        self._client.disconnect()
        self._client.loop_stop()
        return self._problem

    def acknowledge(self, packet_ids: list[int]) -> None:
        if self.is_open:
            self._client.acknowledge(packet_ids)

    def publish(self, topic: str, body: bytes) -> None:
        """Return once the broker has the message.

        Only one is ever in flight, which is within any broker's Receive Maximum. Raises
        ConnectionResetError if the broker hangs up instead, and otherwise as `Output.send` does.
        """
        if not self.is_open:
            raise OSError("the broker is not connected")
        size = len(topic.encode()) + len(body) + PUBLISH_OVERHEAD
        if size > (most := getattr(self._limits, "MaximumPacketSize", size)):
            raise Rejected(f"the broker takes no packet over {most:,} bytes")
        if self._puback and not self._puback.done():
            raise OSError(f"the broker does not acknowledge what is published on {topic}")
        self._puback = puback = Future[ReasonCode | None]()
        self._client.publish(topic, body, self._qos)
        try:
            reason = puback.result(PUBLISH_TIMEOUT)
        except TimeoutError:
            raise OSError(f"the broker does not acknowledge what is published on {topic}") from None
        if reason is None:
            raise ConnectionResetError(f"the broker hangs up when {topic} is published on")
        if reason.is_failure:
            raise OSError(f"the broker refuses to publish on {topic}: {reason}")

    def _connect(self) -> None:
        client, options, url = self._client, self._options, urlsplit(self._options.url)
        if options.user:
            password = options.password()
            client.username_pw_set(options.user, password.get_secret_value() if password else None)
        if self._broker.tls:
            client.tls_set_context(self._broker.tls)
        address = url.hostname or "", url.port or (8883 if self._broker.tls else 1883)
        if self._is_5:
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval, properties.ReceiveMaximum = SESSION_SECONDS, CAPACITY
            client.connect(*address, KEEPALIVE, clean_start=False, properties=properties)
        else:
            client.connect(*address, KEEPALIVE)

    def _on_connect(
        self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, limits: Any
    ) -> None:
        if reason.is_failure:
            self._problem = f"{self._options.url} refuses the gateway: {_explain(reason, limits)}"
            self.wants_older_version = reason == "Unsupported protocol version"
            return
        self._limits, self._qos = limits, min(getattr(limits, "MaximumQoS", 1), 1)
        self._broker.inbox.put(Connected(flags.session_present))
        self.is_open = self.was_accepted = True
        self._broker.health.clear(PART)
        self._note_limits()
        if self._broker.old_topics:
            client.unsubscribe(self._broker.old_topics)
        if self._options.topics:
            client.subscribe(
                [(topic, self._subscribe_options(topic)) for topic in self._options.topics]
            )

    def _subscribe_options(self, topic: str) -> Any:
        if not self._is_5:
            return 1
        # No Local on a shared subscription is a protocol error.
        is_own, no_retained = not SHARED.match(topic), SubscribeOptions.RETAIN_DO_NOT_SEND
        return SubscribeOptions(qos=1, noLocal=is_own, retainHandling=no_retained)

    def _note_limits(self) -> None:
        kept, notice = getattr(self._limits, "SessionExpiryInterval", SESSION_SECONDS), ""
        if not self._qos:
            notice = "it allows only QoS 0, so readings sent while the gateway is away may be lost"
        elif not self._is_5:
            notice = "it speaks only MQTT 3.1.1, and does not say how long it keeps readings"
        elif kept < SESSION_SECONDS:
            notice = f"it keeps readings for only {duration(kept)} while the gateway is away"
        self._broker.health.note(PART, notice)

    def _on_subscribe(
        self, _: Client, __: Any, ___: int, reasons: list[ReasonCode], *____: Any
    ) -> None:
        if not self._is_5 and any(reason.value == 0 for reason in reasons):
            self._qos = 0
            self._note_limits()
        for topic, reason in zip(self._options.topics, reasons, strict=False):
            if reason.is_failure:
                self._broker.health.report(PART, f"it refuses a subscription to {topic}: {reason}")
            else:
                log.info("watching %s on %s", topic, self._options.url)

    def _on_disconnect(
        self, _: Client, __: Any, flags: DisconnectFlags, reason: ReasonCode, details: Any
    ) -> None:
        if not self._problem:
            is_told = flags.is_disconnect_packet_from_server or reason == "Keep alive timeout"
            cause = _explain(reason, details) if is_told else "it gave no reason"
            self._problem = f"{self._options.url} hung up ({cause}); trying again"
            # Some older brokers ignore, or hang up on, a version that they do not know.
            self.wants_older_version = not self.was_accepted
        self.is_open = False
        self._on_publish(self._client, None, 0, None)
        self._ended.set()

    def _on_messages(self, messages: list[Message]) -> None:
        n_bytes = sum(len(message.topic) + len(message.payload) for message in messages)
        self._broker.inbox.put(Published(messages, self), len(messages), n_bytes)

    def _on_publish(
        self, _: Client, __: Any, ___: int, reason: ReasonCode | None, *____: Any
    ) -> None:
        if self._puback and not self._puback.done():
            self._puback.set_result(reason)


def _explain(reason: ReasonCode, details: Properties) -> str:
    """A reason code's name, with the broker's own words if it sent any."""
    words = getattr(details, "ReasonString", "")
    return f"{reason}: {printable(words[:200])}" if words else str(reason)


def _tls_context(options: Mqtt) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
        if options.cert_file:
            context.load_cert_chain(options.cert_file, options.key_file)
    except OSError as error:
        raise ValueError(f"mqtt: a certificate or key cannot be used ({error})") from None
    return context


def _set_no_delay(_: Client, __: Any, connection: Any) -> None:
    with suppress(OSError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
