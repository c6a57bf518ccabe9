"""No reading, and no failure in scoring one, ends the gateway or holds up the others."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.config import Config
from fedgrav.gateway.engine import Engine
from fedgrav.gateway.health import Health
from fedgrav.gateway.inputs.bulk_client import Message
from fedgrav.gateway.inputs.inbox import Inbox, Published
from fedgrav.gateway.outputs import alerts
from fedgrav.gateway.outputs.ecs import as_ecs
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.folder import Folder
from fedgrav.gateway.store.journal import Journal
from fedgrav.gateway.store.records import UNDESCRIBED
from fedgrav.gateway.view import View
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.pipeline import FAILED
from fedgrav.sources import Batch
from fedgrav.sources.records import RecordReader
from fedgrav.storage import codec
from tests.rig import until

ODD = [
    None,
    "",
    "ERR",
    "NaN",
    "1e999",
    "20.5 °C",
    "\ud800",
    "\x00",
    True,
    -127,
    1e308,
    -1e308,
    10**30,
]
ODD += [5e-324, "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z", "12:30", [], {}, [1, "a"]]
values = st.sampled_from(ODD) | st.floats() | st.integers() | st.text(max_size=8)
keys = st.sampled_from(["temp", "hum", "mode", "ts", "id", "energy", "", "new"]) | st.text(
    max_size=4
)
labels = st.sampled_from(["bn", "n", "v", "vs", "vb", "s", "t", "bt", "bv", "u"])
changes = st.dictionaries(keys, values | st.dictionaries(keys, values, max_size=2), max_size=3)
others = values | st.lists(st.dictionaries(labels, values, max_size=4), max_size=3) | st.binary()
runs = st.tuples(changes | others, st.sampled_from([1, 3, 150]))


def payloads(odd, count, rng):
    """A dict changes some keys of the healthy record, and anything else takes its place."""
    for temp, hum in rng.normal([20, 50], 0.5, (count, 2)).round(2).tolist():
        record = {"temp": temp, "hum": hum, "mode": "on"} | odd if isinstance(odd, dict) else odd
        yield record if isinstance(record, bytes) else json.dumps(record).encode()


@given(st.sampled_from([0, 30, 450, 450]), st.lists(runs, min_size=1, max_size=5))
@example(600, [({"temp": None}, 150)])
@example(600, [({"temp": "ERR"}, 150)])
@example(0, [([{"bn": 1, "n": 2, "v": 1.5, "u": "C"}, {"bn": 2, "n": 2, "v": 1}], 1)])
def test_any_sequence_of_payloads_reaches_the_outputs_and_survives_a_restart(n_healthy, runs):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name, (folder := Folder(Path(name))).claim():
        with closing(Database(folder.database)) as database:
            engine = Engine(Config(state=name), database, Inbox(), health := Health(), ["any"])
            for odd, count in [({}, n_healthy), *runs, ({}, 20)]:
                messages = [
                    Message(topic, payload, 0, False, False)
                    for pair in zip(
                        payloads(odd, count, rng), payloads({}, count, rng), strict=True
                    )
                    for topic, payload in zip(("odd", "sound"), pair, strict=True)
                ]
                engine.inbox.put(Published(messages, None))
                engine.turn()
            replayed = Journal(database, health)
            assert not any(replayed.corrections)
            engine.finish()
            assert codec.encode(Journal(database, health).pipeline) == codec.encode(
                replayed.pipeline
            )
        view, n_sent = View(folder.root), n_healthy + sum(count for _, count in runs) + 20
        status = view.status()
        assert len(view.readings("sound", limit=10**6)) == n_sent
        accounted = status["rows"] + sum([*status["refused"].values(), *status["skipped"].values()])
        assert accounted >= 2 * n_sent  # a SenML pack may hold several readings
        assert FAILED not in status["refused"] and not health.problems()
        assert {entry["cause"] for entry in status["set_aside"]} == set(status["refused"])
        for _, body in view.events(0, 1000):
            event = {"site": "north", **json.loads(body)}
            assert event["summary"] != UNDESCRIBED
            assert json.dumps(as_ecs(event), allow_nan=False)
            assert (alerts._title(event) + alerts._body(event)).isprintable()


@pytest.mark.parametrize("where", ["a device", "the pipeline", "the reader"])
def test_a_reading_that_meets_a_bug_is_set_aside_alone(site, fedgrav, monkeypatch, where):
    kind, name, is_struck = {
        "a device": (
            Device,
            "feed",
            lambda view, rows, _: 666 in view.batch.readings.bar[rows].values,
        ),
        "the pipeline": (Pipeline, "feed", lambda batch, _: 666 in batch.readings.bar.values),
        "the reader": (RecordReader, "add", lambda _, record, __: record["bar"] == 666),
    }[where]
    sound = getattr(kind, name)
    monkeypatch.setattr(
        kind, name, lambda it, *more: [][0] if is_struck(*more) else sound(it, *more)
    )
    readings = [("pump", 4.5), ("fan", 1.5), ("pump", 666), ("pump", 4.25), ("fan", 2.5)]
    sent = [pb.Reading(device=device, numbers={"bar": bar}) for device, bar in readings]
    assert [verdict.cause for verdict in site.start().control.score(sent)] == [
        "",
        "",
        FAILED,
        "",
        "",
    ]
    assert [row["values"]["bar"] for row in site.view.readings("pump")] == [4.5, 4.25]
    assert [site.status()[key] for key in ("rows", "refused")] == [4, {FAILED: 1}]
    shown = fedgrav("status", "--state", site.state).out
    assert f'set aside  {FAILED}; last from pump: {{"bar":' in shown


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ("fedgrav.pipeline.Pipeline.tick", "silences"),
        ("fedgrav.pipeline.Pipeline.notices", "status"),
        ("fedgrav.gateway.store.spool.Spool.waiting", "spool"),
    ],
)
def test_a_part_that_fails_is_reported_and_readings_go_on(site, monkeypatch, target, problem):
    monkeypatch.setattr("fedgrav.gateway.service.RESTART", 0.05)
    with monkeypatch.context() as patch:
        patch.setattr(target, lambda *_: 1 / 0)
        assert (
            site.start()
            .status(lambda status: status["problems"])["problems"][0]
            .startswith(problem)
        )
        assert site.send(1)[0].band == pb.Verdict.WARMING_UP
    site.status(lambda status: not status["problems"])


def test_a_flood_of_one_cause_leaves_the_others_to_be_seen(broker, watch):
    site = watch(broker)
    broker.publish([("rare", "1" * 40_000), *[("flood", "{%d" % n) for n in range(500)]])  # noqa: UP031
    status = site.status(lambda status: sum(status["refused"].values()) == 501)
    assert [entry["origin"] for entry in status["set_aside"]] == ["flood", "rare"]
    kept = site.view.set_aside(status["set_aside"][0]["cause"])
    assert [entry["content"] for entry in kept] == [f"{{{n}" for n in range(499, 399, -1)]


def test_a_source_of_the_callers_is_read_until_it_fails(site):
    def source():
        frame = pd.DataFrame({"count": [1, 2, 3], "mode": ["on", "\ud800", None]}, dtype=object)
        names = pd.Categorical(pd.Index(["a", None, "\ud800"], dtype=object))
        yield Batch(frame.astype({"count": int}), np.array([7, 7, 7]), devices=names)
        durable.append(site.view.status()["rows"])
        raise KeyError

    durable = []
    status = site.start(sources=[source()]).status(lambda status: status["problems"])
    assert durable == [3] and "source 1: it failed with KeyError" in status["problems"][0]
    assert site.view.readings("source 1")[0]["values"] == {"count": 2, "mode": "?"}
    assert len(site.send(1)) == 1


@pytest.mark.parametrize("way", ["grpc", "file"])
def test_ignore_holds_only_while_it_is_given_and_status_says_so(site, tmp_path, way):
    def send(n_rows):
        if way == "grpc":
            list(site.control.score([pb.Reading(device="pump", numbers={"bar": 4.5, "temp": 9.5})]))
        else:
            with file.open("a") as lines:
                lines.write('{"bar": 4.5, "temp": 9.5}\n')
        return until(lambda: site.view.readings("pump")[n_rows - 1 :], 60)[0]["values"]

    (file := tmp_path / "pump").touch()
    site.start(ignore=["temp"], follow=[file])
    assert send(1) == {"bar": 4.5}
    assert site.status(lambda status: status["notices"])["notices"] == [
        "not watched (on request): temp"
    ]
    site.stop()
    site.start(follow=[file])
    assert send(2) == {"bar": 4.5, "temp": 9.5}
    assert site.status()["notices"] == []
