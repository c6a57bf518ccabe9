"""What the other threads hand to the engine, and the bounded queue by which they do."""

import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from fedgrav.gateway.inputs.bulk_client import Message
from fedgrav.gateway.steps import Result, Step
from fedgrav.sources.batch import Batch
from fedgrav.sources.formats.json_records import Record

Answer = TypeVar("Answer")

CAPACITY = 6_000  # readings of the usual size
USUAL_BYTES = 2_048
BACKLOG_PAUSE, BACKLOG_ITEMS = 0.003, 20  # as many in as short a time are a backlog draining


class Acknowledger(Protocol):
    def acknowledge(self, packet_ids: list[int]) -> None: ...


class Published(NamedTuple):
    """MQTT messages that came together."""

    messages: list[Message]
    connection: Acknowledger


class Connected(NamedTuple):
    """The broker is back, with or without the session that it had."""

    has_session: bool


class Submitted(NamedTuple):
    """Records over gRPC, with device and time. `answer` gets each one's score or refusal."""

    records: list[tuple[str, float, Record]]
    answer: Future[list[float | str]]


class Rows(NamedTuple):
    """The next part of a followed file or of a source. `stored` is set once it is durable.

    A file also gives the encoded `bookmark` that stands after it, and the columns `left_out`.
    """

    origin: str
    batch: Batch | None
    stored: Future[None]
    bad_lines: int = 0
    other_lines: int = 0
    is_gap: bool = False
    bookmark: bytes = b""
    left_out: dict[str, str] | None = None


class Undeliverable(NamedTuple):
    """An event that an output has given up on."""

    output: str
    cause: str
    event: str


class DeviceQuery(NamedTuple):
    """A question about a device, which changes nothing."""

    device: str


Work = Step | Undeliverable | DeviceQuery


class Request(NamedTuple):
    """Work for the engine. `answer` gets the result once that is durable."""

    work: Work
    answer: Future[Result]


Item = Published | Connected | Submitted | Rows | Request


class Inbox:
    """When it is full, `put` waits: that pushes back on each source, and drops nothing."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.stopped = threading.Event()  # no more answers will come
        self._items: deque[tuple[Item, int]] = deque()
        self._size = 0
        self._is_closed = False
        self._changed = threading.Condition()

    def put(self, item: Item, n_readings: int = 1, n_bytes: int = 0) -> None:
        """If it is full while the gateway stops, this item and all later ones are left untaken.

        They stay unacknowledged at their source, which sends them again in order.
        """
        size = n_readings + n_bytes // USUAL_BYTES
        while self._size >= CAPACITY and not self._is_closed:
            if self.stopping.wait(0.005):
                self.close()
        with self._changed:
            if not self._is_closed:
                self._items.append((item, size))
                self._size += size
                self._changed.notify()

    def ask(self, work: Work) -> Result:
        """Have the engine do this, and wait until it is durable. Raises as `wait_for` does."""
        self.put(request := Request(work, Future()))
        return self.wait_for(request.answer)

    def wait_for(self, answer: Future[Answer]) -> Answer:
        """Raises InterruptedError if the gateway has stopped without taking the item."""
        while not self.stopped.is_set():
            with suppress(TimeoutError):
                return answer.result(0.05)
        if not answer.done():
            raise InterruptedError("the gateway is stopping")
        return answer.result()

    def close(self) -> None:
        """Leave all later items untaken."""
        with self._changed:
            self._is_closed = True

    def wait(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(self.__len__, seconds)

    def wait_for_backlog(self) -> None:
        """Wait while a backlog pours in: a large group costs far less for each reading."""
        size = 0
        while size + BACKLOG_ITEMS <= self._size < CAPACITY:
            size = self._size
            time.sleep(BACKLOG_PAUSE)

    def take(self) -> Item | None:
        with self._changed:
            item, size = self._items.popleft() if self._items else (None, 0)
            self._size -= size
        return item

    def __len__(self) -> int:
        return len(self._items)
