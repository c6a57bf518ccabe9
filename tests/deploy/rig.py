"""A whole fleet on one machine: the server in this network namespace, each gateway in its own.

Use it only under the `offline` fixture's command, where there is no other network.
"""

import os
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from fedgrav.deploy.history import ServerHistory
from fedgrav.gateway.control import Control
from fedgrav.gateway.view import View
from tests.rig import until

SERVER = "10.77.0.1"
FEDGRAV = ["fedgrav"]
UNPRIVILEGED = ["unshare", "--map-user=1000", "--map-group=1000"]  # as its unit runs the server
RATE = 10  # readings a second


def ip(*arguments):
    subprocess.run(["ip", *map(str, arguments)], check=True)


def descendants(pid):
    """Each process under this one, with its command line."""
    found = {}
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, children.read_text().split()):
                found[child] = Path(f"/proc/{child}/cmdline").read_text().replace("\0", " ")
                found |= descendants(child)
    return found


def is_alive(pid):
    return Path(f"/proc/{pid}/exe").exists()


class Service:
    """One of fedgrav's long-running commands."""

    def __init__(self, command, log):
        self.command, self.log = command, log

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def child(self, word):
        """The id of its first process with that word in its command line, or None."""
        return next((p for p, line in descendants(self.process.pid).items() if word in line), None)

    def has_said(self, words):
        return words in self.log.read_text()


class Rig:
    """A fleet, made with the four commands."""

    def __init__(self, folder, round_seconds):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is a real network"
        os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        os.chdir(folder)
        ip("address", "add", SERVER, "dev", "lo")
        self.fedgrav("fleet", "init", "--address", SERVER)
        with Path("fleet/server.toml").open("a") as config:
            config.write(f"round_seconds = {round_seconds}\n")
        self.history, self.sites = ServerHistory(Path("fleet")), []
        self.server = Service([*UNPRIVILEGED, *FEDGRAV, "server"], Path("server.out"))

    def fedgrav(self, *arguments):
        subprocess.run([*FEDGRAV, *arguments], check=True, stdout=subprocess.DEVNULL)

    def add(self, name, history_rows=1500):
        self.fedgrav("fleet", "add", name, "--position", f"52,{len(self.sites)}")
        self.sites.append(Site(name, len(self.sites) + 1, history_rows))
        return self.sites[-1]

    def round_with(self, sites, seconds=150):
        """Wait for a round, ending from now on, in which just these gateways answer."""
        first = max((one.number for one in self.history.rounds(1)), default=0) + 1

        def find():
            (latest,) = self.history.rounds(1)
            contacts = self.history.contacts(first)  # a further round may have ended meanwhile
            heard = {one.gateway for one in contacts if one.round == latest.number}
            return heard == {site.name for site in sites} and latest

        return until(find, seconds)

    def gateway(self, site):
        """What the server knows of it."""
        return next(one for one in self.history.gateways() if one.name == site.name)


class Site(Service):
    """A gateway, a pump whose readings it follows, and their own link to the server."""

    def __init__(self, name, number, history_rows):
        self.name, self.address = name, f"10.77.{number}.2"
        self.readings, self.written, self.floods = Path(f"{name}.csv"), 0, 0
        self._rng, self._history_rows = np.random.default_rng(number), history_rows
        self.temperature = -18.0  # of what it pumps
        self.hold_at = None  # the pump pauses after this many rows
        self._is_quiet = threading.Event()
        self.inside = self._connect(number)
        options = "--state", name, "--follow", self.readings, "--join", f"{name}.bundle"
        super().__init__([*self.inside, *FEDGRAV, "gateway", *options], Path(f"{name}.out"))

    @property
    def control(self):
        return Control(Path(self.name))

    @property
    def view(self):
        return View(Path(self.name))

    @property
    def models_taken(self):
        return self.log.read_text().count("took the fleet's model")

    def start(self):
        if not self.readings.exists():
            self.readings.write_text("time,device,flow,pressure,requests,temp\n")
            self._pump = threading.Thread(target=self._keep_writing, daemon=True)
            self._pump.start()
        super().start()

    def flood(self, rows=90):
        """Stage an attack, and return its incident once it is over."""
        first = self.written + 1
        self.floods = rows
        until(lambda: not self.floods)

        def find():
            found = (one for one in self.control.incidents() if one["kind"] == "anomaly")
            return next(
                (i for i in found if i["last_line"] > first and i["alarms"] > rows / 2), None
            )

        return until(find)

    def stop_readings(self):
        self._is_quiet.set()
        self._pump.join()

    def cut_off(self):
        """From now on, nothing that the server sends arrives, and nobody is told."""
        ip("route", "add", "blackhole", self.address)

    def reconnect(self):
        ip("route", "del", "blackhole", self.address)

    def _connect(self, number):
        holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        own, its = Path("/proc/self/ns/net"), Path(f"/proc/{holder.pid}/ns/net")
        until(lambda: its.readlink() != own.readlink())
        near, router = f"site{number}", f"10.77.{number}.1"
        ip("link", "add", "name", near, "type", "veth", "peer", "name", "up0", "netns", holder.pid)
        ip("address", "add", f"{router}/24", "dev", near)
        ip("link", "set", near, "up")
        inside = ["nsenter", f"--net={its}"]
        steps = f"""link set lo up
            link set dev up0 up
            address add {self.address}/24 dev up0
            route add {SERVER} via {router}"""
        subprocess.run([*inside, "ip", "-batch", "-"], input=steps + "\n", text=True, check=True)
        return inside

    def _keep_writing(self):
        start = time.time() - self._history_rows / RATE
        while not self._is_quiet.wait(0.2):
            due = range(self.written, int((time.time() - start) * RATE))
            due = due[: self.hold_at and self.hold_at - self.written]
            with self.readings.open("a") as file:
                file.writelines(self._reading(start + row / RATE) for row in due)
            self.written += len(due)

    def _reading(self, moment):
        load, noise = self._rng.uniform(0.4, 0.7), self._rng.normal(size=3)
        requests = self._rng.poisson(200 if self.floods else 40)
        self.floods = max(self.floods - 1, 0)
        flow, pressure = 120 * load + noise[0], 2 + 4 * load + 0.05 * noise[1]
        temp = self.temperature + 0.3 * noise[2]
        return f"{moment:.1f},pump,{flow:.2f},{pressure:.3f},{requests},{temp:.2f}\n"
