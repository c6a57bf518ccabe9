"""A network's hosts: whose each flow is, who has come or gone, and what Suricata says of them."""

from dataclasses import dataclass, field
from typing import Any

from fedgrav.hosts import records
from fedgrav.hosts.addresses import Place, is_within, subnet_of
from fedgrav.hosts.clock import Clock
from fedgrav.hosts.constants import DAYS, LONG, MANY, MOST_KEPT, SHOWN, WIDE
from fedgrav.hosts.contacts import Flow
from fedgrav.hosts.host import SETTLING, Host
from fedgrav.hosts.judging import KNOWN, UNHOSTED, UNKNOWN, Terms, Verdict, judge
from fedgrav.hosts.permits import Permits
from fedgrav.hosts.presence import Presence
from fedgrav.hosts.traffic import (
    INBOUND,
    INSIDE,
    NEW_HOST,
    OUTBOUND,
    PROBERS,
    SILENCE,
    Signature,
    Traffic,
)
from fedgrav.sources.batch import Alert
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import DAY, HOUR

MOST_ADDRESSES = 20_000  # whose names, or whose alerts, are kept


@stored_as(records.SiteRecord)
@dataclass
class Site:
    """`names` are by the server's address, and `signatures` by the host's.

    `arrivals` are the subnets in which new hosts are routine. `news` has the hosts that have just
    come, or come back, until the caller takes them.
    """

    clock: Clock = field(default_factory=Clock)
    hosts: dict[str, Host] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    signatures: dict[str, list[Signature]] = field(default_factory=dict)
    arrivals: Permits = field(default_factory=Permits)
    is_taught: bool = False
    n_unhosted: int = field(default=0, init=False)  # flows with neither end inside
    n_refused: int = field(default=0, init=False)  # flows of hosts for which there was no room
    most_hosts: int = field(default=0, init=False)
    news: list[tuple[str, Host]] = field(default_factory=list, init=False)

    def observe(
        self, flow: Flow, source: Place, destination: Place, now: float, is_odd: bool, terms: Terms
    ) -> Verdict:
        """Give a flow to the host that began it, or that was called from outside."""
        if source.is_host:
            host = self.hosts.get(flow.source)
            direction, network = INSIDE if destination.is_inside else OUTBOUND, destination.network
            if flow.name:
                self._note_name(flow.destination, flow.name)
            else:  # a server keeps its name through the flows that do not show it
                flow.name = self.names.get(flow.destination, "")
        elif destination.is_host and not source.is_inside:
            flow.turn()
            host, direction, network = self.hosts.get(flow.source), INBOUND, source.network
            is_served = host and (INBOUND, flow.protocol, flow.port) in host.services
            if not is_served and (flow.failed or not (flow.sent or flow.protocol == "tcp")):
                flow.source, flow.failed, host = PROBERS, True, self.hosts.get(PROBERS)
        elif source.is_inside or destination.is_inside:
            return UNKNOWN
        else:
            self.n_unhosted += 1
            return UNHOSTED
        if not host and flow.is_bare:
            return UNKNOWN
        if not (host := host or self._admit(flow.source, now)):
            self.n_refused += 1
            return UNHOSTED
        if not (host.is_mature or flow.is_bare or direction == INBOUND):
            host.skip_absence(self.clock.uptime, now)
        server = self.hosts.get(flow.destination) if direction == INSIDE else None
        verdict = judge(host, flow, direction, network, server, now, is_odd, terms)
        if direction == INBOUND:
            self._hear_answer(host, flow, flow.sent)
        elif not flow.is_bare:
            self._hear_call(host, flow, terms)
        if direction == INSIDE and destination.is_host:
            is_usual = verdict is KNOWN and flow.received and not flow.failed
            if is_usual and (server := server or self._admit(flow.destination, now)):
                server.note_client(flow.port, host.address)
            if server:
                self._hear_answer(server, flow, flow.received)
        return verdict

    def note_alert(self, alert: Alert, address: str, peer: str) -> None:
        """Keep one of Suricata's alerts about the host at `address`."""
        own = {(one.number, one.peer): one for one in self.signatures.pop(address, [])}
        new = Signature(alert.text, alert.number, alert.severity, peer, 0, alert.time, alert.time)
        old = own.pop((alert.number, peer), new)
        old = new if old.last < alert.time - DAY else old
        latest = old._replace(alerts=old.alerts + 1, last=max(old.last, alert.time))
        self.signatures[address] = [*own.values(), latest][-MOST_KEPT:]
        _bound(self.signatures)

    def with_signatures(self, address: str, traffic: Traffic, since: float) -> Traffic:
        """With the host's alerts from an hour before then on. Those about its peers come first."""
        peers = {peer.address for peer in traffic.peers}
        own = [one for one in self.signatures.get(address, []) if one.last >= since - HOUR]
        own.sort(key=lambda one: (one.peer not in peers, one.severity, -one.alerts))
        return traffic._replace(signatures=tuple(own[:SHOWN]))

    def missed(self, host: Host, learning: float) -> Presence | None:
        """If the host has been quiet for far longer than it ever was, what it no longer does."""
        if host.calls and self.clock.uptime - host.calls.heard <= host.calls.limit:
            return None
        quiet = host.quiet_for(self.clock.uptime)
        if host.permits.allow_silence(quiet):
            return None
        for one in filter(None, [host.calls, host.answers]):
            is_due = one is host.calls or host.unanswered >= RECURRENCES
            age = host.last_heard - self.clock.offset - host.born
            is_shown = one.count >= MANY and (host.is_taught or min(one.span, age) >= learning)
            if is_due and is_shown and quiet > one.limit:
                return one
        return None

    def is_among_visitors(self, address: str) -> bool:
        """Whether several hosts in its subnet have only come for a while, and gone."""
        subnet, uptime = subnet_of(address), self.clock.uptime
        gone = [
            host
            for host in self.hosts.values()
            if host.calls and host.calls.span < LONG < host.quiet_for(uptime)
        ]
        return sum(is_within(host.address, subnet) for host in gone) >= WIDE

    def forget_idle(self, kept: set[str]) -> None:
        """Forget hosts that are long gone; and if there is no room, those that only passed by."""
        is_full, clock = len(self.hosts) >= self.most_hosts, self.clock
        for host in list(self.hosts.values()):
            last = max(host.last_heard - clock.offset, host.period_end - DAY, host.born)
            patience = DAY if is_full and last - host.born < DAY else DAYS * DAY
            if clock.now - last > patience and host.address not in kept:
                del self.hosts[host.address]

    def _admit(self, address: str, now: float) -> Host | None:
        if len(self.hosts) < self.most_hosts or address == PROBERS:
            self.hosts[address] = Host(address, now)
        return self.hosts.get(address)

    def _note_name(self, address: str, name: str) -> None:
        self.names.pop(address, None)
        self.names[address] = name
        _bound(self.names)

    def _hear_call(self, host: Host, flow: Flow, terms: Terms) -> None:
        if not host.calls:
            host.calls = Presence.at(self.clock.uptime, flow.time)
            is_late = self.is_taught or host.born >= max(terms.learning, SETTLING)
            if is_late and not (host.is_taught or terms.is_teaching):
                self.news.append((NEW_HOST, host))
        if host.is_missing:
            self._welcome_back(host)
        host.calls.hear(self.clock.uptime, flow.time)

    def _hear_answer(self, host: Host, flow: Flow, n_bytes: float) -> None:
        if flow.failed:
            host.unanswered += 1
        elif n_bytes:
            if host.is_missing:
                self._welcome_back(host)
            host.answers = host.answers or Presence.at(self.clock.uptime, flow.time)
            host.answers.hear(self.clock.uptime, flow.time)
            host.unanswered = 0

    def _welcome_back(self, host: Host) -> None:
        """The gap of a silence is not learnt."""
        host.is_missing = False
        for presence in filter(None, [host.calls, host.answers]):
            presence.heard = self.clock.uptime
        self.news.append((SILENCE, host))


def _bound(latest: dict[str, Any]) -> None:
    """Past the limit, drop the older half."""
    if len(latest) > MOST_ADDRESSES:
        for key in list(latest)[: MOST_ADDRESSES // 2]:
            del latest[key]
