"""`fedgrav dashboard`: its options."""

from pathlib import Path

from click import command, option

from fedgrav.cli import options


@command()
@options.state(required=True)
@option(
    "--listen",
    metavar="HOST:PORT",
    default="127.0.0.1:9466",
    help="Where to serve it, in plain HTTP.",
)
@option(
    "--token-file",
    metavar="FILE",
    type=options.PATH,
    help="Holds the token. Without it, one is made and printed in a link.",
)
def dashboard(state: Path, listen: str, token_file: Path | None) -> None:
    """Serve the live page of a gateway or of a server.

    Example: fedgrav dashboard --state site
    """
    from fedgrav.dashboard.app import serve

    serve(state, listen, token_file.read_text().strip() if token_file else None)
