"""Who may see the dashboard, and who may press its buttons: only those who have its token."""

import base64
import secrets
from urllib.parse import unquote

from fastapi import Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response

from fedgrav.pages.page import Page, Verdict, render

SHORTEST_TOKEN = 16
# Another site's page can send this header only with CORS consent, which is never given.
OWN_HEADER = "X-Fedgrav"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self';"
    " style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none';"
    " frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_HOW = "Open the link that `fedgrav dashboard` printed, or give the token as the password."


def check_token(token: str) -> None:
    if len(token) < SHORTEST_TOKEN:
        raise ValueError(
            f"a token needs {SHORTEST_TOKEN} characters or more: make one with"
            " `openssl rand -hex 16 > FILE`, or leave out --token-file"
        )


def refusal(request: Request, token: str, is_made: bool) -> Response | None:
    """A 401 or 403 response, or None if the request may pass. Scripts and styles are no secret."""
    path = request.scope["path"]  # as it is routed; `request.url` also heeds the Host header
    if request.method == "GET" and path.startswith("/static/"):
        return None
    given = request.query_params.get("token", "").encode() or login(request)[1]
    if not secrets.compare_digest(given, token.encode()):
        return _unauthorized(request, is_made)
    if request.method != "GET" and OWN_HEADER not in request.headers:
        return PlainTextResponse("Only the dashboard's own page may do this.", 403)
    return None


def login(request: Request) -> tuple[str, bytes]:
    """The user name, if there is one, and the password or the bearer token."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return "", unquote(credentials).encode()
    try:
        name, _, password = base64.b64decode(credentials).partition(b":")
    except ValueError:
        return "", b""
    return name.decode(errors="replace"), password


def _unauthorized(request: Request, is_made: bool) -> Response:
    """A browser first gets an empty page, whose script tries the token that it may have kept.

    It prompts for a password only if it has none, and the token is one that people are given.
    """
    if "text/html" in request.headers.get("Accept", ""):
        page = Page("dashboard", Verdict("waiting", "This page needs its token", _HOW))
        return HTMLResponse(render(page, is_live=True), 401, {"WWW-Authenticate": "Bearer"})
    is_kept = request.headers.get("Authorization", "").startswith("Bearer")
    scheme = "Bearer" if is_kept or is_made else 'Basic realm="fedgrav", charset="UTF-8"'
    return PlainTextResponse(_HOW, 401, {"WWW-Authenticate": scheme})
