"""A simulation on Flower's own engine, where each message may reach another worker."""

import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from fedgrav.federation.flower.client import Node
from fedgrav.pipeline.pipeline import MAX_STATE_BYTES
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.page import write_results
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.results import Results
from fedgrav.simulation.site import SimulatedSite, SiteState
from fedgrav.simulation.tables import show
from fedgrav.storage import codec


@contextmanager
def open_site(node: Node) -> Iterator[SimulatedSite]:
    """The gateway whose number is the node's partition, as the last message left it."""
    plan = _dealt(Plan.from_config(node.run_config), node.node_config["num-partitions"])
    _announce()
    holdings = plan.holdings[node.node_config["partition-id"]]
    stored = node.storage.get("state")
    site = plan.site(holdings, codec.decode(stored, SiteState, MAX_STATE_BYTES) if stored else None)
    yield site
    node.storage["state"] = codec.encode(site.state)


def open_hooks(config: Mapping[str, Any], count_nodes: Callable[[], int]) -> SimulationHooks:
    """Prints the results, and writes them to the config's `out`."""
    plan = _dealt(Plan.from_config(config), count_nodes())

    def report(results: Results) -> None:
        show(results, with_classes=bool(plan.data))
        if config.get("out"):
            print(f"The report is in {write_results(Path(config['out']), plan, hooks)}")
        if results.failures:
            raise RuntimeError(f"{len(results.failures)} gateways failed")

    def tell(number: int) -> None:
        print(f"round {number} took {hooks.round_seconds[-1]:.2f} s")

    hooks = SimulationHooks(plan.rounds, plan.seed, on_round=tell, on_end=report)
    return hooks


@cache
def _announce() -> None:
    """Once in each worker, so that the log shows which machines of a cluster take part."""
    print(f"gateways run on {socket.gethostname()}", flush=True)


@lru_cache(maxsize=1)
def _dealt(plan: Plan, n_nodes: int) -> Plan:
    """The plan with one gateway for each node. A worker reads the data only once."""
    if plan.data and not Path(plan.data).is_absolute():
        raise ValueError("Flower runs the app in another folder, so give `data` as a full path")
    plan = plan.dealt_to(n_nodes)
    if (wanted := len(plan.holdings)) != n_nodes:
        raise ValueError(
            f"there are {wanted} gateways but {n_nodes} nodes: "
            f'add --federation-config "num-supernodes={wanted}"'
        )
    return plan
