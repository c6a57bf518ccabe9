"""Who may see the dashboard, and who may press its buttons."""

import base64
import ipaddress
import secrets

from fastapi import Request
from fastapi.responses import PlainTextResponse, Response

SHORTEST_TOKEN = 16
# Another site's page can send this header only by a leave that the dashboard never gives.
OWN_HEADER = "X-Fedgrav"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self';"
    " style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none';"
    " frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def check_exposure(host: str, token: str | None) -> None:
    """Refuse to listen where others could come in unasked."""
    how = "make one with `openssl rand -hex 16 > FILE`, and give --token-file FILE"
    if token is None and not is_loopback(host):
        raise ValueError(f"{host} is not loopback, so it needs a token: {how}")
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise ValueError(f"a token needs {SHORTEST_TOKEN} characters or more: {how}")


def refusal(request: Request, token: str | None) -> Response | None:
    """The answer to a request that must go no further."""
    if token and not secrets.compare_digest(_password(request), token.encode()):
        asking = {"WWW-Authenticate": 'Basic realm="fedgrav", charset="UTF-8"'}
        return PlainTextResponse("Give any user name, and the token as the password.", 401, asking)
    # A site that points its own name at loopback would otherwise count as this one.
    if not token and not is_loopback(request.url.hostname or ""):
        return PlainTextResponse("Open this as localhost, or start it with --token-file.", 403)
    if request.method != "GET" and OWN_HEADER not in request.headers:
        return PlainTextResponse("Only the dashboard's own page may do this.", 403)
    return None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _password(request: Request) -> bytes:
    credentials = request.headers.get("Authorization", "").partition(" ")[2]
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
