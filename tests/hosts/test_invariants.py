"""What holds of any log: batching, saving, wrong dates and memory."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.detect.table import table
from fedgrav.hosts.addresses import covering, domain_of, is_within
from fedgrav.hosts.contacts import Contact, Flow, Tally
from fedgrav.hosts.host import MOST_CONTACTS
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.pipeline.incident_json import as_record
from fedgrav.sources import concatenate, open_source
from fedgrav.storage import codec
from tests.hosts.traffic import DAY, HOUR, home, sweep, told, write_zeek


@pytest.fixture
def eventful(batch_of):
    log = home(2)
    log.add(log.every(200, 1.2 * DAY, 1.6 * DAY), "10.0.0.2", "203.0.113.7", 443)
    log.add(log.every(600, 1.3 * DAY), "10.0.0.9", "192.0.2.1", 443)
    sweep(log, 1.5 * DAY, pause=60)
    log.parts[6:9] = [part[part.ts < 1.4 * DAY] for part in log.parts[6:9]]
    return batch_of(log)


def run(batch, size, between=lambda pipeline: pipeline):
    pipeline, scores, events = Pipeline(Settings(flows=True)), [], []
    for start in range(0, len(batch), size):
        outcome = pipeline.feed(batch.take(slice(start, start + size)))
        scores.append(outcome.scores)
        events += [(change, as_record(incident)) for change, incident in outcome.events]
        pipeline = between(pipeline)
    return np.concatenate(scores), events, list(map(as_record, pipeline.incidents()))


@pytest.mark.parametrize("is_saved", [False, True])
def test_neither_batching_nor_saving_changes_anything(eventful, is_saved):
    def reload(pipeline):
        return codec.decode(codec.encode(pipeline), Pipeline)

    whole = run(eventful, len(eventful))
    parts = run(eventful, 97, reload) if is_saved else run(eventful, 7)
    assert {record["traffic"]["behaviour"] for record in whole[2]} == {
        "beacon",
        "new host",
        "scan",
        "silence",
    }
    np.testing.assert_allclose(parts[0], whole[0], atol=1e-4)
    assert parts[1:] == whole[1:]


@pytest.mark.parametrize("error", [365 * DAY, -1.7e9, np.nan])
def test_a_misdated_flow_changes_no_incident(eventful, error):
    times = eventful.times.copy()
    times[[300, 900]] += error
    pipeline = Pipeline(Settings(flows=True))
    pipeline.feed(replace(eventful, times=times))
    assert [name for _, name in told(pipeline.incidents())] == [
        "beacon",
        "new host",
        "silence",
        "scan",
    ]


def test_a_vast_scan_fits_in_bounded_memory_and_flushes_no_known_peer(watch):
    log = home(2)
    for n in range(40):
        sweep(log, 1.5 * DAY + 25 * n, subnet=f"198.18.{n}", port=443, n_hosts=250, pause=0.1)
    site = watch(log)
    [scan] = site.until(1.5 * DAY + HOUR / 2)
    services = site.pipeline.network.hosts["10.0.0.1"].services.values()
    assert (scan.traffic.flows, scan.traffic.network) == (10_000, "198.18.0.0/18")
    assert sum(len(service.contacts) for service in services) < 1.2 * MOST_CONTACTS
    assert site.until() == []


def test_with_the_memory_full_a_scan_is_told_takes_no_room_and_flushes_no_known_peer(watch):
    def n_contacts():
        hosts = site.pipeline.network.hosts.values()
        return sum(len(one.contacts) for host in hosts for one in host.services.values())

    log = home(2)
    sweep(log, 1.5 * DAY + 25, subnet="198.18.0", port=443, n_hosts=250, pause=0.1)
    site = watch(log)
    site.until(1.5 * DAY)
    before, site.pipeline.is_full = n_contacts(), True
    [scan] = site.until(1.5 * DAY + HOUR / 2)
    assert scan.traffic.flows > 240 and n_contacts() <= before + 1
    assert site.until() == []


def test_hosts_past_the_limit_are_judged_by_their_single_flows_and_that_is_said(watch):
    site = watch(home(0.1), max_devices=2)
    site.until()
    assert len(site.pipeline.network.hosts) == 2
    assert any("room for 2 hosts" in line for line in site.pipeline.notices())


def contact_after(gaps):
    times = np.cumsum(gaps).tolist()
    flows = [Flow("a", "b", 1, "tcp", 9, 0, 0, False, False, "", "", t, 1) for t in (0, *times)]
    contact = Contact(Tally.before(flows[0]), "", 0, 0, 0, 0)
    for flow in flows:
        contact.add(flow, flow.time, False)
    return contact


@given(st.lists(st.floats(10, 5_000), min_size=2, max_size=30))
def test_a_contacts_sums_are_those_of_its_flows(gaps):
    gaps = np.ceil(gaps)
    contact, ages = contact_after(gaps), np.r_[0, np.cumsum(gaps[::-1])]
    assert contact.hourly == pytest.approx(np.exp(-ages / HOUR).sum())
    assert contact.volume == pytest.approx(9 * np.exp(-ages / HOUR / 6).sum())
    assert (contact.gap, contact.gap_variance) == pytest.approx((gaps.mean(), gaps.var()), abs=1e-6)


def test_visits_at_random_are_no_more_often_regular_than_the_measure_says():
    gaps = np.random.default_rng(0).exponential(3_000, (3_000, 8))
    assert np.mean([contact_after(one).regularity > np.log(100) for one in gaps]) < 0.02


@given(st.sampled_from([4, 6]).flatmap(lambda v: st.lists(st.ip_addresses(v=v), min_size=1)))
def test_a_covering_network_holds_all_the_addresses(addresses):
    network = covering(map(str, addresses))
    assert not network or all(is_within(str(address), network) for address in addresses)


@pytest.mark.parametrize(
    ("name", "domain"),
    [("a1.iot.example.com", "iot.example.com"), ("example.com",) * 2, ("example.co.uk",) * 2],
)
def test_a_server_is_known_by_its_domain(name, domain):
    assert domain_of(name) == domain


@pytest.mark.parametrize("seed", range(3))
def test_nonsense_in_a_log_breaks_nothing_and_whatever_it_raises_can_be_accepted(tmp_path, seed):
    rng, flows = np.random.default_rng(seed), home(2, seed).frame().astype(str)
    ends = [
        "",
        "a/b",
        "fe80::1%eth0",
        "10.0.0.1",
        "::",
        "224.0.0.1",
        "203.0.113.1",
        "fd00::1",
        "\x1b",
    ]
    numbers = ["-", "-5", "0", "inf", "1e300", "70000", "x", "1e9"]
    for name, values in {
        "ts": [*numbers, "1772500000"],
        **dict.fromkeys(["id.orig_h", "id.resp_h"], ends),
        **dict.fromkeys(["id.resp_p", "duration", "orig_bytes", "resp_bytes"], numbers),
        "proto": ["icmp", "-", "47", "\x1b"],
        "conn_state": ["S0", "OTH", "-"],
    }.items():
        rows = 400 + rng.choice(len(flows) - 400, 150)
        flows.loc[rows, name] = rng.choice(values, len(rows))
    write_zeek(flows, tmp_path / "conn.log")
    batch, pipeline = concatenate(list(open_source(tmp_path / "conn.log"))), Pipeline()
    for start in range(0, len(batch), 100):
        pipeline.feed(batch.take(slice(start, start + 100)))
        for incident in pipeline.incidents():
            assert json.dumps(as_record(incident), allow_nan=False) and "\x1b" not in "".join(
                table([incident], "host")
            )
            pipeline.accept(incident.id)
    assert pipeline.incidents() and not pipeline.refused
    assert (
        codec.decode(codec.encode(pipeline), Pipeline).network.hosts.keys()
        == pipeline.network.hosts.keys()
    )


def test_hosts_that_only_passed_by_make_room_for_others(watch):
    log = home(4)
    for day in range(4):
        log.add([day * 1.2 * DAY + 100], f"10.0.{day}.9", "192.0.2.1", 443)
    site = watch(log, max_devices=6)
    site.until()
    assert {"10.0.0.1", "10.0.3.9"} <= site.pipeline.network.hosts.keys()
