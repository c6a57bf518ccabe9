"""The gateway's rate, latency and memory, against a real Mosquitto. It needs no data."""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import pandas as pd
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.rig import Gateway, Mosquitto, until

DEVICES = 200
KEYS = "temperature", "pressure", "current", "vibration"
WARM_UP = 600  # readings of each device


def plant(n_devices: int = DEVICES) -> Iterator[tuple[str, bytes]]:
    """Healthy devices in turn, without end."""
    rng = np.random.default_rng(0)
    while True:
        for device, row in enumerate(rng.normal(20, 1, (n_devices, len(KEYS))).round(3).tolist()):
            yield f"plant/{device}", orjson.dumps(dict(zip(KEYS, row, strict=True)))


@contextmanager
def _site() -> Iterator[tuple[Mosquitto, Gateway]]:
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        raise SystemExit("install mosquitto to measure the gateway")
    with (
        TemporaryDirectory() as name,
        Mosquitto(program, Path(name)) as broker,
        Gateway(Path(name), "--mqtt", broker.url, "--topic", "plant/#") as gateway,
    ):
        yield broker, gateway


def _cpu_seconds(gateway: Gateway) -> float:
    fields = Path(f"/proc/{gateway.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def _megabytes(gateway: Gateway, key: str) -> float:
    lines = Path(f"/proc/{gateway.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1000 for line in lines if line.startswith(key))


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
    with _site() as (broker, gateway):
        readings = plant()
        messages = list(islice(plant(), n_readings))
        seconds = {"bare paho subscriber": _bare_subscriber(broker, messages)}
        broker.publish(islice(readings, DEVICES * WARM_UP))
        gateway.wait_for_rows(DEVICES * WARM_UP)
        with gateway.paused():
            broker.publish(islice(readings, n_readings))
            wall, cpu = time.monotonic(), _cpu_seconds(gateway)
        gateway.wait_for_rows(DEVICES * WARM_UP + n_readings)
        seconds["gateway"] = time.monotonic() - wall, _cpu_seconds(gateway) - cpu
    table = n_readings / pd.DataFrame(seconds, ["readings/s", "readings/CPU s"]).T
    table.loc["ratio"] = table.iloc[1] / table.iloc[0]
    return table


def latency(data: Path, per_second: int = 200) -> pd.DataFrame:
    """From publishing a faulty reading to hearing of its incident, while 200 devices report."""
    with _site() as (broker, gateway):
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
    client.publish(device, orjson.dumps(dict.fromkeys(KEYS, 1000)), qos=1)
    while True:
        heard, event = events.get(timeout=30)
        if (event["device"], event["change"], event["kind"]) == (device, "opened", "anomaly"):
            return heard - start


def memory(data: Path, n_readings: int = 10_000_000, stages: int = 10) -> pd.DataFrame:
    """The gateway's process and folder, as readings from 200 devices come over MQTT."""
    records, readings, part = [], plant(), 100_000
    with _site() as (broker, gateway):
        for done in range(part, n_readings + 1, part):
            broker.publish(islice(readings, part))
            gateway.wait_for_rows(done - part)
            if not done % (n_readings // stages):
                gateway.wait_for_rows(done)
                files = list(os.scandir(gateway.state / "private"))
                records.append(
                    {
                        "readings": done,
                        "MB resident": _megabytes(gateway, "VmRSS"),
                        "MB private": _megabytes(gateway, "RssAnon"),
                        "MB at most": _megabytes(gateway, "VmHWM"),
                        "MB on disk": sum(f.stat().st_size for f in files if f.name[0] != ".")
                        / 1e6,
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
    with _site() as (broker, gateway):

        def catch_up() -> None:
            n_good = len(gateway.view.readings("plant/0", limit=10**6)) + WARM_UP
            broker.publish(islice(readings, WARM_UP))
            until(lambda: len(gateway.view.readings("plant/0", limit=10**6)) == n_good)

        catch_up()
        records["none"] = {"MB at most": _megabytes(gateway, "VmHWM")}
        for name, (count, message) in floods.items():
            cpu, earlier = _cpu_seconds(gateway), sum(gateway.view.status()["refused"].values())
            broker.publish(map(message, range(count)))
            catch_up()
            records[name] = {
                "sent": count,
                "refused": sum(gateway.view.status()["refused"].values()) - earlier,
                "CPU ms each": 1000 * (_cpu_seconds(gateway) - cpu) / count,
                "MB at most": _megabytes(gateway, "VmHWM"),
            }
    return pd.DataFrame(records).T


TABLES = rate, latency, bad_input, memory
