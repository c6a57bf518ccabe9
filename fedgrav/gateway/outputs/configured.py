"""The outputs that a configuration asks for, and an event with which to try them."""

import time
from collections.abc import Iterator

from fedgrav.gateway.config import Config
from fedgrav.gateway.outputs import Output
from fedgrav.gateway.outputs.ecs import EcsOutput
from fedgrav.gateway.outputs.webhook import WebhookOutput
from fedgrav.gateway.store.records import describe, new_event
from fedgrav.gateway.view import Json
from fedgrav.pipeline import Incident


def configured_outputs(config: Config) -> Iterator[Output]:
    """All but MQTT, which shares the connection that brings the readings."""
    if address := config.webhook.address():
        yield WebhookOutput(address.get_secret_value(), config.webhook)
    if config.ecs:
        yield EcsOutput(config.ecs)
    if config.alerts:
        from fedgrav.gateway.outputs.alerts import alert_outputs  # Apprise takes some 40 MB

        yield from alert_outputs(config.alerts)


def sample_event(site: str) -> Json:
    """An event with the fields of a real one, about an incident 0 that never happened."""
    now = time.time()
    record = describe(Incident("anomaly", "test", now, now, 0, 0))
    record |= {"kind": "test", "summary": "a test alert from fedgrav; nothing is wrong"}
    return {"site": site, **new_event(0, "opened", record)}
