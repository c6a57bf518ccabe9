import threading
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest

from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.config import Config
from fedgrav.gateway.control import Control
from fedgrav.gateway.service import Service
from fedgrav.gateway.store.folder import Folder
from fedgrav.gateway.view import View
from tests.rig import Mosquitto, until


class Site:
    """A gateway on a thread of this process, which starts far sooner than a process does."""

    def __init__(self, state):
        self.state, self.folder, self._thread = state, Folder(state), None
        self._rng = np.random.default_rng(0)

    def start(self, outputs=(), sources=(), **options):
        config = Config(**{"state": self.state, "metrics": "none"} | options)
        self.service, self._error = Service(config, outputs, sources), None
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        until(lambda: self._error or self.view.is_running())
        if self._error:
            self.stop()
        return self

    def stop(self):
        if thread := self._thread:
            self._thread = None
            self.service.stop()
            thread.join()
            if self._error:
                raise self._error

    def _run(self):
        try:
            self.service.run()
        except Exception as error:
            self._error = error

    @property
    def view(self):
        return View(self.state)

    @property
    def control(self):
        return Control(self.state)

    def status(self, condition=bool):
        """The status, once it meets the condition."""
        return until(lambda: condition(status := self.service.status()) and status, 60)

    def send(self, n_rows, level=4.0, device="pump", key="bar"):
        values = self._rng.normal(level, 0.1, n_rows)
        return list(self.control.score(pb.Reading(device=device, numbers={key: v}) for v in values))

    def raise_incident(self, device="pump"):
        self.send(450, device=device)
        self.send(30, level=9.0, device=device)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "state")
    yield site
    site.stop()


@pytest.fixture
def make_broker(program, tmp_path):
    with ExitStack() as stack:
        numbers = count()

        def make(*lines):
            (folder := tmp_path / f"broker{next(numbers)}").mkdir()
            return stack.enter_context(Mosquitto(program("mosquitto"), folder, *lines))

        yield make


@pytest.fixture
def broker(make_broker):
    return make_broker()


@pytest.fixture
def watch(site, caplog):
    """Starts the site on a broker, and waits until it has subscribed."""
    caplog.set_level("INFO", "fedgrav")

    def start(broker, topic="#", options=None, **mqtt):
        caplog.clear()
        site.start(mqtt={"url": broker.url, "topics": [topic]} | mqtt, **options or {})
        until(lambda: "watching" in caplog.text, 30)
        return site

    return start
