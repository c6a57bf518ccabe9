import errno
import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from fedgrav.gateway.config import Config
from fedgrav.gateway.engine import Engine
from fedgrav.gateway.health import Health
from fedgrav.gateway.inputs.bulk_client import Message
from fedgrav.gateway.inputs.inbox import Inbox, Published
from fedgrav.gateway.steps import Step
from fedgrav.gateway.store import journal as journal_module
from fedgrav.gateway.store import model_file
from fedgrav.gateway.store.budget import UNLIMITED
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.journal import Journal
from fedgrav.gateway.store.pager import Pager
from fedgrav.pipeline.pipeline import Outcome, Pipeline
from fedgrav.sources import Batch
from fedgrav.storage import codec


@pytest.fixture
def store(tmp_path):
    with closing(Database(tmp_path / "gateway.db")) as store:
        yield store


def readings(devices, now=0.0):
    bars, size = np.random.default_rng(0).normal(4, 0.1, len(devices)), len(devices)
    columns = np.arange(size), np.full(size, now), pd.Categorical(list(devices))
    return Step(now, batches=(Batch(pd.DataFrame({"bar": bars}), *columns),))


def begin_saving(store, health, monkeypatch):
    journal = Journal(store, health)
    journal.take(readings("abcd" * 450))
    store.commit()
    with monkeypatch.context() as patch:
        patch.setattr(journal_module, "MOST_BYTES", 0)
        patch.setattr(journal, "_save_seconds", 0)
        journal.save_some()
    return journal


@pytest.mark.parametrize("last", [Step(2.0, tick=True), Step(2.0, resume=True)])
def test_a_model_file_holds_the_moment_at_which_it_was_begun(store, monkeypatch, last):
    journal = begin_saving(store, Health(), monkeypatch)
    then = codec.encode(journal.pipeline)
    journal.take(readings("ce" * 200, 1.0))
    assert journal.is_saving and not list(store.path.parent.glob("model-*"))
    journal.take(last)
    store.commit()
    while journal.is_saving:
        journal.save_some()
    pager = Pager(store.path.with_name("devices"), UNLIMITED, Health())
    stored = model_file.read(store.path.with_name("model-1.zip"), pager)
    pager.fetch(list(stored.devices.values()))
    assert codec.encode(stored) == then
    assert codec.encode(Journal(store, Health()).pipeline) == codec.encode(journal.pipeline)


def test_a_model_file_that_fails_halfway_is_reported_and_leaves_nothing(store, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    journal = begin_saving(store, health := Health(), monkeypatch)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert len(journal.take(readings("abcd")).scores) == 4
    assert "model file" in health and not list(store.path.parent.glob("*model-*"))
    store.commit()
    journal.save()
    assert "model file" not in health and store.path.with_name("model-2.zip").exists()


@pytest.mark.parametrize("cause", ["pause", "outage"])
def test_time_in_which_the_gateway_could_not_listen_is_no_silence(store, monkeypatch, cause):
    def second(*devices):
        clock[0] += 1
        messages = [Message(name, b"1.5", 0, False, False) for name in devices]
        if messages:
            engine.inbox.put(Published(messages, None))
        engine.turn()

    clock = [1.8e9]
    monkeypatch.setattr("time.time", lambda: clock[0])
    monkeypatch.setattr("fedgrav.gateway.engine.TICK", 0)
    engine = Engine(Config(state=store.path.parent), store, Inbox(), Health(), ["any"])
    for _ in range(60):
        second("stays", "leaves")
    if cause == "pause":
        clock[0] += 42
    else:
        engine.is_listening = lambda: False
        for _ in range(42):
            second()
        engine.is_listening = lambda: True
    second(*["stays", "leaves"] * 42)
    assert store.last("events") == 0
    for _ in range(40):
        second("stays")
    found = [json.loads(body) for _, body in store.ask("SELECT * FROM events")]
    assert [(one["device"], one["kind"]) for one in found] == [("leaves", "silence")]


@pytest.mark.parametrize(
    ("seconds_each", "sizes"), [(0, [1, 2, 4, 8, 5]), (1, [1, 2, 4, 4, 4, 4, 1])]
)
def test_a_backlog_of_slow_readings_is_taken_in_groups_that_are_soon_replayed(
    store, monkeypatch, seconds_each, sizes
):
    def feed(pipeline, batch, now):
        fed.append(len(batch))
        return Outcome(np.zeros(len(batch)), [])

    fed = []
    monkeypatch.setattr(Pipeline, "feed", feed)
    monkeypatch.setattr("time.thread_time", lambda: seconds_each * sum(fed))
    monkeypatch.setattr("fedgrav.gateway.engine.REPLAY_SECONDS", 4)
    monkeypatch.setattr("fedgrav.gateway.engine.LONGEST_GATHER", 60)
    engine = Engine(Config(state=store.path.parent), store, Inbox(), Health(), [])
    for _ in range(20):
        engine.inbox.put(Published([Message("pump", b"1.5", 0, False, False)], None))
    while len(engine.inbox):
        engine.turn()
    assert fed == sizes
