"""Stands in for a device: it publishes a camera's traffic counters over MQTT until stopped.

    python camera.py TOPIC PORT

SIGUSR1 makes it take part in a flood for a few seconds.
"""

import json
import random
import signal
import sys
import time

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

PERIOD = 0.04  # seconds; quick, so that the gateway's warm-up is soon over
FLOOD_READINGS = 100

topic, port = sys.argv[1], int(sys.argv[2])
flood = []
signal.signal(signal.SIGUSR1, lambda *_: flood.extend([(900, 60)] * FLOOD_READINGS))

client = Client(CallbackAPIVersion.VERSION2)
client.connect("127.0.0.1", port)
client.loop_start()
random.seed(topic)
while True:
    packets, size = flood.pop() if flood else (100, 500)
    reading = {"packets": packets * random.gauss(1, 0.05), "size": size * random.gauss(1, 0.05)}
    client.publish(topic, json.dumps(reading), qos=1)
    time.sleep(PERIOD)
