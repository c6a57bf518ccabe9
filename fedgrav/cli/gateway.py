"""`fedgrav gateway`: its options."""

from pathlib import Path
from typing import Any

from click import UsageError, command, option

from fedgrav.cli import options
from fedgrav.cli.process import keep_blas_to_one_thread, loading, log_to_stderr
from fedgrav.gateway import startup


@command()
@options.state()
@option("--mqtt", metavar="URL", help="A broker: mqtt://HOST:PORT or mqtts://HOST:PORT.")
@option("--topic", metavar="FILTER", multiple=True, help="Topics to watch. May be repeated.")
@option("--follow", metavar="FILE", multiple=True, help="A growing file to watch. May be repeated.")
@option("--join", metavar="BUNDLE", help="Federate, with a file from `fedgrav fleet add`.")
@option("--webhook", metavar="URL", help="Post incidents here.")
@option(
    "--metrics",
    metavar="HOST:PORT",
    help='For /metrics and /health: 127.0.0.1:9464, another address or "none".',
)
@options.time
@options.device
@options.ignore
@option(
    "--config", metavar="FILE", type=options.PATH, help="A TOML file, which can hold every option."
)
def gateway(
    config: Path | None, mqtt: str | None, topic: tuple[str, ...], webhook: str | None, **given: Any
) -> None:
    """Watch a site's readings until stopped, and report incidents.

    \b
    Example: fedgrav gateway --state site --mqtt mqtt://127.0.0.1 --topic 'plant/#'
    """
    if not (config or given["state"]):
        raise UsageError("Give a folder with --state, or a file with --config.")
    if topic and not (config or mqtt):
        raise UsageError("--topic needs a broker: add --mqtt mqtt://HOST:PORT.")
    given |= {"mqtt.url": mqtt, "mqtt.topics": topic, "webhook.url": webhook}
    unchecked = startup.gather(config, given)
    keep_blas_to_one_thread()
    with loading():
        startup.prepare(reads_files=bool(unchecked.get("follow")))
        from fedgrav.gateway import service
        from fedgrav.gateway.config import check

    settings = check(unchecked, config)
    log_to_stderr()
    if settings.join:
        from fedgrav.deploy.uplink import Uplink

        service.run(settings, Uplink(settings.join))
    else:
        service.run(settings, None)
