"""Gateways that replay rows on Flower's own nodes, where each message may reach a new process."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from fedgrav.federation.flower.client import Cause, Node, NodeFailure
from fedgrav.pipeline.pipeline import MAX_STATE_BYTES
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.results import Assessment
from fedgrav.simulation.site import SimulatedSite, SiteState
from fedgrav.storage import codec


class PrivateSite(SimulatedSite):
    """A site's own rows. Its results hold no reading, no row's score and no unshared label."""

    def assessment(self, model: bytes) -> Assessment:
        whole, shared = super().assessment(model), {"normal", *self.pipeline.member.attacks}
        return replace(
            whole,
            alone=replace(whole.alone, scores=None),
            federated=replace(whole.federated, scores=None),
            confusion={truth: row for truth, row in whole.confusion.items() if truth in shared},
            kept_home={},
            incidents=[],
        )


@contextmanager
def open_partition(node: Node, scorers: Sequence[Any]) -> Iterator[SimulatedSite]:
    """The gateway whose number is the node's partition of the run's data."""
    with _reading():
        plan = _dealt(Plan.from_config(node.run_config), node.node_config["num-partitions"])
        plan = _seeded(plan, node.seed)
        holdings = plan.holdings[node.node_config["partition-id"]]
    _announce()
    site = SimulatedSite(holdings, plan.settings_of_sites, _stored(node), scorers)
    yield site
    _store(node, site)


@contextmanager
def open_file(node: Node, scorers: Sequence[Any]) -> Iterator[SimulatedSite]:
    """The node's own file or folder, read by the run's options and any in its own config."""
    path = Path(str(node.node_config["data"]))
    with _reading():
        own = {"data": str(path), "node": "", "nodes": 1, "seed": node.seed}
        plan = Plan.from_config({**node.run_config, **node.node_config, **own})
        (holdings,) = plan.holdings
    # Other rows would be split otherwise, and rows that were learnt would be tested.
    size = len(holdings.history) + len(holdings.test)
    if node.storage.setdefault("rows", size) != size:
        raise NodeFailure(Cause.CHANGED_DATA)
    holdings = replace(holdings, name=node.name)
    site = PrivateSite(holdings, plan.settings_of_sites, _stored(node), scorers)
    yield site
    _store(node, site)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NodeFailure(Cause.NO_FILE) from error
    except ValueError as error:
        raise NodeFailure(Cause.BAD_DATA) from error


def _stored(node: Node) -> SiteState | None:
    """As the last message left it, if that was of the same seed."""
    is_current = node.storage.get("seed") == node.seed
    return codec.decode(node.storage["state"], SiteState, MAX_STATE_BYTES) if is_current else None


def _store(node: Node, site: SimulatedSite) -> None:
    node.storage.update(seed=node.seed, state=codec.encode(site.state))


# A worker of the simulation engine reads the data once, and deals it once for each seed.
_dealt = lru_cache(maxsize=1)(Plan.dealt_to)
_seeded = lru_cache(maxsize=1)(Plan.with_seed)


@cache
def _announce() -> None:
    """Once in each worker, so that the log shows which machines of a cluster take part."""
    print(f"gateways run on {socket.gethostname()}", flush=True)
