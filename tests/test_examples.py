import json
import os
import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def python(samples, monkeypatch, capsys):
    """Runs an example in this process, and gives what it prints."""

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(EXAMPLES / script)
        return capsys.readouterr().out

    return run


def test_the_three_planted_faults_are_found_and_nothing_else(samples, run_offline):
    printed = run_offline(EXAMPLES / "find_faults.sh", "freezers.csv")
    found = map(json.loads, Path("faults/incidents.jsonl").read_text().splitlines())

    assert [(one["device"], one["kind"]) for one in found] == [
        ("dairy", "anomaly"),
        ("fish", "anomaly"),
        ("meat", "silence"),
    ]
    assert "current_a is stuck" in printed
    assert "current_a is stuck" in Path("faults/report.html").read_text()


def test_a_capture_gives_a_rule_for_the_beacon_and_one_for_the_scan(python):
    assert re.findall("Block (.*?),", python("capture_to_incident.py")) == [
        "tcp from 192.168.1.12 to 203.0.113.7 port 4444",
        "tcp from 192.168.1.12 to 192.168.2.0/24 port 23",
    ]


def test_the_scikit_learn_pipeline_catches_the_floods_and_says_why(python):
    printed = python("scikit_learn_pipeline.py", "flows.csv")
    precision, recall = map(float, re.search(r"attack +(\S+) +(\S+)", printed).groups())

    assert precision > 0.95 and recall > 0.95
    assert "bytes_a_packet" in printed


def test_plain_averaging_lets_in_the_attack_that_the_vote_keeps_out(python):
    caught = dict(re.findall(r"(\w+): a newcomer catches (\d+)%", python("own_aggregation.py")))
    assert int(caught["by_rows"]) < 10 and int(caught["vote"]) > 95


def test_the_loop_tells_of_the_open_door_and_the_stuck_sensor(python):
    told = re.findall(r"(\w+): (\w+) \(", python("row_by_row.py", "freezers.csv"))
    assert set(told) == {("dairy", "temp_c"), ("fish", "current_a")}


def test_a_source_of_ones_own_feeds_a_pipeline(python):
    assert re.findall(r"opened (\w+) (\w+)", python("own_source.py")) == [("south", "temp")]


def test_a_scorer_of_ones_own_finds_the_slips(python):
    caught, false = re.search(
        r"neighbours: catches (\d+)%.* (\S+)%", python("own_scorer.py")
    ).groups()
    assert int(caught) > 95 and float(false) < 0.3


def test_an_output_of_ones_own_hears_of_the_open_door(python):
    first, *_, last = python("own_output.py", "freezers.csv").splitlines()
    assert first.startswith("shop: incident 1 opened (dairy): temp_c") and " closed " in last


@pytest.mark.parametrize("n_gateways", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_flwr_run_gives_what_the_simulation_in_process_does(request, run_offline, n_gateways):
    request.getfixturevalue("few_flows" if n_gateways == 4 else "samples")
    if not find_spec("ray"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install the ray extra to run this")
    printed = run_offline(EXAMPLES / "simulate_fleet.sh", "flows.csv", str(n_gateways))
    expected, found = (
        json.loads(Path(folder, "results.json").read_text())
        for folder in ("in-process", "on-flower")
    )

    assert printed.count(f"mean of {n_gateways}") == 2
    assert "The gravity field" in Path("on-flower/report.html").read_text()
    assert found["classes"]["flood"]["recall"] > 0.9
    for name, gateway in expected["gateways"].items():
        assert found["gateways"][name]["federated"] == pytest.approx(gateway["federated"], abs=0.01)
        assert found["gateways"][name]["confusion"] == gateway["confusion"]


def test_a_rule_and_a_scorer_of_ones_own_run_on_partitions_of_flwr_datasets(few_flows, run_offline):
    printed = run_offline("python", EXAMPLES / "own_experiment.py", "flows.csv")
    results = json.loads(Path("own-experiment/results.json").read_text())
    recall = dict(re.findall(r"^(\w+) +(\S+) ", printed.partition("own")[2], re.MULTILINE))

    assert results["options"]["aggregation"] == "trimmed"
    assert results["options"]["scorers"] == ["LocalOutlierFactor"]
    assert len({one["rows_learnt"] for one in results["gateways"].values()}) > 1
    assert float(recall["newcomer"]) > 0.9 > float(recall["pooled"])


@pytest.mark.slow
def test_stock_supernodes_federate_their_own_files(samples, run_offline):
    flows = pd.read_csv("flows.csv")
    flows[:3000].to_csv("north.csv", index=False)
    flows[3000:6000].to_csv("south.csv", index=False)
    printed = run_offline(EXAMPLES / "stock_flower.sh", "north.csv", "south.csv")
    results = json.loads(Path("stock-flower/results/results.json").read_text())

    assert "[ROUND 2/2]" in printed and re.search(r"Aggregated MetricRecord: {'auc'", printed)
    assert list(results["gateways"]) == ["north", "south"] and not results["failures"]
    assert all(one["federated"]["auc"] > 0.99 for one in results["gateways"].values())
    assert "By round" in Path("stock-flower/results/report.html").read_text()


def test_an_attack_labelled_at_one_gateway_is_named_at_the_other(run_offline, program):
    program("mosquitto"), program("nginx")
    assert "south/camera [flood]" in run_offline(EXAMPLES / "two_gateways.sh").splitlines()[-1]
