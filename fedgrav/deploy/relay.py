"""A gateway's SuperNode and its ClientApp, as `python -m fedgrav.deploy.relay`.

It only carries bytes between the server and the gateway's spool, and imports no numba.
"""

import sys
from contextlib import nullcontext
from pathlib import Path

from fedgrav.deploy.addresses import Address
from fedgrav.deploy.bundle import Bundle
from fedgrav.deploy.sites import SpoolSite
from fedgrav.federation.flower.client import client_app
from fedgrav.federation.flower.node import run_node

app = client_app(lambda node: nullcontext(SpoolSite(Path(node.node_config["spool"]))))


def main(bundle_file: Path, spool_folder: Path) -> None:
    bundle = Bundle.read(bundle_file)
    link = Path("spool")  # Flower's syntax for a node's config cannot quote every path
    link.unlink(missing_ok=True)
    link.symlink_to(spool_folder)
    server, port = str(Address.parse(bundle.server)), Address.spare().port
    run_node(app, server, bundle.authority, bundle.private_key, port, f"spool='{link}'")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
