"""Posts each event as JSON, and reads a receiver's HTTP answer."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import urlsplit

from pydantic_core import to_json

from fedgrav.gateway.config import Webhook
from fedgrav.gateway.outputs import Rejected, RetryLater
from fedgrav.gateway.view import Json

TIMEOUT = 10.0  # seconds

# These blame the event. After any other, such as an expired token's 401, events wait for a repair.
_FAULTS_OF_THE_EVENT = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONFLICT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class WebhookOutput:
    """Its errors name the host alone, since the rest of the address may be a secret."""

    name = "webhook"

    def __init__(self, url: str, options: Webhook) -> None:
        import httpx  # only a gateway with a webhook pays for it

        self.min_severity: str = options.min_severity
        self._url, self._host = url, str(urlsplit(url).hostname)
        self._client = httpx.Client(timeout=TIMEOUT)
        self._headers = {"Content-Type": "application/json"}
        if token := options.token():
            self._headers["Authorization"] = f"Bearer {token.get_secret_value()}"

    def send(self, event: Json) -> None:
        import httpx

        body = to_json(event)
        try:
            with self._client.stream("POST", self._url, content=body, headers=self._headers) as got:
                if not got.is_success:
                    raise http_failure(self._host, got.status_code, got.headers)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise OSError(f"{self._host} cannot be reached ({type(error).__name__})") from None


def http_failure(receiver: str, status: int, headers: Mapping[str, str]) -> Exception:
    """What `Output.send` raises for an HTTP answer that is no success."""
    cause = f"{receiver} answers with status {status}"
    if status in _FAULTS_OF_THE_EVENT:
        return Rejected(cause)
    if status == HTTPStatus.TOO_MANY_REQUESTS or "Retry-After" in headers:
        return RetryLater(cause, _seconds(headers.get("Retry-After", "")))
    return OSError(cause)


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date. If it is unreadable, the usual pauses apply."""
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    return 0.0
