"""A gateway on a network: Zeek's folder, Suricata's alerts, and packets on an interface."""

import gzip
import json
import sys

import numpy as np

from fedgrav.gateway.outputs.ecs import as_ecs
from fedgrav.gateway.store.records import new_event
from tests.hosts.traffic import DAY, HOUR, MONDAY, home, write_zeek
from tests.rig import until
from tests.sources.test_network_inputs import alert_line

# Both ends of the pair are in the test's own namespace, and nothing has the addresses called.
LIVE = """
import json, socket, subprocess, dpkt
from pathlib import Path
from tests.rig import Gateway, until

with Gateway(Path(), "--interface", "inner") as gateway:
    until(lambda: "no such interface" in str(gateway.view.status()["problems"]))
    for command in "add inner type veth peer name outer", "set inner up", "set outer up":
        subprocess.run(["ip", "link", *command.split()], check=True)
    until(lambda: not gateway.view.status()["problems"])
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("outer", 0))
        for n in range(1, 101):
            ends = {"src": bytes([10, 0, 0, 5]), "dst": bytes([10, 0, 9, n])}
            call = dpkt.ip.IP(**ends, p=6, data=dpkt.tcp.TCP(sport=40_000, dport=23))
            wire.send(bytes(dpkt.ethernet.Ethernet(data=call)))
    until(lambda: [one["alarms"] for one in gateway.view.incidents()] == [100])
    print(json.dumps(gateway.view.incidents()))
    assert gateway.stop() == 0
commands = lambda: [one.read_bytes()[:200] for one in Path("/proc").glob("[0-9]*/cmdline")]
until(lambda: not any(b"formats.meter" in command for command in commands()), 20)
"""


def test_a_scan_on_an_interface_opens_an_incident(run_offline, pytestconfig):
    python = "env", f"PYTHONPATH={pytestconfig.rootpath}", sys.executable
    [incident] = json.loads(run_offline(*python, "-c", LIVE, as_root=True))
    assert incident["device"] == "10.0.0.5"
    assert incident["summary"].startswith("scan of 100 hosts in 10.0.9.0/25 on port 23/tcp")


def test_logs_that_zeekctl_archived_meanwhile_are_read_once_with_names_and_alerts(site, tmp_path):
    log = home(2)
    log.add(log.every(300, 1.3 * DAY), "10.0.0.2", "203.0.113.7", 4444)
    flows, logs, eve = log.frame(), tmp_path / "logs", tmp_path / "eve.json"
    parts = [
        part for _, part in flows.groupby(np.maximum.accumulate((flows.ts - MONDAY) // (12 * HOUR)))
    ]
    (tmp_path / "spool").mkdir(), logs.mkdir(), eve.touch()
    (logs / "current").symlink_to(tmp_path / "spool")

    def write(part):
        write_zeek(part, logs / "current/conn.log")
        write_zeek(
            part[part["id.resp_p"] == 4444].assign(server_name="c2.test"), logs / "current/ssl.log"
        )

    def archive(n):
        (day := logs / f"2026-03-0{2 + n // 2}").mkdir(exist_ok=True)
        for path in list((logs / "current").iterdir()):
            packed = day / f"{path.stem}.{n % 2 * 12:02}:00:00-00:00:00.log.gz"
            packed.write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()

    write(parts[0][:200])
    site.start(follow=[logs, eve]).status(lambda status: status["rows"] == 200)
    site.stop()
    for n in range(3):
        write(parts[n])
        archive(n)
    write(parts[3][:100])
    n_rows = len(flows) - len(parts[3])
    site.start(follow=[logs, eve]).status(lambda status: status["rows"] == n_rows + 100)
    with (logs / "current/conn.log").open("a") as file:
        parts[3][100:-9].to_csv(file, sep="\t", header=False, index=False)
    archive(3)
    write(parts[3][-9:])
    eve.write_text(alert_line(MONDAY + 1.9 * DAY, "10.0.0.2"))

    [incident] = until(
        lambda: [one for one in site.view.incidents() if "Suricata" in one["summary"]], 60
    )
    status = site.status(lambda status: status["rows"] >= len(flows))
    assert (status["rows"], status["problems"], status["refused"]) == (len(flows), [], {})
    assert incident["summary"].startswith("beacon to 203.0.113.7:4444/tcp (c2.test)")
    document = as_ecs(new_event(1, "opened", incident) | {"site": "plant"})
    peer = dict.fromkeys(["address", "ip"], "203.0.113.7")
    assert document["destination"] == peer | {"domain": "c2.test", "port": 4444}
    assert len(site.view.incidents()) == 1 and not site.control.accept(incident["id"])["open"]
