"""Sends events as messages for people, to any service that Apprise reaches."""

import re
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any
from urllib.parse import parse_qs, urlencode

import apprise
import requests

from fedgrav.gateway.config import Alert
from fedgrav.gateway.outputs.webhook import http_failure
from fedgrav.gateway.view import Json
from fedgrav.text import printable

LONGEST_TEXT = 700  # characters, so that the whole fits PagerDuty's summary of 1,024

# Unless the address says otherwise: Discord shows a device's name as text and pings nobody, and
# PagerDuty resolves its alert when the incident closes.
_DEFAULTS = {"discord": {"parse": "no", "format": "markdown"}, "pagerduty": {"action": "map"}}
_TYPES = {"notice": "info", "low": "warning", "medium": "warning", "high": "failure"}

_answers: ContextVar[list[requests.Response]] = ContextVar("answers")


class AlertOutput:
    """Its errors never quote the address, which holds secrets."""

    def __init__(self, options: Alert) -> None:
        url = options.address().get_secret_value()
        asset = apprise.AppriseAsset(
            app_id="fedgrav", app_desc="fedgrav", image_url_mask="", image_url_logo=""
        )
        if not (plugin := apprise.Apprise.instantiate(url, asset)):
            raise ValueError("Apprise cannot use this address; see docs/alerts.md for examples")
        service = re.sub(r"\W", "", str(plugin.service_name)).lower()
        given = parse_qs(url.partition("?")[2])
        if more := {k: v for k, v in _DEFAULTS.get(service, {}).items() if k not in given}:
            url += ("&" if "?" in url else "?") + urlencode(more)
        self.name: str = options.name or service
        self.min_severity: str = options.min_severity
        self._apprise = apprise.Apprise(url, asset)
        _record_answers()

    def send(self, event: Json) -> None:
        kind = "success" if event["change"] == "closed" else _TYPES[event["severity"]]
        answers: list[requests.Response] = []
        _answers.set(answers)
        if self._apprise.notify(_body(event), _title(event), kind, body_format="text"):
            return
        if answers and not (last := answers[-1]).ok:
            raise http_failure("it", last.status_code, last.headers)
        raise OSError("it cannot be reached, or does not take the message")


def alert_outputs(alerts: Sequence[Alert]) -> list[AlertOutput]:
    """An output for each alert. A second one for the same service is named, say, "slack-2"."""
    outputs: list[AlertOutput] = []
    names = []
    for number, options in enumerate(alerts, 1):
        try:
            outputs.append(output := AlertOutput(options))
        except ValueError as error:
            raise ValueError(f"alert {number}: {error}") from None
        names.append(output.name)
        if (count := names.count(output.name)) > 1:
            output.name += f"-{count}"
    return outputs


def _title(event: Json) -> str:
    """The same for all events of an incident, since PagerDuty and mail programs group by it.

    Not every service escapes a title, so nothing of the device's name that could be markup is kept.
    """
    device = re.sub(r"[^\w ./-]", " ", event["device"] or "")[-80:]
    return f"{event['site']}: incident {event['id']}, {device}"


def _body(event: Json) -> str:
    """One line, as syslog needs."""
    attack = f" [{event['attack']}]" if event["attack"] else ""
    text = printable(f"{event['device']}{attack}: {event['summary']}")[:LONGEST_TEXT]
    facts = f"{event['severity']} {event['kind']} since {event['start']}"
    return f"{event['change'].capitalize()}: {text} ({facts}; event {event['event_id']})"


@cache
def _record_answers() -> None:
    """Apprise reports only success or failure, so its HTTP answers are noted as they pass."""
    send = requests.Session.send

    def recording(session: requests.Session, *arguments: Any, **options: Any) -> requests.Response:
        answer = send(session, *arguments, **options)
        _answers.get([]).append(answer)
        return answer

    requests.Session.send = recording  # type: ignore[method-assign,assignment]
