"""Local mocks of the services that take alerts. Each accepts what its documentation says."""

import json
import socketserver
import time
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler


def slack(body):
    return (200, b"ok") if body.get("text") or body.get("attachments") else (400, b"no_text")


def discord(body):
    texts = [(body.get("content", ""), 2000)]
    for embed in body.get("embeds", []):
        texts += [(embed["title"], 256), (embed["description"], 4096)]
    is_valid = any(text for text, _ in texts) and all(len(text) <= most for text, most in texts)
    return (204, b"") if is_valid else (400, b"{}")


def teams(body):
    kinds = {attachment["contentType"] for attachment in body.get("attachments", [])}
    is_valid = body.get("type") == "message" and kinds == {
        "application/vnd.microsoft.card.adaptive"
    }
    return 202 if is_valid else 400, b""


def pagerduty(body):
    if body["event_action"] == "resolve":
        return 202 if body.get("dedup_key") else 400, b"{}"
    payload = body["payload"]
    is_valid = payload["severity"] in ("critical", "error", "warning", "info") and payload["source"]
    return 202 if is_valid and 0 < len(payload["summary"]) <= 1024 else 400, b"{}"


def ntfy(body):
    return 200 if body.get("topic") and len(body["message"].encode()) <= 4096 else 400, b"{}"


RULES = {rule.__name__: rule for rule in (slack, discord, teams, pagerduty, ntfy)}


class Http(BaseHTTPRequestHandler):
    """Keeps what it accepts in `server.taken`. `server.fail` may give a status and headers."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        rule = next((rule for name, rule in RULES.items() if name in self.path), None)
        (status, answer), headers = rule(body) if rule else (200, b""), {}
        self.server.calls.append(time.monotonic())
        if failure := self.server.fail(body):
            status, headers = failure
        if status < 300:
            self.server.taken.append(body)
            self.server.token = self.headers["Authorization"]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 mock\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.taken.append(message_from_bytes(data, policy=policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


class Syslog(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.taken.append(self.request[0].decode())


class Collector:
    """An output that keeps its events."""

    def __init__(self, name="mine", min_severity="notice"):
        self.name, self.min_severity, self.events = name, min_severity, []

    def send(self, event):
        self.events.append(event)
