"""A real Mosquitto and a real gateway as child processes on loopback, for tests and benchmarks."""

import getpass
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from fedgrav.gateway.view import View

SHIPPED = Path(__file__).parents[1] / "clients" / "mosquitto.conf"
FEDGRAV = [sys.executable, "-c", "from fedgrav.cli import main; main()"]

_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"  # 3.1.1, nameless, with no session
_PING, _PONG = b"\xc0\x00", b"\xd0\x00"


def until(condition: Callable[[], Any], seconds: float = 150.0, every: float = 0.02) -> Any:
    """The condition's first true value. A state that is not there yet counts as false."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        with suppress(ValueError):
            if value := condition():
                return value
        time.sleep(every + waited / 50)
    raise TimeoutError(f"still not so after {seconds:g} s")


def on_cores(count: int) -> list[str]:
    """What goes before a command to give it so many cores, and its own choice of threads."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    pools = (f"--unset={pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "NUMBA"))
    return ["taskset", "--cpu-list", cores, "env", *pools]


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

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, key: str) -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024e-6 for line in lines if line.startswith(key))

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

    def publish(
        self, messages: Iterable[tuple[str, Any]], qos: int = 1, retain: bool = False
    ) -> None:
        """Returns once the broker has them. A payload that is no text or bytes goes as JSON.

        It writes the packets itself, since paho would be slower than what is being measured.
        """
        packets = (publish_packet(*message, qos, retain) for message in messages)
        with (
            socket.create_connection(("127.0.0.1", self.port)) as link,
            link.makefile("rb") as replies,
        ):
            link.sendall(_CONNECT)
            replies.read(4)
            while part := list(islice(packets, 1000)):
                link.sendall(b"".join([*part, _PING]))
                if not replies.read(4 * qos * len(part) + 2).endswith(_PONG):
                    raise ConnectionError("the broker hung up")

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


def publish_packet(topic: str, payload: Any, qos: int, retain: bool) -> bytes:
    text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
    name, data = topic.encode(), text.encode() if isinstance(text, str) else text
    body = len(name).to_bytes(2) + name + b"\x00\x01" * qos + data
    head, size = bytearray([0x30 | qos << 1 | retain]), len(body)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body


class Gateway(Child):
    """`fedgrav gateway` on the state folder `folder`/state."""

    def __init__(
        self,
        folder: Path,
        *options: str | Path,
        before: Sequence[str] = (),
        fedgrav: Sequence[str] = FEDGRAV,
    ) -> None:
        self.state = folder / "state"
        options = ("gateway", "--state", self.state, "--metrics", "none", *options)
        super().__init__([*before, *fedgrav, *map(str, options)], folder / "gateway.log")

    def is_ready(self) -> bool:
        sign = "watching" if "--topic" in self.command else "running on"
        return sign in self.log[self._n_earlier :]

    @property
    def view(self) -> View:
        return View(self.state)

    def wait_for_rows(self, n_rows: int) -> None:
        try:
            until(lambda: self.view.status()["rows"] >= n_rows, every=0.005)
        except TimeoutError:
            raise TimeoutError(f"{n_rows} wanted: {self.view.status()}\n{self.log}") from None
