"""The server's side of `flwr run`, on Flower's simulation engine or on its deployment engine."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fedgrav.federation.flower.nodes import Nodes
from fedgrav.federation.flower.run_log import RunLog, say
from fedgrav.federation.flower.transport import Replies
from fedgrav.federation.server.aggregation import Aggregation, vote
from fedgrav.federation.server.rounds import FleetState
from fedgrav.simulation.comparison import Evaluation, means
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.page import write_results
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.tables import show
from fedgrav.sources import Gateways
from fedgrav.text import counted


@dataclass
class LoggedHooks(SimulationHooks):
    """They tell the run's log of each step, and stop a run in which no node answers."""

    @cached_property
    def _log(self) -> RunLog:
        return RunLog(self.seed)

    def participants(self, state: FleetState) -> Collection[str] | None:
        chosen, number = super().participants(state), state.round + 1
        n_nodes = len(self._present)
        n_chosen = n_nodes if chosen is None else len(chosen)
        self._log.round_began(number, max(self.rounds, number), n_chosen, n_nodes)
        return chosen

    def round_ended(self, state: FleetState, replies: Replies) -> None:
        super().round_ended(state, replies)
        metrics = {
            "seconds": self.round_seconds[-1],
            "bytes_up": sum(map(len, replies.payloads.values())),
            "bytes_down": replies.bytes_down,
            "suspects": len(state.suspects),
        }
        if profiles := self.results.rounds[-1].profiles:
            commonest = max(profiles, key=lambda one: one.gateways)
            metrics |= {"g1": commonest.g1, "bandwidth": commonest.bandwidth}
        self._log.trained(state.round, replies, metrics)

    def evaluated(self, state: FleetState, replies: Replies, found: dict[str, Evaluation]) -> None:
        super().evaluated(state, replies, found)
        central = {
            f"{detector}_{figure}": value
            for detector in sorted(found.keys() - {"federated"})
            for figure, value in means(found[detector].figures).items()
        }
        self._log.evaluated(state.round, replies, means(found["federated"].figures), central)
        if not replies.payloads:
            raise _refusal("no node could answer; the lines above say why")

    def run_ended(self, state: FleetState) -> None:
        super().run_ended(state)
        self._log.ended()


def open_runs(
    config: Mapping[str, Any],
    nodes: Nodes,
    aggregation: Aggregation = vote,
    scorers: Sequence[Any] = (),
) -> Iterator[SimulationHooks]:
    """The hooks for each seed. Then it prints the results, and writes them to the config's `out`.

    `scorers` are those of the pooled detector; the nodes' are given to `open_site`.
    """
    out, timeout = config.get("out") and Path(config["out"]).absolute(), config.get("timeout", 3600)
    try:
        plan = replace(Plan.from_config(config), aggregation=aggregation, scorers=scorers)
        plan = _for_nodes(plan, nodes, timeout)
        if out:
            out.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        raise _refusal(str(error)) from None

    first = None
    for seeded in plan.by_seed():
        yield (hooks := LoggedHooks.of(seeded, deadline=timeout))
        first = first.joined_by(hooks) if first else hooks
    assert first is not None
    show(first.results, is_brief=plan.is_demo)
    if out:
        print(f"The report is in {write_results(out, plan, first)}")
    if plan.holdings and first.results.failures:  # a real site may fail, but no simulated one
        raise _refusal(f"{counted(len(first.results.failures), 'gateway')} failed")


def _for_nodes(plan: Plan, nodes: Nodes, timeout: float) -> Plan:
    """The plan with a gateway for each node, or with no rows if the nodes bring their own."""
    if plan.data and not Path(plan.data).is_absolute():
        raise ValueError("Flower runs the app in another folder, so give `data` as a full path")
    least = 1 if nodes.are_simulated else plan.nodes or 1
    if len(nodes.online()) < least and not nodes.are_simulated:
        say(f"Waiting for {counted(least, 'node')} to connect")
    if (n_nodes := nodes.count(least, timeout)) < least:
        raise ValueError(f"only {n_nodes} of {counted(least, 'node')} connected in {timeout} s")
    if not (plan.data or nodes.are_simulated):
        return replace(plan, given=Gateways(), node=None, nodes=None)
    plan = plan.dealt_to(n_nodes)
    if (wanted := len(plan.holdings)) != n_nodes:
        advice = f': add --federation-config "num-supernodes={wanted}"' * nodes.are_simulated
        raise ValueError(f"there are {wanted} gateways but {n_nodes} nodes{advice}")
    return plan


def _refusal(message: str) -> ValueError:
    """An error that Flower logs as one line. The process serves this run alone."""
    sys.tracebacklimit = 0
    return ValueError(message)
