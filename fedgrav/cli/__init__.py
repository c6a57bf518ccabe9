"""The commands. Each imports what it needs only when it runs, so that --help is quick."""

import sys
from typing import NoReturn

import click
import typer

from fedgrav.cli.dashboard import dashboard
from fedgrav.cli.detect import detect
from fedgrav.cli.fleet import fleet, server
from fedgrav.cli.gateway import gateway
from fedgrav.cli.simulate import demo, simulate
from fedgrav.cli.steer import accept, incidents, label, status
from fedgrav.cli.summary import summary

app = typer.Typer(
    help="Federated anomaly and intrusion detection for IoT edge gateways.",
    epilog="Example: fedgrav demo",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo)
app.command()(detect)
app.command()(simulate)
app.command()(gateway)
app.command()(status)
app.command()(incidents)
app.command()(label)
app.command()(accept)
app.command()(summary)
app.add_typer(fleet, name="fleet")
app.command()(server)
app.command()(dashboard)


@app.callback(invoke_without_command=True)
def _group(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", help="Show the version and exit."),
) -> None:
    if version:
        from importlib import metadata

        print(f"fedgrav {metadata.version('fedgrav')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> NoReturn:
    """Run a command. Whatever the user can mend is told in one line."""
    try:
        sys.exit(app(prog_name="fedgrav", standalone_mode=False))
    except click.ClickException as error:
        _fail(f"{error.format_message()} (see --help)", 2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except ValueError as error:
        _fail(str(error), 1)


def _fail(message: str, status: int) -> NoReturn:
    print("fedgrav:", *message.split(), file=sys.stderr)
    sys.exit(status)
