"""`fedgrav gateway`: its options."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from fedgrav.cli import options


def gateway(
    state: Annotated[
        Path | None, Option(metavar="DIR", help="The folder that holds all it keeps.")
    ] = None,
    mqtt: Annotated[
        str | None, Option(metavar="URL", help="A broker: mqtt://HOST:PORT or mqtts://HOST:PORT.")
    ] = None,
    topic: Annotated[
        list[str] | None, Option(metavar="T", help="Topics to watch. May be repeated.")
    ] = None,
    follow: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A growing file to watch. May be repeated.")
    ] = None,
    join: Annotated[
        Path | None,
        Option(metavar="BUNDLE", help="Federate, with a file from `fedgrav fleet add`."),
    ] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Post incidents here.")] = None,
    metrics: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help='For /metrics and /health, or "none". [127.0.0.1:9464]'),
    ] = None,
    time: options.Time = None,
    device: options.Device = None,
    ignore: options.Ignore = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file, which can hold every option.")
    ] = None,
) -> None:
    """Watch a site's readings until stopped, and report incidents.

    Example: fedgrav gateway --state site --mqtt mqtt://127.0.0.1:1883 --topic 'plant/#'
    """
    # Its matrices are small, and a pool of spinning threads only takes cores from the sensors.
    for pool in "OMP", "OPENBLAS":
        os.environ.setdefault(f"{pool}_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what is freed
    from fedgrav.gateway import service
    from fedgrav.gateway.config import load

    given: dict[str, object] = {
        "state": state,
        "mqtt.url": mqtt,
        "mqtt.topics": topic,
        "webhook.url": webhook,
    }
    given |= {
        "follow": follow,
        "join": join,
        "metrics": metrics,
        "time": time,
        "device": device,
        "ignore": ignore,
    }
    settings = load(config, given)
    log_to_stderr()
    if settings.join:
        from fedgrav.deploy.uplink import Uplink

        service.run(settings, Uplink(settings.join))
    else:
        service.run(settings, None)


def log_to_stderr() -> None:
    """fedgrav's own lines only: a library's might quote a webhook's address."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%F %T"))
    logger = logging.getLogger("fedgrav")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
