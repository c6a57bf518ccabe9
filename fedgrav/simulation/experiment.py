"""An experiment in this process: the real Flower apps over simulated gateways, for each seed."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from fedgrav.federation.flower.client import client_app
from fedgrav.federation.flower.local import LocalGrid
from fedgrav.federation.flower.server import server_app
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.results import Results
from fedgrav.simulation.site import SimulatedSite


def run_plan(
    plan: Plan,
    on_site: Callable[[], object] = lambda: None,
    on_round: Callable[[], object] = lambda: None,
) -> tuple[list[SimulatedSite], SimulationHooks]:
    """The first seed's gateways and hooks, whose results have the comparison of all seeds."""
    first: tuple[list[SimulatedSite], SimulationHooks] | None = None
    for seeded in plan.by_seed():
        sites = []
        for holdings in seeded.holdings:
            try:
                sites.append(seeded.site(holdings))
            except ValueError as error:
                raise ValueError(f"gateway {holdings.name!r}: {error}") from error
            on_site()
        run(sites, hooks := SimulationHooks.of(seeded, on_round=lambda _: on_round()))
        first = (first[0], first[1].joined_by(hooks)) if first else (sites, hooks)
    assert first is not None
    return first


def run(sites: Sequence[SimulatedSite], hooks: SimulationHooks) -> Results:
    """Run the two apps over `sites`."""
    client = client_app(lambda node: nullcontext(sites[node.node_config["partition-id"]]))
    LocalGrid(client, len(sites)).serve(server_app(lambda *_: [hooks]))
    for gateway, reason in hooks.results.failures.items():
        raise RuntimeError(f"gateway {gateway!r} failed: {reason}")
    return hooks.results
