"""The two apps of `flwr run .`, on nodes that bring their own data."""

import json
import logging
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedgrav.deploy.sites import open_site
from fedgrav.federation.flower.client import Cause, client_app, payload
from fedgrav.federation.flower.local import LocalGrid
from fedgrav.federation.flower.server import server_app
from fedgrav.simulation.engine import open_runs

HERE = Path(__file__).parent
SECRET = 73219.5


def write_site(path, seed):
    """A stream whose test rows hold a fault, with a reading and a label that must stay there."""
    rows = pd.DataFrame(np.random.default_rng(seed).normal(20, 1, (1500, 2)), columns=["x", "y"])
    rows = rows.assign(time=pd.date_range("2026-01-01", periods=1500, freq="s"), label="normal")
    rows.loc[1300:1340, ["x", "label"]] = SECRET, "s3cret"
    Path(path).parent.mkdir(exist_ok=True)
    rows.to_csv(path, index=False)


class Deployment(LocalGrid):
    """Nodes with these configs. `heard` is all that the server was sent."""

    def __init__(self, node_configs, run_config):
        super().__init__(client_app(open_site), len(node_configs))
        for context, config in zip(self._contexts.values(), node_configs, strict=True):
            context.node_config = config
            vars(context)["run_config"] = run_config
        self.heard, self.run_config = b"", run_config

    def pull_messages(self, message_ids):
        for reply in (replies := super().pull_messages(message_ids)):
            if reply.has_error():
                self.heard += reply.error.reason.encode()
            elif data := payload(reply):
                self.heard += zlib.decompress(data.partition(b"\n")[2])
        return replies

    def play(self):
        self.serve(server_app(lambda _, nodes: open_runs(self.run_config, nodes)))
        return json.loads(Path("out/results.json").read_text())


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "tracebacklimit", 1000, raising=False)  # a refusal sets it
    caplog.set_level(logging.INFO, "flwr")
    write_site("north/site.csv", 0), write_site("south/site.csv", 1)


def test_nodes_federate_their_files_and_each_failure_is_named_without_a_reading(caplog):
    Path("broken.csv").write_text(f"{SECRET}\n")
    configs = [
        *({"data": "north/site.csv"}, {"data": "south/site.csv"}),
        *({"data": "gone.csv"}, {"data": "broken.csv", "label": "none such"}),
        *({"state": "nowhere", "name": "pump house"}, {}),
    ]
    grid = Deployment(configs, {"rounds": 2, "seeds": 2, "out": "out"})
    results = grid.play()

    assert list(results["gateways"]) == ["site", "site (2)"]
    assert results["gateways"]["site"]["federated"]["recall"] == 1
    assert results["gateways"]["site"]["federated"]["incidents"] == 1
    assert results["failures"] == {
        "gone": Cause.NO_FILE,
        "broken": Cause.BAD_DATA,
        "pump house": Cause.NO_GATEWAY,
        "node 7": Cause.NO_SOURCE,
    }
    assert f"gone failed: {Cause.NO_FILE}" in caplog.text and "[ROUND 2/2]" in caplog.text
    assert b"73219" not in grid.heard and b"s3cret" not in grid.heard
    assert b'"scores":["<f' not in grid.heard
    by_seed = results["comparison"][-1]["auc"]["by_seed"]
    assert results["seeds"] == [0, 1] and min(by_seed) > 0.9


def test_a_file_that_grows_during_the_run_is_not_tested_on_rows_that_were_learnt():
    class Growing(Deployment):
        def push_messages(self, messages):
            with Path("south/site.csv").open("a") as file:
                file.write("20,20,2026-01-02 00:00:00,normal\n")
            return super().push_messages(messages)

    configs = [{"data": "north/site.csv"}, {"data": "south/site.csv", "name": "south"}]
    results = Growing(configs, {"rounds": 1, "out": "out"}).play()
    assert results["failures"] == {"south": Cause.CHANGED_DATA}


@pytest.mark.parametrize(
    ("run_config", "message"),
    [
        ({}, "no node could answer"),
        ({"infected": 1}, "infected needs the run's own data"),
        ({"nodes": 2, "timeout": 0.1}, "only 1 of 2 nodes connected"),
        ({"data": "site.csv"}, "full path"),
    ],
)
def test_a_run_that_cannot_work_ends_at_once(run_config, message):
    with pytest.raises(ValueError, match=message):
        Deployment([{}], run_config).play()
    assert sys.tracebacklimit == 0


@pytest.mark.slow
def test_real_supernodes_bring_a_file_or_a_running_gateway(run_offline):
    log = run_offline("sh", HERE / "stock.sh", HERE.parents[1])
    results = json.loads(Path("out/results.json").read_text())
    (run,) = json.loads(Path("runs.json").read_text())["runs"]

    assert run["status"] == "finished:completed"
    assert results["failures"] == {"gone": Cause.NO_FILE} and f"failed: {Cause.NO_FILE}" in log
    assert re.search(r"\[ROUND 2/2\].*Aggregated MetricRecord: {'auc'", log, re.DOTALL)
    assert results["rounds"][-1]["profiles"][0]["gateways"] == 2
    assert results["gateways"]["pumps"]["rows_learnt"] == 1500
    assert results["gateways"]["site"]["federated"]["recall"] == 1
    assert "took the fleet's model of round 2" in Path("gateway.log").read_text()
    assert "Traceback" not in log and "73219" not in log + json.dumps(results)
