"""The dashboard's web application."""

import mimetypes
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Annotated, Literal

import uvicorn
from fastapi import Body, FastAPI, Request
from fastapi import Path as InPath
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, PlainTextResponse, Response

from fedgrav.dashboard import auth
from fedgrav.dashboard.changes import Changes
from fedgrav.dashboard.gateway import GatewayPages
from fedgrav.dashboard.server import ServerPages
from fedgrav.deploy.addresses import Address
from fedgrav.deploy.history import ServerHistory
from fedgrav.gateway.control import Control, NoAnswer
from fedgrav.gateway.store.folder import Folder
from fedgrav.pages.page import ASSETS, Page, Verdict, asset, render

USUAL_PORT = 9466
DECISION_TIMEOUT = 25  # less than the page waits
Number = Annotated[int, InPath(ge=1, le=2**62)]
Field = Annotated[str, Body(embed=True)]
_DONE = {
    "accept": "{} is accepted as normal.",
    "mute": "the device of {} is muted.",
    "retire": "the device of {} is retired.",
    "undo": "that is undone, for {}.",
}


def serve(state: Path, listen: str, token: str | None) -> None:
    """Serve until SIGTERM or SIGINT. With no `token` it makes one, and prints it in the link."""
    address, made = Address.parse(listen, USUAL_PORT), secrets.token_hex(16)
    app = application(state, made, is_made=True) if token is None else application(state, token)
    listener = address.listen("--listen")
    if address.host in ("0.0.0.0", "::"):
        address = address._replace(host=socket.gethostname())
    link = f"http://{address}/" + f"?token={made}" * (token is None)
    print(f"The dashboard is at {link} until you press Ctrl-C.", flush=True)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


def application(state: Path, token: str, is_made: bool = False) -> FastAPI:
    """Raises ValueError if `state` is neither a gateway's folder nor a server's."""
    auth.check_token(token)
    pages, changes, drawing = _pages(state), Changes(), Lock()
    app = FastAPI(openapi_url=None)
    app.add_middleware(GZipMiddleware, compresslevel=1)

    @app.middleware("http")
    async def guarded(request: Request, go_on: Callable[..., Awaitable[Response]]) -> Response:
        response = auth.refusal(request, token, is_made) or await go_on(request)
        response.headers.update(auth.HEADERS)
        return response

    @app.get("/")
    def page(since: str = "", incident: int | None = None, view: str | None = None) -> HTMLResponse:
        with drawing:
            try:
                shown = pages.page(incident, view)
            except (ValueError, OSError) as error:
                detail = f"{error}. Check the folder and who may read it; this page keeps trying."
                shown = Page(str(state), Verdict("bad", "The state folder cannot be read", detail))
            shown = changes.since(since, shown)
        return HTMLResponse(render(shown, is_live=True))

    @app.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in ASSETS:
            return Response(status_code=404)
        return Response(asset(name), media_type=mimetypes.guess_type(name)[0])

    if isinstance(pages, GatewayPages):
        _add_buttons(app, state)
    return app


def _pages(state: Path) -> GatewayPages | ServerPages:
    if ServerHistory(state).exists():
        return ServerPages(state)
    if Folder(state).database.exists():
        return GatewayPages(state)
    raise ValueError(
        f"{state} holds no gateway and no server; give the --state of `fedgrav gateway`"
        " or of `fedgrav server`, once that has started"
    )


def _add_buttons(app: FastAPI, state: Path) -> None:
    """Each answers with a sentence for the operator."""

    @app.exception_handler(ValueError)
    def refused(request: Request, error: ValueError) -> PlainTextResponse:
        if isinstance(error, NoAnswer):
            return PlainTextResponse(f"Not yet done: {error}. It may still do it.", 504)
        return PlainTextResponse(f"Not done: {error}.", 409)

    @app.post("/incidents/{number}/{action}")
    def decide(
        request: Request,
        number: Number,
        action: Literal["accept", "label", "mute", "retire", "undo"],
        attack: Field = "",
        by: Field = "",
    ) -> PlainTextResponse:
        name = by.strip() or auth.login(request)[0] or "a visitor"
        where = f"dashboard, {request.client.host}" if request.client else "dashboard"
        control = Control(state, f"{name} ({where})", DECISION_TIMEOUT)
        if action == "label":
            named = control.label(number, attack)["attack"]
            return PlainTextResponse(f"Incident {number} is labelled {named}.")
        getattr(control, action)(number)
        return PlainTextResponse(_DONE[action].format(f"incident {number}").capitalize())
