"""What the other threads hand to the engine, and the bounded queue by which they do."""

import threading
import time
from collections import deque
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

from fedgrav.gateway.brain import Result, Step
from fedgrav.sources.readings import Reading
from fedgrav.sources.records import Record

CAPACITY = 6_000  # items of the usual size
USUAL_BYTES = 2_048
BALLAST = object()  # follows a larger message, so that it counts as several
BACKLOG_PAUSE, BACKLOG_ITEMS = 0.003, 20  # as many in as short a time are a backlog draining


class Acknowledger(Protocol):
    def acknowledge(self, packet_ids: list[int]) -> None: ...


class Published(NamedTuple):
    """An MQTT message. At QoS 0 its `packet_id` is 0."""

    topic: str
    payload: bytes
    packet_id: int
    is_repeat: bool
    is_retained: bool
    connection: Acknowledger


class Connected(NamedTuple):
    """The broker is back, with or without the session that it had."""

    has_session: bool


class Submitted(NamedTuple):
    """A reading over gRPC. `answer` gets its score, or the cause of its refusal."""

    device: str
    time: float
    record: Record
    answer: Future[float | str]


class Lines(NamedTuple):
    """The next part of a followed file, and the encoded bookmark that stands after it."""

    path: str
    bookmark: bytes
    readings: list[Reading]
    are_flows: bool
    bad_lines: int
    other_lines: int
    is_gap: bool
    is_taken: threading.Event


class Command(NamedTuple):
    step: Step
    answer: Future[Result]


class Inbox:
    """When it is full, `put` waits: that pushes back on each source, and drops nothing."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._items: deque[Any] = deque()
        self._filled = threading.Event()

    def put(self, item: Any, n_bytes: int = 0) -> None:
        """Once the gateway is stopping, the item is left unacknowledged."""
        while len(self._items) >= CAPACITY:
            if self.stopping.wait(0.005):
                return
        self._items.append(item)
        if n_bytes > USUAL_BYTES:
            self._items.extend([BALLAST] * (n_bytes // USUAL_BYTES))
        if not self._filled.is_set():
            self._filled.set()

    def ask(self, step: Step) -> Result:
        """Have the engine take a step, and wait until that is durable."""
        answer: Future[Result] = Future()
        self.put(Command(step, answer))
        result: Result = self.wait_for(answer)
        return result

    def wait_for(self, answer: Future[Any]) -> Any:
        """Raises InterruptedError if the gateway stops first."""
        while True:
            try:
                return answer.result(0.2)
            except TimeoutError:
                if self.stopping.is_set():
                    raise InterruptedError("the gateway is stopping") from None

    def wait(self, seconds: float) -> None:
        self._filled.clear()
        if not self._items:
            self._filled.wait(seconds)

    def let_fill(self) -> None:
        """Wait while a backlog pours in: a large group costs far less for each reading."""
        size = 0
        while size + BACKLOG_ITEMS <= len(self._items) < CAPACITY:
            size = len(self._items)
            time.sleep(BACKLOG_PAUSE)

    def take(self) -> Any:
        return self._items.popleft() if self._items else None

    def __len__(self) -> int:
        return len(self._items)
