"""What stands behind a SuperNode: a running gateway, a file, or a share of the run's data."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedgrav.federation.flower.client import Cause, Node, NodeFailure, Site
from fedgrav.gateway.store import spool
from fedgrav.gateway.store.folder import Folder


@dataclass
class SpoolSite:
    """A running gateway. It has no test rows, so it gives no figures."""

    folder: Path
    name: str = ""  # with none, the server goes by the name that the key was enrolled under

    def exchange(self, model: bytes) -> bytes:
        try:
            return spool.exchange(self.folder, model)
        except OSError as error:
            raise NodeFailure(Cause.NO_GATEWAY) from error
        except ValueError as error:
            raise NodeFailure(Cause.REFUSED) from error

    def evaluate(self, model: bytes) -> bytes:
        return b""

    def assess(self, model: bytes) -> bytes:
        self.exchange(model)
        return b""


def open_site(node: Node, scorers: Sequence[Any] = ()) -> AbstractContextManager[Site]:
    """The site that the node's config names. `scorers` are as for `Detector`."""
    config, is_dealt = node.node_config, bool(node.run_config.get("data"))
    if config.get("state") and not is_dealt:
        return nullcontext(SpoolSite(Folder(Path(config["state"])).spool, node.name))

    from fedgrav.simulation import node_sites  # only now, since it loads numba

    if config.get("data") and not is_dealt:
        return node_sites.open_file(node, scorers)
    if config.keys() >= {"partition-id", "num-partitions"}:
        return node_sites.open_partition(node, scorers)
    raise NodeFailure(Cause.NO_PARTITION if is_dealt else Cause.NO_SOURCE)
