"""A host's peers, and Suricata's alerts of it, as tables."""

from fedgrav.hosts.traffic import Peer, Traffic
from fedgrav.hosts.wording import endpoint, signature_line, totals
from fedgrav.pages.clock import Clock
from fedgrav.pages.page import Table
from fedgrav.text import listed


def traffic_tables(traffic: Traffic, clock: Clock) -> list[Table]:
    peers = [
        [endpoint(one), one.direction, totals(one), _span(one.first, one.last, clock), _found(one)]
        for one in traffic.peers
    ]
    caption = f"The busiest {len(peers)} of {traffic.n_peers:,}." * (traffic.n_peers > len(peers))
    alerts = [
        [signature_line(one), _span(one.first, one.last, clock)] for one in traffic.signatures
    ]
    tables = [
        Table("Peers", ["peer", "direction", "traffic", "when", "first flows"], peers, caption, 5),
        Table("Alerts", ["alert", "when"], alerts, n_words=2),
    ]
    return [table for table in tables if table.rows]


def _span(first: float, last: float, clock: Clock) -> str:
    return " to ".join(dict.fromkeys([clock.text(first), clock.text(last)]))


def _found(peer: Peer) -> str:
    return listed(peer.ids or [f"line {line:,}" for line in peer.lines])
