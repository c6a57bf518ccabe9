"""Stands in for a plant's sensors: it publishes each row of a CSV file over MQTT, as JSON.

    python publish.py freezers.csv freezer

The second argument names the column of devices. A row's topic is plant/DEVICE.
"""

import json
import sys

import pandas as pd
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

rows = pd.read_csv(sys.argv[1]).to_dict("records")
client = Client(CallbackAPIVersion.VERSION2)
client.connect("127.0.0.1")
client.loop_start()
for row in rows:
    topic = f"plant/{row.pop(sys.argv[2])}"
    client.publish(topic, json.dumps(row), qos=1).wait_for_publish()
client.disconnect()
print(f"Published {len(rows):,} readings.")
