import json
import signal
import stat
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from fedgrav.cli import main
from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.store import database as store
from fedgrav.gateway.store.folder import Folder
from fedgrav.pipeline import Pipeline
from tests.rig import until

Band = pb.Verdict.Band


@pytest.fixture
def cli(site, monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fedgrav", *words, "--state", str(site.state)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return err if stop.value.code else out

    return run


def test_each_reading_gets_its_verdict_in_order(site):
    healthy, faulty = site.start().send(500), site.send(5, level=9)
    assert [v.band for v in healthy[:400]] == [Band.WARMING_UP] * 400
    assert sum(v.band == Band.NORMAL and v.score < 0.5 for v in healthy[400:]) > 80
    assert [v.band for v in faulty] == [Band.ANOMALY] * 5
    (refused,) = site.control.score([pb.Reading(device="pump")])
    assert (refused.band, refused.cause) == (Band.REFUSED, "a record with no reading in it")
    stored = site.view.readings("pump", limit=5)
    assert [row["score"] for row in stored] == [v.score for v in faulty]


def test_a_refusal_keeps_its_place_among_verdicts_over_many_messages(site, monkeypatch):
    monkeypatch.setattr("fedgrav.gateway.control.MOST_READINGS", 3)
    readings = [pb.Reading(device="pump", numbers={"bar": 4.5} if n % 4 else {}) for n in range(10)]
    bands = [verdict.band for verdict in site.start().control.score(readings)]
    assert bands == [Band.WARMING_UP if n % 4 else Band.REFUSED for n in range(10)]


def test_the_commands_steer_a_running_gateway_and_look_at_a_stopped_one(site, cli):
    assert "no gateway has run" in cli("status")
    site.start().raise_incident("pump\x1b[2J")
    assert "pump\\x1b[2J [leak]: bar" in cli("label", "1", "leak")
    assert "no incident 9 " in cli("accept", "9")
    assert "accepted" in cli("accept", "1")
    assert cli("status").startswith("running\nreadings   480\n")
    site.stop()
    status, incident = json.loads(cli("status", "--json")), json.loads(cli("incidents", "--json"))
    assert (status["running"], status["rows"], status["open_incidents"]) == (False, 480, 0)
    assert (incident["attack"], incident["reasons"][0]["column"]) == (None, "bar")
    assert [(d["rows"], d["rows_needed"]) for d in site.view.devices()] == [(480, 0)]
    assert "no gateway is running" in cli("accept", "1")


def test_only_the_owner_can_reach_readings_and_the_socket(site):
    site.start().send(1)
    paths = site.folder.private, site.folder.socket, site.folder.database, site.folder.spool
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600, 0o770]


def test_gateways_in_folders_too_deep_for_a_socket_are_each_reached(site, tmp_path):
    first, second = (type(site)(tmp_path / ("deep" * 40) / name) for name in "ab")
    with ExitStack() as stack:
        for one in first, second:
            stack.callback(one.start().stop)
        for _ in range(3):
            first.send(1), second.send(2)
        assert [one.control.status()["rows"] for one in (first, second)] == [3, 6]
        assert stat.S_IMODE(first.folder.socket.stat().st_mode) == 0o600
    assert not first.view.is_running() and not first.folder.socket.exists()


def test_a_second_ctrl_c_ends_a_slow_stop_and_loses_no_reading(site):
    code = (
        "import time, fedgrav.cli, fedgrav.gateway.engine as engine;"
        "engine.Engine.finish = lambda _: time.sleep(60); fedgrav.cli.main()"
    )
    command = [sys.executable, "-c", code, "gateway", "--state", site.state, "--metrics", "none"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gateway:
        assert any("running on" in line for line in gateway.stderr)
        site.send(3)
        gateway.send_signal(signal.SIGINT)
        assert any("Ctrl-C again" in line for line in gateway.stderr)
        gateway.send_signal(signal.SIGINT)
        assert gateway.wait() == -signal.SIGINT
    assert site.start().status()["rows"] == 3


def test_a_reading_that_is_stored_during_a_stop_gets_its_verdict(site, monkeypatch):
    def stop_meanwhile(*arguments):
        site.service.stop()
        time.sleep(0.3)
        return feed(*arguments)

    feed = Pipeline.feed
    monkeypatch.setattr(Pipeline, "feed", stop_meanwhile)
    assert [verdict.band for verdict in site.start().send(1)] == [Band.WARMING_UP]
    site.stop()
    assert site.view.status()["rows"] == 1


@pytest.mark.parametrize("where", ["gateway.inputs.files.with_devices", "sources.follow.recognise"])
def test_lines_for_which_the_memory_ran_out_are_read_again(site, monkeypatch, tmp_path, where):
    def fail_once(*_):
        patch.undo()
        raise MemoryError

    monkeypatch.setattr("fedgrav.gateway.service.RESTART", 0)
    (log := tmp_path / "pump.jsonl").write_text('{"bar": 4.5}\n')
    with monkeypatch.context() as patch:
        patch.setattr(f"fedgrav.{where}", fail_once)
        assert not site.start(follow=[log]).status(lambda status: status["rows"] == 1)["refused"]


def test_a_second_gateway_on_the_folder_is_refused(site):
    site.start()
    with pytest.raises(ValueError, match="already running"), Folder(site.state).claim():
        pass
    assert len(site.send(1)) == 1


def test_the_oldest_readings_make_room(site, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 100_000)
    site.start().send(2000)
    until(lambda: len(site.view.readings("pump", limit=2000)) < 2000, 30)
    assert site.status()["rows"] == 2000


def test_a_damaged_model_file_is_rebuilt_from_the_one_before(site, caplog):
    site.start().send(450)
    site.stop()
    site.start().send(30, level=9)
    site.stop()
    newest = max(site.folder.private.glob("model-*"), key=lambda path: int(path.stem[6:]))
    newest.write_bytes(newest.read_bytes()[:-500])
    assert site.start().control.accept(1)["alarms"] >= 20
    assert f"{newest} cannot be read" in caplog.text
    site.stop()
    for path in site.folder.private.glob("model-*"):
        path.write_bytes(b"")
    with pytest.raises(ValueError, match="no older model can stand in"):
        site.start()


def test_a_damaged_database_is_refused_and_the_advice_works(site):
    site.start().raise_incident()
    site.stop()
    with site.folder.database.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 8192)
    with pytest.raises(ValueError, match=r"gateway\.db is damaged .* move gateway\.db\* away"):
        site.start()
    for path in site.folder.private.glob("gateway.db*"):
        path.unlink()
    assert site.start().send(1, level=9)[0].band == Band.ANOMALY
    assert [incident["id"] for incident in site.view.incidents(only_open=True)] == [1]


def test_each_reading_of_a_flood_is_either_kept_whole_or_counted_as_refused(site, monkeypatch):
    monkeypatch.setattr("fedgrav.pipeline.pipeline.SWEEP_ROWS", 64)
    site.start(max_devices=5)
    for start in range(0, 500, 50):
        flood = (pb.Reading(device=str(n), numbers={"x": 1.5}) for n in range(start, start + 50))
        list(site.control.score(flood))
    status = site.status()
    kept = [row["values"] for n in range(500) for row in site.view.readings(str(n))]
    assert kept == [{"x": 1.5}] * status["rows"]
    assert status["rows"] + sum(status["refused"].values()) == 500


def test_flow_logs_and_devices_are_watched_side_by_side(site, tmp_path):
    def flow(n, size):
        ends = {"src_ip": f"10.0.0.{n % 5 if size < 1e6 else 66}", "dest_ip": "10.0.1.1"}
        event = {"timestamp": 1_700_000_000 + n, "event_type": "flow", "flow_id": n, **ends}
        return json.dumps(event | {"proto": "TCP", "flow": {"bytes_toserver": size}}) + "\n"

    eve, zeek = tmp_path / "eve.json", tmp_path / "conn.log"
    lines = [flow(n, 500 + n * 37 % 100 if n < 1200 else 9e8) for n in range(1220)]
    eve.write_text('{"event_type": "alert", "flow_id": 1}\n' + "".join(lines))
    site.start(follow=[eve, zeek]).raise_incident()
    status = site.status(lambda status: status["rows"] == 1700)
    assert status["problems"] == [f"{zeek}: No such file or directory"]
    assert status["skipped"] == {"a line that is no reading": 1}
    found = {incident["device"]: incident["id"] for incident in site.view.incidents()}
    assert found["10.0.0.66"] != found["pump"]
    assert not site.control.accept(found["10.0.0.66"])["open"]
    zeek.write_text(
        "#fields\tts\tid.orig_h\tid.resp_h\torig_bytes\n1700002000\t10.0.0.1\t10.0.1.1\t5\n"
    )
    site.status(lambda status: status["rows"] == 1701 and not status["problems"])


def test_looking_and_the_relay_import_nothing_heavy():
    code = (
        "import sys, fedgrav.gateway.store.spool, fedgrav.gateway.control;"
        "print(*sys.modules.keys() & {'numba', 'flwr', 'sklearn', 'pandas'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
