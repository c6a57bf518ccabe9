"""`fedgrav fleet init`, `add` and `remove`, and `fedgrav server`."""

import socket
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from fedgrav.cli.gateway import log_to_stderr

DEFAULT_STATE = Path("fleet")
State = Annotated[Path, Option(metavar="DIR", help="The server's folder.")]
Name = Annotated[str, Argument(metavar="NAME", help="The gateway's name.")]

fleet = Typer(help="Make a fleet's keys, and enrol its gateways.", rich_markup_mode=None)


@fleet.command()
def init(
    address: Annotated[
        str | None,
        Option(metavar="HOST[:PORT]", help="How gateways reach the server. [this host:9443]"),
    ] = None,
    state: State = DEFAULT_STATE,
) -> None:
    """Make a certificate authority, the server's certificate and its settings.

    Example: fedgrav fleet init --address hub.example.org
    """
    from fedgrav.deploy.addresses import Address
    from fedgrav.deploy.fleet import Fleet

    public = Address.parse(address or socket.gethostname())
    Fleet.create(state, public)
    print(f"Made a fleet in {state}. Gateways will look for its server at {public}.")
    print("Enrol each with `fedgrav fleet add NAME`.")


@fleet.command()
def add(
    name: Name,
    position: Annotated[
        str | None, Option(metavar="LAT,LON", help="Nearer gateways then weigh more.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where the bundle goes. [NAME.bundle]")
    ] = None,
    state: State = DEFAULT_STATE,
) -> None:
    """Enrol a gateway, and write the bundle to copy to it. The server may be running.

    Example: fedgrav fleet add plant-7 --position 52.37,4.90
    """
    from fedgrav.deploy.fleet import Fleet

    bundle = out or Path(f"{name}.bundle")
    Fleet.open(state).add(name, _degrees(position) if position else None, bundle)
    print(f"Wrote {bundle}, which holds the only copy of the gateway's key.")
    print(f"Move it to the gateway, and there add `--join {bundle.name}` to `fedgrav gateway`.")


@fleet.command()
def remove(name: Name, state: State = DEFAULT_STATE) -> None:
    """Shut a gateway out, and forget what it has sent. The server may be running.

    Example: fedgrav fleet remove plant-7
    """
    from fedgrav.deploy.fleet import Fleet

    Fleet.open(state).remove(name)
    print(f"Removed {name}. Its key is refused from now on.")


def server(state: State = DEFAULT_STATE) -> None:
    """Serve a fleet until stopped. Its settings are in server.toml, in its folder.

    Example: fedgrav server
    """
    from fedgrav.deploy.fleet import Fleet

    opened = Fleet.open(state)
    from fedgrav.deploy.server import serve

    log_to_stderr()
    serve(opened)


def _degrees(position: str) -> tuple[float, float]:
    try:
        latitude, longitude = map(float, position.split(","))
    except ValueError:
        raise BadParameter("write it as 52.37,4.90", param_hint="--position") from None
    return latitude, longitude
