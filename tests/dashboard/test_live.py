"""A real gateway and its dashboard, each in a process of its own, seen in Chromium."""

import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from playwright.sync_api import expect

from fedgrav.deploy.addresses import Address
from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.control import Control
from fedgrav.gateway.store.folder import Folder
from tests.pipeline.plant import healthy

DEVICE, COLUMN = "<img src=x onerror=alert(1)>", "<b>bar</b>"
PERIOD = 60  # seconds: long enough that no device falls silent during a test
PATIENCE = 120  # seconds

expect.set_options(timeout=PATIENCE * 1000)


class Site:
    def __init__(self, state, stack):
        self.state, self._stack, self._clocks = state, stack, {}
        self.gateway = self._start("gateway", "--metrics", "none")
        deadline = time.monotonic() + PATIENCE
        while not Folder(state).socket.exists():
            assert self.gateway.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        self.control, address = Control(state), Address.spare()
        self.dashboard, self.url = (
            self._start("dashboard", "--listen", address),
            f"http://{address}/",
        )
        assert self.url in self.dashboard.stdout.readline()

    def send(self, device, n_rows, shift=0):
        """The scores of the device's next rows."""
        first = self._clocks.get(device, 0)
        self._clocks[device] = first + n_rows
        rows = healthy(n_rows, first, names=("flow", COLUMN, "temp"))
        rows[COLUMN] += shift
        readings = [
            pb.Reading(device=device, time=1.7e9 + PERIOD * (first + k), numbers=row)
            for k, row in enumerate(rows.to_dict("records"))
        ]
        return [verdict.score for verdict in self.control.score(readings)]

    def _start(self, *arguments):
        command = [sys.executable, "-c", "from fedgrav.cli import main; main()"]
        command += [*map(str, arguments), "--state", str(self.state)]
        process = self._stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        )
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def site(browser, tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


@pytest.fixture
def other_site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}/"
        server.shutdown()


def test_an_operator_sees_incidents_come_and_steers_them_without_a_reload(site, visit, other_site):
    tab = visit(site.url)
    headline, first, second = map(tab.locator, ["h1", "#incident-1", "#incident-2"])
    expect(headline).to_have_text("No readings have come yet")
    tab.evaluate("window.isTheFirstLoad = true")

    site.send(DEVICE, 700), site.send("valve", 700), site.send("late", 10)
    expect(headline).to_have_text("No open incidents")
    expect(tab.locator("#devices")).to_contain_text("warming up: needs")

    assert min(site.send(DEVICE, 100, shift=25)) > 0.5
    expect(first.locator("summary")).to_contain_text(f"{DEVICE} {COLUMN}")
    expect(first.locator(".annotation-text", has_text=COLUMN)).to_be_visible()
    assert tab.locator("main img").count() == 0

    first.get_by_label("The attack's name").fill("half typ")
    site.send("valve", 100, shift=-25)
    expect(headline).to_have_text("2 open incidents")
    expect(first.get_by_label("The attack's name")).to_have_value("half typ")
    expect(first.get_by_label("The attack's name")).to_be_focused()

    stranger = visit(other_site)
    stranger.evaluate(
        """url => Promise.allSettled([
            fetch(url, {method: "POST", mode: "no-cors"}),
            fetch(url, {method: "POST", headers: {"X-Fedgrav": "1"}}),
        ])""",
        f"{site.url}incidents/1/accept",
    )
    assert site.control.status()["open_incidents"] == 2

    first.get_by_role("button", name="Accept as normal").click()
    expect(first.locator("summary")).to_contain_text("accepted")
    expect(headline).to_have_text("1 open incident")
    assert sum(score > 0.5 for score in site.send(DEVICE, 200, shift=25)[100:]) < 5

    second.evaluate("card => card.open = true")
    second.get_by_label("The attack's name").fill("<i>drain</i>")
    tab.keyboard.press("Enter")
    expect(second.locator("summary")).to_contain_text("attack: <i>drain</i>")
    assert tab.errors == []
    assert all(address.startswith(site.url) for address in tab.requests)

    second.get_by_label("The attack's name").fill("normal")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("status")).to_contain_text("to call an incident normal, accept it")

    site.gateway.kill()
    expect(headline).to_have_text("The gateway is stopped")
    assert tab.get_by_role("button").count() == 0
    site.dashboard.kill()
    expect(tab.get_by_role("status")).to_contain_text("does not answer")
    assert tab.evaluate("window.isTheFirstLoad")
