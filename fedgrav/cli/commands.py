"""All the commands. Each imports what it needs only when it runs, so that --help is quick."""

import sys

import click

from fedgrav.cli.dashboard import dashboard
from fedgrav.cli.detect import detect
from fedgrav.cli.fleet import fleet, server
from fedgrav.cli.gateway import gateway, test_alert
from fedgrav.cli.operate import accept, incidents, label, mute, retire, status, undo
from fedgrav.cli.simulate import demo, simulate
from fedgrav.cli.summary import summary


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=[
        *(demo, detect, simulate),
        *(gateway, status, incidents, label, accept, mute, retire, undo, summary, test_alert),
        *(fleet, server, dashboard),
    ],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="fedgrav", message="%(prog)s %(version)s")
@click.pass_context
def fedgrav(context: click.Context) -> None:
    """Federated anomaly and intrusion detection for IoT edge gateways.

    Example: fedgrav demo
    """
    if context.invoked_subcommand is None:
        print(context.get_help())


@fedgrav.result_callback()
def _flush(_: object) -> None:
    sys.stdout.flush()  # here click takes a closed pipe quietly, and at exit Python would not
