"""Captures, NetFlow, Suricata's alerts, and several files or a folder of Zeek's as one."""

import gzip
import json
import runpy
import subprocess
import sys
from pathlib import Path

import dpkt
import numpy as np
import pandas as pd
import pytest

from fedgrav.sources import concatenate, open_source, open_sources
from tests.hosts.traffic import DAY, HOUR, MONDAY, home, write_zeek

BEACON = "beacon to 203.0.113.7:4444/tcp"
SCAN = "scan of 254 hosts in 192.168.2.0/24 on port 23/tcp"


def read(*paths):
    with open_sources(paths) as source:
        return source, concatenate(list(source))


def summaries(outcome):
    assert outcome.status == 0, outcome.err
    return [json.loads(line)["summary"].partition(",")[0] for line in outcome.out.splitlines()]


@pytest.fixture(scope="module")
def capture(tmp_path_factory, pytestconfig):
    """The example's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("capture"))
        patch.setattr(sys, "argv", ["example"])
        runpy.run_path(pytestconfig.rootpath / "examples/capture_to_incident.py")
    return folder / "office.pcap"


def as_pcapng(capture, path):
    with capture.open("rb") as file, path.open("wb") as copy:
        dpkt.pcapng.Writer(copy).writepkts(dpkt.pcap.Reader(file))
    return path


def test_a_gzipped_pcapng_gives_the_incidents_of_its_packets(capture, fedgrav, tmp_path):
    Path("a.gz").write_bytes(gzip.compress(as_pcapng(capture, tmp_path / "a").read_bytes()))
    assert summaries(fedgrav("detect", "a.gz", "--json")) == [BEACON, SCAN]


@pytest.mark.parametrize(("is_ng", "tail"), [(False, b""), (True, b""), (False, b"\xff" * 9_000)])
def test_a_capture_is_read_up_to_its_damage_with_one_line(capture, tmp_path, is_ng, tail):
    data = (as_pcapng(capture, tmp_path / "a") if is_ng else capture).read_bytes()
    (tmp_path / "cut").write_bytes(data[: len(data) // 2 + 1] + tail)
    source, flows = read(tmp_path / "cut")
    [note] = source.notes
    assert note.startswith(f"the capture is {'damaged' if tail else 'cut short'} after ")
    assert len(flows) == pytest.approx(int(note.split()[-8].replace(",", "")) / 4, abs=1)


def test_a_capture_with_no_packet_or_no_library_is_refused(capture, tmp_path, monkeypatch):
    (tmp_path / "cut").write_bytes(capture.read_bytes()[:30])
    with pytest.raises(ValueError, match="cut short before its first packet"):
        open_source(tmp_path / "cut")
    monkeypatch.setitem(sys.modules, "nfstream", None)
    with pytest.raises(ValueError, match=r"pip install '\.\[packets\]'"):
        open_source(capture)


@pytest.mark.parametrize("layout", ["csv", "json"])
def test_what_nfdump_writes_of_a_capture_gives_its_incidents(capture, fedgrav, program, layout):
    Path("flows").mkdir()
    meter = [program("nfpcapd"), "-r", capture, "-w", "flows", "-e", "60,10"]
    subprocess.run(meter, check=True, capture_output=True)
    command = [program("nfdump"), "-R", "flows", "-O", "tstart", "-o", layout]
    Path("out").write_bytes(subprocess.check_output(command))
    outcome = fedgrav("detect", "out", "--json")
    assert summaries(outcome) == [BEACON, SCAN] and "skipped" not in outcome.err


def test_goflow2s_replies_are_turned_round_and_its_samples_scaled(tmp_path):
    def record(source, destination, n_bytes, flags):
        ends = {"src_addr": source[0], "src_port": source[1], "dst_addr": destination[0]}
        ends |= {"dst_port": destination[1], "proto": "TCP", "tcp_flags": flags}
        times = dict.fromkeys(["time_received_ns", "time_flow_start_ns"], int(MONDAY * 1e9))
        return json.dumps({"type": "IPFIX", **times, "sampling_rate": 10, "bytes": n_bytes, **ends})

    client, server = ("fd00::5", 40_000), ("2001:db8::1", 8883)
    lines = (
        record(client, server, 90, 27),
        record(server, client, 700, 27),
        record(server, client, 60, 2),
    )
    (tmp_path / "flows").write_text("\n".join(lines))
    flows = read(tmp_path / "flows")[1].flows[
        ["source", "port", "sent", "received", "failed", "is_reply"]
    ]
    assert flows.to_numpy().tolist() == [
        ["fd00::5", 8883, 900, 0, 0, 0],
        ["fd00::5", 8883, 0, 7_000, 0, 1],
        ["2001:db8::1", 40_000, 600, 0, 1, 0],
    ]


@pytest.fixture
def flows():
    log = home(2)
    log.add(log.every(300, 1.5 * DAY), "10.0.0.2", "203.0.113.7", 4444)
    return log.frame()


def eve_line(time, kind, source, destination, **more):
    stamp = pd.Timestamp(time, unit="s").strftime("%Y-%m-%dT%H:%M:%S.%f+0000")
    event = {"timestamp": stamp, "flow_id": 1, "event_type": kind, "src_ip": source}
    return json.dumps(event | {"dest_ip": destination, "proto": "TCP"} | more) + "\n"


def alert_line(time, host):
    rule = {"signature_id": 77, "signature": f"Trojan on {host}\x1b", "severity": 1}
    return eve_line(time, "alert", "203.0.113.7", host, alert=rule)


@pytest.mark.parametrize("is_apart", [False, True])
def test_suricatas_alerts_join_the_evidence_of_their_host(flows, fedgrav, is_apart):
    lines = [
        (MONDAY + 1.6 * DAY + n, alert_line(MONDAY + 1.6 * DAY + n, f"10.0.0.{2 + n % 2}"))
        for n in range(5)
    ]
    if is_apart:
        write_zeek(flows, Path("conn.log"))
    else:
        lines += [
            (MONDAY + 1, eve_line(MONDAY, "tls", "10.0.0.2", "203.0.113.7", tls={"sni": "C2.test"}))
        ]
        for ts, _, host, peer, port, _, _, sent, received, _ in flows.to_numpy().tolist():
            flow = {"bytes_toserver": sent, "bytes_toclient": received}
            lines += [(ts, eve_line(ts, "flow", host, peer, dest_port=port, flow=flow))]
    Path("eve.json").write_text("".join(line for _, line in sorted(lines)))
    outcome = fedgrav("detect", "eve.json", *["conn.log"] * is_apart, "--json")
    [incident] = map(json.loads, outcome.out.splitlines())
    [signature] = incident["traffic"]["signatures"]

    assert (signature["number"], signature["peer"], signature["alerts"]) == (77, "203.0.113.7", 3)
    assert (
        "Suricata: Trojan on 10.0.0.2\\x1b" in incident["summary"]
        and "5 Suricata alerts" in outcome.err
    )
    assert incident["traffic"]["peers"][0]["name"] == ("" if is_apart else "c2.test")


def test_alerts_alone_are_refused_with_what_to_do(tmp_path):
    (tmp_path / "eve.json").write_text(alert_line(MONDAY, "10.0.0.2"))
    with pytest.raises(ValueError, match="alerts, but no flows"):
        open_source(tmp_path / "eve.json")


def test_a_zeek_folder_reads_as_one_log_with_its_server_names(flows, tmp_path):
    write_zeek(flows, tmp_path / "whole.log")
    hours = np.maximum.accumulate((flows.ts - MONDAY) // (12 * HOUR))
    for n, (_, part) in enumerate(flows.groupby(hours)):
        folder = tmp_path / "logs" / ("current" if n == 3 else f"2026-03-0{2 + n // 2}")
        folder.mkdir(parents=True, exist_ok=True)
        calls = part[part["id.resp_p"] == 4444].assign(server_name="c2.test")
        lookups = part[part["id.resp_p"] == 53].assign(
            query="cloud.test", answers="x.test,192.0.2.1"
        )
        for name, rows in {
            "conn": part,
            "ssl": calls,
            "dns": lookups,
            "weird": part[:9],
            "conn-summary": part[:1],
        }.items():
            write_zeek(rows, path := folder / f"{name}.log", name)
            if n < 3:
                (folder / f"{name}.{n % 2 * 12:02}:00:00-00:00:00.log.gz").write_bytes(
                    gzip.compress(path.read_bytes())
                )
                path.unlink()
    (tmp_path / "logs/2026-03-02/conn.23:00:00-00:00:00.log.gz").touch()
    (source, joined), (_, whole) = read(tmp_path / "logs"), read(tmp_path / "whole.log")

    assert (
        joined.records() == whole.records() and joined.flows.id.tolist() == whole.flows.id.tolist()
    )
    names = (
        joined.flows[100:].groupby("destination", observed=True).name.unique().map(list).to_dict()
    )
    assert names == {"192.0.2.1": ["cloud.test"], "192.168.0.1": [""], "203.0.113.7": ["c2.test"]}
    assert sum("not read" in line for line in source.describe()) == 1


def test_files_of_the_same_days_are_merged_and_their_flows_found_by_line(flows, tmp_path):
    for host, part in flows.drop(columns="uid").groupby("id.orig_h"):
        part.to_csv(tmp_path / f"{host}.csv", index=False)
    joined = read(*tmp_path.iterdir())[1]
    assert len(joined) == len(flows) and np.diff(joined.times).min() > -5
    assert joined.flows.id[joined.devices == "10.0.0.3"].tolist()[:2] == [
        "10.0.0.3.csv:2",
        "10.0.0.3.csv:3",
    ]


def test_readings_and_flows_are_not_joined(flows, tmp_path):
    flows.to_csv(tmp_path / "flows.csv", index=False)
    flows[["ts", "duration"]].to_csv(tmp_path / "readings.csv", index=False)
    with pytest.raises(ValueError, match="of another kind"):
        read(tmp_path)


def test_a_log_that_is_newest_first_gives_the_same_incident(flows, fedgrav):
    flows[::-1].to_csv("flows.csv", index=False)
    assert summaries(fedgrav("detect", "flows.csv", "--json")) == [BEACON]


@pytest.mark.parametrize("label", ["NeedManualLabel", "No Label"])
def test_cicflowmeters_placeholders_are_no_label(flows, tmp_path, label):
    flows.assign(Label=label).to_csv(tmp_path / "flows.csv", index=False)
    rows = read(tmp_path / "flows.csv")[1]
    assert rows.labels.isna().all() and "Label" not in rows.readings


def test_no_column_of_addresses_or_names_is_a_reading(flows, tmp_path):
    more = {"http_host": "a.example.com", "dst_net": "192.0.2.0/24", "server_name": "printer"}
    flows.assign(**more).to_csv(tmp_path / "flows.csv", index=False)
    assert read(tmp_path / "flows.csv")[0].roles.text == ["proto", "conn_state"]
