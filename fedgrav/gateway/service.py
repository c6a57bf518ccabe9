"""Puts a gateway together, runs it, and takes it apart again."""

import gc
import secrets
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from fedgrav.gateway.config import NONE, Config, Mqtt
from fedgrav.gateway.engine import Engine
from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inputs import fleet, rpc
from fedgrav.gateway.inputs.mqtt import Broker
from fedgrav.gateway.outputs import delivery, metrics
from fedgrav.gateway.store.database import Store
from fedgrav.gateway.store.folder import Folder
from fedgrav.gateway.view import Json, View

STALLED = 120.0  # seconds without a commit
EVENTS_AT_ONCE = 20  # over MQTT

Uplink = Callable[[Folder, Health, threading.Event], None]  # serves the spool until the event


def run(config: Config, uplink: Uplink | None = None) -> None:
    """Serve until SIGTERM or SIGINT. Raises ValueError or OSError if it cannot."""
    folder = Folder(config.state)
    with folder.claim(), closing(Store(folder.database)) as store:
        service = Service(config, folder, store)
        _stop_on_signals(service.stop)
        # What is loaded stays, and a group's readings die young: collecting either is time lost.
        gc.freeze()
        gc.set_threshold(100_000)
        service.run(uplink)


def _stop_on_signals(stop: Callable[[], None]) -> None:
    """Stopping may wait for numba, so a second Ctrl-C ends it at once, as safely as a crash."""

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # On a thread, since a handler must not take a lock that the code under it may hold.
        threading.Thread(target=stop).start()

    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, handle)


class Service:
    def __init__(self, config: Config, folder: Folder, store: Store) -> None:
        self._config, self._folder, self._store = config, folder, store
        self._health, self._view = Health(), View(folder.root)
        self._webhook = delivery.webhook(config.webhook)
        names = [
            name for name, is_on in [("mqtt", config.mqtt), ("webhook", self._webhook)] if is_on
        ]
        self._engine = Engine(config, store, self._health, names)
        self._inbox = self._engine.inbox
        self._threads: list[threading.Thread] = []
        self._failure: Exception | None = None

    def run(self, uplink: Uplink | None = None) -> None:
        broker = self._broker(self._config.mqtt) if self._config.mqtt else None
        self._engine.turn()  # the client's name is stored before the broker hears it
        with ExitStack() as stack:
            self._serve_metrics(stack)
            calls = rpc.Calls(self._inbox, self._view, self.status, self._config.false_alarm_rate)
            server = rpc.serve(stack.enter_context(self._folder.socket_path()), calls)
            stack.callback(lambda: server.stop(0.5).wait())
            if broker:
                broker.start()
                stack.callback(broker.stop)
            stack.callback(self.stop)
            self._start_threads(broker)
            if uplink:
                self._start(uplink, self._folder, self._health, self._inbox.stopping)
            log.info("running on %s", self._folder.root)
            if not (broker or self._config.follow):
                log.info("with no --mqtt and no --follow, readings can only come over gRPC")
            self._engine.run()
            self._engine.drain()
        for thread in self._threads:
            thread.join(1)
        self._engine.drain()
        self._engine.finish()
        if self._failure:
            raise self._failure
        log.info("stopped")

    def stop(self) -> None:
        if not self._inbox.stopping.is_set():
            log.info("stopping, once the readings in hand are stored; Ctrl-C again stops at once")
        self._inbox.stopping.set()
        for has_news in self._engine.has_news.values():
            has_news.set()

    def status(self) -> Json:
        """The stored counters, with the problems of this moment, which a full disk cannot store."""
        problems = self._health.problems()
        if (waited := time.monotonic() - self._engine.last_commit) > STALLED:
            problems.append(f"engine: nothing has been stored for {waited:.0f} s")
        return self._view.status() | {"problems": problems}

    def _broker(self, options: Mqtt) -> Broker:
        new = {"name": f"fedgrav{secrets.token_hex(8)}", "topics": []}
        session = self._store.notes.setdefault("session", new)
        broker = Broker(options, session, self._inbox, self._health)
        if options.topics:
            self._engine.can_hear = broker.is_connected
        return broker

    def _serve_metrics(self, stack: ExitStack) -> None:
        if (address := self._config.metrics) == NONE:
            return
        try:
            server = stack.enter_context(metrics.listen(address, self.status))
        except OSError as error:
            if "metrics" in self._config.model_fields_set:
                cause = f"cannot listen on {address} ({error.strerror})"
                raise ValueError(f"metrics: {cause}; name another address with --metrics") from None
            log.warning("no metrics: %s is taken; name another address with --metrics", address)
            return
        self._start(server.serve_forever, 0.1)
        stack.callback(server.shutdown)

    def _start_threads(self, broker: Broker | None) -> None:
        inbox, health = self._inbox, self._health
        bookmarks = dict(self._store.ask("SELECT * FROM bookmarks"))
        for path in dict.fromkeys(path.absolute() for path in self._config.follow):
            from fedgrav.gateway.inputs.files import follow  # see startup.prepare

            self._start(follow, path, bookmarks.get(str(path)), self._config, inbox, health)
        self._start(fleet.serve_spool, self._folder.spool, inbox, health)
        shared = self._engine, self._view, health
        if broker:
            self._start(delivery.deliver, "mqtt", broker.publish, EVENTS_AT_ONCE, *shared)
        if self._webhook:
            self._start(delivery.deliver, "webhook", self._webhook, 1, *shared)

    def _start(self, work: Callable[..., None], *arguments: Any) -> None:
        """A thread that fails stops the gateway, which would otherwise look well and be deaf."""

        def guarded() -> None:
            try:
                work(*arguments)
            except Exception as error:
                self._failure = error
                self.stop()

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()
