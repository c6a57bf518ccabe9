"""Delivers the stored events of incidents, in order and at least once."""

from collections.abc import Callable
from urllib.parse import urlsplit

from fedgrav.gateway.config import Webhook
from fedgrav.gateway.engine import Engine
from fedgrav.gateway.health import Health
from fedgrav.gateway.view import View

FIRST_RETRY, LONGEST_RETRY = 0.5, 60.0  # seconds
WEBHOOK_TIMEOUT = 10.0

Send = Callable[[list[bytes]], None]


def deliver(
    name: str, send: Send, at_once: int, engine: Engine, view: View, health: Health
) -> None:
    """Until the gateway stops. An event stays in the store until `send` has returned for it."""
    sent, has_news, stopping = engine.records.sent, engine.has_news[name], engine.inbox.stopping
    pause, part = FIRST_RETRY, f"{name} output"
    while not stopping.is_set():
        has_news.clear()
        if not (events := view.events(sent[name], at_once)):
            has_news.wait()
            continue
        try:
            send([body for _, body in events])
        except InterruptedError:
            return
        except OSError as error:
            health.report(part, f"{error}; incidents wait on disk")
            stopping.wait(pause)
            pause = min(2 * pause, LONGEST_RETRY)
        else:
            sent[name], pause = events[-1][0], FIRST_RETRY
            health.clear(part)


def webhook(options: Webhook) -> Send | None:
    """Posts JSON. Its errors name the host alone, since the rest of the address may be a secret."""
    if not (address := options.address()):
        return None
    import httpx

    url, headers = address.get_secret_value(), {"Content-Type": "application/json"}
    if token := options.token():
        headers["Authorization"] = f"Bearer {token.get_secret_value()}"
    client, host = httpx.Client(timeout=WEBHOOK_TIMEOUT), urlsplit(url).hostname

    def send(bodies: list[bytes]) -> None:
        for body in bodies:
            try:
                with client.stream("POST", url, content=body, headers=headers) as response:
                    status = response.status_code
            except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
                raise OSError(f"{host} cannot be reached ({type(error).__name__})") from None
            if not httpx.codes.is_success(status):
                raise OSError(f"{host} answers with status {status}")

    return send
