"""`fedgrav gateway` and `fedgrav test-alert`: their options."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import UsageError, command, get_current_context, option
from click.core import ParameterSource

from fedgrav.cli import options
from fedgrav.cli.process import keep_blas_to_one_thread, loading, log_to_stderr
from fedgrav.gateway import startup

if TYPE_CHECKING:
    from fedgrav.gateway.config import Config

_output_options = options.group(
    option("--webhook", metavar="URL", help="Post incidents here, as JSON."),
    option("--alert", metavar="URL", multiple=True, help="An Apprise address. May be repeated."),
    option("--ecs", metavar="FILE", help="Append incidents here, for a SIEM."),
    option("--site", metavar="NAME", help="Names this gateway in events."),
    option("--config", metavar="FILE", type=options.PATH, help="A TOML file of any options."),
)


@command()
@options.state()
@option("--mqtt", metavar="URL", help="A broker: mqtt://HOST:PORT or mqtts://HOST:PORT.")
@option("--topic", metavar="FILTER", multiple=True, help="Topics to watch. May be repeated.")
@option(
    "--follow",
    metavar="FILE",
    multiple=True,
    help="A growing file, or Zeek's folder, to watch. May be repeated.",
)
@option(
    "--interface",
    metavar="NAME",
    multiple=True,
    help="A network interface to capture on. May be repeated.",
)
@option("--join", metavar="BUNDLE", help="Federate, with a file from `fedgrav fleet add`.")
@option(
    "--metrics",
    metavar="HOST:PORT",
    help='For /metrics and /health: 127.0.0.1:9464, another address or "none".',
)
@option("--memory", metavar="MB", type=int, help="The most memory to use; by default 1000.")
@options.columns
@options.inside
@options.detector
@_output_options
def gateway(config: Path | None, **given: Any) -> None:
    """Watch a site's readings until stopped, and report incidents.

    \b
    Example: fedgrav gateway --state site --mqtt mqtt://127.0.0.1 --topic 'plant/#'
    """
    if not (config or given["state"]):
        raise UsageError("Give a folder with --state, or a file with --config.")
    if given["topic"] and not (config or given["mqtt"]):
        raise UsageError("--topic needs a broker: add --mqtt mqtt://HOST:PORT.")
    if get_current_context().get_parameter_source("false_alarm_rate") is ParameterSource.DEFAULT:
        del given["false_alarm_rate"]  # or it would replace the file's
    unchecked = startup.gather(config, _as_keys(given))
    keep_blas_to_one_thread()
    with loading():
        startup.prepare(reads_files=bool(unchecked.get("follow") or unchecked.get("interface")))
        from fedgrav.gateway import service
        from fedgrav.gateway.config import check

    settings = check(unchecked, config)
    log_to_stderr()
    if not settings.join:
        return service.run(settings)
    from fedgrav.deploy.uplink import Uplink

    return service.run(_named_in_fleet(settings), Uplink(settings.join))


@command("test-alert")
@_output_options
def test_alert(config: Path | None, **given: Any) -> None:
    """Send a test event to each webhook, alert and ECS file.

    Example: fedgrav test-alert --alert ntfys://ntfy.example.com/plant
    """
    from fedgrav.gateway.config import check
    from fedgrav.gateway.outputs import Rejected
    from fedgrav.gateway.outputs.configured import configured_outputs, sample_event

    settings = check({"state": "."} | startup.gather(config, _as_keys(given)), config)
    if not (outputs := list(configured_outputs(settings))):
        raise UsageError("Name a receiver with --alert, --webhook or --ecs, or in --config.")
    event, failures = sample_event(_named_in_fleet(settings).site), []
    for output in outputs:
        try:
            output.send(event)
            print(f"{output.name}: sent")
        except (OSError, Rejected) as error:
            failures.append(f"{output.name}: {error}")
    if failures:
        raise ValueError("; ".join(failures))


def _as_keys(given: dict[str, Any]) -> dict[str, Any]:
    """The command line's options under their keys in the TOML file."""
    keys = {"mqtt": "mqtt.url", "topic": "mqtt.topics", "webhook": "webhook.url", "ecs": "ecs.file"}
    alerts = [{"url": url} for url in given.pop("alert")]
    return {keys.get(name, name): value for name, value in given.items()} | {"alerts": alerts}


def _named_in_fleet(settings: "Config") -> "Config":
    """Unless the site is named, a gateway in a fleet goes by its name there."""
    if not settings.join or "site" in settings.model_fields_set:
        return settings
    from fedgrav.deploy.bundle import Bundle

    return settings.model_copy(update={"site": Bundle.read(settings.join).name})
