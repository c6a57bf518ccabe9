"""paho's client, with incoming messages taken off the socket and acknowledged in bulk.

For each message paho reads the socket three times, builds a table of all MQTT 5 properties and
sends an acknowledgement by itself. Together that costs as much as scoring and storing the reading.
This is the only code that uses paho's private names, `_sock_recv` and `_packet_queue`, and the
reason that pyproject.toml pins paho to the versions tested.
"""

import io
import struct
import time
from collections.abc import Callable
from typing import NamedTuple

from paho.mqtt.client import PINGREQ, PINGRESP, PUBACK, PUBLISH, Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion

READ_BYTES = 1 << 16
KEPT_BYTES = 1 << 17  # of one packet: more than the longest topic and the largest payload allowed
_KIND, _DUP, _QOS, _RETAIN = 0xF0, 0b1000, 0b0110, 0b0001
_PONG = bytes([PINGRESP, 0])


class Message(NamedTuple):
    """One PUBLISH packet. At QoS 0 its `packet_id` is 0."""

    topic: str
    payload: bytes
    packet_id: int
    is_repeat: bool
    is_retained: bool


class BulkClient(Client):
    """For one connection, with subscriptions of QoS 1 at most. Other packets are left to paho.

    `last_heard` is when the broker last sent anything, by `time.monotonic`.
    """

    on_messages: Callable[[list[Message]], None]

    def __init__(self, name: str, version: MQTTProtocolVersion) -> None:
        is_5 = version == MQTTProtocolVersion.MQTTv5
        super().__init__(
            CallbackAPIVersion.VERSION2,
            name,
            clean_session=None if is_5 else False,
            protocol=version,
            reconnect_on_failure=False,
        )
        self.last_heard = time.monotonic()
        self._framer = Framer(has_properties=is_5)

    def acknowledge(self, packet_ids: list[int]) -> None:
        packets = (PUBACK << 24 | 2 << 16 | number for number in packet_ids)
        self._packet_queue(PUBACK, struct.pack(f">{len(packet_ids)}I", *packets), packet_ids[-1], 1)

    def ping(self) -> None:
        self._packet_queue(PINGREQ, bytes([PINGREQ, 0]), 0, 0)

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        try:
            if not (data := super()._sock_recv(READ_BYTES)):
                return self._pass_to_paho(None)
            self.last_heard = time.monotonic()
            for part in self._framer.feed(data):
                if isinstance(part, list):
                    self.on_messages(part)
                elif code := self._pass_to_paho(part):
                    return code
        except BlockingIOError:
            return MQTTErrorCode.MQTT_ERR_SUCCESS
        except Exception:  # whatever the broker sent, paho's thread must end by disconnecting
            return self._pass_to_paho(None)
        # paho sees no messages, and would take a busy broker for a dead one.
        return self._pass_to_paho(_PONG) if self.is_connected() else MQTTErrorCode.MQTT_ERR_SUCCESS

    def _pass_to_paho(self, packet: bytes | None) -> MQTTErrorCode:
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


class Framer:
    """Cuts a stream of bytes into MQTT packets, holding little more than KEPT_BYTES at a time."""

    def __init__(self, has_properties: bool) -> None:
        self._has_properties = has_properties
        self._data = bytearray()
        self._next = 0  # where the next packet starts, which may be past the end of the data

    def feed(self, more: bytes) -> list[list[Message] | bytes]:
        """The packets that `more` completes: runs of messages, and other packets as they are."""
        parts: list[list[Message] | bytes] = []
        data, start = self._data, self._next
        data += more
        while found := _span(data, start + 1):
            body, end = found
            if (kept := min(end, body + KEPT_BYTES)) > len(data):
                break
            if data[start] & _KIND == PUBLISH:
                if not (parts and isinstance(run := parts[-1], list)):
                    parts.append(run := [])
                run.append(self._message(data[start], data[body:kept], is_whole=kept == end))
            elif kept == end:
                parts.append(bytes(data[start:end]))
            else:
                raise Malformed
            start = end
        self._next = max(start - len(data), 0)
        del data[:start]
        return parts

    def _message(self, flags: int, body: bytearray, is_whole: bool) -> Message:
        """A message that is cut short keeps enough of its payload to be refused as too large."""
        try:
            at = 2 + (body[0] << 8 | body[1])
            topic, packet_id = body[2:at].decode(errors="replace"), 0
            if flags & _QOS:
                packet_id, at = body[at] << 8 | body[at + 1], at + 2
        except IndexError:
            raise Malformed from None
        if self._has_properties and is_whole:
            if not (properties := _span(body, at)):
                raise Malformed
            at = properties[1]
        return Message(topic, bytes(body[at:]), packet_id, flags & _DUP > 0, flags & _RETAIN > 0)


def _span(data: bytearray, at: int) -> tuple[int, int] | None:
    """The start and end of the part whose length is written at `at`, or None if that is cut off."""
    length = 0
    for shift in 0, 7, 14, 21:
        if at >= len(data):
            return None
        byte, at = data[at], at + 1
        length |= (byte & 127) << shift
        if byte < 128:
            return at, at + length
    raise Malformed
