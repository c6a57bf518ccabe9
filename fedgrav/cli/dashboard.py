"""`fedgrav dashboard`: its options."""

from pathlib import Path
from typing import Annotated

from typer import Option


def dashboard(
    state: Annotated[Path, Option(metavar="DIR", help="A gateway's or a server's folder.")],
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Any address but loopback needs a token.")
    ] = "127.0.0.1:9466",
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Holds the token that visitors must give.")
    ] = None,
) -> None:
    """Serve the live page of a gateway or of a server, until stopped.

    Example: fedgrav dashboard --state site
    """
    from fedgrav.dashboard.app import serve

    serve(state, listen, token_file.read_text().strip() if token_file else None)
