"""Flower's SuperLink with its control API closed: `python -m ... SECRET_FILE [OPTION ...]`.

Flower serves that API to whoever reaches the port. Here it lies under a secret first part of the
path, which `flwr` sends if its address is HOST:PORT/SECRET. The options are `flower-superlink`'s.
"""

import sys
from hmac import compare_digest
from pathlib import Path

import uvicorn
from fastapi.responses import PlainTextResponse
from flwr.supercore.http_logging import get_uvicorn_log_config
from flwr.supercore.logger import console_handler
from flwr.superlink.cli.flower_superlink import SuperLinkLifespan, _parse_superlink_lifespan_config
from flwr.superlink.main import create_app
from starlette.types import ASGIApp, Receive, Scope, Send

# Flower itself checks a node's signature on the first, and a secret or a task's token on the other.
AUTHENTICATED = "/v1/fleet/", "/v1/runtime/"
STOP_SECONDS = 3  # or a connection that is left open would keep it alive


def guarded(app: ASGIApp, secret: str) -> ASGIApp:
    """`app`, whose other routes answer 403 unless the path starts with `/SECRET`."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"].startswith(AUTHENTICATED):
            return await app(scope, receive, send)
        given, _, path = scope["path"].removeprefix("/").partition("/")
        if compare_digest(given.encode(), secret.encode()):
            return await app({**scope, "path": f"/{path}", "raw_path": None}, receive, send)
        refusal = PlainTextResponse("only the server's own user may control it", 403)
        return await refusal(scope, receive, send)

    return serve


def main() -> None:
    secret = Path(sys.argv.pop(1)).read_text()
    config = _parse_superlink_lifespan_config()
    uvicorn.run(
        guarded(create_app(config, SuperLinkLifespan), secret),
        host=config.host,
        port=config.port,
        log_config=get_uvicorn_log_config(console_handler.level),
        ssl_keyfile=config.ssl_keyfile,
        ssl_certfile=config.ssl_certfile,
        timeout_graceful_shutdown=STOP_SECONDS,
    )


if __name__ == "__main__":
    main()
