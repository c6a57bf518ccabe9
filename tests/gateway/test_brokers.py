"""Brokers with limits: real Mosquitto where it can be set so, and else a mock of the standard."""

import socketserver
import threading
from contextlib import suppress

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from fedgrav.gateway.inputs import mqtt
from tests.rig import publish_packet, until

CONNECT, PUBLISH, SUBSCRIBE, PINGREQ = 1, 3, 8, 12


class Session(socketserver.StreamRequestHandler):
    """A broker of the version `server.level`, which grants QoS `server.qos`."""

    def handle(self):
        server = self.server
        with suppress(OSError):
            while first := self.rfile.read(1):
                kind, body = first[0] >> 4, self.rfile.read(self.length())
                if kind == CONNECT and body[6] != server.level:
                    self.rfile.read() if server.refusal is None else self.wfile.write(
                        server.refusal
                    )
                    return
                if kind == PUBLISH and server.hangs_up:
                    return
                if kind == PUBLISH:
                    server.published.append((first[0] >> 1 & 3, body))
                self.wfile.write(self.answer(kind, body))
                server.client = self.wfile

    def answer(self, kind, body):
        server = self.server
        if kind == CONNECT:
            limits = server.limits.pack() if server.level == 5 else b""
            return bytes([0x20, 2 + len(limits), 0, 0]) + limits
        if kind == SUBSCRIBE:
            answer = body[:2] + b"\0" * (server.level == 5) + bytes([server.qos])
            return bytes([0x90, len(answer)]) + answer
        return b"\xd0\x00" if kind == PINGREQ else b""

    def length(self, shift=0):
        byte = self.rfile.read(1)[0]
        return (byte & 127) << shift | (self.length(shift + 7) if byte > 127 else 0)


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr(mqtt, "FIRST_RETRY", 0.05)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Session) as server:
        server.daemon_threads = True
        server.level, server.qos, server.refusal, server.hangs_up = 5, 1, b"", False
        server.limits, server.published = Properties(PacketTypes.CONNACK), []
        server.url = f"mqtt://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "refusal", [b"\x20\x02\x00\x01", b"", None], ids=["refuses 5", "hangs up", "ignores"]
)
def test_a_broker_with_only_3_1_1_and_qos_0_is_read_and_told(mock, watch, refusal, monkeypatch):
    monkeypatch.setattr(mqtt, "ANSWER_TIMEOUT", 1)
    mock.level, mock.qos, mock.refusal = 4, 0, refusal
    site = watch(mock)
    mock.client.write(publish_packet("v3/app/up", {"bar": 4.5}, 0, False))
    site.raise_incident()
    status = site.status(lambda status: "QoS" in str(status["notices"]) and mock.published)
    assert site.view.readings("v3/app/up")[0]["values"] == {"bar": 4.5}
    assert "only QoS 0" in status["notices"][0] and not status["problems"]
    assert mock.published[0][0] == 0


def test_a_3_1_1_session_keeps_readings_and_skips_retained_ones(broker, watch, monkeypatch):
    connect = mqtt.Connection
    monkeypatch.setattr(mqtt, "Connection", lambda broker, _: connect(broker, mqtt.V311))
    broker.publish([("old", "1")], retain=True)
    watch(broker).stop()
    broker.publish([("door", "1")] * 300)
    site = watch(broker)
    status = site.status(lambda status: status["rows"] == 300 and status["notices"])
    assert "only MQTT 3.1.1" in status["notices"][0]
    assert [device["name"] for device in site.view.devices()] == ["door"]


def test_a_shared_subscription_is_read(broker, watch):
    site = watch(broker, "$share/gateways/plant/#")
    broker.publish([("plant/door", "1")] * 3)
    assert not site.status(lambda status: status["rows"] == 3)["problems"]


def test_many_events_stay_within_the_brokers_receive_maximum(make_broker, watch, site, caplog):
    broker = make_broker("max_inflight_messages 1")
    watch(broker)
    broker.stop()
    for device in "abc":
        site.raise_incident(device)
    broker.start()
    site.status(lambda status: status["incidents"] >= 3 and not status["waiting"]["mqtt"])
    assert caplog.text.count("hung up") == 1


def test_a_shortened_session_and_the_reason_for_hanging_up_are_told(mock, watch, caplog):
    mock.limits.SessionExpiryInterval = 3600
    site = watch(mock)
    assert "only 1 h while" in site.status(lambda status: status["notices"])["notices"][0]
    details = Properties(PacketTypes.DISCONNECT)
    details.ReasonString = "too many bytes today"
    mock.client.write(bytes([0xE0, 1 + len(details.pack()), 0x97]) + details.pack())
    until(lambda: "hung up (Quota exceeded: too many bytes today)" in caplog.text, 30)


@pytest.mark.parametrize("noise", [b"\x30\x01\x00", b"\x30\xff\xff\xff\xff", b"\x90\x00", b"\0\0"])
def test_a_malformed_packet_ends_only_that_connection(mock, watch, caplog, noise):
    watch(mock)
    mock.client.write(noise)
    until(lambda: caplog.text.count("watching") == 2, 30)


@pytest.mark.parametrize("cause", ["no packet over 100 bytes", "hangs up when fedgrav/incidents"])
def test_an_event_that_the_broker_never_takes_is_set_aside(mock, watch, cause):
    if "100" in cause:
        mock.limits.MaximumPacketSize = 100
    mock.hangs_up = True
    (site := watch(mock)).raise_incident()
    assert cause in site.status(lambda status: status["undelivered"])["set_aside"][0]["cause"]


def test_with_no_incidents_topic_nothing_is_published(mock, watch):
    (site := watch(mock, incidents_topic="none")).raise_incident()
    assert site.status()["waiting"] == {} and not mock.published
