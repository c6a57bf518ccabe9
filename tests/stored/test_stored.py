"""Files as each format's first release wrote them. They stay here, and must go on opening."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedgrav import Detector
from fedgrav.deploy.bundle import Bundle
from fedgrav.deploy.fleet import Fleet
from fedgrav.deploy.history import ServerHistory
from fedgrav.deploy.keys import new_gateway_key
from fedgrav.federation.server.rounds import advance
from fedgrav.gateway.control import Control
from fedgrav.gateway.gateway_pb2 import Reading
from fedgrav.pipeline import Pipeline
from fedgrav.sources import Batch
from tests.pipeline.plant import dated, days_of, site
from tests.rig import Gateway


@pytest.fixture(params=["1"])
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "stored")


def pressures(level, n_rows=60):
    return np.random.default_rng(0).normal(level, 0.1, n_rows).round(2)


def test_a_detector_keeps_its_history_its_fleet_and_what_it_accepted(stored):
    detector = Detector.load(stored / "detector.model")
    assert detector.online_.ensemble.fleet
    for level, is_alarm in (4, False), (7, False), (40, True):
        scores = detector.anomaly_score(pd.DataFrame({"bar": pressures(level), "mode": "on"}))
        assert (np.median(scores) > 0.5) == is_alarm


def test_a_saved_run_closes_the_incident_that_was_open(stored):
    pipeline, lines = Pipeline.load(stored / "model.fedgrav"), np.arange(300, 600)
    batch = Batch(pd.DataFrame({"bar": pressures(4, 300)}), lines + 1, lines.astype(float))
    events = [(change, one.start) for change, one in pipeline.feed(batch).events]
    assert [event for event in events if event[0] != "updated"] == [("closed", 260)]
    assert any(one.labelled for one in pipeline.member.profiles.values())


def test_a_fortnight_of_a_stream_goes_on_with_no_false_incident(stored):
    """It had a daily cycle, a gap, an accepted rise of `flow`, and `bar` high since day 13.9."""
    pipeline, readings = Pipeline.load(stored / "fortnight.fedgrav"), site(22, 600, seed=1)
    readings.loc[:14.5, "bar"] += 3
    readings.loc[16:16.1, "flow"] += 20
    readings.loc[17.5:17.625, "temp"] += 15
    pipeline.feed(dated(readings.loc[14:]))
    spans = [days_of(one) for one in pipeline.incidents() if days_of(one)[1] > 14]
    assert np.allclose(spans, [(13.9, 14.5), (17.5, 17.625)], atol=0.01)
    assert not (pipeline.refused or pipeline.log.open)


def test_housekeeping_that_is_now_left_out_is_not_missed(stored):
    pipeline = Pipeline.load(stored / "housekeeping.fedgrav")
    times = 1.8e9 + 60 * np.arange(300, 600)
    names = pd.Categorical(["zigbee2mqtt/cellar"] * 300)
    batch = Batch(pd.DataFrame({"bar": pressures(4, 300)}), np.arange(601, 901), times, names)
    assert pipeline.feed(batch).events == pipeline.tick(times[-1]) == []
    assert list(pipeline.log.muted) == ["esp/sensor/wifi_signal/state"]


def test_a_gateway_goes_on_from_its_model_file_and_its_journal(stored):
    (stored / "gateway").rename(stored / "state")
    with Gateway(stored) as gateway:
        (verdict,) = Control(gateway.state).score([Reading(device="pump", numbers={"bar": 9.0})])
        assert verdict.score > 0.5
        assert gateway.view.status()["rows"] == 451
        assert [one["open"] for one in gateway.view.incidents()] == [True]


def test_a_server_goes_on_from_its_checkpoint(stored):
    history = ServerHistory(stored / "server")
    assert [one.model_round for one in history.rounds()] == [1, 2, 3, 4, 5]
    state = advance(history.state(), {})
    assert (state.round, set(state.summaries)) == (6, {"a", "b", "c"})
    assert "leak" in state.profiles[0].model(None, "a", {}).classifier.published.machine.classes


def test_a_fleet_knows_its_settings_and_whom_it_enrolled(stored):
    fleet = Fleet.open(stored / "server")
    assert str(fleet.settings().public) == "127.0.0.1:9443"
    assert [one.position for one in fleet.enrolled().values()] == [(52, 4), None, None]


def test_a_bundle_names_its_gateway_and_its_server(stored):
    path, key = stored / "a.bundle", new_gateway_key()  # no private key is kept among the files
    path.write_text(path.read_text().replace("KEY", key))
    bundle = Bundle.read(path)
    assert (bundle.name, bundle.server, bundle.private_key) == ("a", "127.0.0.1:9443", key)
