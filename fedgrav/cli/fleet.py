"""`fedgrav fleet init`, `add` and `remove`, and `fedgrav server`."""

import socket
from pathlib import Path

from click import BadParameter, Context, argument, command, group, option, pass_context

from fedgrav.cli import options
from fedgrav.cli.process import log_to_stderr

fleet_state = options.state(default="fleet")


@group(invoke_without_command=True)
@pass_context
def fleet(context: Context) -> None:
    """Make a fleet's keys, and enrol its gateways.

    Example: fedgrav fleet init
    """
    if context.invoked_subcommand is None:
        print(context.get_help())


@fleet.command()
@option(
    "--address",
    metavar="HOST[:PORT]",
    help="How gateways reach the server. By default this host, port 9443.",
)
@fleet_state
def init(address: str | None, state: Path) -> None:
    """Make the server's folder, with its keys and settings.

    Example: fedgrav fleet init --address hub.example.org
    """
    from fedgrav.deploy.addresses import Address
    from fedgrav.deploy.fleet import Fleet

    public = Address.parse(address or socket.gethostname())
    Fleet.create(state, public)
    print(f"Made a fleet in {state}. Gateways will look for its server at {public}.")
    print("Enrol each with `fedgrav fleet add NAME`.")


@fleet.command()
@argument("name")
@option("--position", metavar="LAT,LON", help="Nearer gateways then weigh more.")
@option("--bundle", metavar="FILE", type=options.PATH, help="Write this, and not NAME.bundle.")
@fleet_state
def add(name: str, position: str | None, bundle: Path | None, state: Path) -> None:
    """Enrol a gateway, and write the bundle to copy to it. The server may be running.

    Example: fedgrav fleet add plant-7 --position 52.37,4.90
    """
    from fedgrav.deploy.fleet import Fleet

    bundle = bundle or Path(f"{name}.bundle")
    Fleet.open(state).add(name, _degrees(position) if position else None, bundle)
    print(f"Wrote {bundle}, which holds the only copy of the gateway's key.")
    print(f"Move it to the gateway, and there add `--join {bundle.name}` to `fedgrav gateway`.")


@fleet.command()
@argument("name")
@fleet_state
def remove(name: str, state: Path) -> None:
    """Shut a gateway out, and forget what it has sent. The server may be running.

    Example: fedgrav fleet remove plant-7
    """
    from fedgrav.deploy.fleet import Fleet

    Fleet.open(state).remove(name)
    print(f"Removed {name}. Its key is refused from now on.")


@command()
@fleet_state
def server(state: Path) -> None:
    """Serve a fleet until stopped. Its settings are in server.toml, in its folder.

    Example: fedgrav server
    """
    from fedgrav.deploy.fleet import Fleet
    from fedgrav.deploy.server import serve

    log_to_stderr()
    serve(Fleet.open(state))


def _degrees(position: str) -> tuple[float, float]:
    try:
        latitude, longitude = map(float, position.split(","))
    except ValueError:
        raise BadParameter("write it as 52.37,4.90", param_hint="--position") from None
    return latitude, longitude
