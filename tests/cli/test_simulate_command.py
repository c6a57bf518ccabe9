import json
import re

import numpy as np
import pandas as pd
import pytest

from fedgrav import Detector
from fedgrav.federation.client.client import FederationClient
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.gateway.store.folder import Folder
from fedgrav.gateway.store.spool import Spool
from fedgrav.simulation.results import Assessment, Figures, mean_figure
from fedgrav.storage import codec


def traffic(n_rows, seed, scale=1):
    values = np.random.default_rng(seed).lognormal(3, 0.2, (n_rows, 3)) * [scale, 1, 1]
    return pd.DataFrame(values, columns=["packets", "size", "gap"])


def test_the_demo_shows_federation_at_work(fedgrav, tmp_path):
    done = fedgrav("demo", "--out", tmp_path)
    assert "It was named at station-2" in done.out
    sound, infected, newcomer = (
        tuple(map(int, found))
        for found in re.findall(r"caught (\d+) of \d+ faults alone and (\d+)", done.out)
    )
    assert sound[1] >= sound[0] >= 15
    assert infected[1] > infected[0] and newcomer[1] > newcomer[0]
    gateways = json.loads((tmp_path / "results.json").read_text())["gateways"]
    floods = [i for one in gateways.values() for i in one["incidents"] if i["attack"] == "flood"]
    assert {incident["reasons"][0][0] for incident in floods} == {"requests"}
    assert [name for name, one in gateways.items() if one["rows_set_aside"]] == ["station-5"]


def test_a_folder_gives_a_gateway_for_each_device_and_a_class_for_each_file(fedgrav, tmp_path):
    for n, device in enumerate(["camera", "doorbell", "[red]plug"]):
        (tmp_path / device).mkdir()
        traffic(600, n).to_csv(tmp_path / device / "benign.csv", index=False)
        traffic(200, 9 + n, scale=30).to_csv(tmp_path / device / "mirai.csv.gz", index=False)
    printed = fedgrav("simulate", tmp_path).out
    for word in "[red]plug", "AUC", "1.000 → 1.000", "mirai", "precision":
        assert word in printed


def test_a_column_names_the_gateways_and_streams_are_tested_on_their_end(fedgrav, tmp_path):
    sites = [
        traffic(900, n).assign(site=name, time=pd.date_range("2026-01-01", periods=900, freq="s"))
        for n, name in enumerate("abc")
    ]
    sites[1].loc[700:760, "size"] *= 20
    pd.concat(sites).to_csv(tmp_path / "sites.csv", index=False)
    results = json.loads(
        fedgrav("simulate", tmp_path / "sites.csv", "--node", "site", "--json").out
    )
    found = {
        name: [i["first_line"] for i in g["incidents"]] for name, g in results["gateways"].items()
    }
    assert found == {"a": [], "b": [pytest.approx(700, abs=3)], "c": []}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--nodes", 0], "nodes must be"),
        (["--test-fraction", 1], "test fraction"),
        (["--node", "nowhere"], "nowhere"),
        (["--window", "fast"], "a window is"),
        (["--false-alarm-rate", 2], "must lie in"),
        (["--rounds", "many"], "--rounds"),
        (["--nodes", 3, "--infected", 4], "4 gateways cannot be infected in a fleet of 3"),
        (["--infected", 1], "labelled as attacks"),
        (["--partition", "class"], "labelled as attacks"),
        (["--partition", "dirichlet:0"], "ALPHA above 0"),
        (["--partition", "dirichlet"], "ALPHA above 0"),
        (["--partition", "iid", "--node", "size"], "neither nodes nor a partition"),
        (["--partition", "iid", "--window", 16], "independent rows"),
        (["--participation", 0], "participation must lie in (0, 1]"),
        (["--contamination", 1], "contamination must lie in (0, 1)"),
        (["--seeds", 0], "seeds must be"),
        (["--baseline", "forest"], "the only baseline"),
        (["--shared-test", "--test-fraction", 0], "needs test rows"),
    ],
)
def test_bad_options_get_one_line(fedgrav, tmp_path, options, cause):
    traffic(100, 0).to_csv(tmp_path / "rows.csv", index=False)
    done = fedgrav("simulate", tmp_path / "rows.csv", *options)
    assert done.status
    assert done.err.count("\n") == 1
    assert cause in done.err


def test_the_operator_can_see_the_summary(fedgrav, tmp_path):
    assert "holds no summary" in fedgrav("summary", "--state", tmp_path).err
    summary = FederationClient().exchange(FleetModel(0), [Detector().fit(traffic(300, 0)).online_])
    Folder(tmp_path).spool.mkdir()
    Spool(Folder(tmp_path).spool).answer(b"model", codec.encode(summary))
    assert "mean: 3 numbers: 3." in fedgrav("summary", "--state", tmp_path).out
    shown = json.loads(fedgrav("summary", "--state", tmp_path, "--json").out)
    assert (
        shown["profiles"][0]["groups"][0]["counts"] == summary.profiles[0].groups[0].counts.tolist()
    )


def test_the_mean_row_is_of_the_same_gateways_on_both_sides():
    def assessed(alone, federated):
        return Assessment(0, 0, Figures(recall=alone), Figures(recall=federated), {}, {}, [])

    everyone = [assessed(0.08, 0.05), assessed(None, 0.9)]
    assert [mean_figure(everyone, side, "recall") for side in ("alone", "federated")] == [
        0.08,
        0.05,
    ]
