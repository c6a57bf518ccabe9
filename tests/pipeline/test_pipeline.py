import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.pipeline import Incident, Pipeline, Reason, Settings
from fedgrav.pipeline import pipeline as pipeline_module
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.wording import describe
from fedgrav.storage import codec
from tests.pipeline.plant import batch_of, healthy, in_chunks, incidents_in, interleaved, outline


@cache
def eventful():
    """Devices with different columns: a step, a silence, a spike, and keys that change."""
    pump, fan, meter = healthy(1_300), healthy(1_300, 3, names=("rpm",)), healthy(1_300, 2)
    pump.loc[700:900, "bar"] += 15
    fan.loc[1_000, "rpm"] = 0
    meter.loc[600:850, "temp"] = np.nan
    meter["mode"] = pd.Categorical([None] * 700 + ["on"] * 600)
    return interleaved({"pump": pump, "fan": fan.drop(range(500, 600)), "meter": meter})


@cache
def unbroken():
    return Pipeline().feed(eventful())


def assert_same(scores, events):
    np.testing.assert_allclose(scores, unbroken().scores, atol=1e-4)
    assert outline(events) == outline(unbroken().events)


def test_each_incident_is_opened_once_and_closed_once():
    events = unbroken().events
    opened = [one for change, one in events if change == "opened"]
    assert [one.id for one in opened] == [1, 2, 3, 4, 5]
    assert sorted(one.id for change, one in events if change == "closed") == [1, 2, 3, 4, 5]
    assert sorted((one.device, one.kind) for one in opened) == [
        ("fan", "anomaly"), ("fan", "silence"),
        ("meter", "columns"), ("meter", "columns"), ("pump", "anomaly"),
    ]  # fmt: skip


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 1_000), min_size=1, max_size=5).map(lambda some: [1, *some, 97]))
def test_batching_changes_nothing(sizes):
    assert_same(*in_chunks(Pipeline(), eventful(), sizes))


def test_batching_changes_nothing_in_a_flow_log():
    rng = np.random.default_rng(0)
    readings = pd.DataFrame(rng.normal(size=(3_000, 3)), columns=list("abc"))
    sources = rng.choice(list("pqrs"), 3_000)
    readings.loc[(sources == "p") & (np.arange(3_000) // 600 == 2), "a"] += 5
    flows, choices = batch_of(readings, devices=sources), Settings(flows=True)
    whole, (scores, events) = (
        Pipeline(choices).feed(flows),
        in_chunks(Pipeline(choices), flows, [1, 7, 60]),
    )
    np.testing.assert_allclose(scores, whole.scores, atol=1e-4)
    assert outline(events) == outline(whole.events)
    assert {(one.id, one.device) for _, one in events} == {(1, "p")}
    assert (events[0].change, events[-1].change) == ("opened", "closed")


@pytest.mark.parametrize("cut", [101, 2_207])  # in the warm-up; mid-window and mid-incident
def test_a_saved_pipeline_goes_on_as_if_unbroken(cut, tmp_path):
    pipeline = Pipeline()
    before = pipeline.feed(eventful().take(slice(cut)))
    pipeline.save(tmp_path / "state")
    after = Pipeline.load(tmp_path / "state").feed(eventful().take(slice(cut, None)))
    assert_same(np.r_[before.scores, after.scores], before.events + after.events)


def test_a_new_process_goes_on_as_if_unbroken(tmp_path):
    pipeline, path = Pipeline(), tmp_path / "state"
    pipeline.feed(eventful().take(slice(2_207)))
    assert any(one.is_open for one in pipeline.incidents())
    pipeline.save(path)
    script = (
        "import pathlib, sys; from tests.pipeline.test_pipeline import *;"
        "print(outline(Pipeline.load(pathlib.Path(sys.argv[1]))"
        ".feed(eventful().take(slice(2207, None))).events))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.strip() == str(
        outline(pipeline.feed(eventful().take(slice(2_207, None))).events)
    )


def test_a_damaged_state_is_refused_by_name(tmp_path):
    (tmp_path / "state").write_bytes(codec.encode(Pipeline())[:-3])
    with pytest.raises(ValueError, match="state: damaged Pipeline"):
        Pipeline.load(tmp_path / "state")


def test_warm_up_says_what_it_needs_and_gives_no_score():
    pipeline = Pipeline()
    scores, _ = pipeline.feed(batch_of(healthy(10), devices="pump"))
    assert np.isnan(scores).all()
    assert pipeline.warming_up() == {"pump": 390}
    assert len(pipeline.feed(batch_of(healthy(0))).scores) == 0


def test_what_is_taught_replaces_the_warm_up_but_for_labelled_attacks():
    readings, labels = healthy(300), np.array(["normal"] * 250 + ["attack"] * 50)
    readings.loc[250:, "bar"] = 90
    pipeline = Pipeline()
    pipeline.teach(replace(batch_of(readings), labels=pd.Categorical(labels)))
    scores, _ = pipeline.feed(batch_of(readings[250:], first=300))
    assert (scores > 0.5).all()


def test_a_key_that_vanishes_and_one_that_appears_are_each_told_once():
    readings = healthy(4_000, names=("flow", "bar", "temp", "rpm"))
    readings.loc[1_000:1_199, "bar"] = readings.loc[2_000:2_199, "bar"] = np.nan
    readings.loc[:1_199, "rpm"] = np.nan
    readings.loc[3_500, "rpm"] = 0
    pipeline = Pipeline()
    assert np.isfinite(pipeline.feed(batch_of(readings)).scores[400:]).all()
    gone, new, spike = pipeline.incidents()
    assert describe(gone) + describe(new) == ["no longer reports bar", "new reading rpm"]
    assert (spike.first_line, spike.reasons[0].column) == (3_500, "rpm")


def test_keys_that_come_and_go_are_no_news():
    readings, rng = (
        healthy(4_000, names=("flow", "bar", "battery", "link")),
        np.random.default_rng(0),
    )
    readings.loc[rng.random(4_000) > 0.01, "battery"] = np.nan
    readings.loc[rng.random(4_000) > 0.5, "link"] = np.nan
    assert incidents_in(batch_of(readings)) == []


def test_a_device_that_is_too_wide_is_refused_and_the_others_go_on():
    wide = pd.DataFrame({f"text{k}": pd.Categorical(["x"] * 500) for k in range(70)})
    pipeline = Pipeline()
    scores, _ = pipeline.feed(interleaved({"wide": wide, "pump": healthy(500)}))
    assert np.isfinite(scores[801::2]).all()
    assert "limit of 2,048" in next(iter(pipeline.refused))


def test_ever_new_names_take_bounded_room_and_shut_no_real_device_out(monkeypatch):
    monkeypatch.setattr(pipeline_module, "SWEEP_ROWS", 1_000)
    pipeline, sizes = Pipeline(Settings(max_devices=50)), []
    for first in range(0, 30_000, 3_000):
        names = np.array([f"junk{k}" for k in range(first, first + 3_000)], object)
        if first:
            names[::10] = "pump"
        scores, _ = pipeline.feed(batch_of(healthy(3_000, first), devices=names, first=first))
        sizes.append(sum(len(codec.encode(d)) for n, d in pipeline.devices.items() if n != "pump"))
        assert len(pipeline.devices) <= 50
    assert max(sizes[5:]) <= 1.1 * max(sizes[:5]) + 100
    assert np.isfinite(scores[::10]).all()
    assert pipeline.refused["more than the limit of 50 devices"] > 20_000


def test_a_long_incident_keeps_a_bounded_sample_of_its_first_and_latest_rows():
    readings = healthy(9_000)
    readings.loc[1_000:, "bar"] = np.arange(1_000, 9_000)
    [incident] = incidents_in(batch_of(readings))
    first, latest = (sample.frame()["bar"] for sample in incident.samples)
    assert (first.iloc[0], latest.iloc[-1]) == (1_000, 8_999)
    assert len(first) + len(latest) <= 1_280


@pytest.mark.parametrize("window", ["3", "fast", "5 parsecs"])
def test_a_bad_window_is_refused(window):
    with pytest.raises(ValueError, match="a window"):
        Settings(window=window)


def test_a_sensor_and_a_flow_source_of_one_name_keep_their_own_incidents():
    readings, pipeline = healthy(2_000), Pipeline()
    readings.loc[1_500:, "bar"] += 30
    batch = batch_of(readings, devices="10.0.0.5")
    for part in slice(1_700), slice(1_700, None):
        pipeline.feed(batch.take(part))
        pipeline.feed(replace(batch.take(part), are_flows=True))
    sensor, source = pipeline.incidents()
    assert not pipeline.refused
    assert pipeline.exchange(FleetModel(0)).health.rows == 4_000
    assert [(change, one.id) for change, one in pipeline.accept(source.id)] == [("closed", 2)]
    assert sensor.is_open


def test_a_label_takes_the_rows_of_the_column_that_was_at_fault():
    readings, pipeline = healthy(3_000, names=("flow", "rpm")), Pipeline()
    readings.loc[:1_000, "rpm"] = np.nan
    readings.loc[2_500:2_600, "rpm"] = 900
    pipeline.label(incidents_in(batch_of(readings), pipeline)[-1].id, "overspeed")
    taught = [part.profile for part in pipeline.exchange(FleetModel(0)).profiles if part.classes]
    assert [profile.columns.names for profile in taught] == [("rpm",)]


@pytest.mark.parametrize("n_gone", [1, 2])
def test_every_event_can_be_put_in_words(n_gone):
    readings = healthy(900)
    readings.iloc[600:, :n_gone] = np.nan
    [(_, notice)] = Pipeline().feed(batch_of(readings)).events
    assert describe(notice)[0].startswith("no longer reports")
    assert len(notice.reasons) == n_gone


def test_a_far_reading_gets_no_decimals_from_a_narrow_usual_range():
    incident = Incident("anomaly", "", 0, 0, 1, 1, (Reason("kw", "value", 8.79, 0.0, 0.0, 0.005),))
    assert describe(incident) == ["kw 8.79, usually 0 to 0.0050"]


def test_columns_that_there_is_no_room_for_are_named():
    readings, pipeline = healthy(3_000, names="abcde"), Pipeline()
    for place, name in enumerate("bcde", 1):
        readings.loc[: 500 * place, name] = np.nan
    pipeline.feed(batch_of(readings, devices="pump"))
    assert pipeline.notices()[0].startswith("not watched: e of pump")


def test_a_device_that_fails_loses_no_other_devices_rows(monkeypatch):
    feed = Device.feed
    monkeypatch.setattr(Device, "feed", lambda d, *rest: 1 / (d.name != "fan") and feed(d, *rest))
    pipeline = Pipeline()
    scores, _ = pipeline.feed(interleaved({"fan": healthy(500), "pump": healthy(500)}))
    assert np.isfinite(scores[801::2]).all()
    assert pipeline.set_aside == dict.fromkeys(range(0, 1_000, 2), pipeline_module.FAILED)
