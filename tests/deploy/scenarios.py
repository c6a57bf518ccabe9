"""What a real fleet must get through. Run as `python -m tests.deploy.scenarios NAME FOLDER`."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

from fedgrav.deploy.bundle import Bundle
from fedgrav.deploy.keys import new_gateway_key, public_half
from fedgrav.federation.flower.control import Control
from tests.deploy.rig import FEDGRAV, SERVER, Rig, Service, descendants, is_alive, until

ROUND_SECONDS = 8

ASK = """
import http.client, json, sys
from pathlib import Path
from fedgrav.deploy.bundle import KEY_HEADER, Bundle, key_header
bundle, (host, port, key, paths) = Bundle.read(Path(sys.argv[1])), json.loads(sys.argv[2])
for path in paths:
    connection = http.client.HTTPSConnection(host, port, context=bundle.trust(), timeout=30)
    try:
        headers = {KEY_HEADER: key_header(key or bundle.public_key)}
        connection.request("POST", path, b"", headers | {"content-type": "application/protobuf"})
        print(connection.getresponse().status)
    except ConnectionRefusedError:
        print("closed")
"""

OTHER_APP = """
from pathlib import Path
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
import os

Path({folder!r}, f"loaded-by-{{os.getpid()}}").touch()
client = ClientApp()
server = ServerApp()
client.train()(lambda message, context: Message(RecordDict(), reply_to=message))

@server.main()
def main(grid, context):
    messages = [Message(RecordDict(), node, "train") for node in grid.get_node_ids()]
    replies = grid.send_and_receive(messages, timeout=90)
    Path({folder!r}, "replies.tmp").write_text("\\n".join(reply.error.reason for reply in replies))
    Path({folder!r}, "replies.tmp").rename(Path({folder!r}, "replies"))
"""


def short(folder):
    """Rounds, a late joiner, what a gateway can reach, and a crash of the server."""
    rig, sites = started(folder)
    late = late_joiner_scores_at_once(rig, sites)
    only_fleet_routes_are_reached(late)
    only_the_servers_user_controls_it(rig)
    scraped = urlopen("http://127.0.0.1:9465/metrics").read().decode()
    assert 'fedgrav_gateway_devices{gateway="north"} 1.0' in scraped
    the_dashboard_shows([*sites, late])
    rig.fedgrav("fleet", "remove", late.name)
    until(lambda: ask(late, ["/v1/fleet/pull-messages"]) == ["401"])
    server_crashes(rig, sites)
    assert set(rig.history.state().summaries) == {site.name for site in sites}
    until(lambda: late.has_said("does not know this gateway's key"))
    keeps_scoring([late])
    stops_cleanly([rig.server, *sites, late])


def guests(folder):
    """A label reaches the server's counts; and `flwr run` works beside the fleet's own run."""
    rig, sites = started(folder)
    north = sites[0]
    north.control.label(north.flood()["id"], "flood")
    until(lambda: rig.gateway(north).health.incidents.get("flood") == 1)
    another_app_runs_on_the_server_alone(rig, sites)


def thaw(folder):
    """A freezer thaws to the temperature at which another gateway's fridge is normal."""
    rig, sites = started(folder)
    fridge, north = rig.add("fridge"), sites[0]
    fridge.temperature = 4.0
    fridge.start()
    until(lambda: any(len(profile.published) == 2 for profile in rig.history.state().profiles))
    rig.round_with([*sites, fridge])
    north.temperature, first = 4.0, north.written + 10
    until(lambda: north.control.status()["rows"] > first + 300)
    assert all(row["score"] > 0.5 for row in north.view.readings("pump")[-100:])
    assert any(one["open"] and one["alarms"] > 280 for one in north.control.incidents())


def outages(folder):
    """Each process is killed in turn, then a link is cut for two minutes."""
    rig, sites = started(folder)
    sites.append(late_joiner_scores_at_once(rig, sites))
    north, south, _ = sites
    north.flood()
    server_crashes(rig, sites)
    for word in "flower.superlink", "flwr-serverapp", "nginx":
        os.kill(until(lambda word=word: rig.server.child(word)), signal.SIGKILL)
        recovers(rig, sites, word)
    os.kill(until(lambda: north.child("relay")), signal.SIGKILL)
    recovers(rig, sites, "a SuperNode")
    south.kill()
    keeps_scoring([site for site in sites if site is not south])
    south.start()
    recovers(rig, sites, "a gateway")
    partition(rig, sites)
    nothing_is_counted_twice(rig, sites)


def started(folder):
    rig = Rig(folder, ROUND_SECONDS)
    rig.server.start()
    sites = [rig.add("north"), rig.add("south")]
    for site in sites:
        site.start()
    rig.round_with(sites, 300)
    until(lambda: any(profile.published for profile in rig.history.state().profiles))
    return rig, sites


def late_joiner_scores_at_once(rig, sites):
    """Its pump sends too few rows to warm up on."""
    late = rig.add("late", history_rows=0)
    late.hold_at = 20
    late.start()
    until(lambda: late.models_taken > 1)
    assert late.view.readings("pump")[-1]["score"] is None
    late.hold_at = 25
    until(lambda: late.control.status()["rows"] == 25)
    assert 0 <= late.view.readings("pump")[-1]["score"] < 0.5
    late.hold_at = None
    rig.round_with([*sites, late])
    return late


def ask(site, paths, port=9443, key=None):
    """The status of a request for each path, from where the gateway is."""
    question = json.dumps([SERVER, port, key, paths])
    command = [*site.inside, sys.executable, "-c", ASK, f"{site.name}.bundle", question]
    return subprocess.check_output(command, text=True).split()


def only_fleet_routes_are_reached(site):
    closed = [
        *("/v1/control/start-run", "/v1/control/list-nodes", "/v1/runtime/acquire-task", "/docs"),
        *("/v1/fleet/../control/start-run", "/v1/fleet/%2e%2e/control/start-run"),
        "/v1/fleet/register-node",
    ]
    assert ask(site, ["/fedgrav/enrolled", *closed]) == ["204"] + ["404"] * len(closed)
    assert ask(site, ["/fedgrav/enrolled"], key=public_half(new_gateway_key())) == ["401"]
    assert ask(site, ["/v1/fleet/activate-node"]) == ["401"]  # an enrolled key, but no signature
    assert ask(site, ["/"], port=urlsplit(f"//{control_address()}").port) == ["closed"]
    assert Bundle.read(Path(f"{site.name}.bundle")).private_key not in site.log.read_text()


def control_address():
    config = tomllib.loads(Path("fleet/flower/config.toml").read_text())
    return config["superlink"]["fleet"]["address"]


def only_the_servers_user_controls_it(rig):
    """Another local user knows the port and the certificate, and can read every command line."""
    port, secret = control_address().split("/")
    authority = Path("fleet/ca.crt").read_text()
    for address in port, f"{port}/{'0' * len(secret)}":
        with pytest.raises(ConnectionError, match="403"):
            Control(address, authority).enrol({})
    (token,) = (file.read_text() for file in Path("fleet/flower/apps").glob("*.token"))
    command_lines = " ".join(descendants(rig.server.process.pid).values())
    assert secret not in command_lines and token not in command_lines
    assert not rig.server.has_said(secret)
    assert not any(path.stat().st_mode & 0o077 for path in Path("fleet/flower").glob("*.*"))
    own = os.environ | {"FLWR_HOME": "fleet/flower"}
    listed = subprocess.check_output(["flwr", "ls", "--format", "json"], env=own)
    assert [run["status"] for run in json.loads(listed)["runs"]] == ["running"]


def server_crashes(rig, sites):
    before, its_own = rig.history.state(), descendants(rig.server.process.pid)
    rig.server.kill()
    keeps_scoring(sites)
    rig.server.start()
    assert recovers(rig, sites, "the server").model_round > before.round
    assert not (left := [line for pid, line in its_own.items() if is_alive(pid)]), left


def keeps_scoring(sites):
    for site in sites:
        line = site.written + 5
        until(lambda: site.view.readings("pump", limit=1)[0]["line"] > line, 30)  # noqa: B023
        assert site.view.readings("pump", limit=1)[0]["score"] is not None


def recovers(rig, sites, from_what):
    start, before = time.monotonic(), [site.models_taken for site in sites]
    keeps_scoring(sites)
    until(lambda: all(site.models_taken > n for site, n in zip(sites, before, strict=True)), 240)
    latest = rig.round_with(sites, 240)
    print(f"{from_what}: all had answered again after {time.monotonic() - start:.0f} s")
    return latest


def partition(rig, sites):
    lost, *others = sites
    lost.cut_off()
    end, first = time.monotonic() + 120, rig.round_with(others)
    assert lost.flood()["alarms"]
    while time.monotonic() < end:
        keeps_scoring(sites)
    during = [one for one in rig.history.rounds() if one.number > first.number]
    assert len(during) >= 5 and max(one.seconds for one in during) < 1.5 * ROUND_SECONDS
    assert during[-1].model_round > first.model_round
    assert lost.has_said("cannot reach the server")
    lost.reconnect()
    recovers(rig, sites, "the partition")


def nothing_is_counted_twice(rig, sites):
    for site in sites:
        site.stop_readings()
    until(lambda: all(rig.gateway(site).health.rows == site.written for site in sites))
    rig.round_with(sites)
    for site in sites:
        health, summary = rig.gateway(site).health, rig.history.state().summaries[site.name]
        assert health.rows == site.written
        assert sum(health.incidents.values()) == len(site.control.incidents())
        assert 0 < sum(one.n_rows for p in summary.profiles for one in p.groups) <= site.written
    rounds = rig.history.rounds()
    assert [one.number for one in rounds] == list(range(1, len(rounds) + 1))
    assert [one.model_round for one in rounds] == sorted(one.model_round for one in rounds)


def another_app_runs_on_the_server_alone(rig, sites):
    app, traces = Path("other-app"), Path("traces").absolute()
    app.mkdir(), traces.mkdir()
    (app / "other.py").write_text(OTHER_APP.format(folder=str(traces)))
    (app / "pyproject.toml").write_text(
        '[project]\nname = "other"\nversion = "1.0.0"\n[tool.flwr.app]\npublisher = "someone"\n'
        'components = {serverapp = "other:server", clientapp = "other:client"}\n'
    )
    flwr = Path(sysconfig.get_path("scripts"), "flwr")
    subprocess.run([flwr, "run", app], env=os.environ | {"FLWR_HOME": "fleet/flower"}, check=True)
    until((traces / "replies").exists)
    assert (traces / "replies").read_text().splitlines() == ["this gateway runs only fedgrav"] * 2
    assert len(list(traces.glob("loaded-by-*"))) == 1
    rig.round_with(sites)


def the_dashboard_shows(sites):
    Path("token").write_text(token := "0123456789abcdef" * 2)
    command = [*FEDGRAV, "dashboard", "--state", "fleet", "--token-file", "token"]
    dashboard = Service(command, Path("dashboard.out"))
    dashboard.start()

    def page():
        with suppress(OSError):
            return urlopen(f"http://127.0.0.1:9466/?token={token}").read().decode()

    shown = until(page)
    assert all(site.name in shown for site in sites)
    dashboard.kill()


def stops_cleanly(services):
    theirs = [pid for service in services for pid in descendants(service.process.pid)]
    for service in services:
        service.process.terminate()
    assert [service.process.wait(60) for service in services] == [0] * len(services)
    until(lambda: not any(map(is_alive, theirs)), 30)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
