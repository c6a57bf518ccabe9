import shutil
import stat

import numpy as np
import pandas as pd
import pytest

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import Summary
from fedgrav.gateway.store import spool
from fedgrav.gateway.store.journal import Journal
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.sources import Batch
from fedgrav.storage import codec
from tests.rig import free_port


def exchange(site, number):
    model = codec.encode(FleetModel(number))
    return codec.decode(spool.exchange(site.folder.spool, model), Summary)


def test_each_model_gets_its_own_answer_and_a_bad_one_changes_nothing(site):
    site.start().send(1000)
    first = exchange(site, 1)
    assert first.profiles[0].groups[0].n_rows >= 20
    with pytest.raises(ValueError, match="refused"):
        spool.exchange(site.folder.spool, codec.encode(FleetModel(2))[:-3])
    status = site.status()
    assert status["fleet"]["round"] == 1 and "the last good one stays" in status["problems"][0]
    site.send(5)
    assert (exchange(site, 1).health.rows, exchange(site, 3).health.model_round) == (1005, 3)
    assert stat.S_IMODE((site.folder.spool / spool.ANSWER).stat().st_mode) == 0o640


def test_a_server_of_another_version_is_named_and_told_ours(site):
    answer = spool.exchange(site.start().folder.spool, b"fedgrav FleetModel 99\n")
    assert codec.decode(answer, Summary).profiles == ()
    (problem,) = site.status()["problems"]
    assert "from a newer fedgrav" in problem and problem.endswith("detecting alone")
    assert len(site.send(1)) == 1


def test_a_crash_after_an_answer_summarises_no_row_twice(site, monkeypatch):
    monkeypatch.setattr(Journal, "save", lambda *_: None)  # as after a crash
    site.start().send(800)
    exchange(site, 1)
    site.send(1500)
    before = exchange(site, 2).profiles
    site.stop()
    shutil.rmtree(site.folder.spool)
    assert codec.encode(exchange(site.start(), 3).profiles[0]) == codec.encode(before[0])


def test_an_old_answer_is_not_taken_for_a_new_one(site):
    exchange(site.start(), 1)
    site.stop()
    assert codec.decode(spool.latest_summary(site.folder.spool), Summary).health.model_round == 1
    with pytest.raises(TimeoutError):
        spool.exchange(site.folder.spool, codec.encode(FleetModel(2)), timeout=0.2)


def test_the_service_follows_no_link_in_the_spool(tmp_path):
    (tmp_path / "readings").write_bytes(b"private")
    (tmp_path / spool.MODEL).symlink_to(tmp_path / "readings")
    with pytest.raises(OSError, match="symbolic links"):
        spool.Spool(tmp_path).waiting()


def test_a_bare_number_is_federated_only_once_its_profile_is_named(site):
    site.start()
    for device in "plant/1/bar", "plant/2/bar", "plant/1/rpm":
        site.send(450, device=device, key="value")
    assert exchange(site, 1).profiles == ()
    site.stop()
    site.start(profiles={"plant/+/bar": "pressure", "office/#": "air"})
    (part,) = exchange(site, 2).profiles
    assert part.profile.name == "pressure" and part.groups[0].n_rows >= 20


@pytest.mark.parametrize(
    ("device", "name"), [("a/x/b", "one"), ("a/x/y/b", "rest"), ("a", "rest"), ("ab", "")]
)
def test_the_first_pattern_to_match_names_the_profile(device, name):
    assert Settings(profiles=(("a/+/b", "one"), ("a/#", "rest"))).profile_name(device) == name


def test_an_outage_is_no_silence_but_a_device_that_stays_away_is_missed():
    def feed(now, *devices):
        frame = pd.DataFrame({"bar": np.ones(len(devices))})
        batch = Batch(frame, np.arange(len(devices)), devices=pd.Categorical(devices))
        return pipeline.feed(batch, now).events + pipeline.tick(now)

    pipeline = Pipeline()
    for second in range(50):
        feed(second, "stays", "leaves")
    pipeline.resume(1000)
    events = [(now, *event) for now in range(1000, 1030) for event in feed(now, "stays")]
    assert [(now, change, i.device, i.start) for now, change, i in events] == [
        (1021, "opened", "leaves", 49)
    ]


def test_the_server_hears_which_part_fails_and_nothing_more_of_it(site):
    def failing_source():
        yield 1 / 0

    nobody = {"url": f"mqtt://127.0.0.1:{free_port()}", "topics": ["#"]}
    site.start(sources=[failing_source()], mqtt=nobody)
    site.status(lambda status: len(status["problems"]) == 2)
    assert exchange(site, 1).health.problems == ("broker", "other")
