"""paho's client, with incoming messages taken off the socket and acknowledged in bulk.

For each message paho reads the socket three times, builds a table of all MQTT 5 properties and
sends an acknowledgement by itself. Together that costs more than scoring the reading. This is the
only code that leans on paho's private names, which are `_sock_recv` and `_packet_queue`.
"""

import io
import struct
from collections.abc import Callable
from typing import NamedTuple

from paho.mqtt.client import PINGRESP, PUBACK, PUBLISH, Client
from paho.mqtt.enums import MQTTErrorCode

READ_BYTES = 1 << 16
_KIND, _DUP, _QOS, _RETAIN = 0xF0, 0b1000, 0b0110, 0b0001
_SIGN_OF_LIFE = bytes([PINGRESP, 0])  # for paho, which sees no messages and may wait for a pong


class Message(NamedTuple):
    """At QoS 0 its `packet_id` is 0."""

    topic: str
    payload: bytes
    packet_id: int
    is_repeat: bool
    is_retained: bool


class BulkClient(Client):
    """For MQTT 5 subscriptions of QoS 1 at most. Packets other than messages are left to paho."""

    on_messages: Callable[[list[Message]], None]

    def acknowledge(self, packet_ids: list[int]) -> None:
        packets = (PUBACK << 24 | 2 << 16 | number for number in packet_ids)
        self._packet_queue(PUBACK, struct.pack(f">{len(packet_ids)}I", *packets), packet_ids[-1], 1)

    def reconnect(self) -> MQTTErrorCode:
        self._received = bytearray()
        return super().reconnect()

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        try:
            if not (data := super()._sock_recv(READ_BYTES)):
                return self._hand_over(None)
            self._received += data
            for part in cut_packets(self._received):
                if isinstance(part, list):
                    self.on_messages(part)
                elif code := self._hand_over(part):
                    return code
        except BlockingIOError:
            return MQTTErrorCode.MQTT_ERR_SUCCESS
        except (OSError, Malformed):
            return self._hand_over(None)
        return self._hand_over(_SIGN_OF_LIFE) if self.is_connected() else MQTTErrorCode(0)

    def _hand_over(self, packet: bytes | None) -> MQTTErrorCode:
        """Have paho read one packet, or, with None, find that the connection is lost."""
        self._for_paho = None if packet is None else io.BytesIO(packet)
        return super().loop_read()

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._for_paho is None:
            return b""
        if not (data := self._for_paho.read(bufsize)):
            raise BlockingIOError
        return data


class Malformed(Exception):
    """The broker has broken the protocol."""


def cut_packets(data: bytearray) -> list[list[Message] | bytes]:
    """Take the whole packets off the front of `data`: runs of messages, and others as they are."""
    parts: list[list[Message] | bytes] = []
    start = 0
    while (found := _span(data, start + 1)) and found[1] <= len(data):
        body, end = found
        if data[start] & _KIND != PUBLISH:
            parts.append(bytes(data[start:end]))
        elif parts and isinstance(parts[-1], list):
            parts[-1].append(_message(data[start], data[body:end]))
        else:
            parts.append([_message(data[start], data[body:end])])
        start = end
    del data[:start]
    return parts


def _message(flags: int, body: bytearray) -> Message:
    try:
        at = 2 + (body[0] << 8 | body[1])
        topic, packet_id = body[2:at].decode(), 0
        if flags & _QOS:
            packet_id, at = body[at] << 8 | body[at + 1], at + 2
    except (IndexError, UnicodeDecodeError):
        raise Malformed from None
    if not (properties := _span(body, at)):
        raise Malformed
    payload = bytes(body[properties[1] :])
    return Message(topic, payload, packet_id, flags & _DUP > 0, flags & _RETAIN > 0)


def _span(data: bytearray, at: int) -> tuple[int, int] | None:
    """Where the part lies whose length is written `at`, seven bits to a byte, if that is whole."""
    length = shift = 0
    while at < len(data):
        byte, at = data[at], at + 1
        length, shift = length | (byte & 127) << shift, shift + 7
        if byte < 128:
            return at, at + length
    return None
