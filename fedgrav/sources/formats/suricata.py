"""The events of an eve.json that are no flows: alerts, and those that show a server's name."""

import re
from collections.abc import Iterator

from fedgrav.sources.batch import Alert
from fedgrav.sources.formats.json_records import Record
from fedgrav.sources.limits import MAX_NAME
from fedgrav.sources.server_names import Named, seconds_of

_SERVER_NAMES = "tls.sni", "quic.sni", "http.hostname"
_ANSWER = re.compile(r"dns\.((answers\.\d+\.)?rdata|grouped\.A(AAA)?(\.\d+)?)")


def is_other_event(record: Record) -> bool:
    """Whether this is an alert, a protocol event or statistics, which eve.json mixes with flows."""
    if record.get("event_type", "flow") == "flow":
        return False
    return "flow_id" in record or "stats.uptime" in record or record.keys() >= {"src_ip", "proto"}


def alert_of(record: Record, line: int) -> Alert | None:
    try:
        time = seconds_of(record["timestamp"])
        texts = (str(record[key])[:MAX_NAME] for key in ("src_ip", "dest_ip", "alert.signature"))
        source, destination, text = texts
        number, severity = int(record["alert.signature_id"]), int(record.get("alert.severity", 3))
    except (KeyError, ValueError, OverflowError):
        return None
    return Alert(line, time, source, destination, text, number, severity)


def names_of(record: Record, line: int) -> Iterator[Named]:
    client, server = str(record.get("src_ip")), str(record.get("dest_ip"))
    for key in _SERVER_NAMES:
        if key in record:
            yield Named(line, client, server, str(record[key]))
    if name := record.get("dns.rrname") or record.get("dns.queries.0.rrname"):
        client = server if record.get("src_port") == 53 else client
        for key in filter(_ANSWER.fullmatch, record):
            yield from (Named(line, client, one, str(name)) for one in str(record[key]).split(","))
