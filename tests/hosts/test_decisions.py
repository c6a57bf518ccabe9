"""Accepting, labelling and undoing, and what becomes routine."""

import numpy as np
import pytest

from fedgrav.pipeline import Pipeline, Settings
from fedgrav.storage import codec
from tests.hosts.traffic import DAY, HOUR, MONDAY, home, sweep, told

ACCEPTED = "10.0.0.1", "10.0.5.5", 8080


@pytest.mark.parametrize(
    ("other", "sent"),
    [
        (("10.0.0.2", "10.0.5.5", 8080), 800),
        (("10.0.0.1", "203.0.113.5", 8080), 800),
        (("10.0.0.1", "10.0.5.6", 8080), 800),
        (("10.0.0.1", "10.0.5.5", 22), 800),
        (ACCEPTED, 5e6),
    ],
)
def test_accept_covers_that_host_and_that_behaviour_only(watch, other, sent):
    log = home(5)
    log.add(log.every(60, 1.5 * DAY), *ACCEPTED)
    log.add(log.every(300, 4.5 * DAY), *other, sent)
    site = watch(log)
    [first] = site.until(1.5 * DAY + 300)
    assert [change for change, _ in site.pipeline.accept(first.id)] == ["closed"]
    assert site.until(4.5 * DAY) == []
    [second] = site.until()
    assert (second.device, *second.traffic.peers[0][:2]) == other


def test_an_accepted_scan_is_accepted_in_its_own_network_until_that_is_undone(watch):
    log = home(3)
    for day, subnet in (1.2, "10.9.0"), (1.5, "10.9.0"), (2, "10.8.0"), (2.5, "10.9.0"):
        sweep(log, day * DAY, subnet=subnet)
    site = watch(log)
    [first] = site.until(1.4 * DAY)
    site.pipeline.accept(first.id)
    assert [one.traffic.network for one in site.until(2.4 * DAY)] == ["10.8.0.0/25"]
    site.pipeline.undo(first.id)
    assert [one.traffic.network for one in site.until()] == ["10.9.0.0/25"]


@pytest.fixture
def backups(watch):
    log = home(8)
    log.add(np.arange(2, 8) * DAY + 2 * HOUR, "10.0.0.1", "10.0.5.5", 873, 1e9, spread=0.3)
    return watch(log)


def test_a_new_nightly_job_is_routine_after_three_nights_until_that_is_undone(backups):
    *nights, notice = backups.until(6.5 * DAY)
    assert told(nights) == [("10.0.0.1", "upload")] * 3 and notice.kind == "routine"
    backups.pipeline.undo(notice.id)
    assert told(backups.until()) == [("10.0.0.1", "upload")]


def test_what_is_labelled_never_becomes_routine(backups):
    [first] = backups.until(2.5 * DAY)
    backups.pipeline.label(first.id, "theft")
    assert [one.kind for one in backups.until()] == ["anomaly"] * 5


def test_new_hosts_that_come_every_day_become_routine_in_their_subnet_alone(watch):
    log = home(8)
    for day in range(2, 8):
        log.add(log.every(600, day * DAY, day * DAY + HOUR), f"10.0.7.{day}", "192.0.2.1", 443)
    log.add([7.5 * DAY], "10.0.0.66", "192.0.2.1", 443)
    found = [(one.kind, one.device) for one in watch(log).until()]
    guests = [("anomaly", f"10.0.7.{day}") for day in (2, 3, 4)]
    assert found == [*guests, ("routine", "10.0.7.4"), ("anomaly", "10.0.0.66")]


def test_a_capture_that_stops_is_one_silence_which_can_be_accepted(batch_of):
    batch, pipeline, events = batch_of(home(3)), Pipeline(Settings(flows=True)), []

    def run(start, end, is_up):
        for now in MONDAY + np.arange(start, end, HOUR / 4):
            rows = (batch.times <= now) & (batch.times > now - HOUR / 4) & is_up
            events.extend(pipeline.feed(batch.take(rows), now).events + pipeline.tick(now))
        return [(change, one.device) for change, one in events]

    assert run(0, 1.5 * DAY, True) == []
    assert run(1.5 * DAY, 1.7 * DAY, False) == [("opened", "(all hosts)")]
    pipeline = codec.decode(codec.encode(pipeline), Pipeline)
    assert run(1.7 * DAY, 2 * DAY, True)[1:] == [("closed", "(all hosts)")]
    silence = events[-1][1]
    assert silence.end - silence.start == pytest.approx(0.2 * DAY, abs=HOUR / 2)
    pipeline.accept(silence.id)
    assert len(run(2 * DAY, 2.2 * DAY, False)) == 2
    pipeline.resume(MONDAY + 9 * DAY)
    assert pipeline.tick(MONDAY + 9 * DAY + 60) == []
