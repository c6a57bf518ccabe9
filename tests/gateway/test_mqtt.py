import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.publish import multiple

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import Summary
from fedgrav.gateway.control import Control
from fedgrav.gateway.inputs.bulk_client import BulkClient
from fedgrav.gateway.inputs.inbox import CAPACITY, Inbox
from fedgrav.gateway.store import spool
from fedgrav.sources.formats.payloads import TOO_LARGE, UNKNOWN
from fedgrav.sources.limits import TOO_DEEP
from fedgrav.storage import codec
from tests.rig import Gateway, free_port, until


def pump(n_rows, level=4.0):
    return [("plant/pump", {"bar": v}) for v in np.random.default_rng(0).normal(level, 0.1, n_rows)]


def test_an_incident_is_published_and_only_new_readings_are_taken(broker, watch):
    broker.publish([("plant/old", "1")], retain=True)
    site = watch(broker)
    client, events = broker.subscribe("fedgrav/incidents")
    broker.publish([*pump(450), *pump(30, 9)])
    event = events.get(timeout=60)[1]
    client.loop_stop()
    assert (event["change"], event["device"]) == ("opened", "plant/pump")
    broker.publish([("fedgrav/incidents", event), ("tele/plug/LWT", "Online")])
    broker.publish([("plant/new", "1")], retain=True)
    broker.publish([("plant/new", "1")], qos=0)
    status = site.status(lambda status: status["qos0"])
    assert (status["rows"], status["refused"]) == (482, {})
    assert status["skipped"] == {"a gateway's own output": 1, "a command or an announcement": 1}


@pytest.mark.parametrize(
    ("device", "names"),
    [
        (None, ["rtl/Nexus/11", "rtl/Nexus/12"]),
        ("room", ["rtl/hall", "rtl/shed"]),
        ("none", ["rtl"]),
    ],
)
def test_sensors_that_share_a_topic_stay_apart_across_a_restart(broker, watch, device, names):
    sensors = [
        {"model": "Nexus", "id": 11, "room": "hall"},
        {"model": "Nexus", "id": 12, "room": "shed"},
    ]
    for n_rows in 10, 20:
        site = watch(broker, options={"device": device})
        record = {"time": "2027-01-02 10:00:00", "temperature_C": 20.5}
        broker.publish(("rtl", sensor | record) for sensor in sensors * 5)
        site.status(lambda status, n_rows=n_rows: status["rows"] == n_rows)
        site.stop()
    found = {one["name"]: one["rows"] for one in site.view.devices()}
    assert found == dict.fromkeys(names, 20 // len(names))


def test_a_message_may_carry_properties(broker, watch):
    site, properties = watch(broker), Properties(PacketTypes.PUBLISH)
    properties.UserProperty = "note", "x" * 300
    mqtt_5 = {"port": broker.port, "hostname": "127.0.0.1", "protocol": 5}
    multiple([{"topic": "pump", "payload": "4.5", "qos": 1, "properties": properties}], **mqtt_5)
    site.status(lambda status: status["rows"])
    assert site.view.readings("pump")[0]["values"] == {"value": 4.5}


def test_a_redelivery_is_told_from_a_sensor_that_repeats_itself(broker, watch, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(BulkClient, "acknowledge", lambda *_: None)
        site = watch(broker)
        broker.publish([("door", "1")] * 50)
        site.status(lambda status: status["rows"] == 50)
        site.stop()
    broker.publish([("door", "1")] * 25)
    status = watch(broker).status(lambda status: status["rows"] + status["redelivered"] >= 125)
    assert (status["rows"], status["redelivered"]) == (75, 50)


def test_a_broker_that_forgets_the_session_is_noticed(broker, watch, caplog):
    site = watch(broker)
    broker.stop()
    site.status(lambda status: "cannot reach" in str(status["problems"]))
    broker.database.unlink()
    broker.start()
    site.status(lambda status: status["lost_sessions"] == 1 and not status["problems"])
    until(lambda: caplog.text.count("watching") == 2)
    broker.publish(pump(3))
    site.status(lambda status: status["rows"] == 3)


def test_a_topic_that_is_no_longer_wanted_stops_coming(broker, watch):
    watch(broker, "old/#").stop()
    site = watch(broker, "new/#")
    broker.publish([("old/1", "1"), ("new/1", "1")])
    site.status(lambda status: status["devices"])
    assert [device["name"] for device in site.view.devices()] == ["new/1"]


def test_bad_payloads_and_a_flood_of_topics_leave_good_devices_scored(broker, watch, caplog):
    site = watch(broker, options={"max_devices": 50})
    broker.publish(pump(450))
    bad = [("plant/pump", payload) for payload in (b"{", b"[" * 9999, b"1" * 1_000_000)] * 10
    flood = [(f"flood/{n}", json.dumps({f"key{n}": n})) for n in range(3000)]
    broker.publish([*bad, *flood, *pump(30, 9)])
    status = site.status(lambda status: status["rows"] == 480 + 49 and status["devices"] == 50)
    too_many = {"more than the limit of 50 devices": 3000 - 49}
    assert status["refused"] == {UNKNOWN: 10, TOO_DEEP: 10, TOO_LARGE: 10} | too_many
    assert [incident["device"] for incident in site.view.incidents()] == ["plant/pump"]
    assert caplog.text.count("refused") == 4


def test_tls_and_passwords(make_broker, watch, site, program, tmp_path, caplog):
    key, certificate, users, password = (tmp_path / name for name in ("key", "crt", "users", "pw"))
    request = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True
    )
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", users, "gw", "hunter2"], check=True)
    port = free_port()
    listener = f"listener {port} 127.0.0.1", f"certfile {certificate}", f"keyfile {key}"
    broker = make_broker(*listener, f"password_file {users}")
    mqtt = {"url": f"mqtts://127.0.0.1:{port}", "user": "gw", "password_file": password}

    password.write_text("hunter3\n")
    for trust, problem in ({}, "certificate verify failed"), ({"ca_file": certificate}, "Not auth"):
        site.start(mqtt=mqtt | trust | {"topics": ["#"]})
        assert problem in site.status(lambda status: status["problems"])["problems"][0]
        site.stop()
    assert "hunter" not in caplog.text
    password.write_text("hunter2\n")
    watch(broker, **mqtt, ca_file=certificate)
    broker.publish(pump(300))
    site.status(lambda status: status["rows"] == 300)


def test_a_stop_during_a_backlog_keeps_every_reading_and_their_order(broker, watch):
    n_messages = 30_000
    watch(broker).stop()
    broker.publish(
        (f"plant/{n % 3}", {"ts": 1.8e9 + n, "turns": n + 0.5}) for n in range(n_messages)
    )
    site = watch(broker)
    site.status(lambda status: status["rows"])
    site.stop()
    watch(broker).status(lambda status: status["rows"] >= n_messages)
    site.stop()
    rows = [row for n in range(3) for row in site.view.readings(f"plant/{n}", limit=n_messages)]
    rows.sort(key=lambda row: row["line"])
    assert [int(row["values"]["turns"]) for row in rows] == list(range(n_messages))
    assert "silence" not in [incident["kind"] for incident in site.view.incidents()]


def test_once_a_stopping_inbox_has_left_an_item_it_takes_no_later_one():
    inbox = Inbox()
    inbox.put("first", CAPACITY)
    inbox.stopping.set()
    inbox.put("left")
    assert inbox.take() == "first"
    inbox.put("later")
    assert inbox.take() is None


@pytest.mark.slow
@pytest.mark.parametrize("paused", ["gateway", "broker"])
def test_a_long_pause_is_no_silence(broker, tmp_path, paused):
    def report(seconds):
        for _ in range(2 * seconds):
            broker.publish((f"plant/{n}", "1.5") for n in range(5))
            time.sleep(0.5)

    with Gateway(tmp_path, "--mqtt", broker.url, "--topic", "plant/#") as gateway:
        report(25)
        with {"gateway": gateway, "broker": broker}[paused].paused():
            report(42) if paused == "gateway" else time.sleep(42)
        report(10)
        gateway.wait_for_rows(10 * (77 if paused == "gateway" else 35))
        assert gateway.view.incidents() == []


def test_a_gateway_with_no_files_needs_neither_arrow_nor_scikit_learn(broker, tmp_path):
    options = "--mqtt", broker.url, "--topic", "plant/#"
    with Gateway(tmp_path, *options) as gateway:
        broker.publish((topic, record | {"mode": "eco"}) for topic, record in pump(450))
        broker.publish((topic, record | {"mode": "test"}) for topic, record in pump(200, 9))
        gateway.wait_for_rows(650)
        assert "bar" in gateway.view.incidents()[0]["summary"]
        Control(gateway.state).label(1, "leak")
        answer = spool.exchange(gateway.state / "spool", codec.encode(FleetModel(1)), timeout=120)
        assert any(part.classes for part in codec.decode(answer, Summary).profiles)
        libraries = Path(f"/proc/{gateway.process.pid}/maps").read_text()
        assert "libarrow" not in libraries and "/sklearn/" not in libraries
