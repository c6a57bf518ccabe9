"""Run a gateway from Python, with an output of your own that prints each event.

Its readings come from a file here. Any iterable of batches will do, as will `mqtt` in the config.
"""

import sys
from pathlib import Path

from fedgrav.gateway.config import Config
from fedgrav.gateway.service import Service
from fedgrav.sources import open_source


class Console:
    """Stops the gateway once an incident has closed."""

    name = "console"
    min_severity = "low"

    def send(self, event):
        print(f"{event['site']}: {event['text']}")
        if event["change"] == "closed":
            service.stop()


config = Config(state=Path("gateway-state"), site="shop", metrics="none")
service = Service(config, outputs=[Console()], sources=[open_source(Path(sys.argv[1]))])
service.run()
