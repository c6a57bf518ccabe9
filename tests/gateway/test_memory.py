"""The memory budget. Most tests pretend what the process uses, so that they need little."""

import errno
import resource
from contextlib import closing
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.gateway.config import Config
from fedgrav.gateway.engine import Engine
from fedgrav.gateway.health import Health
from fedgrav.gateway.inputs.bulk_client import Message
from fedgrav.gateway.inputs.inbox import Inbox, Published
from fedgrav.gateway.steps import Step
from fedgrav.gateway.store import pager as pager_module
from fedgrav.gateway.store.budget import MB, SPARE_BYTES, UNLIMITED, Budget
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.device_files import DeviceFiles
from fedgrav.gateway.store.journal import Journal
from fedgrav.gateway.view import View
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.heartbeat import Heartbeat
from fedgrav.pipeline.incidents import ACCEPT, UNDO, Decision
from fedgrav.pipeline.pipeline import NO_MEMORY
from fedgrav.sources import Batch
from fedgrav.storage import codec
from tests.rig import Gateway, Mosquitto, until

NO_ROOM = Budget(1000, used=lambda: 2000 * MB)
DEVICES = "abc"


@pytest.fixture(autouse=True)
def always_checking(monkeypatch):
    monkeypatch.setattr(pager_module, "CHECK_SECONDS", -1)
    monkeypatch.setattr(pager_module, "malloc_trim", lambda _: 0)
    monkeypatch.setattr("fedgrav.gateway.engine.TICK", 0)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "private").mkdir()
    with closing(Database(tmp_path / "private" / "gateway.db")) as store:
        yield store


def readings(first, n_rows, fault=0.0):
    """The devices in turn, a minute apart. The fault is at the first of them."""
    minutes = np.repeat(np.arange(first, first + n_rows), len(DEVICES))
    devices, rng = np.tile(list(DEVICES), n_rows), np.random.default_rng(first)
    values = rng.normal(4, 0.1, (len(minutes), 3))
    values[devices == DEVICES[0], 0] += fault
    frame, times = pd.DataFrame(values, columns=list("xyz")), 1.8e9 + 60.0 * minutes
    batch = Batch(
        frame, first * len(DEVICES) + np.arange(len(frame)), times, pd.Categorical(devices)
    )
    return Step(times[-1], batches=(batch,))


def life():
    yield from (readings(first, 50) for first in range(0, 450, 50))
    yield from (readings(first, 2, fault=3) for first in range(450, 480, 2))
    yield Step(1.8e9 + 60 * 480, model=FleetModel(0), devices=("b",))
    yield Step(1.8e9 + 60 * 480, decision=Decision(ACCEPT, 1))
    yield readings(480, 30, fault=3)
    yield Step(1.8e9 + 60 * 510, decision=Decision(UNDO, 1))
    yield Step(1.8e9 + 60 * 510, Settings(timezone="Asia/Tokyo"))
    yield readings(510, 30, fault=3)
    yield Step(1.8e9 + 60 * 900, tick=True)
    yield readings(900, 5)


def whole(journal):
    journal.pager.fetch(list(journal.pipeline.devices.values()))
    return codec.encode(codec.decode(codec.encode(journal.pipeline), Pipeline))  # 1 becomes 1.0


def test_devices_on_disk_and_crashes_change_no_score_incident_or_summary(store, tmp_path):
    with closing(Database(tmp_path / "other.db")) as other:
        roomy, tight, n_events = Journal(other, Health()), Journal(store, Health(), NO_ROOM), 0
        for number, step in enumerate(life()):
            expected, found = roomy.take(step), tight.take(step)
            np.testing.assert_equal(found.scores, expected.scores)
            told = [
                [(e.change, codec.encode(e.incident)) for e in r.events] for r in (expected, found)
            ]
            assert told[0] == told[1] and not (found.error or found.refused)
            assert not step.model or codec.encode(found.summary) == codec.encode(expected.summary)
            assert sum(not device.on_disk for device in tight.pipeline.devices.values()) <= 1
            n_events += len(found.events)
            store.notes["incidents"] = tight.pipeline.log.count
            store.commit()
            if number % 4 == 1:
                tight.save()
                store.commit()
            if number in (6, 11):
                tight = Journal(store, Health(), NO_ROOM)
        assert n_events >= 8 and whole(tight) == whole(roomy)


def test_every_device_gets_its_turn_with_the_fleet_and_none_drops_out(store):
    journal = Journal(store, Health(), NO_ROOM)
    journal.take(readings(0, 1500))
    turns, n_rows = [], []
    for number in range(3):
        turns += (turn := journal.pager.next_for_exchange(journal.pipeline.devices))
        summary = journal.take(Step(0, model=FleetModel(number), devices=turn)).summary
        n_rows.append(sum(one.n_rows for part in summary.profiles for one in part.groups))
    assert turns == list(DEVICES) and 0 < n_rows[0] < n_rows[1] < n_rows[2]
    summary = journal.take(Step(0, model=FleetModel(3), devices=())).summary
    assert summary.profiles[0].groups[0].n_rows == n_rows[2]
    assert summary.health.devices == len(DEVICES)


def test_devices_that_report_in_turn_are_not_all_put_away_before_they_are_needed(
    store, monkeypatch
):
    def used():
        held = sum(not one.on_disk for one in journal.pipeline.devices.values())
        return 1000 * MB - SPARE_BYTES + (1 if held > 2 else -100 * MB)

    monkeypatch.setattr(pager_module, "STEP_BYTES", 0)
    journal, reads = Journal(store, Health(), Budget(1000, used=used)), []
    read = journal.pager.files.read
    journal.pager.files.read = lambda place: reads.append(place) or read(place)
    for minute in range(40):
        journal.take(readings(minute, 1))
        journal.pager.check()
    assert 30 < len(reads) < 60  # of 120 readings


def test_the_disk_holds_little_more_than_the_devices(store):
    journal, folder = Journal(store, Health(), NO_ROOM), store.path.with_name("devices")
    journal.take(readings(0, 3000))
    journal.pager.check()
    size = sum(place.size for place in journal.pager.places.values())
    journal.take(readings(3000, 1))
    journal.pager.check()
    assert sum(path.stat().st_size for path in folder.iterdir()) < 1.2 * size
    for minute in range(3001, 3200, 4):
        journal.take(readings(minute, 4))
        store.commit()
        journal.save()
    assert len(list(folder.iterdir())) <= 2 * len(DEVICES)
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))


def test_a_model_file_that_cannot_be_read_for_a_moment_keeps_its_devices(store, monkeypatch):
    def no_descriptors(path, mode="r"):
        if mode == "r":
            raise OSError(errno.EMFILE, "Too many open files")
        return ZipFile(path, mode)

    monkeypatch.setattr("fedgrav.gateway.store.device_files.SLACK_BYTES", -(10**9))
    journal = Journal(store, Health())
    for minute in range(2):
        journal.take(readings(minute, 1))
        store.commit()
        with monkeypatch.context() as patch:
            patch.setattr("zipfile.ZipFile", no_descriptors)
            journal.save()
    store.path.with_name("model-2.zip").write_bytes(b"")
    devices = Journal(store, Health()).pipeline.devices.values()
    assert [device.monitors[0].history.n_rows for device in devices] == [2, 2, 2]


def test_scoring_does_not_wait_until_every_device_is_read(store, monkeypatch):
    journal = Journal(store, Health())
    journal.take(readings(0, 1))
    store.commit()
    journal.save()
    with monkeypatch.context() as patch:
        patch.setattr(pager_module, "READ_SECONDS", 0)
        journal = Journal(store, Health())
    devices = journal.pipeline.devices
    assert all(one.on_disk for one in devices.values())
    assert not journal.pager.notices(devices.values())
    journal.pager.read_some(devices)
    assert not any(one.on_disk for one in devices.values())


@given(st.lists(st.tuples(st.integers(0, 9000), st.integers(0, 9000)), max_size=6))
def test_every_version_in_a_file_stays_as_it_was_written(tmp_path_factory, changes):
    files, naps, versions = DeviceFiles(tmp_path_factory.mktemp("devices")), np.zeros((9001, 2)), {}
    for length, changed in changes:
        naps[changed] += 1
        device = Device("a", [], Heartbeat(naps=naps[:length].copy()))
        versions[files.write(device, max(versions, default=None))] = codec.encode(device)
    assert all(codec.encode(files.read(place)) == data for place, data in versions.items())


@pytest.mark.parametrize("damage", ["flipped", "cut", "gone"])
def test_a_device_that_is_damaged_on_disk_warms_up_again_alone(store, damage, caplog):
    journal = Journal(store, Health())
    journal.take(readings(0, 450))
    assert journal.take(readings(450, 20, fault=3)).events
    store.notes["incidents"] = journal.pipeline.log.count
    store.commit()
    journal.save()
    store.commit()
    path = store.path.with_name("devices") / str(journal.pager.places["a"].file)
    data = path.read_bytes()
    path.write_bytes(
        data[:-9] if damage == "cut" else data[:999] + bytes([data[999] ^ 1]) + data[1000:]
    )
    if damage == "gone":
        path.unlink()
    journal = Journal(store, Health())
    result = journal.take(readings(470, 1))
    assert np.isnan(list(result.scores.values())).tolist() == [True, False, False]
    assert list(journal.pipeline.warming_up()) == ["a"] and not journal.pipeline.log.open
    assert "'a' had learnt is damaged" in caplog.text


class Site:
    """An engine, and the broker's end of its connection."""

    def __init__(self, store, budget):
        self.health = Health()
        self.engine = Engine(
            Config(state=store.path.parents[1]), store, Inbox(), self.health, [], budget
        )
        self.view, self.n_sent, self.acknowledged = View(store.path.parents[1]), 0, []

    def send(self, *devices):
        numbered = enumerate(devices, self.n_sent + 1)
        self.n_sent += len(devices)
        messages = [Message(name, b"1.5", number, False, False) for number, name in numbered]
        self.engine.inbox.put(Published(messages, self))
        self.engine.turn()
        return self.view.status() | {"problems": self.health.problems()}

    def acknowledge(self, packet_ids):
        self.acknowledged += packet_ids


@pytest.mark.parametrize("obstacle", ["raise --memory", "No space left"])
def test_at_last_new_devices_are_refused_and_status_says_why(store, monkeypatch, obstacle):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    used = [0]
    site = Site(store, Budget(1000, used=lambda: used[0]))
    assert not site.send("old")["problems"]
    used[0] = 990 * MB
    with monkeypatch.context() as patch:
        if obstacle == "No space left":
            patch.setattr(DeviceFiles, "write", full)
        (problem,) = site.send("old")["problems"]
        status = site.send("old", "new")
    assert "new devices are refused" in problem and "1,000 MB" in problem and obstacle in problem
    assert (status["rows"], status["refused"]) == (3, {NO_MEMORY: 1})
    assert ("1 of 1 device wait on disk" in str(status["notices"])) == (
        obstacle == "raise --memory"
    )
    assert list(Journal(store, Health()).pipeline.devices) == ["old"]  # also after a crash
    used[0] = 0
    assert not site.send("old")["problems"]
    assert site.send("new")["rows"] == 5


def test_a_full_gateway_still_takes_a_known_device_whose_keys_it_has_lost(store):
    Site(store, UNLIMITED).send("old")
    store.drop("roles", "true", [])
    store.commit()
    site = Site(store, NO_ROOM)
    assert site.send()["problems"]
    assert site.send("old")["rows"] == 2


@pytest.mark.parametrize(
    "where",
    [
        "fedgrav.sources.records.RecordReader.add_message",
        "fedgrav.sources.records.RecordReader.take",
        "fedgrav.pipeline.device.Device.feed",
        "fedgrav.gateway.store.records.Records.readings",
        "fedgrav.gateway.store.device_files.DeviceFiles.read",
    ],
)
def test_a_reading_for_which_the_memory_ran_out_is_not_acknowledged(store, monkeypatch, where):
    def fail(*_):
        raise OSError(errno.EIO, "I/O error") if where.endswith("read") else MemoryError

    site = Site(store, NO_ROOM if where.endswith("read") else UNLIMITED)
    site.engine._pager.check = lambda: site.engine._pager._make_room(0, ())
    site.send("a")
    monkeypatch.setattr(where, fail)
    with pytest.raises(MemoryError):
        site.send("a")
    assert site.acknowledged == [1] and not site.view.status()["refused"]


@pytest.mark.slow
def test_a_gateway_that_is_given_less_than_its_budget_stops_and_loses_nothing(tmp_path, program):
    rng, keys = np.random.default_rng(0), [f"key_{k}" for k in range(300)]
    messages = [
        (f"plant/{device}", dict(zip(keys, row, strict=True)))
        for device in range(30)
        for row in rng.normal(20, 1, (410, len(keys))).round(1).tolist()
    ]
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        options = "--mqtt", broker.url, "--topic", "plant/#"
        with Gateway(tmp_path, *options) as gateway:
            broker.publish(messages[:1000])
            gateway.wait_for_rows(1000)
            cap = int(1e6 * (gateway.megabytes("VmData") + 50))
            resource.prlimit(gateway.process.pid, resource.RLIMIT_DATA, (cap, cap))
            broker.publish(messages[1000:])
            assert until(lambda: gateway.process.poll() is not None, 300)
            assert "lower --memory" in gateway.log.splitlines()[-1], gateway.log
        with Gateway(tmp_path, *options, "--memory", "600") as gateway:
            gateway.wait_for_rows(len(messages))
            status = until(lambda: "wait on disk" in str(s := gateway.view.status()) and s)
            assert (status["rows"], status["refused"]) == (len(messages), {})
            assert gateway.megabytes("VmHWM") < 600
