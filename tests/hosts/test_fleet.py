"""Hosts in a fleet: kinds of device, named attacks, and what stays at home."""

import zlib
from dataclasses import replace

import pandas as pd
import pytest

from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.host_kinds import PROFILE
from fedgrav.storage import codec
from tests.hosts.traffic import DAY, HOUR, Log, sweep, told
from tests.pipeline.test_attacks import federate


def plant(seed, days=2.0):
    """Six devices that call a cloud, and three that only send to a collector inside."""
    log = Log(days, seed)
    for n in range(1, 7):
        log.device(f"10.{seed}.0.{n}", f"192.0.2.{seed + 1}", 600)
    for n in range(7, 10):
        log.add(log.every(600), f"10.{seed}.0.{n}", f"10.{seed}.0.200", 9_000, 5e4, 100)
    return log


@pytest.fixture
def sites(watch):
    """The first is scanned on its second day. The second, which logs other columns, is so later."""
    logs = [plant(seed) for seed in range(3)]
    sweep(logs[0], 1.2 * DAY, "10.0.0.1", n_hosts=200)
    sweep(logs[1], 1.7 * DAY, "10.1.0.4", "10.7.7", 2323, 150, 0.7)
    logs[1].add(logs[1].every(120, 1.8 * DAY), "10.1.0.2", "203.0.113.7", 443, 2e6)
    sites = list(map(watch, logs))
    batch = sites[1].batch
    names = pd.Categorical(["secret.example.com"] * len(batch))
    names[batch.flows.destination != "192.0.2.2"] = None
    flows = batch.flows.assign(name=names.add_categories("").fillna(""))
    sites[1].batch = replace(batch, readings=batch.readings.add_prefix("other."), flows=flows)
    return sites


def test_an_attack_labelled_at_one_site_is_named_at_another_and_no_address_leaves(sites):
    [scan], [], [] = (site.until(1.5 * DAY) for site in sites)
    sites[0].pipeline.label(scan.id, "mirai")
    state = federate([site.pipeline for site in sites])
    sites[1].pipeline = codec.decode(codec.encode(sites[1].pipeline), Pipeline)
    assert [(one.traffic.behaviour, one.attack) for one in sites[1].until()] == [
        ("scan", "mirai"),
        ("upload", "unknown"),
    ]
    assert len(sites[1].pipeline.member.views(PROFILE)) == 2
    for summary in state.summaries.values():
        sent = zlib.decompress(codec.encode(summary).partition(b"\n")[2])
        assert not any(
            word in sent for word in (b"10.0.0.", b"10.1.0.", b"10.9.", b"192.", b"secret")
        )


@pytest.mark.parametrize("is_in_fleet", [False, True])
def test_like_hosts_elsewhere_show_an_upload_on_a_hosts_first_day(sites, watch, is_in_fleet):
    log = plant(5, days=0.8)
    log.add([8 * HOUR], "10.5.0.3", "203.0.113.7", 443, 3e8)
    new = watch(log)
    assert new.until(2 * HOUR) == []
    if is_in_fleet:
        for site in sites:
            site.until(1.1 * DAY)
        federate([site.pipeline for site in (*sites, new)])
    assert told(new.until()) == [("10.5.0.3", "upload")] * is_in_fleet
