"""What hosts tell of, in which words, and what they keep quiet about."""

import json

import numpy as np
import pytest

from fedgrav.hosts.wording import advice
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.pipeline.incident_json import as_record, from_record
from fedgrav.pipeline.wording import describe
from tests.hosts.traffic import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
    Log,
    attack,
    browse,
    factory,
    home,
    outside,
    sweep,
    told,
)


def test_each_attack_on_a_factory_is_named_with_its_peer_and_nothing_else_is_told(watch):
    log = factory(6, seed=7)
    planted = attack(log, 5.4 * DAY)
    site = watch(log)
    assert site.until(5.4 * DAY - HOUR) == []
    found = site.until()

    for one in planted:
        peers = [
            peer.address
            for incident in found
            if (incident.device, incident.traffic.behaviour) == one[:2]
            for peer in incident.traffic.peers
        ] or [""] * ((one.host, "silence") in told(found))
        is_in_pool = one.host == "192.168.1.11"  # its beacon is as rare as a call to its own cloud
        assert is_in_pool or any(peer.startswith(one.peer) for peer in peers), one
    assert len(found) <= len(planted)


def test_the_evidence_is_enough_for_a_firewall_rule(watch):
    log = home(2)
    log.add(1.5 * DAY + 120 * np.arange(50), "10.0.0.2", "203.0.113.7", 4444, 300, 200, spread=0)
    site = watch(log)
    [incident] = site.until()
    [peer], rows = incident.traffic.peers, site.batch.flows.port == 4444

    assert peer[:9] == ("203.0.113.7", 4444, "tcp", "outbound", "", 50, 0, 15_000, 10_000)
    assert (peer.first, peer.last) == (incident.start, incident.end)
    assert (peer.first, peer.last) == (MONDAY + 1.5 * DAY, MONDAY + 1.5 * DAY + 49 * 120)
    assert list(peer.ids) == site.batch.flows.id[rows][:3].tolist()
    assert list(peer.lines) == site.batch.lines[rows][:3].tolist()
    assert describe(incident)[0] == "beacon to 203.0.113.7:4444/tcp, every 2 min"
    assert "tcp from 10.0.0.2 to 203.0.113.7 port 4444" in advice("10.0.0.2", incident.traffic)
    again = from_record(json.loads(json.dumps(as_record(incident))))
    assert again.traffic == incident.traffic._replace(limits=())


def test_unrelated_behaviours_of_one_host_are_separate_incidents(watch):
    log = home(2)
    log.add(log.every(300, 1.2 * DAY), "10.0.0.1", "203.0.113.7", 8443)
    log.add(log.every(300, 1.4 * DAY), "10.0.0.1", "203.0.113.99", 8443, 3e6)
    sweep(log, 1.6 * DAY)
    site = watch(log)
    assert [name for _, name in told(site.until())] == ["beacon", "upload", "scan"]
    assert [one.traffic.behaviour for _, one in site.events if one.id == 1][:2] == [
        "new port",
        "beacon",
    ]


@pytest.mark.parametrize("inside", [(), ("198.51.100.0/24",), ("private", "198.51.100.0/24")])
def test_inside_is_the_private_ranges_unless_others_are_named(watch, inside):
    log = home(0.2)
    log.device("198.51.100.7", "192.0.2.1")
    site = watch(log, inside=inside)
    site.until()
    hosts = site.pipeline.network.hosts
    assert ("10.0.0.1" in hosts, "198.51.100.7" in hosts) == (len(inside) != 1, bool(inside))
    assert any("--inside" in line for line in site.pipeline.notices()) == (len(inside) < 2)


def test_outside_hosts_that_probe_are_one_device_and_only_a_surge_of_them_is_told(watch):
    log = home(3)
    times = np.r_[log.every(200, jitter=1), log.every(0.5, 2.5 * DAY, 2.5 * DAY + 600)]
    targets = [f"10.0.0.{n % 250}" for n in range(len(times))]
    log.add(times, outside(np.arange(len(times))), targets, 23, fail=1)
    site = watch(log)
    assert told(site.until()) == [("(outside)", "probes")]
    assert len(site.pipeline.network.hosts) == 5  # with the router


def test_a_host_that_is_still_learning_tells_of_plain_attacks_alone(watch):
    log = home(0.5)
    sweep(log, 60)
    log.add(log.every(60, 3 * HOUR), "10.0.0.2", "203.0.113.7", 443)
    log.add([4 * HOUR], "10.0.0.3", "10.0.9.9", 873, 2e9)
    assert told(watch(log).until()) == [("10.0.0.1", "scan"), ("10.0.0.2", "beacon")]


def test_a_lasting_beacon_is_never_learnt(watch):
    log = home(8)
    log.add(log.every(900, 1.5 * DAY), "10.0.0.1", "203.0.113.7", 443)
    [incident] = watch(log).until()
    assert incident.is_open and incident.end > MONDAY + 7.9 * DAY


def test_a_flood_to_a_known_peer_ends_when_it_does(watch):
    log = home(2)
    log.add(log.every(0.1, 1.5 * DAY, 1.5 * DAY + 5 * MINUTE), "10.0.0.1", "192.0.2.1", 443)
    [incident] = watch(log).until()
    assert incident.traffic.behaviour == "flood" and not incident.is_open
    assert incident.end < MONDAY + 1.5 * DAY + 10 * MINUTE


def test_a_silence_ends_when_the_host_is_back_and_a_stopped_capture_is_none(watch):
    log = home(4)
    log.parts = [part[~part.ts.between(1.5 * DAY, 1.9 * DAY)] for part in log.parts]
    log.parts[:3] = [part[~part.ts.between(3 * DAY, 3.5 * DAY)] for part in log.parts[:3]]
    [silence] = watch(log).until()
    assert (silence.kind, silence.device, silence.is_open) == ("silence", "10.0.0.1", False)
    assert silence.end - silence.start == pytest.approx(DAY / 2, abs=HOUR / 2)


def test_a_scan_in_a_history_is_told_and_left_out(watch):
    log = Log(1)
    log.device("10.0.0.1", "192.0.2.1", 60)
    sweep(log, 3 * HOUR)
    sweep(log, 20 * HOUR, subnet="10.8.0", n_hosts=20)
    site = watch(log)
    site.n_fed = len(site.batch) // 2
    site.pipeline.teach(site.batch.take(slice(site.n_fed)))
    assert [(one.kind, one.traffic.n_peers) for one in site.until()] == [
        ("burst", 100),
        ("anomaly", 20),
    ]


@pytest.mark.parametrize(
    ("period", "dead", "n_told"), [(900, 0.3, 0), (900, 0.9, 1), (HOUR, 0.9, 1)]
)
def test_a_poller_with_many_dead_targets_is_told_once_at_most(watch, period, dead, n_told):
    log = home(1.5)
    for n, is_dead in enumerate(log.rng.random(200) < dead):
        times = np.arange(0, log.end, period) + n / 10
        log.add(times, "10.0.0.1", f"10.0.3.{n + 1}", 161, 60, 90, "udp", fail=is_dead)
    found = watch(log).until()
    assert [one.kind for one in found] == ["anomaly", "routine"] * n_told
    assert not any(one.is_open for one in found)


def test_a_long_connection_that_is_logged_late_makes_no_known_peer_new(watch):
    log = home(3)
    log.add(log.every(300, 0.4 * DAY, jitter=1), "10.0.0.1", "192.0.2.9", 1883)
    log.add([0.7 * DAY], "10.0.0.1", "192.0.2.9", 1883, seconds=0.6 * DAY)
    assert watch(log).until() == []


def test_flows_with_neither_end_inside_have_their_peers_too(watch):
    log = Log(1)
    log.device("198.51.100.1", "192.0.2.1", 30)
    log.add(log.every(5, 0.8 * DAY, 0.81 * DAY), "198.51.100.2", "203.0.113.7", 4444, 9e6)
    [incident] = [one for one in watch(log).until() if one.device == "198.51.100.2"]
    assert incident.traffic.peers[0][:2] == ("203.0.113.7", 4444)
    assert incident.traffic.flows == incident.alarms > 100


@pytest.mark.parametrize("seed", range(3))
def test_a_cloud_of_many_addresses_may_move_but_a_beacon_beside_it_is_told(watch, seed):
    log = home(4, seed)
    for times, sent in (log.every(1_200, jitter=0.3), 800), (log.every(3 * HOUR, jitter=1), 5e6):
        peers = [f"198.19.{time // 90_000:.0f}.{log.rng.integers(1, 9)}" for time in times]
        log.add(times, "10.0.0.9", peers, 443, sent, spread=0.5)
    log.add(log.every(900, 3.3 * DAY, jitter=0.4), "10.0.0.9", "203.0.113.7", 443)
    assert [one.traffic.network for one in watch(log).until()] == ["203.0.113.7"]


@pytest.mark.parametrize("received", [2e6, 0.2e6])
def test_a_telephone_may_call_on_ever_new_ports(watch, received):
    log = home(3)
    times = log.every(HOUR, jitter=0.9)
    relays = [f"192.0.2.{n}" for n in log.rng.integers(20, 30, len(times))]
    ports = log.rng.integers(10_000, 20_000, len(times))
    log.add(times, "10.0.0.1", relays, ports, 2e6, received, "udp")
    log.add(
        log.every(HOUR, 2.5 * DAY, jitter=0.9), "10.0.0.1", "203.0.113.7", 12_345, 900, 900, "udp"
    )
    assert [one.traffic.network for one in watch(log).until()] == ["203.0.113.7"]


def test_a_guest_network_is_told_once_and_its_addresses_may_be_used_again(watch):
    log = home(5)
    for n, start in enumerate(log.every(2 * HOUR, jitter=0)):
        times = log.every(60, start, start + HOUR / 2, jitter=1)
        sites = outside(log.rng.integers(0, 500, len(times)))
        log.add(times, f"10.0.9.{n % 25 + 1}", sites, 443, spread=1)
    found = [(one.kind, one.traffic.behaviour) for one in watch(log).until()]
    assert found == [("anomaly", "new host"), ("routine", "new host")]


@pytest.mark.parametrize(
    ("peer", "sizes", "behaviour"),
    [("192.0.2.1", (1e9, 1e5), "upload"), ("10.0.5.5", (1e5, 1e9), "download")],
)
def test_a_nightly_job_may_shift_by_an_hour_but_is_told_at_noon(watch, peer, sizes, behaviour):
    log = home(11)
    nights = np.arange(11) * DAY + HOUR * (1.5 + (np.arange(11) > 7))
    log.add([*nights, 10.5 * DAY], "10.0.0.1", peer, 443, *sizes)
    [incident] = watch(log).until()
    assert (incident.traffic.behaviour, incident.start) == (behaviour, MONDAY + 10.5 * DAY)
    assert "at an hour when" in describe(incident)[1]


def test_bulk_at_random_times_has_no_unusual_hour(watch):
    log = home(20)
    for host in range(1, 4):
        times = np.r_[HOUR, log.rng.uniform(0, log.end, 30)]
        log.add(times, f"10.0.0.{host}", "192.0.2.1", 443, 2e6, spread=0)
    assert watch(log).until() == []


def test_a_newcomer_that_guesses_passwords_is_told_at_once(watch):
    log = home(2)
    log.add(log.every(20, 1.5 * DAY, 1.5 * DAY + 20 * MINUTE), "10.0.0.66", "10.0.0.1", 3389)
    assert told(watch(log).until()) == [("10.0.0.66", "new host"), ("10.0.0.66", "guessing")]


def test_an_update_in_many_parts_is_no_beacon(watch):
    log = home(2)
    log.add(log.every(20, 1.5 * DAY, 1.52 * DAY), "10.0.0.1", "203.0.113.7", 80, 2e4, 2e7)
    assert watch(log).until() == []


def test_a_desk_may_use_its_colleagues_printer_but_a_device_may_not(watch):
    log = home(3)
    for n in range(4):
        browse(log, f"10.0.1.{n}")
    for n in range(3):
        log.add(log.every(2 * HOUR, jitter=0.9), f"10.0.1.{n}", "10.0.1.200", 9_100, 3e5)
    for host in "10.0.1.3", "10.0.0.1":
        log.add([2.5 * DAY], host, "10.0.1.200", 9_100, 3e5)
    assert [one.device for one in watch(log).until()] == ["10.0.0.1"]


def test_a_few_new_inside_peers_on_a_usual_port_are_lateral_movement(watch):
    log = home(2)
    log.add(log.every(HOUR), "10.0.0.1", "10.0.5.5", 445)
    log.add(1.5 * DAY + 40 * np.arange(6), "10.0.0.1", [f"10.0.1.{n}" for n in range(6)], 445)
    assert told(watch(log).until()) == [("10.0.0.1", "lateral movement")]


def test_browsing_that_begins_after_a_quiet_night_leaves_its_scores_calm(batch_of):
    log = Log(2)
    log.device("10.0.0.1", "192.0.2.1", 20)
    browse(log, "10.0.1.1")
    scores, events = Pipeline(Settings(flows=True)).feed(batch_of(log))
    assert not events and np.mean(scores > 0.5) < 0.02
