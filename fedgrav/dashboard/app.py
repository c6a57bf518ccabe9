"""The dashboard's web application."""

import mimetypes
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, Query, Request
from fastapi import Path as InPath
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, PlainTextResponse, Response

from fedgrav.dashboard import guard
from fedgrav.dashboard.gateway import GatewayPages
from fedgrav.dashboard.server import ServerPages
from fedgrav.deploy.addresses import Address
from fedgrav.deploy.history import ServerHistory
from fedgrav.gateway.control import Control
from fedgrav.gateway.store.folder import Folder
from fedgrav.pages.page import ASSETS, Page, Verdict, asset, render

USUAL_PORT = 9466
Number = Annotated[int, InPath(ge=1, le=2**62)]


def serve(state: Path, listen: str, token: str | None) -> None:
    """Serve until SIGTERM or SIGINT."""
    address = Address.parse(listen, USUAL_PORT)
    guard.check_exposure(address.host, token)
    app, listener = application(state, token), address.listen("--listen")
    print(f"The dashboard is at http://{address}/ until you press Ctrl-C.", flush=True)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


def application(state: Path, token: str | None = None) -> FastAPI:
    """Raises ValueError if `state` is neither a gateway's folder nor a server's."""
    pages, drawing = _pages(state), Lock()
    app = FastAPI(openapi_url=None)
    app.add_middleware(GZipMiddleware, compresslevel=1)

    @app.middleware("http")
    async def guarded(request: Request, go_on: Callable[..., Awaitable[Response]]) -> Response:
        response = guard.refusal(request, token) or await go_on(request)
        response.headers.update(guard.HEADERS)
        return response

    @app.get("/")
    def page(expanded: Annotated[tuple[int, ...], Query()] = ()) -> HTMLResponse:
        try:
            with drawing:
                shown = pages.page(expanded)
        except (ValueError, OSError) as error:
            detail = f"{error}. Check the folder and who may read it; this page keeps trying."
            shown = Page(str(state), Verdict("bad", "The state folder cannot be read", detail))
        return HTMLResponse(render(shown, is_live=True))

    @app.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in ASSETS:
            return Response(status_code=404)
        return Response(asset(name), media_type=mimetypes.guess_type(name)[0])

    if isinstance(pages, GatewayPages):
        _add_buttons(app, Control(state))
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


def _add_buttons(app: FastAPI, control: Control) -> None:
    """Each answers with a sentence for the operator."""

    @app.exception_handler(ValueError)
    def refused(request: Request, error: ValueError) -> PlainTextResponse:
        return PlainTextResponse(f"Not done: {error}.", 409)

    @app.post("/incidents/{number}/accept")
    def accept(number: Number) -> PlainTextResponse:
        control.accept(number)
        return PlainTextResponse(f"Incident {number} is accepted as normal.")

    @app.post("/incidents/{number}/label")
    def label(number: Number, attack: Annotated[str, Body(embed=True)]) -> PlainTextResponse:
        named = control.label(number, attack)["attack"]
        return PlainTextResponse(f"Incident {number} is labelled {named}.")
