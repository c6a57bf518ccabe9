"""Publishes each event as JSON on the incidents topic."""

from pydantic_core import to_json

from fedgrav.gateway.inputs.mqtt import Broker
from fedgrav.gateway.outputs import Rejected
from fedgrav.gateway.view import Json

MOST_HANG_UPS = 3


class MqttOutput:
    name = "mqtt"

    def __init__(self, broker: Broker) -> None:
        self.min_severity: str = broker.options.min_severity
        self._broker, self._n_hang_ups = broker, 0

    def send(self, event: Json) -> None:
        try:
            self._broker.connection.publish(self._broker.options.incidents_topic, to_json(event))
        except ConnectionResetError as error:
            # This is how a broker of MQTT 3.1.1 refuses, and each try interrupts the readings.
            self._n_hang_ups += 1
            if self._n_hang_ups % MOST_HANG_UPS:
                raise
            raise Rejected(f'{error}; allow it, or set mqtt.incidents_topic to "none"') from None
        self._n_hang_ups = 0
