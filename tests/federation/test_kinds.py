"""Only like devices vouch for one another, and a newcomer scores by the kind that it resembles."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedgrav import Detector, simulate
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import MAX_KINDS, MAX_PROFILES, PROFILE_BYTES
from fedgrav.federation.server.rounds import FleetState, advance
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.simulation import synthetic
from fedgrav.simulation.experiment import run
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.site import SimulatedSite
from fedgrav.sources import Batch
from fedgrav.storage import codec

FREEZER, FRIDGE = -18, 4
HISTORY = 3000


def readings(level, n_rows, seed):
    rng = np.random.default_rng([seed, n_rows])
    return pd.DataFrame(
        {"temp": rng.normal(level, 0.3, n_rows), "amps": rng.normal(2, 0.1, n_rows)}
    )


def batch(rows, start=0, device="cold"):
    lines = start + np.arange(len(rows))
    return Batch(rows, lines, lines.astype(float), pd.Categorical([device] * len(rows)))


def gateway(seed, *levels, **settings):
    pipeline = Pipeline(Settings(**settings))
    for n, level in enumerate(levels):
        pipeline.teach(batch(readings(level, HISTORY, 100 * seed + n), device=f"d{n}"))
    pipeline.finish_teaching(timed=True)
    return pipeline


def federate(gateways, rounds=3, state=None):
    state = state or FleetState(0)
    for _ in range(rounds):
        models = {str(n): state.model_for(state.audience(str(n))) for n in range(len(gateways))}
        state = advance(
            state, {n: codec.encode(gateways[int(n)].exchange(m)) for n, m in models.items()}
        )
    return state


def opened(outcome):
    return [incident for change, incident in outcome.events if change == "opened"]


@pytest.mark.parametrize("window", ["", "none"], ids=["streams", "rows"])
@pytest.mark.parametrize(
    ("levels", "fault"),
    [
        ([[FREEZER]] * 3 + [[FRIDGE]] * 3, FRIDGE),
        ([[FREEZER], [FRIDGE]], FRIDGE),
        ([[FREEZER, FRIDGE]], FRIDGE),
        ([[FREEZER, FRIDGE]] * 4, FRIDGE),
        ([[room] for room in range(18, 28)], 22),
    ],
    ids=["three of each", "one of each", "on one gateway", "both on every gateway", "ten rooms"],
)
def test_another_devices_normal_excuses_no_lasting_fault(levels, fault, window):
    gateways = [gateway(seed, *own, window=window) for seed, own in enumerate(levels)]
    assert not federate(gateways).suspects
    assert not any(one.incidents() or one.tick(0) for one in gateways)
    outcome = gateways[0].feed(batch(readings(fault, 3000, 9), HISTORY, "d0"))
    assert np.mean(outcome.scores > 0.5) > 0.99
    assert [one.is_open for one in gateways[0].incidents() if one.kind == "anomaly"] == [True]


@pytest.mark.parametrize("window", [None, "auto"])
def test_nor_does_it_through_flower(window):
    levels = {"a": FREEZER, "b": FREEZER, "c": FREEZER, "x": FRIDGE, "y": FRIDGE, "z": FRIDGE}
    rows = {name: readings(level, HISTORY, ord(name)) for name, level in levels.items()}
    fleet, newcomer = (found := simulate(rows, random_state=0, window=window)), found.newcomer()
    newcomer.partial_fit(readings(FREEZER, 20, 1))
    assert [one.gateways for one in fleet.results.rounds[-1].profiles] == [3, 3]
    for freezer in fleet.detectors["a"], newcomer:
        assert np.mean(freezer.watch(readings(FREEZER, 60, 9)) > 0.5) < 0.05
        assert np.mean(freezer.watch(readings(FRIDGE, 3000, 9)) > 0.5) > 0.99


@pytest.mark.parametrize("window", ["", "none"], ids=["streams", "rows"])
def test_a_newcomer_scores_at_once_and_learns_nothing_that_alarms(window):
    gateways = [gateway(n, level, window=window) for n, level in enumerate([FREEZER, FRIDGE] * 3)]
    gateways.append(new := Pipeline(Settings(window=window)))
    new.feed(batch(readings(FREEZER, 3, 7)))
    federate(gateways)
    assert not new.warming_up()
    start = 3
    for level, n_rows in (FREEZER, 20), (FRIDGE, 100), (FREEZER, 1500), (FRIDGE, 101):
        alarms = new.feed(batch(readings(level, n_rows, 9), start)).scores > 0.5
        assert alarms.mean() > 0.95 if level == FRIDGE else alarms.mean() < 0.06
        start += n_rows
    assert next(new.detectors()).ensemble.model is not None


def test_a_newcomer_like_no_kind_warms_up_alone_and_raises_nothing():
    gateways = [*(gateway(n, FREEZER) for n in range(3)), new := Pipeline()]
    new.feed(batch(readings(FRIDGE, 3, 7)))
    federate(gateways)
    assert not opened(new.feed(batch(readings(FRIDGE, 1000, 9), 3)))
    assert not new.warming_up()


def test_a_newcomer_keeps_its_own_window():
    gateways = [*(gateway(n, FREEZER, window="none") for n in range(3)), new := Pipeline()]
    new.feed(batch(readings(FREEZER, 3, 7)))
    federate(gateways)
    new.feed(batch(readings(FREEZER, 1000, 9), 3))
    assert opened(new.feed(batch(readings(FREEZER, 200, 9).assign(temp=-18.0), 1003)))


@pytest.mark.parametrize("is_newcomer", [False, True])
def test_like_devices_excuse_no_stuck_or_noisy_sensor(is_newcomer):
    rows = {name: readings(FREEZER, HISTORY, ord(name)) for name in "abcdef"}
    fleet = simulate(rows, rounds=2, random_state=0, window="auto")
    detector = fleet.newcomer() if is_newcomer else fleet.detectors["a"]
    alone = Detector(window="auto", random_state=0).fit(rows["a"])
    healthy = readings(FREEZER, 5000, 9)
    assert np.mean(detector.anomaly_score(healthy) > 0.5) < 0.005
    for temp in -18.0, 4 * healthy["temp"] + 54, healthy["temp"] + 1.5:
        faulty = healthy.assign(temp=temp)
        found, by_itself = (np.mean(one.anomaly_score(faulty) > 0.5) for one in (detector, alone))
        assert found > max(by_itself - 0.05, 0.3)


def test_a_young_gateway_is_no_worse_for_joining_and_none_is_suspect():
    """Rows of several modes, one so rare that no gateway has ten of it."""

    def traffic(n_rows, seed):
        rng = np.random.default_rng(seed)
        modes = np.random.default_rng(0).normal(0, 3, (4, 12))
        return modes[rng.choice(4, n_rows, p=[0.5, 0.3, 0.15, 0.05])] + rng.normal(
            0, 0.3, (n_rows, 12)
        )

    rows = {str(n): traffic(93, n) for n in range(1, 13)}
    fleet = simulate(rows | {"big": traffic(3000, 50)}, rounds=2, random_state=0)
    assert not fleet.results.notices()
    normal, attacks = traffic(4000, 98), traffic(500, 99) + 2.5 * (np.arange(12) < 3)

    def recall(detector):
        return np.mean(detector.surprise(attacks) > np.quantile(detector.surprise(normal), 0.99))

    alone = np.mean([recall(Detector(random_state=0).fit(X)) for X in rows.values()])
    assert np.mean([recall(fleet.detectors[name]) for name in rows]) >= alone - 0.02


def test_devices_past_a_summarys_room_are_told_of():
    pipeline = Pipeline(Settings(window="none"))
    for n in range(MAX_KINDS + 2):
        rows = np.random.default_rng(n).normal(3**n, 3**n / 100, (1500, 50))
        pipeline.teach(batch(pd.DataFrame(rows).add_prefix("c"), device=f"d{n}"))
    pipeline.finish_teaching(timed=True)
    summary = pipeline.exchange(FleetModel(0))
    assert len(summary.profiles[0].groups) == MAX_KINDS
    assert len(codec.encode(summary)) < PROFILE_BYTES
    assert "not shared with the fleet: 2 devices" in pipeline.notices()[0]

    for n in range(MAX_PROFILES):
        pipeline.teach(batch(readings(0, 40, n).add_prefix(str(n)), device=f"e{n}"))
    pipeline.finish_teaching(timed=True)
    pipeline.exchange(FleetModel(1))
    assert "not shared with the fleet: 3 devices" in pipeline.notices()[0]


def test_a_new_pumping_station_ranks_its_faults_no_worse_for_joining():
    """On the rows after the warm-up, which it cannot score alone. One run is too noisy to tell."""
    stations = [SimulatedSite(holdings, Settings()) for holdings in synthetic.fleet(6, 0)]
    run(stations, SimulationHooks(rounds=2, seed=0))
    aucs = {"alone": [], "joined": []}
    for seed in range(6):
        rows = synthetic.fleet(6, seed)[-1].test
        alone = Pipeline().feed(rows).scores
        joined = deepcopy(stations[-1].pipeline).feed(rows).scores
        is_fault, is_scored = np.asarray(rows.labels != "normal"), np.isfinite(alone)
        for side, scores in ("alone", alone), ("joined", joined):
            aucs[side].append(roc_auc_score(is_fault[is_scored], scores[is_scored]))
    assert np.mean(aucs["joined"]) > np.mean(aucs["alone"]) - 0.003


def test_a_newcomer_that_alarms_for_long_learns_none_of_it_and_holds_no_more():
    gateways = [*(gateway(n, FREEZER) for n in range(3)), new := Pipeline()]
    new.feed(batch(readings(FREEZER, 3, 7)))
    federate(gateways)
    sizes = []
    for start in range(3, 6003, 2000):
        assert np.mean(new.feed(batch(readings(FRIDGE, 2000, start), start)).scores > 0.5) > 0.99
        sizes.append(len(codec.encode(next(new.detectors()))))
    assert sizes[-1] < sizes[0] + 1000
