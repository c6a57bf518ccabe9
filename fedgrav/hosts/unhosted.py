"""The evidence of an incident whose flows are no host's, which has no state but itself."""

from fedgrav.hosts.addresses import covering
from fedgrav.hosts.constants import SHOWN
from fedgrav.hosts.contacts import Flow, Tally
from fedgrav.hosts.traffic import OUTBOUND, Traffic


def with_flow(traffic: Traffic | None, flow: Flow) -> Traffic:
    """Once its list of peers is full, a new one takes the place of the least busy."""
    traffic = traffic or Traffic("")
    peers = {(one.address, one.port): one for one in traffic.peers}
    tally = Tally.before(flow)
    if old := peers.pop((flow.destination, flow.port), None):
        sums = old.flows, old.failed, old.sent, old.received
        tally = Tally(
            old.address, old.port, old.name, old.first, old.last, *sums, old.lines, old.ids
        )
    tally.add(flow)
    kept = [*list(peers.values())[: SHOWN - 1], tally.peer(flow.protocol, OUTBOUND)]
    return traffic._replace(
        peers=tuple(sorted(kept, key=lambda one: -one.flows)),
        n_peers=len(kept),
        network=covering(one.address for one in kept),
        port=flow.port if all(one.port == flow.port for one in kept) else None,
        flows=traffic.flows + 1,
        failed=traffic.failed + flow.failed,
        sent=traffic.sent + round(flow.sent),
        received=traffic.received + round(flow.received),
    )
