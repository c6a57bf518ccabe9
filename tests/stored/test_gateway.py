"""A gateway of the first release that was killed, with MQTT devices, a table and a flow log.

Its model file has incident 1 (plant/pump, accepted) and 2 (a flood from 10.0.0.66, open). Its
journal then opens 3 (plant/fan, labelled) and 4 (plant/valve, accepted), labels 2, and takes a
fleet's model. It ran with `--ignore temp`, and its webhook never answered.
"""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.store import entries
from fedgrav.gateway.store.journal import Journal
from fedgrav.storage.codec import VersionError
from tests.gateway.conftest import Site
from tests.gateway.receivers import Collector

N_ROWS = 2825


@pytest.fixture
def site(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "1/plant", tmp_path / "plant")
    site = Site(folder / "state")
    site.files = [folder / "meter.csv", folder / "conn.log"]
    for file in site.files:
        execute(
            site, "UPDATE bookmarks SET path = ? WHERE path LIKE ?", str(file), f"%/{file.name}"
        )
    yield site
    site.stop()


def execute(site, statement, *values):
    with closing(sqlite3.connect(site.folder.database)) as database, database:
        database.execute(statement, values)


def story(site):
    keys = "device", "attack", "accepted", "first_line"
    return {one["id"]: tuple(one[key] for key in keys) for one in site.view.incidents()}


def test_it_goes_on_with_its_incidents_files_and_undelivered_events(site):
    before, waiting = story(site), site.view.status()["waiting"]["webhook"]
    site.start([webhook := Collector("webhook")], follow=site.files, site="north")
    for file, line in zip(
        site.files, ("1790025800,12.0", "1790000000\t10.0.0.1\t10.0.1.1\t550"), strict=True
    ):
        with file.open("a") as lines:
            print(line, file=lines)
    status = site.status(
        lambda status: status["rows"] > N_ROWS + 1 and not status["waiting"]["webhook"]
    )
    assert (status["rows"], status["refused"], status["file_gaps"]) == (N_ROWS + 2, {}, 0)
    assert (status["devices"], status["warming_up"], status["problems"]) == (5, 0, [])
    assert story(site).items() >= before.items()
    assert [event["event"] for event in webhook.events[:waiting]] == list(range(1, waiting + 1))
    assert all(event["site"] == "north" and event["event_id"] for event in webhook.events)
    assert site.view.incident(3)["open"]
    actions = [site.view.incident(number)["decision"]["action"] for number in (1, 2, 3)]
    assert actions == ["accept", "label", "label"]

    def is_alarm(device):
        return site.send(30, level=9, device=f"plant/{device}")[-1].score > 0.5

    assert [is_alarm(device) for device in ("pump", "valve", "fan")] == [False, False, True]
    assert site.control.label(3, "leek")["attack"] == "leek"
    [valve] = [one for one in site.view.incidents() if one["device"] == "plant/valve"]
    assert not site.control.undo(valve["id"])["accepted"]
    assert [is_alarm(device) for device in ("pump", "valve")] == [False, True]
    list(site.control.score([pb.Reading(device="plant/pump", numbers={"bar": 4, "temp": 20.5})]))
    assert site.view.readings("plant/pump", limit=1)[0]["values"] == {"bar": 4, "temp": 20.5}


@pytest.mark.parametrize("crashes", [False, True])
def test_numbers_stay_true_when_the_replay_opens_other_incidents(site, monkeypatch, crashes):
    def decode(data, decode=entries.decode):
        """As if the detector saw the fan's fault in the pump, and nothing in the fan."""
        step = decode(data)
        for batch in step.batches:
            if list(batch.devices.categories) == ["plant/fan"] and batch.lines[0] <= N_ROWS:
                object.__setattr__(
                    batch, "devices", batch.devices.rename_categories(["plant/pump"])
                )
                batch.readings["bar"] = batch.readings["bar"] * 10
        return step

    monkeypatch.setattr(entries, "decode", decode)
    if crashes:
        for name in "save", "save_some":
            monkeypatch.setattr(Journal, name, lambda _: None)
    before = story(site)
    site.start([webhook := Collector("webhook")])
    site.status(lambda status: not status["waiting"]["webhook"])
    site.stop()
    site.start()
    after = story(site)
    assert after.items() >= before.items() and after[5][0] == "plant/pump"
    assert [device for device, *_ in after.values()].count("plant/pump") == 2
    assert [site.view.incident(number)["open"] for number in (3, 4, 5)] == [False, False, True]
    assert {(3, "closed"), (5, "opened")} <= {(one["id"], one["change"]) for one in webhook.events}
    assert site.send(30, level=9, device="plant/valve")[-1].score < 0.5
    assert site.control.accept(5)["device"] == "plant/pump"


@pytest.mark.parametrize("part", ["database", "journal", "bookmark", "model", "device"])
def test_what_a_newer_fedgrav_wrote_is_refused_by_name_and_left_alone(site, part):
    (model,) = site.folder.private.glob("model-*")
    if part == "database":
        execute(site, "PRAGMA user_version = 99")
    elif part == "journal":
        execute(site, "UPDATE journal SET entry = ?", b"fedgrav Step 99\n")
    elif part == "bookmark":
        execute(site, "UPDATE bookmarks SET bookmark = ?", b"fedgrav Bookmark 99\n")
    else:
        with zipfile.ZipFile(model, "a") as archive:
            if part == "model":
                archive.comment = b"fedgrav model 99"
            else:
                archive.writestr(f"device {len(archive.namelist()) - 2}", b"fedgrav Device 99\n")
    name = model.name if part in ("model", "device") else "gateway.db"
    with pytest.raises(VersionError, match=f"{name} is from a newer fedgrav: it has format 99"):
        site.start(follow=site.files)
    assert model.exists()
