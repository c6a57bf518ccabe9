import json
import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from flwr.proto.node_pb2 import NodeInfo

from fedgrav.federation.flower.client import Cause, client_app
from fedgrav.federation.flower.local import FIRST_NODE, LocalGrid
from fedgrav.federation.flower.server import server_app
from fedgrav.simulation.experiment import run_plan
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.tables import to_json

HERE = Path(__file__).parent


@pytest.fixture
def plan(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2400, 4)), columns=list("wxyz")).assign(label="normal")
    rows.loc[::10, ["x", "label"]] = [[9 + noise, "flood"] for noise in rng.normal(size=240)]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return Plan(str(tmp_path / "rows.csv"), nodes=3, rounds=3)


class SlowGrid(LocalGrid):
    """The first node's answers arrive a round late, and the second node's never do."""

    def pull_messages(self, message_ids):
        ready = []
        for id_ in message_ids:
            metadata = self._replies[id_].metadata
            is_current = metadata.group_id == self.current
            if not {FIRST_NODE: is_current, FIRST_NODE + 1: True}.get(metadata.src_node_id):
                ready.append(id_)
        return super().pull_messages(ready)

    def push_messages(self, messages):
        self.current = messages[0].metadata.group_id
        return super().push_messages(messages)


def serve(grid_type, sites, hooks):
    client = client_app(lambda node: nullcontext(sites[node.node_config["partition-id"]]))
    grid_type(client, len(sites)).serve(server_app(lambda *_: [hooks]))
    return hooks.results


def test_rounds_end_on_time_with_late_and_absent_gateways(plan):
    sites = [plan.site(holdings) for holdings in plan.holdings]
    hooks = SimulationHooks(rounds=4, seed=0, deadline=0.3)
    results = serve(SlowGrid, sites, hooks)
    assert len(results.rounds) == 4
    assert set(hooks.state.summaries) == {"gateway 1", "gateway 3"}
    assert sites[2].pipeline.member.views(sites[2].profile)


def test_a_message_that_flower_refuses_does_not_mix_up_the_other_nodes(plan):
    class Refusing(LocalGrid):
        def push_messages(self, messages):
            return super().push_messages(messages[1:])

        def get_nodes(self):
            return [NodeInfo(node_id=n, name=f"key {n - FIRST_NODE}") for n in self.get_node_ids()]

    hooks = SimulationHooks(rounds=2, seed=0)
    serve(Refusing, [plan.site(holdings) for holdings in plan.holdings], hooks)
    assert set(hooks.state.summaries) == {"key 1", "key 2"}


def test_a_gateways_exception_reaches_the_server_without_its_text(plan):
    sites, replies = [plan.site(holdings) for holdings in plan.holdings], []
    sites[1].take = lambda model: float("reading 73219 is s3cret")

    class Tapped(LocalGrid):
        def pull_messages(self, message_ids):
            replies.extend(pulled := super().pull_messages(message_ids))
            return pulled

    results = serve(Tapped, sites, SimulationHooks(rounds=2, seed=0))
    assert len(results.failures) == 1
    assert set(results.gateways) == {"gateway 1", "gateway 3"}
    errors = {reply.error.reason for reply in replies if reply.has_error()}
    assert errors == {f": {Cause.OTHER}"}


@pytest.mark.slow
def test_a_ray_cluster_of_two_nodes_gives_what_one_process_does(
    plan, tmp_path, run_offline, program
):
    for name in "ray", "nsenter":
        program(name)
    with TemporaryDirectory() as short:  # Ray's sockets need a short path
        log = run_offline(
            *("env", f"RAY_TMPDIR={short}", "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1"),
            *("unshare", "--uts", "sh", HERE / "cluster.sh", "flwr", "run", HERE.parents[1]),
            "--stream",
            "--federation-config=num-supernodes=3 client-resources-num-cpus=1",
            f"--run-config=data='{plan.data}' rounds={plan.rounds} out='{tmp_path}' seeds=2"
            " partition='dirichlet:2' participation=0.7 infected=1 shared-test=true",
            as_root=True,  # to lay the cable between the two nodes
        )
    assert set(re.findall(r"gateways run on (\w+)", log)) == {"head", "worker"}, log
    options = {"partition": "dirichlet:2", "participation": 0.7, "infected": 1, "shared_test": True}
    expected = run_plan(replace(plan, seeds=2, **options))[1].results
    found = json.loads((tmp_path / "results.json").read_text())
    assert found == json.loads(to_json(expected))
