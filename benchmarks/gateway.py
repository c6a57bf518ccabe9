"""The gateway's rate, latency and memory, against a real Mosquitto. It needs no data."""

import os
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from pydantic_core import to_json

from fedgrav.gateway.control import Control
from fedgrav.gateway.gateway_pb2 import Reading
from tests.rig import Gateway, Mosquitto, until

DEVICES = 200
KEYS = "temperature", "pressure", "current", "vibration"
WARM_UP = 600  # readings of each device
SMALL_ROWS = {3: 3_000, 40: 1_000, 500: 200}  # by columns

_RNG = np.random.default_rng(1)


def plant(n_devices: int = DEVICES) -> Iterator[tuple[str, bytes]]:
    """Healthy devices in turn, without end."""
    rng = np.random.default_rng(0)
    while True:
        for device, row in enumerate(rng.normal(20, 1, (n_devices, len(KEYS))).round(3).tolist()):
            yield f"plant/{device}", to_json(dict(zip(KEYS, row, strict=True)))


@contextmanager
def site(before: Sequence[str] = ()) -> Iterator[tuple[Mosquitto, Gateway]]:
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        raise SystemExit("install mosquitto to measure the gateway")
    with (
        TemporaryDirectory() as name,
        Mosquitto(program, Path(name)) as broker,
        Gateway(Path(name), "--mqtt", broker.url, "--topic", "plant/#", before=before) as gateway,
    ):
        yield broker, gateway


def _bare_subscriber(broker: Mosquitto, messages: list[tuple[str, bytes]]) -> tuple[float, float]:
    """The wall and CPU seconds that paho takes to drain a backlog, doing nothing with it."""
    client = Client(CallbackAPIVersion.VERSION2, "bare", clean_session=False)
    client.on_subscribe = lambda *_: client.disconnect()
    client.connect("127.0.0.1", broker.port)
    client.subscribe("bare/#", qos=1)
    client.loop_forever()
    broker.publish((f"bare/{topic}", payload) for topic, payload in messages)
    left = iter(range(len(messages) - 1, -1, -1))
    client.on_message = lambda *_: next(left) or client.disconnect()
    wall, cpu = time.monotonic(), time.process_time()
    client.reconnect()
    client.loop_forever()
    return time.monotonic() - wall, time.process_time() - cpu


def rate(data: Path, n_readings: int = 400_000) -> pd.DataFrame:
    """Draining a QoS 1 backlog from 200 devices past their warm-up, to stored verdicts."""
    with site() as (broker, gateway):
        readings = plant()
        messages = list(islice(plant(), n_readings))
        seconds = {"bare paho subscriber": _bare_subscriber(broker, messages)}
        broker.publish(islice(readings, DEVICES * WARM_UP))
        gateway.wait_for_rows(DEVICES * WARM_UP)
        with gateway.paused():
            broker.publish(islice(readings, n_readings))
            wall, cpu = time.monotonic(), gateway.cpu_seconds
        gateway.wait_for_rows(DEVICES * WARM_UP + n_readings)
        seconds["gateway"] = time.monotonic() - wall, gateway.cpu_seconds - cpu
    table = n_readings / pd.DataFrame(seconds, ["readings/s", "readings/CPU s"]).T
    table.loc["ratio"] = table.iloc[1] / table.iloc[0]
    return table


def widths(data: Path) -> pd.DataFrame:
    """Readings a processor second from one device past its warm-up, to stored verdicts.

    The small size is sent ten times, each time once the last is stored.
    """
    table: dict[tuple[int, int], dict[str, float]] = defaultdict(dict)
    for n_columns, small in SMALL_ROWS.items():
        with site() as (broker, gateway):
            for way, send in ("MQTT", _over_mqtt), ("gRPC", _over_grpc):
                send(broker, gateway, _records(WARM_UP, n_columns))
                for size in small, 10 * small:
                    records, cpu = _records(10 * small, n_columns), gateway.cpu_seconds
                    for first in range(0, len(records), size):
                        send(broker, gateway, records[first : first + size])
                    table[n_columns, size][way] = len(records) / (gateway.cpu_seconds - cpu)
    return pd.DataFrame(table).T.rename_axis(["columns", "readings"])


def _records(n_rows: int, n_columns: int) -> list[dict[str, float]]:
    rows = _RNG.normal(20, 1, (n_rows, n_columns)).round(3)
    return pd.DataFrame(rows).add_prefix("sensor_").to_dict("records")


def _over_mqtt(broker: Mosquitto, gateway: Gateway, records: list[dict[str, float]]) -> None:
    n_earlier = gateway.view.status()["rows"]
    with gateway.paused():
        broker.publish(("plant/0", to_json(record)) for record in records)
    gateway.wait_for_rows(n_earlier + len(records))


def _over_grpc(_: Mosquitto, gateway: Gateway, records: list[dict[str, float]]) -> None:
    list(Control(gateway.state).score(Reading(device="caller", numbers=one) for one in records))


def latency(data: Path, per_second: int = 200) -> pd.DataFrame:
    """From publishing a faulty reading to hearing of its incident, while 200 devices report."""
    with site() as (broker, gateway):
        readings, stop = plant(), threading.Event()
        broker.publish(islice(readings, DEVICES * WARM_UP))
        gateway.wait_for_rows(DEVICES * WARM_UP)
        client, events = broker.subscribe("fedgrav/incidents")

        def report() -> None:
            while not stop.wait(1 / per_second):
                client.publish(*next(readings), qos=1)

        threading.Thread(target=report).start()
        try:
            time.sleep(5)  # past the model file that the warm-up brings on
            delays = [_time_fault(client, events, f"plant/{n}") for n in range(DEVICES)]
        finally:
            stop.set()
            client.loop_stop()
    quantiles = {"median": 0.5, "90%": 0.9, "99%": 0.99, "most": 1}
    return pd.DataFrame({"ms": {k: 1000 * np.quantile(delays, q) for k, q in quantiles.items()}}).T


def _time_fault(client: Client, events, device: str) -> float:
    time.sleep(0.1)
    start = time.monotonic()
    client.publish(device, to_json(dict.fromkeys(KEYS, 1000)), qos=1)
    while True:
        heard, event = events.get(timeout=30)
        if (event["device"], event["change"], event["kind"]) == (device, "opened", "anomaly"):
            return heard - start


def memory(data: Path, n_readings: int = 3_000_000, stages: int = 3) -> pd.DataFrame:
    """The gateway's process and folder, as readings from 200 devices come over MQTT."""
    records, readings, part = [], plant(), 100_000
    with site() as (broker, gateway):
        for done in range(part, n_readings + 1, part):
            broker.publish(islice(readings, part))
            gateway.wait_for_rows(done - part)
            if not done % (n_readings // stages):
                gateway.wait_for_rows(done)
                files = [path for path in gateway.state.rglob("[!.]*") if path.is_file()]
                records.append(
                    {
                        "readings": done,
                        "MB resident": gateway.megabytes("VmRSS"),
                        "MB private": gateway.megabytes("RssAnon"),
                        "MB at most": gateway.megabytes("VmHWM"),
                        "MB on disk": sum(path.stat().st_size for path in files) / 1e6,
                        "incidents": gateway.view.status()["incidents"],
                    }
                )
    return pd.DataFrame(records).set_index("readings")


def bad_input(data: Path) -> pd.DataFrame:
    """What floods cost, one after another. Good readings follow each, and must all be taken."""
    floods = {
        "malformed": (100_000, lambda n: ("plant/0", b'{"temperature": ')),
        "nested 30,000 deep": (5_000, lambda n: ("plant/0", b"[" * 30_000)),
        "3 MB": (100, lambda n: ("plant/0", b"1" * 3_000_000)),
        "new topic and key": (100_000, lambda n: (f"plant/new/{n}", {f"key{n}": 1.5})),
    }
    records, readings = {}, plant(1)
    with site() as (broker, gateway):

        def catch_up() -> None:
            n_good = len(gateway.view.readings("plant/0", limit=10**6)) + WARM_UP
            broker.publish(islice(readings, WARM_UP))
            until(lambda: len(gateway.view.readings("plant/0", limit=10**6)) == n_good)

        catch_up()
        records["none"] = {"MB at most": gateway.megabytes("VmHWM")}
        for name, (count, message) in floods.items():
            cpu, earlier = gateway.cpu_seconds, sum(gateway.view.status()["refused"].values())
            broker.publish(map(message, range(count)))
            catch_up()
            records[name] = {
                "sent": count,
                "refused": sum(gateway.view.status()["refused"].values()) - earlier,
                "CPU ms each": 1000 * (gateway.cpu_seconds - cpu) / count,
                "MB at most": gateway.megabytes("VmHWM"),
            }
    return pd.DataFrame(records).T


TABLES = rate, widths, latency, bad_input, memory
