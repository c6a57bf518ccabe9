"""The server's Prometheus metrics, read from its history at each scrape."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fedgrav.deploy.addresses import Address
from fedgrav.deploy.history import Gateway, Round, ServerHistory

_OF_ROUND = {
    "model_round": ("model_round", "Rounds that had a quorum"),
    "round_end_timestamp_seconds": ("time", "When the last round ended"),
    "round_duration_seconds": ("seconds", "How long it took"),
    "round_answers": ("answered", "Gateways that answered in it"),
    "round_had_quorum": ("had_quorum", "Whether they were enough"),
    "round_bytes": ("bytes_up", "What they sent"),
}
_PROFILE_LABELS = "name", "columns", "window"
_OF_PROFILE = {
    "gateways": "Gateways in the profile's field",
    "g1": "Its gravitational constant",
    "bandwidth": "Its global bandwidth",
    "classifier_version": "The version of its attack classifier",
}
_OF_GATEWAY: dict[str, tuple[Callable[[Gateway], float], str]] = {
    "last_contact_timestamp_seconds": (lambda one: one.last_contact or 0, "Its last good summary"),
    "summary_bytes": (lambda one: one.bytes_up, "The size of that summary"),
    "failing": (lambda one: bool(one.problem), "Whether it was asked and gave nothing of use"),
    "suspect": (lambda one: bool(one.suspect), "Whether its normal is like no other gateway's"),
}
_OF_HEALTH = {
    "rows": (CounterMetricFamily, "Readings that it has taken in"),
    "devices": (GaugeMetricFamily, "Devices that it knows"),
    "open_incidents": (GaugeMetricFamily, "Its open incidents"),
    "model_round": (GaugeMetricFamily, "The round of the model that it uses"),
    "classifier_version": (GaugeMetricFamily, "The version of the classifier that it uses"),
}


class FleetMetrics(Collector):
    def __init__(self, history: ServerHistory) -> None:
        self._history = history

    def collect(self) -> Iterator[Metric]:
        gateways = self._history.gateways()
        yield GaugeMetricFamily("fedgrav_fleet_gateways", "Gateways enrolled", len(gateways))
        if latest := self._history.last_round():
            yield from _of_round(latest)
        yield from _of_gateways(gateways)


def serve(address: Address, history: ServerHistory) -> None:
    """On a thread, for as long as the process lives."""
    registry = CollectorRegistry()
    registry.register(FleetMetrics(history))
    start_http_server(address.port, address.host, registry)


def _of_round(latest: Round) -> Iterator[Metric]:
    yield CounterMetricFamily("fedgrav_fleet_rounds", "Rounds ended", latest.number)
    for name, (field, meaning) in _OF_ROUND.items():
        yield GaugeMetricFamily(f"fedgrav_fleet_{name}", meaning, getattr(latest, field))
    for name, meaning in _OF_PROFILE.items():
        family = GaugeMetricFamily(f"fedgrav_profile_{name}", meaning, labels=_PROFILE_LABELS)
        for one in latest.profiles:
            labels = [one.name, ",".join(one.columns), str(one.window)]
            family.add_metric(labels, getattr(one, name))
        yield family


def _of_gateways(gateways: list[Gateway]) -> Iterator[Metric]:
    for name, (value, meaning) in _OF_GATEWAY.items():
        family = GaugeMetricFamily(f"fedgrav_gateway_{name}", meaning, labels=["gateway"])
        for one in gateways:
            family.add_metric([one.name], value(one))
        yield family
    heard = {one.name: one.health for one in gateways if one.health}
    for name, (kind, meaning) in _OF_HEALTH.items():
        counts = kind(f"fedgrav_gateway_{name}", meaning, labels=["gateway"])
        for gateway, health in heard.items():
            counts.add_metric([gateway], getattr(health, name))
        yield counts
    # A gauge, since labelling an incident moves it from one class to another.
    family = GaugeMetricFamily("fedgrav_gateway_incidents", "So far", labels=["gateway", "class"])
    for gateway, health in heard.items():
        for name, count in health.incidents.items():
            family.add_metric([gateway, name], count)
    yield family
