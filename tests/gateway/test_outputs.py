import json
import re
import socketserver
import stat
import threading
import time
from contextlib import ExitStack
from email.utils import formatdate
from http.server import HTTPServer

import httpx
import pytest
import requests

from fedgrav.gateway.config import Alert
from fedgrav.gateway.outputs import Rejected, RetryLater, delivery
from fedgrav.gateway.outputs.alerts import AlertOutput
from fedgrav.gateway.outputs.configured import sample_event
from fedgrav.gateway.outputs.webhook import http_failure
from fedgrav.gateway.store import records
from tests.gateway import receivers
from tests.gateway.receivers import Collector
from tests.rig import free_port, until

SLACK = "https://hooks.slack.com/services/T0000/B0000/secretsecret"
SERVICES = {
    "slack": SLACK,
    "discord": "https://discord.com/api/webhooks/1234/secretsecret",
    "teams": "workflows://teams.test/flow/secretsecret",
    "pagerduty": "pagerduty://secretsecret@secretsecret",
    "ntfy": "ntfy://ntfy.test/secretsecret",
}
MARKUP = "<!channel> @everyone <at>ann</at> [here](http://e.test) <b>\r\nBcc: x@e.test"


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(kind, handler):
            server = stack.enter_context(kind(("127.0.0.1", 0), handler))
            server.taken, server.calls, server.fail = [], [], lambda _: None
            server.address = f"127.0.0.1:{server.server_address[1]}"
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def hook(serve, monkeypatch):
    """A mock receiver, to which every request of Apprise's is diverted."""
    server, send = serve(HTTPServer, receivers.Http), requests.adapters.HTTPAdapter.send
    server.url = f"http://{server.address}/secret-path"

    def divert(adapter, request, **_):
        request.url = f"http://{server.address}/{request.url.partition('//')[2]}"
        return send(adapter, request, timeout=30)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", divert)
    monkeypatch.setattr(delivery, "FIRST_RETRY", 0.002)
    return server


def hostile_event(**more):
    return sample_event("north") | {"device": MARKUP, "summary": MARKUP * 100} | more


def test_incidents_wait_on_disk_for_a_dead_webhook(site, hook, monkeypatch, caplog):
    monkeypatch.setenv("FEDGRAV_WEBHOOK_TOKEN", "secret-token")
    address, hook.fail = f"127.0.0.1:{free_port()}", lambda _: (401, {})
    site.start(webhook={"url": hook.url}, metrics=address).raise_incident()
    site.control.accept(1)
    status = site.status(lambda status: status["problems"])
    assert "127.0.0.1 answers with status 401; incidents wait on disk" in status["problems"][0]
    assert httpx.get(f"http://{address}/health").status_code == 503
    figures = httpx.get(f"http://{address}/metrics").text
    assert f'waiting{{output="webhook"}} {status["waiting"]["webhook"]}.0' in figures
    assert "rows_total 480.0" in figures
    site.stop()
    hook.fail = lambda _: None
    site.start(webhook={"url": hook.url}, metrics=address)
    site.status(lambda status: not status["waiting"]["webhook"])
    assert [body["event"] for body in hook.taken] == list(range(1, len(hook.taken) + 1))
    assert (hook.taken[0]["change"], hook.taken[-1]["change"]) == ("opened", "closed")
    assert hook.token == "Bearer secret-token"
    assert httpx.get(f"http://{address}/health").text == "ok\n"
    assert "secret" not in caplog.text + json.dumps(status)


def test_events_past_the_most_that_can_wait_are_counted(site, monkeypatch):
    monkeypatch.setattr(records, "KEPT_EVENTS", 1)
    site.start(webhook={"url": f"http://127.0.0.1:{free_port()}"}).raise_incident()
    site.control.accept(1)
    status = site.status(lambda status: status["problems"] and status["undelivered"])
    assert "cannot be reached" in status["problems"][0]


@pytest.mark.parametrize("code", [400, 500])
@pytest.mark.parametrize("way", ["webhook", "alerts"])
def test_an_event_that_never_succeeds_is_set_aside(site, hook, fedgrav, way, code):
    hook.fail = lambda body: "poison" in str(body) and (code, {})
    options = {"webhook": {"url": hook.url}, "alerts": [{"url": f"json://{hook.address}"}]}
    site.start(**{way: options[way]}).raise_incident("poison")
    site.raise_incident("pump")
    status = site.status(lambda status: not sum(status["waiting"].values()))
    assert "pump" in str(hook.taken[-1]) and status["undelivered"] and not status["problems"]
    assert f"status {code}" in (cause := status["set_aside"][0]["cause"])
    assert json.loads(site.view.set_aside(cause)[0]["content"])["device"] == "poison"
    assert f"set aside  {cause}" in fedgrav("status", "--state", site.state).out


def test_nothing_is_set_aside_while_a_receiver_fails_for_all(site, hook):
    hook.fail = lambda _: (500, {})
    site.start(webhook={"url": hook.url}).raise_incident("a")
    site.raise_incident("b")
    until(lambda: len(hook.calls) > delivery.SUSPECT_AFTER + 2)
    assert site.status()["undelivered"] == 0


def test_a_receiver_is_left_alone_for_as_long_as_it_asks(site, hook):
    hook.fail = lambda _: len(hook.calls) == 1 and (429, {"Retry-After": "1"})
    site.start(webhook={"url": hook.url}).raise_incident()
    until(lambda: hook.taken)
    assert hook.calls[1] - hook.calls[0] >= 1


def test_retry_after_may_be_a_date_or_nonsense():
    def seconds(text):
        return http_failure("host", 503, {"Retry-After": text}).seconds

    assert 500 < seconds(formatdate(time.time() + 600, usegmt=True)) <= 600
    assert [seconds(text) for text in ("2.5", "soon", "nan", "-1", "")] == [2.5, 0, 0, 0, 0]


def test_each_output_gets_what_is_severe_enough_with_the_site_and_one_id(site):
    everything, worst = Collector(), Collector("worst", "high")
    site.start([everything, worst], site="north").raise_incident("brief")
    site.control.accept(1)
    site.raise_incident("lasting")
    site.send(100, level=9, device="lasting")
    site.control.accept(2)
    site.status(lambda status: not sum(status["waiting"].values()))
    assert {event["device"] for event in worst.events} == {"lasting"}
    assert worst.events == [event for event in everything.events if event["severity"] == "high"]
    assert {event["site"] for event in everything.events} == {"north"}
    assert len({event["event_id"] for event in everything.events}) == len(everything.events) >= 4


def test_an_output_that_raises_anything_holds_up_nothing(site):
    broken, sound = Collector("broken"), Collector()
    broken.send = lambda event: event["no such key"]
    site.start([broken, sound]).raise_incident()
    status = site.status(lambda status: not sum(status["waiting"].values()))
    assert status["undelivered"] == len(sound.events) > 0
    assert "fails with KeyError" in status["problems"][0]


def test_an_incident_that_cannot_be_described_is_still_told(site, monkeypatch):
    as_record = records.as_record
    monkeypatch.setattr(records, "as_record", lambda one: [][0] if one.reasons else as_record(one))
    site.start([mine := Collector()]).raise_incident()
    event = until(lambda: mine.events)[0]
    assert (event["id"], event["device"], event["summary"]) == (1, "pump", records.UNDESCRIBED)
    assert site.control.accept(1)["accepted"]


@pytest.mark.parametrize("service", SERVICES)
def test_each_service_takes_an_event_and_its_failures_are_told_apart(hook, service):
    def send():
        AlertOutput(Alert(url=SERVICES[service])).send(hostile_event(event_id="f00d"))

    send()
    assert "north: incident 0" in str(hook.taken) and "f00d" in str(hook.taken)
    for answer, error in ((400, {}), Rejected), ((429, {}), RetryLater), ((503, {}), OSError):
        hook.fail = lambda _, answer=answer: answer
        with pytest.raises(error, match=f"status {answer[0]}") as failure:
            send()
        assert "secret" not in str(failure.value)
    assert requests.Session.send.__module__ == "requests.sessions"


def test_an_alert_says_who_closed_its_incident(hook):
    decision = {"action": "accept", "by": "ana", "time": "2027-01-04T15:02:11Z"}
    event = sample_event("north") | {"change": "closed", "decision": decision}
    AlertOutput(Alert(url=SERVICES["ntfy"])).send(event)
    assert "Closed, accepted by ana at 2027-01-04 15:02:11 UTC: test" in str(hook.taken)


def test_a_devices_name_pings_nobody_and_makes_no_link(hook):
    for service in "slack", "discord", "teams":
        AlertOutput(Alert(url=SERVICES[service])).send(hostile_event())
    slack, discord, teams = hook.taken
    assert "<" not in str(slack) and "&lt;!channel&gt;" in str(slack)
    assert discord["allowed_mentions"] == {"parse": [], "users": [], "roles": []}
    assert "entities" not in str(teams)
    assert "](" not in str(discord) + str(teams)


def test_pagerduty_resolves_the_alert_that_it_triggered(hook):
    output = AlertOutput(Alert(url=SERVICES["pagerduty"]))
    for more in {}, {"id": 2}, {"change": "closed", "summary": "other"}:
        output.send(hostile_event(**more))
    assert [body["event_action"] for body in hook.taken] == ["trigger", "trigger", "resolve"]
    first, other, last = (body["dedup_key"] for body in hook.taken)
    assert first == last != other


def test_mail_and_syslog_get_no_header_or_line_from_a_devices_name(serve):
    smtp = serve(socketserver.TCPServer, receivers.Smtp)
    syslog = serve(socketserver.UDPServer, receivers.Syslog)
    mail = f"mailto://{smtp.address}?from=gateway@plant.test&to=ann@plant.test"
    for url in mail, f"rsyslog://{syslog.address}":
        AlertOutput(Alert(url=url)).send(hostile_event())
    (message,), (line,) = smtp.taken, until(lambda: syslog.taken)
    assert message["Subject"].startswith("north: incident 0") and "Bcc" not in message
    assert message.get_content_type() == "text/plain" and "<b>" in message.get_content()
    assert re.match(r"<\d+>.*north: incident 0", line) and not re.search("[\r\n]", line.strip())


def test_the_ecs_file_has_a_whole_line_for_each_event_after_a_torn_one(site, tmp_path):
    site.start(ecs={"file": (file := tmp_path / "events.jsonl")}, site="north")
    site.raise_incident("10.0.0.5")
    site.status(lambda status: not status["waiting"]["ecs"])
    assert not stat.S_IMODE(file.stat().st_mode) & 0o007
    first = json.loads(file.read_text().splitlines()[0])
    file.write_text('{"torn')
    site.control.accept(1)
    site.status(lambda status: not status["waiting"]["ecs"])
    last = json.loads(file.read_text().splitlines()[-1])
    assert [one["event"]["type"] for one in (first, last)] == [["start"], ["end"]]
    assert (first["event"]["kind"], first["observer"]["name"]) == ("alert", "north")
    assert first["host"] == {"name": "10.0.0.5", "ip": ["10.0.0.5"]}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", first["@timestamp"])


def test_one_command_tries_every_receiver(fedgrav, hook, tmp_path):
    options = "--alert", SLACK, "--alert", SLACK, "--webhook", hook.url, "--ecs", "events"
    done = fedgrav("test-alert", *options)
    assert (done.status, done.out) == (0, "webhook: sent\necs: sent\nslack: sent\nslack-2: sent\n")
    assert len(hook.taken) == 3 and "nothing is wrong" in (tmp_path / "events").read_text()
    hook.fail = lambda _: (404, {})
    assert fedgrav("test-alert", "--alert", SLACK)[::2] == (
        1,
        "fedgrav: slack: it answers with status 404\n",
    )
    unknown = fedgrav("test-alert", "--alert", "nothing://secret")
    assert "alert 1: Apprise cannot use" in unknown.err and "secret" not in unknown.err
    assert fedgrav("test-alert").status == 2
