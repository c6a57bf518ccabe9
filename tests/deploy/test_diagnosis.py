import ssl
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fedgrav.deploy import keys
from fedgrav.deploy.addresses import Address
from fedgrav.deploy.bundle import Bundle
from fedgrav.deploy.diagnosis import diagnose


@pytest.fixture
def ask(fleet, tmp_path, monkeypatch):
    """What a gateway makes of a server with the fleet's certificate, which gives this status."""
    monkeypatch.setenv("no_proxy", "*")

    def run(status=204, clock_ahead=0, host="127.0.0.1", **changes):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response_only(status)
                self.send_header("Date", self.date_time_string(time.time() - clock_ahead))
                self.end_headers()

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(fleet.certificate, fleet.key)
        with HTTPServer((host, 0), Handler) as server:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.handle_request, daemon=True).start()
            bundle = Bundle.read(tmp_path / "a.bundle")
            return diagnose(replace(bundle, server=str(Address(*server.server_address)), **changes))

    return run


@pytest.mark.parametrize("clock_ahead", [0, 3, -200])
def test_nothing_is_said_when_flower_would_let_the_gateway_in(ask, clock_ahead):
    assert ask(clock_ahead=clock_ahead) is None


@pytest.mark.parametrize(
    ("situation", "words"),
    [
        ({"clock_ahead": 60}, "s ahead of the server's"),
        ({"clock_ahead": -400}, "s behind the server's"),
        ({"status": 401}, "does not know this gateway's key"),
        ({"status": 404}, "is not `fedgrav server`"),
        ({"host": "127.0.0.2"}, "certificate is not for 127.0.0.2"),
        ({"authority": keys.new_authority().certificate}, "not from this bundle's fleet"),
    ],
)
def test_each_cause_has_its_own_words(ask, situation, words):
    assert words in ask(**situation)


def test_a_certificate_from_the_future_points_to_the_clock(ask, fleet, monkeypatch):
    monkeypatch.setattr(keys, "BACKDATING", -keys.BACKDATING)
    fleet.certify(Address("127.0.0.1", 1))
    assert "by this gateway's clock" in ask()


def test_a_server_that_is_down_is_no_fault_of_the_gateway(fleet, tmp_path):
    bundle = replace(Bundle.read(tmp_path / "a.bundle"), server=str(Address.spare()))
    assert "cannot reach the server" in diagnose(bundle)
