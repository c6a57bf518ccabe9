"""One behaviour of one host while it lasts: its flows, its peers, and what an analyst calls it."""

import math
from copy import copy
from dataclasses import dataclass, field
from operator import truediv

from fedgrav.detection.reasons import Reason
from fedgrav.hosts import records
from fedgrav.hosts.addresses import covering, packed
from fedgrav.hosts.baseline import (
    BURST,
    FLOORS,
    FLOWS,
    MARGIN,
    NAMES,
    NEW_FLOWS,
    NEW_SENT,
    ODD,
    OTHER_PORTS,
    PEERS,
    REGULARITY,
    SENT,
    VISITS,
    Baseline,
)
from fedgrav.hosts.contacts import LONG, Contact, Flow, Tally
from fedgrav.hosts.traffic import INBOUND, INSIDE, PROBERS, Traffic
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import DAY, HOUR, MINUTE

SHOWN_PEERS, KEPT_PEERS, KEPT_ENDS = 10, 32, 256
WIDE = 5  # peers, from which on an episode is about their number
PATIENCE = HOUR, DAY / 2  # the least and the most idle time that ends one
STEADY = 0.6  # the most jitter of visits that are called regular

# These only choose the words.
LOGIN_PORTS = frozenset({21, 22, 23, 445, 1433, 2222, 2323, 3306, 3389, 5432, 5900, 8291})
MANY_FLOWS = 10
QUERY_BYTES, BULK_BYTES = 120, 50_000  # sent in a flow: more than a name takes, and a file's worth


@stored_as(records.EpisodeRecord)
@dataclass
class Episode:
    """`top` has the busiest of its `n_peers` contacts, and `addresses` and `ports` the first ones.

    `peaks` are the highest value of each measure, or the value that it was heading for. `measure`
    went furthest beyond its limit, to `seen`, which is `ratio` times that. `jitter` and `gap` are
    those of its latest contact, if that is new. `last` is by the `Clock`.
    """

    number: int
    direction: str
    protocol: str
    total: Tally
    limits: list[float]
    is_new_port: bool
    is_of_youth: bool  # it began while its host was learning
    last: float = -math.inf
    is_new_peer: bool = False
    n_peers: int = 0
    top: dict[tuple[str, int], Tally] = field(default_factory=dict)
    addresses: dict[str, bool] = field(default_factory=dict)
    ports: dict[int, bool] = field(default_factory=dict)
    peaks: list[float] = field(default_factory=lambda: [0.0] * len(NAMES))
    measure: int = 0
    seen: float = 0.0
    usual: float = 0.0
    ratio: float = 1.0
    jitter: float = 1.0
    gap: float = 0.0
    told: str = ""  # the behaviour, as of the latest event

    @classmethod
    def of(cls, number: int, service: Baseline, flow: Flow, is_of_youth: bool) -> "Episode":
        kind, is_new_port = (service.direction, service.protocol), service.port == OTHER_PORTS
        return cls(
            number, *kind, Tally.before(flow), service.limits.copy(), is_new_port, is_of_youth
        )

    @property
    def is_wide(self) -> bool:
        return self.n_peers >= WIDE

    @property
    def is_polling(self) -> bool:
        """Whether a host has gone round the same inside addresses since it was learning."""
        is_round = self.is_wide and self.total.flows >= RECURRENCES * self.n_peers
        return is_round and self.is_of_youth and self.direction == INSIDE

    @property
    def ends_at(self) -> float:
        if self.is_polling and self.total.last - self.total.first > PATIENCE[0]:
            return -math.inf
        usual = max(self.gap, (self.total.last - self.total.first) / (self.total.flows or 1))
        least = PATIENCE[self.is_wide and self.is_of_youth]  # its next round may be hours away
        return self.last + min(max((MARGIN + 1) * usual, least), PATIENCE[1])

    def takes(self, service: Baseline, flow: Flow) -> bool:
        """Whether a flow to one more new peer belongs to it. One that repeats itself takes none."""
        if (service.direction, service.protocol) != (self.direction, self.protocol):
            return False
        is_open = self.is_wide or self.total.flows <= RECURRENCES * self.n_peers
        return is_open and (flow.port in self.ports or flow.destination in self.addresses)

    def take_whole(self, contact: Contact) -> None:
        """Take in a new contact with all its flows. It will never be known."""
        contact.known_at, tally = math.inf, contact.tally
        self._take(contact)
        self.total.absorb(tally)
        self._note_ends(tally.address, tally.port)
        if len(self.top) < KEPT_PEERS:
            self.top[tally.address, tally.port] = copy(tally)

    def take_from(self, flow: Flow, contact: Contact) -> None:
        """Take in a contact from this flow on."""
        self._take(contact)
        self.add(flow, contact)

    def add(self, flow: Flow, contact: Contact) -> None:
        """Count a flow of one of its contacts. A peer that comes late can still reach the top."""
        self.total.add(flow)
        if not (tally := self.top.get(key := (flow.destination, flow.port))):
            self._note_ends(*key)
            if len(self.top) >= KEPT_PEERS and contact.tally.flows > RECURRENCES:
                del self.top[min(self.top, key=lambda one: self.top[one].flows)]
            if len(self.top) < KEPT_PEERS:
                tally = self.top[key] = Tally.before(flow)
        if tally:
            tally.add(flow)

    def weigh(self, values: list[float], limits: list[float], contact: Contact) -> None:
        """Note the measures of its latest flow."""
        self.last = max(contact.last, self.last)
        if self.n_peers > 1:
            values = [*values[:PEERS], *(one and max(one, self.n_peers) for one in values[PEERS:])]
        ratios = list(map(truediv, values, limits))
        if (ratio := max(ratios)) > self.ratio:
            self.ratio, self.measure = ratio, (worst := ratios.index(ratio))
            self.seen, self.usual = float(values[worst]), limits[worst] / MARGIN
        self.peaks = list(map(max, self.peaks, values))
        if contact.is_new:
            tally, self.jitter, self.gap = contact.tally, contact.jitter, contact.gap
            if tally.is_failing:  # its retries are no visits
                self.gap = min(self.gap, contact.span / max(tally.flows - 1, 1))
        if contact.is_new and contact.n_gaps:
            span = max(contact.span + contact.gap, MINUTE)
            self.peaks[FLOWS] = max(self.peaks[FLOWS], contact.tally.flows * HOUR / span)
            self.peaks[SENT] = max(self.peaks[SENT], contact.tally.sent * LONG / span)

    def reason(self) -> Reason:
        if self.measure == REGULARITY or self.seen <= 1 + (self.measure >= PEERS):
            return Reason(NAMES[self.measure if self.seen else VISITS], "value")
        return Reason(NAMES[self.measure], "value", self.seen, self.usual, 0.0, self.usual)

    def traffic(self, host: str) -> Traffic:
        behaviour, total = self._behaviour(host), self.total
        busiest = sorted(self.top.values(), key=lambda one: (-one.flows, -one.sent))[:SHOWN_PEERS]
        is_regular = self.n_peers == 1 and self._is_regular and behaviour != "flood"
        peaks = self.peaks.copy()
        peaks[NEW_FLOWS], peaks[NEW_SENT], peaks[ODD] = peaks[FLOWS], peaks[SENT], math.inf
        limits = [max(MARGIN * peak, limit) for peak, limit in zip(peaks, self.limits, strict=True)]
        return Traffic(
            behaviour,
            tuple(one.peer(self.protocol, self.direction) for one in busiest),
            self.n_peers,
            covering(self.addresses),
            next(iter(self.ports)) if len(self.ports) == 1 else None,
            *total.sums,
            self.gap if is_regular else None,
            limits=(*limits[:VISITS], *[math.inf] * len(limits[VISITS:])),
        )

    @property
    def _is_regular(self) -> bool:
        return self.jitter < STEADY and self.total.flows > RECURRENCES

    def _take(self, contact: Contact) -> None:
        contact.episode, self.n_peers = self.number, self.n_peers + 1
        self.is_new_peer |= contact.is_suspect

    def _note_ends(self, address: str, port: int) -> None:
        if len(self.addresses) >= KEPT_ENDS:  # the lowest and the highest still show the network
            ordered = sorted(self.addresses, key=packed)
            self.addresses = dict.fromkeys(ordered[:: len(ordered) - 1], True)
        self.addresses[address] = True
        if len(self.ports) < KEPT_ENDS:
            self.ports[port] = True

    def _behaviour(self, host: str) -> str:
        total = self.total
        is_many = total.flows - total.failed >= MANY_FLOWS
        is_login = is_many and self.ports.keys() <= LOGIN_PORTS and total.size < BULK_BYTES
        if host == PROBERS:
            return "probes"
        if self.is_wide and len(self.addresses) == 1:
            return "port scan"
        if self.is_wide and self.direction == INBOUND:
            return "guessing" if is_login else "flood"
        if self.is_wide and total.is_failing:
            return "scan"
        if self.is_wide:
            return "lateral movement" if self.direction == INSIDE else "new peer"
        if is_login and (self.gap < MINUTE or self.direction in (INBOUND, INSIDE)):
            return "guessing"
        if is_many and total.size > QUERY_BYTES and (53 in self.ports or "icmp" in self.protocol):
            return "tunnel"
        is_heavy = any(self.peaks[k] > self.limits[k] for k in (SENT, NEW_SENT))
        if is_heavy and total.size >= BULK_BYTES:
            return "flood" if total.is_failing else "upload"
        if self.peaks[BURST] > FLOORS[FLOWS]:
            return "flood"
        if not self.is_new_peer:
            return "unusual flows" if self.measure == ODD else "surge"
        if self.direction != INBOUND and (self._is_regular or total.flows >= 2 * MANY_FLOWS):
            return "beacon"
        return "new port" if self.is_new_port else "new peer"
