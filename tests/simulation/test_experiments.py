import json
import tomllib
from importlib import metadata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from fedgrav import simulate
from fedgrav.simulation.autoencoder import FedAvgAutoencoder
from fedgrav.simulation.comparison import Evaluation, compare
from fedgrav.simulation.experiment import run_plan
from fedgrav.simulation.page import write_results
from fedgrav.simulation.plan import MOST_SHARED_ROWS, Plan
from fedgrav.simulation.results import Figures
from tests.hosts.traffic import DAY, home, write_zeek

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of infected gateways

ATTACKS = {"flood": "packets", "scan": "ports", "leak": "size"}


def traffic(n_rows, seed=0):
    """Normal rows in four modes, and three attacks of 4% each."""
    rng = np.random.default_rng(seed)
    modes = rng.integers(4, size=n_rows)
    values = rng.lognormal(3, 0.1, (n_rows, 3)) * (1 + 0.3 * modes[:, None])
    rows = pd.DataFrame(values, columns=list(ATTACKS.values()))
    labels = rng.choice(["normal", *ATTACKS], n_rows, p=[0.88, 0.04, 0.04, 0.04])
    for attack, column in ATTACKS.items():
        rows.loc[labels == attack, column] *= 30
    return rows.assign(protocol=np.where(modes < 2, "tcp", "udp"), label=labels)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    traffic(6000).to_csv(path := tmp_path_factory.mktemp("data") / "rows.csv", index=False)
    return str(path)


def keys(batch):
    """A number that tells each row from all others."""
    return list(batch.readings["packets"] + batch.readings["size"])


@pytest.mark.parametrize("partition", ["iid", "dirichlet:0.05", "dirichlet:100", "class"])
@pytest.mark.parametrize("n_gateways", [1, 2, 7])
def test_every_partition_deals_each_row_once(file, partition, n_gateways):
    fleet = Plan(file, nodes=n_gateways, partition=partition).holdings
    dealt = [key for one in fleet for batch in (one.history, one.test) for key in keys(batch)]
    assert len(fleet) == n_gateways and len(dealt) == len(set(dealt)) == 6000


def test_a_smaller_alpha_skews_the_normal_rows_more(file):
    def skew(partition):
        fleet = Plan(file, nodes=5, partition=partition).holdings
        normal = (one.history.readings[one.history.labels == "normal"] for one in fleet)
        return np.nanstd([np.mean(rows["protocol"] == "tcp") for rows in normal])

    assert skew("dirichlet:0.1") > 3 * skew("dirichlet:100")


@pytest.mark.parametrize(("n_gateways", "sizes"), [(2, {1, 2}), (3, {1}), (7, {1})])
def test_a_partition_by_class_keeps_the_attacks_apart(file, n_gateways, sizes):
    fleet = Plan(file, nodes=n_gateways, partition="class").holdings
    held = [set(one.history.labels) - {"normal"} for one in fleet]
    assert set(map(len, held)) == sizes and set().union(*held) == set(ATTACKS)
    assert all(np.mean(one.history.labels == "normal") > 0.5 for one in fleet)


def test_infection_hides_attacks_of_the_histories_and_leaves_the_tests_alone(file):
    clean = Plan(file, nodes=5, shared_test=True).holdings
    fleet = Plan(file, nodes=5, shared_test=True, infected=2, contamination=0.25).holdings
    attacks = {k for one in clean for k in keys(one.history.take(one.history.labels != "normal"))}
    assert sum(one.is_infected for one in fleet) == 2
    for before, after in zip(clean, fleet, strict=True):
        hidden = after.history.take(after.history.labels.isna())
        share = len(hidden) / (len(hidden) + np.sum(after.history.labels == "normal"))
        assert share == pytest.approx(0.25 * after.is_infected, abs=0.01)
        assert set(keys(hidden)) <= attacks and keys(after.test) == keys(before.test)
        assert not set(keys(after.history)) & set(keys(after.test))


def test_a_shared_test_does_not_grow_with_the_fleet(tmp_path):
    traffic(3 * MOST_SHARED_ROWS).to_parquet(tmp_path / "rows.parquet")
    fleet = Plan(str(tmp_path / "rows.parquet"), nodes=20, shared_test=True).holdings
    assert {(id(one.test), len(one.test)) for one in fleet} == {
        (id(fleet[0].test), MOST_SHARED_ROWS)
    }


OPTIONS = {
    "nodes": 6,
    "partition": "dirichlet:1",
    "participation": 0.5,
    "infected": 1,
    "shared_test": True,
    "baseline": "autoencoder",
    "seeds": 2,
}


@pytest.fixture(scope="module")
def fleet(file):
    rows = pd.read_csv(file)
    labels = rows.pop("label")
    return simulate(rows, labels, 4, 7, test_fraction=0.4, **OPTIONS)


def test_the_command_and_the_function_give_the_same_results(fleet, file, fedgrav, tmp_path):
    flags = [f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in OPTIONS.items()]
    printed = fedgrav("simulate", file, "--rounds=4", "--seed=7", "--out=command", *flags).out
    fleet.save(tmp_path / "function")
    first, second = (
        json.loads((tmp_path / folder / "results.json").read_text())
        for folder in ("command", "function")
    )
    assert first["comparison"] == second["comparison"] and first["gateways"] == second["gateways"]
    assert first["seeds"] == [7, 8] and first["version"] == metadata.version("fedgrav")
    assert first["options"].items() >= OPTIONS.items() and len(first["infected"]) == 1
    last = [one for one in first["comparison"] if one["detector"] == "federated"][-1]["auc"]
    assert last["mean"] == pytest.approx(np.mean(last["by_seed"]))
    assert last["sd"] == pytest.approx(np.std(last["by_seed"], ddof=1))
    assert "autoencoder" in printed and "±" in printed


def test_the_run_config_has_every_option(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())
    config = project["tool"]["flwr"]["app"]["config"]
    assert Plan.from_config(config) == Plan()
    options = {name.replace("_", "-") for name in Plan().options()} - {"aggregation", "scorers"}
    assert options == config.keys() - {"out", "timeout"}


def test_only_a_share_takes_part_and_the_baseline_has_the_same_share(fleet):
    assert {one.answered for one in fleet.results.rounds} == {3}
    sent = fleet.comparison.loc[7, "bytes_up"].unstack()
    assert (sent["federated"].diff()[1:] > 0).all() and not sent["alone"].any()
    assert sent["autoencoder"].diff()[2:].nunique() == 1


def test_the_fleet_helps_by_round_and_the_vote_beats_pooling_an_infection(fleet):
    recall = fleet.comparison["recall"].groupby(["round", "detector"]).mean().unstack()
    assert recall["federated"][0] == recall["alone"][4] < recall["federated"][4]
    assert np.isnan(recall["newcomer"][1]) and recall["newcomer"][4] > recall["pooled"][4]
    scores = [fleet.scores(name) for name in recall]
    assert {len(own) for by_gateway in scores for own in by_gateway.values()} == {
        len(scores[0]["gateway 1"])
    }


def test_another_seed_is_the_run_that_it_would_be_alone(fleet, file):
    options = OPTIONS | {"seeds": 1}
    alone = run_plan(Plan(file, rounds=4, seed=8, **options))[1].results.comparison
    pd.testing.assert_frame_equal(alone.loc[8], fleet.comparison.loc[8])


def test_evaluation_changes_nothing_that_is_learnt():
    gateways = {name: traffic(900, seed) for seed, name in enumerate("abc")}
    labels = {name: rows.pop("label") for name, rows in gateways.items()}
    rows = traffic(500, 9)
    truth = rows.pop("label")
    tested, untested = (
        simulate(gateways, labels, 3, 0, test=t) for t in ({"a": (rows, truth)}, None)
    )
    np.testing.assert_array_equal(tested.scores()["a"], untested.detectors["a"].anomaly_score(rows))
    np.testing.assert_array_equal(
        tested.scores("newcomer")["a"], untested.newcomer().anomaly_score(rows)
    )
    assert tested.comparison["gateways"].eq(1).all()


def test_streams_are_compared_with_a_newcomer_and_never_pooled():
    rng = np.random.default_rng(0)
    gateways = {name: rng.normal(size=(1500, 2)) for name in "ab"}
    fleet = simulate(gateways, None, 2, 0, window=16, test_fraction=0.2)
    assert set(fleet.comparison.loc[0, 2].index) == {"alone", "federated", "newcomer"}


def test_means_are_over_the_gateways_that_every_detector_scored():
    def found(**recalls):
        return Evaluation({name: Figures(recall=value) for name, value in recalls.items()})

    rounds = [{"federated": found(a=0.3, b=0.5)}, {"federated": found(b=0.7, c=1.0)}]
    table = compare(0, found(a=0.1, b=0.2, c=None).figures, rounds)
    assert table["recall"].tolist() == pytest.approx([0.15, 0.4, 0.15, 0.5])
    assert table["gateways"].eq(2).all()


@given(st.lists(st.tuples(st.sampled_from([0, 0.2, 0.5, 0.7, 1]), st.booleans()), min_size=2))
def test_auc_and_f1_are_scikit_learns(rows):
    scores, is_attack = map(np.array, zip(*rows, (0.4, True), (0.6, False), strict=True))
    figures = Figures.of(scores, is_attack, ~is_attack)
    assert figures.auc == pytest.approx(roc_auc_score(is_attack, scores))
    assert figures.f1 == pytest.approx(f1_score(is_attack, scores > 0.5))


def test_fedavg_learns_what_each_gateway_holds_if_it_takes_part():
    rows = np.random.default_rng(0).normal(size=(800, 6))
    gateways = {"a": rows * np.eye(6)[0], "b": rows * np.eye(6)[1], "c": rows * np.eye(6)[2]}
    autoencoder = FedAvgAutoencoder(gateways, 0)
    for _ in range(20):
        autoencoder.train({"a", "b"})
    errors = {name: autoencoder.errors(own).mean() for name, own in gateways.items()}
    assert max(errors["a"], errors["b"]) < 0.1 < errors["c"]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"test": traffic(9)}, "a pair"),
        ({"test": {"z": (traffic(9), None)}}, "'z', which is not a gateway"),
        ({"test": (traffic(9)[["size"]], None)}, "lack the column"),
        ({"test": (traffic(9), None), "test_fraction": 0.2}, "not both"),
        ({"baseline": "autoencoder"}, "needs test rows"),
        ({"infected": 1.5}, "whole number"),
    ],
)
def test_an_impossible_experiment_is_refused(choices, message):
    with pytest.raises(ValueError, match=message):
        simulate({"a": traffic(100)}, **choices)


def test_an_aggregations_weights_may_be_on_any_scale():
    def scores(scale):
        def by_rows(groups, profile, rng):
            return {name: scale * own.counts for name, own in groups.items()}

        rows = traffic(1500)
        fleet = simulate(
            rows, rows.pop("label"), 2, 0, nodes=3, test_fraction=0.2, aggregation=by_rows
        )
        return np.concatenate(list(fleet.scores().values()))

    np.testing.assert_allclose(scores(2**-12), scores(1))


def test_each_sites_flow_log_is_replayed_to_its_hosts_unless_its_rows_are_dealt(tmp_path):
    (sites := tmp_path / "sites").mkdir()
    for seed in range(2):
        log = home(3, seed)
        log.add(log.every(600, 2.5 * DAY), "10.0.0.2", "203.0.113.1", 443)
        flows = log.frame()
        is_beacon = flows["id.resp_h"] == "203.0.113.1"
        write_zeek(
            flows.assign(label=np.where(is_beacon, "beacon", "normal")), sites / f"{seed}.log"
        )
    hooks = run_plan(plan := Plan(str(sites), rounds=2))[1]
    for one in hooks.results.gateways.values():
        assert [incident.device for incident in one.incidents] == ["10.0.0.2"]
        assert one.federated.false_incidents == 0
    assert "203.0.113.1" in write_results(tmp_path, plan, hooks).read_text()
    assert not Plan(str(sites), nodes=3).are_streams
    assert not Plan(str(sites), window="none").are_streams
