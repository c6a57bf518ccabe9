"""Puts a gateway together, runs it, and takes it apart again."""

import errno
import gc
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from fedgrav import compiling
from fedgrav.gateway.config import NONE, Config
from fedgrav.gateway.engine import Engine
from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inputs import fleet, rpc
from fedgrav.gateway.inputs.inbox import Inbox
from fedgrav.gateway.inputs.mqtt import Broker
from fedgrav.gateway.inputs.sources import pull
from fedgrav.gateway.outputs import Output, metrics
from fedgrav.gateway.outputs.configured import configured_outputs
from fedgrav.gateway.outputs.delivery import Delivery
from fedgrav.gateway.outputs.mqtt import MqttOutput
from fedgrav.gateway.store.budget import MB, Budget, resident_bytes
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.folder import Folder
from fedgrav.gateway.view import Json, View
from fedgrav.pipeline.incidents import SEVERITIES
from fedgrav.sources.batch import Source
from fedgrav.text import printable

STALLED = 120.0  # seconds without a commit
RESTART = 5.0  # seconds before a thread that failed is started again
UPLINK_BYTES = 140 * MB  # a SuperNode's, which count against the budget

Uplink = Callable[[Folder, Health, threading.Event], None]  # serves the spool until the event


def run(config: Config, uplink: Uplink | None = None) -> None:
    """Serve as the whole process, until SIGTERM or SIGINT. Raises as `Service.run` does."""
    compiling.announce(log.info)
    service = Service(config, uplink=uplink, is_alone=True)
    _stop_on_signals(service.stop)
    # What is loaded stays, and a group's readings die young: collecting either is time lost.
    gc.freeze()
    gc.set_threshold(100_000)
    try:
        service.run()
    except MemoryError as error:  # with a cause if a device could not be read from disk
        raise error.__cause__ or OSError(
            errno.ENOMEM,
            f"the memory ran out within the budget of {config.memory:,} MB. Readings that were not"
            " stored wait at their source; start again with a lower --memory",
        ) from None


def _stop_on_signals(stop: Callable[[], None]) -> None:
    """Stopping may wait for numba, so a second Ctrl-C ends it at once, as safely as a crash."""

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # On a thread, since a handler must not take a lock that the code under it may hold.
        threading.Thread(target=stop).start()

    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, handle)


class Service:
    """A gateway, with `sources` and `outputs` of the caller's beside those that `config` names.

    Unless it `is_alone` in its process, what that has by now does not count against `memory`.
    """

    def __init__(
        self,
        config: Config,
        outputs: Iterable[Output] = (),
        sources: Iterable[Source] = (),
        uplink: Uplink | None = None,
        is_alone: bool = False,
    ) -> None:
        allowance = (0 if is_alone else resident_bytes()) - (UPLINK_BYTES if uplink else 0)
        self._budget = Budget(config.memory, allowance)
        self._config, self._folder, self._uplink = config, Folder(config.state), uplink
        self._health, self._inbox = Health(), Inbox()
        self._outputs, self._sources = [*configured_outputs(config), *outputs], list(sources)
        self._threads: list[threading.Thread] = []
        self._deliveries: list[Delivery] = []

    def run(self) -> None:
        """Serve until `stop` is called. Raises ValueError or OSError if it cannot."""
        with self._folder.claim(), closing(Database(self._folder.database)) as database:
            self._view = View(self._folder.root)
            broker, readers = self._broker(database), self._readers(database)
            outputs = _names(self._outputs)
            self._engine = engine = Engine(
                self._config, database, self._inbox, self._health, outputs, self._budget
            )
            if broker and broker.options.topics:
                engine.is_listening = broker.is_listening
            engine.on_events = self._wake_outputs
            engine.turn()  # the client's name is stored before the broker hears it
            with ExitStack() as stack:
                self._serve_metrics(stack)
                self._serve_calls(stack)
                if broker:
                    stack.callback(broker.close)
                stack.callback(self._inbox.stopped.set)
                stack.callback(self.stop)
                self._start_threads(broker, readers)
                log.info("running on %s", self._folder.root)
                engine.run()
            deadline = time.monotonic() + 2
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))
            engine.finish()
        log.info("stopped")

    def stop(self) -> None:
        """Make `run` store the readings in hand and return. Any thread may call it."""
        if not self._inbox.stopping.is_set():
            log.info("stopping, once the readings in hand are stored; Ctrl-C again stops at once")
        self._inbox.stopping.set()
        self._wake_outputs()

    def status(self) -> Json:
        """The stored counters, with the problems of this moment, which a full disk cannot store."""
        problems = self._health.problems()
        if (waited := time.monotonic() - self._engine.last_commit) > STALLED:
            problems.append(f"engine: nothing has been stored for {waited:.0f} s")
        return self._view.status() | {"problems": problems, "compiling": compiling.is_under_way()}

    def _wake_outputs(self) -> None:
        for delivery in self._deliveries:
            delivery.has_news.set()

    def _broker(self, database: Database) -> Broker | None:
        if not (options := self._config.mqtt):
            return None
        new = {"name": f"fedgrav{secrets.token_hex(8)}", "topics": []}
        broker = Broker(
            options, database.notes.setdefault("session", new), self._inbox, self._health
        )
        if options.incidents_topic != NONE:
            self._outputs.insert(0, MqttOutput(broker))
        return broker

    def _readers(self, database: Database) -> dict[str, Callable[[], None]]:
        """The work of a thread for each followed file, interface and source, by its name."""
        readers: dict[str, Callable[[], None]] = {}
        if self._config.follow:
            from fedgrav.gateway.inputs import files  # see startup.prepare

            for file in files.followed(self._config, database):
                readers[file.origin] = partial(file.follow, self._inbox, self._health)
        if self._config.interface:
            from fedgrav.gateway.inputs.interfaces import capture
            from fedgrav.sources.formats.capture import check_installed

            check_installed()
            for name in self._config.interface:
                readers[f"interface {printable(name)}"] = partial(
                    capture, name, self._inbox, self._health
                )
        for number, source in enumerate(self._sources, 1):
            name = f"source {number}"
            readers[name] = partial(pull, source, name, self._inbox, self._health)
        return readers

    def _serve_calls(self, stack: ExitStack) -> None:
        calls = rpc.Calls(self._inbox, self._view, self.status, self._config.false_alarm_rate)
        server = rpc.serve(stack.enter_context(self._folder.socket_path()), calls)

        def stop(failure: type[BaseException] | None, *_: object) -> None:
            # A time of grace takes a new thread, for which there may be no memory.
            server.stop(None if failure else 0.5).wait()

        stack.push(stop)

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
        self._start("metrics", server.serve_forever, 0.1)
        stack.callback(server.shutdown)

    def _start_threads(self, broker: Broker | None, readers: dict[str, Callable[[], None]]) -> None:
        config, inbox, health = self._config, self._inbox, self._health
        if broker:
            self._start("broker", broker.run)
        elif not readers:
            log.info("with no --mqtt, --follow or --interface, readings can only come over gRPC")
        for name, read in readers.items():
            self._start(name, read)
        self._start("spool", fleet.serve_spool, self._folder.spool, inbox, health)
        if self._uplink:
            self._start("server", self._uplink, self._folder, health, inbox.stopping)
        for output in self._outputs:
            sent = self._engine.records.sent
            self._deliveries.append(Delivery(output, config.site, sent, self._view, inbox, health))
            self._start(f"{output.name} output", self._deliveries[-1].run)

    def _start(self, part: str, work: Callable[..., None], *arguments: Any) -> None:
        """Run `work` on a thread. If it fails, that is reported and it is started again."""

        def supervised() -> None:
            while True:
                try:
                    return work(*arguments)
                except Exception as error:
                    if self._inbox.stopping.is_set():
                        return None
                    if part not in self._health:
                        log.exception("%s has failed", part)
                    self._health.report(part, f"it failed with {type(error).__name__}; see the log")
                if self._inbox.stopping.wait(RESTART):
                    return None

        self._threads.append(threading.Thread(target=supervised, daemon=True))
        self._threads[-1].start()


def _names(outputs: list[Output]) -> list[str]:
    """The outputs' names. Raises ValueError if two share one, or a severity is unknown."""
    names = [output.name for output in outputs]
    for output in outputs:
        if names.count(output.name) > 1:
            raise ValueError(f"two outputs are named {output.name}; give each a name of its own")
        if output.min_severity not in SEVERITIES:
            raise ValueError(f"{output.name}: min_severity must be one of {', '.join(SEVERITIES)}")
    return names
