"""paho's client, with its path for incoming messages cut short.

For each message paho waits on the socket, builds a table of all MQTT 5 properties, formats a log
line and sends an acknowledgement by itself. Together that costs more than scoring the reading.
This is the only code that leans on paho's private names.
"""

from collections.abc import Callable

from paho.mqtt.client import PUBACK, Client
from paho.mqtt.enums import MQTTErrorCode

BURST = 500  # packets read in a row, before paho may write
_DUP, _QOS, _RETAIN = 0b1000, 0b0110, 0b0001


class BulkClient(Client):
    """For MQTT 5 subscriptions of QoS 1 at most.

    `on_bulk` gets each message's topic, payload, packet id (0 at QoS 0), DUP and RETAIN flags.
    """

    on_bulk: Callable[[str, bytes, int, bool, bool], None]
    _got_message = False

    def acknowledge(self, packet_ids: list[int]) -> None:
        packets = b"".join(bytes([PUBACK, 2, *divmod(number, 256)]) for number in packet_ids)
        self._packet_queue(PUBACK, packets, packet_ids[-1], 1)

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        for _ in range(BURST):
            self._got_message = False
            if (code := super().loop_read(max_packets)) or not self._got_message:
                break
        return code

    def _handle_publish(self) -> MQTTErrorCode:
        flags, packet = self._in_packet["command"], self._in_packet["packet"]
        try:
            at = 2 + (packet[0] << 8 | packet[1])
            topic, packet_id = packet[2:at].decode(), 0
            if flags & _QOS:
                packet_id, at = packet[at] << 8 | packet[at + 1], at + 2
            at = _past_properties(packet, at)
        except (IndexError, UnicodeDecodeError):
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
        self.on_bulk(topic, bytes(packet[at:]), packet_id, flags & _DUP > 0, flags & _RETAIN > 0)
        self._got_message = True
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def _past_properties(packet: bytearray, at: int) -> int:
    """Their length comes first, seven bits to a byte."""
    length = shift = 0
    while packet[at] & 128:
        length, shift, at = length | (packet[at] & 127) << shift, shift + 7, at + 1
    return at + 1 + (length | packet[at] << shift)
