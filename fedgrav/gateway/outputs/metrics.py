"""Prometheus metrics at /metrics, and a health check at /health."""

import socket
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fedgrav.gateway.view import Json

_COUNTERS = {
    "rows": "Readings taken in",
    "qos0": "Messages that came at QoS 0, with no promise of delivery",
    "redelivered": "Messages that came again and were not counted again",
    "bad_values": "Values that were taken as missing",
    "lost_sessions": "Times that the broker lost the gateway's session",
    "file_gaps": "Times that a followed file was replaced with no copy left",
    "undelivered": "Events given up on: rejected, or too many waited",
    "incidents": "Incidents opened",
}
_GAUGES = {
    "devices": "Devices known",
    "warming_up": "Devices that are not yet scored",
    "open_incidents": "Incidents that are open",
}
_LABELLED = {
    "refused": (CounterMetricFamily, "cause", "Input that was refused"),
    "skipped": (CounterMetricFamily, "cause", "Input that was no reading"),
    "waiting": (GaugeMetricFamily, "output", "Events that an output has yet to deliver"),
}


class _Figures(Collector):
    def __init__(self, status: Callable[[], Json]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"fedgrav_{name}", meaning, status[name])
        for name, meaning in _GAUGES.items():
            yield GaugeMetricFamily(f"fedgrav_{name}", meaning, status[name])
        yield GaugeMetricFamily("fedgrav_problems", "Parts that fail", len(status["problems"]))
        for name, (kind, label, meaning) in _LABELLED.items():
            family = kind(f"fedgrav_{name}", meaning, labels=[label])
            for key, value in status[name].items():
                family.add_metric([key], value)
            yield family


def listen(address: str, status: Callable[[], Json]) -> ThreadingHTTPServer:
    """A bound server, for the caller to run."""
    registry = CollectorRegistry()
    registry.register(_Figures(status))
    ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            code, body = 404, b"try /metrics or /health\n"
            if self.path.startswith("/metrics"):
                code, body = 200, generate_latest(registry)
            elif self.path.startswith("/health"):
                problems = status()["problems"]
                code, body = (
                    503 if problems else 200,
                    "\n".join([*(problems or ["ok"]), ""]).encode(),
                )
            self.send_response(code)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if address.startswith("[") else socket.AF_INET

    host, _, port = address.rpartition(":")
    return Server((host.strip("[]"), int(port)), Handler)
