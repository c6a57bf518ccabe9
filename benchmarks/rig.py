"""A real Mosquitto and a real gateway as child processes on loopback, for tests and benchmarks."""

import getpass
import json
import queue
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from fedgrav.gateway.view import View

SHIPPED = Path(__file__).parents[1] / "clients" / "mosquitto.conf"
FEDGRAV = [sys.executable, "-c", "from fedgrav.cli import main; main()"]


def until(condition: Callable[[], Any], seconds: float = 120.0) -> Any:
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds:g} s")
        time.sleep(0.02)
    return value


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Child:
    """A process that can be stopped and started again, with one log throughout."""

    def __init__(self, command: list[str], log: Path) -> None:
        self.command, self._log = command, log
        self.process: subprocess.Popen | None = None

    def is_ready(self) -> bool:
        raise NotImplementedError

    def start(self, wait: bool = True) -> Self:
        with self._log.open("a") as log:
            process = self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        self._n_earlier = len(self.log)
        if wait:
            until(lambda: process.poll() is not None or self.is_ready())
            if process.poll() is not None:
                raise RuntimeError(self.log)
        return self

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int | None:
        if not self.process:
            return None
        self.process.send_signal(how)
        return self.process.wait(60)

    @property
    def log(self) -> str:
        return self._log.read_text()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)


class Mosquitto(Child):
    """With the config that fedgrav ships, and any further lines."""

    def __init__(self, program: str, folder: Path, *lines: str) -> None:
        self.port, config = free_port(), folder / "mosquitto.conf"
        self.url, self.database = f"mqtt://127.0.0.1:{self.port}", folder / "mosquitto.db"
        own = [f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        own += [f"persistence_location {folder}/", f"user {getpass.getuser()}"]
        config.write_text("\n".join([SHIPPED.read_text(), *own, *lines, ""]))
        super().__init__([program, "-c", str(config)], folder / "mosquitto.log")

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def publish(self, messages: Iterable[tuple[str, Any]], **options: Any) -> None:
        """Returns once the broker has them. A payload that is no text or bytes goes as JSON."""
        client = Client(CallbackAPIVersion.VERSION2)
        client.max_inflight_messages = 0
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        for count, (topic, payload) in enumerate(messages, 1):
            data = payload if isinstance(payload, str | bytes) else json.dumps(payload)
            receipt = client.publish(topic, data, **{"qos": 1} | options)
            if not count % 1000:
                receipt.wait_for_publish(60)
        receipt.wait_for_publish(60)
        client.disconnect()
        client.loop_stop()

    def subscribe(self, topic: str) -> tuple[Client, queue.SimpleQueue]:
        """A client, and a queue of the time and the JSON of each message that it gets."""
        client, inbox = Client(CallbackAPIVersion.VERSION2), queue.SimpleQueue()
        client.on_subscribe = lambda *_: inbox.put(None)
        client.on_message = lambda _, __, m: inbox.put((time.monotonic(), json.loads(m.payload)))
        client.connect("127.0.0.1", self.port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe(topic, qos=1)
        client.loop_start()
        inbox.get(timeout=60)
        return client, inbox


class Gateway(Child):
    """`fedgrav gateway` on the state folder `folder`/state."""

    def __init__(self, folder: Path, *options: str | Path) -> None:
        self.state = folder / "state"
        options = ("gateway", "--state", self.state, "--metrics", "none", *options)
        super().__init__([*FEDGRAV, *map(str, options)], folder / "gateway.log")

    def is_ready(self) -> bool:
        return ("watching" if "--topic" in self.command else "running on") in self.log[
            self._n_earlier :
        ]

    @property
    def view(self) -> View:
        return View(self.state)

    def wait_for_rows(self, n_rows: int) -> None:
        try:
            until(lambda: self.view.status()["rows"] >= n_rows)
        except TimeoutError:
            raise TimeoutError(f"{n_rows} wanted: {self.view.status()}\n{self.log}") from None
