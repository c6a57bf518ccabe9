"""The gateway's MQTT 5 client: a lasting session, and acknowledgements only for what is stored."""

import socket
import sys
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, ConnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from fedgrav.gateway.config import Mqtt
from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inputs.bulk_client import BulkClient, Message
from fedgrav.gateway.inputs.inbox import CAPACITY, Connected, Inbox, Published

MAX_PACKET = 1 << 24  # a whole packet is held in memory, so the broker must not send larger
SESSION_SECONDS = 30 * 86_400
KEEPALIVE = 30
LONGEST_RETRY = 5


class Connection:
    """A packet id means nothing on a later connection, where the packet comes again."""

    def __init__(self, client: BulkClient) -> None:
        self.is_open, self._client = True, client

    def acknowledge(self, packet_ids: list[int]) -> None:
        if self.is_open:
            self._client.acknowledge(packet_ids)


class Broker:
    """`session` is stored by the caller: the client's name, and the topics it ever asked for."""

    def __init__(
        self, options: Mqtt, session: dict[str, Any], inbox: Inbox, health: Health
    ) -> None:
        self._options, self._inbox, self._health = options, inbox, health
        self._old_topics = sorted(set(session["topics"]) - set(options.topics))
        session["topics"] = self._old_topics + options.topics
        self._client = client = _client(options, session["name"])
        self._connection = Connection(client)
        self._connection.is_open = False
        self._verdicts: dict[int, ReasonCode] = {}
        self._answered = threading.Condition()
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_connect_fail, client.on_subscribe = self._on_failure, self._on_subscribe
        client.on_messages, client.on_publish = self._on_messages, self._on_publish
        client.on_socket_open = _send_at_once

    def is_connected(self) -> bool:
        return self._connection.is_open

    def start(self) -> None:
        url, wishes = urlsplit(self._options.url), Properties(PacketTypes.CONNECT)
        wishes.SessionExpiryInterval = SESSION_SECONDS
        wishes.ReceiveMaximum = CAPACITY
        wishes.MaximumPacketSize = MAX_PACKET
        port = url.port or (8883 if url.scheme == "mqtts" else 1883)
        self._client.connect_async(
            url.hostname or "", port, KEEPALIVE, clean_start=False, properties=wishes
        )
        self._client.loop_start()

    def stop(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, bodies: list[bytes]) -> None:
        """Returns once the broker has them all. Raises OSError if it will not take them."""
        if not self.is_connected():
            raise OSError("the broker is not connected")
        topic = self._options.incidents_topic
        packet_ids = {self._client.publish(topic, body, qos=1).mid for body in bodies}
        with self._answered:
            while not self._answered.wait_for(lambda: packet_ids <= self._verdicts.keys(), 0.2):
                if self._inbox.stopping.is_set():
                    raise InterruptedError
            verdicts, self._verdicts = self._verdicts, {}
        for verdict in verdicts.values():
            if verdict.is_failure:
                raise OSError(f"the broker refuses to publish on {topic}: {verdict}")

    def _on_connect(
        self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, __: Any
    ) -> None:
        if reason.is_failure:
            self._health.report("broker", f"{self._options.url} refuses the gateway: {reason}")
            return
        self._connection = Connection(self._client)
        self._inbox.put(Connected(flags.session_present))
        self._health.clear("broker")
        if self._old_topics:
            client.unsubscribe(self._old_topics)
        if self._options.topics:
            fresh = SubscribeOptions(
                qos=1, noLocal=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND
            )
            client.subscribe([(topic, fresh) for topic in self._options.topics])

    def _on_subscribe(
        self, _: Client, __: Any, ___: int, reasons: list[ReasonCode], *____: Any
    ) -> None:
        for topic, reason in zip(self._options.topics, reasons, strict=False):
            if reason.is_failure:
                self._health.report("broker", f"it refuses a subscription to {topic}: {reason}")
            else:
                log.info("watching %s on %s", topic, self._options.url)

    def _on_disconnect(self, *_: Any) -> None:
        was_open, self._connection.is_open = self._connection.is_open, False
        if not self._inbox.stopping.is_set() and (was_open or "broker" not in self._health):
            self._health.report("broker", f"{self._options.url} hung up; trying again")

    def _on_failure(self, *_: Any) -> None:
        # paho calls this while it handles the error, and passes it no other way.
        error = sys.exception()
        cause = getattr(error, "strerror", None) or error or "no answer"
        advice = "trying again; start the broker, or check --mqtt"
        self._health.report("broker", f"cannot reach {self._options.url} ({cause}); {advice}")

    def _on_messages(self, messages: list[Message]) -> None:
        n_bytes = sum(len(message.topic) + len(message.payload) for message in messages)
        self._inbox.put(Published(messages, self._connection), len(messages), n_bytes)

    def _on_publish(
        self, _: Client, __: Any, packet_id: int, reason: ReasonCode, *___: Any
    ) -> None:
        with self._answered:
            self._verdicts[packet_id] = reason
            self._answered.notify()


def _client(options: Mqtt, name: str) -> BulkClient:
    client = BulkClient(CallbackAPIVersion.VERSION2, name, protocol=MQTTProtocolVersion.MQTTv5)
    client.reconnect_delay_set(1, LONGEST_RETRY)
    if options.user:
        password = options.password()
        client.username_pw_set(options.user, password.get_secret_value() if password else None)
    if options.url.startswith("mqtts"):
        files = options.ca_file, options.cert_file, options.key_file
        ca, certificate, key = (str(path) if path else None for path in files)
        try:
            client.tls_set(ca, certificate, key)
        except OSError as error:
            raise ValueError(f"mqtt: a certificate or key cannot be used ({error})") from None
    return client


def _send_at_once(_: Client, __: Any, connection: Any) -> None:
    with suppress(OSError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
