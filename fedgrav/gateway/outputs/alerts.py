"""Sends events as messages for people, to any service that Apprise reaches."""

import re
from collections.abc import Sequence
from urllib.parse import parse_qs, urlencode

import apprise

from fedgrav.gateway.config import Alert
from fedgrav.gateway.outputs.webhook import http_failure
from fedgrav.gateway.view import Json, decision_in_words
from fedgrav.text import printable

LONGEST_TEXT = 700  # characters, so that the whole fits PagerDuty's summary of 1,024

# Unless the address says otherwise: Discord shows a device's name as text and pings nobody, and
# PagerDuty resolves its alert when the incident closes.
_DEFAULTS = {"discord": {"parse": "no", "format": "markdown"}, "pagerduty": {"action": "map"}}
_TYPES = {"notice": "info", "low": "warning", "medium": "warning", "high": "failure"}
# Apprise gives a service's HTTP status only in the warnings that it returns with a failure.
_STATUS = re.compile(r"\b(?:error|status|code)[=: ]+([45]\d\d)\b", re.IGNORECASE)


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

    def send(self, event: Json) -> None:
        kind = "success" if event["change"] == "closed" else _TYPES[event["severity"]]
        with self._apprise.notify(_body(event), _title(event), kind, body_format="text") as result:
            if result:
                return
            statuses = _STATUS.findall("\n".join(entry.message for entry in result.logs()))
        if statuses:
            raise http_failure("it", int(statuses[-1]), headers={})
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
    decided = f", {words}" if (words := decision_in_words(event)) else ""
    text = f"{event['change'].capitalize()}{decided}: {event['device']}{attack}: {event['summary']}"
    facts = f"{event['severity']} {event['kind']} since {event['start']}"
    return f"{printable(text)[:LONGEST_TEXT]} ({facts}; event {event['event_id']})"
