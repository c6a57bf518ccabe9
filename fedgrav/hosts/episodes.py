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
    NAMES,
    NEW_FLOWS,
    NEW_SENT,
    ODD,
    OTHER_PORTS,
    PEERS,
    REGULARITY,
    SENT,
    UNTIMELY,
    VISITS,
    Baseline,
)
from fedgrav.hosts.constants import APART, LONG, MANY, MARGIN, MOST_KEPT, SHOWN, WIDE
from fedgrav.hosts.contacts import Contact, Flow, Tally
from fedgrav.hosts.traffic import INBOUND, INSIDE, PROBERS, Traffic
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import HOUR, MINUTE

# These only choose the words.
LOGIN_PORTS = frozenset({21, 22, 23, 445, 1433, 2222, 2323, 3306, 3389, 5432, 5900, 8291})
DNS_PORT = 53
QUERY_BYTES = 120  # more than a name takes


@stored_as(records.EpisodeRecord)
@dataclass
class Episode:
    """`top` has the busiest of its `n_peers` contacts.

    `ends` are their lowest and highest address, and `port` the one that they share, if any.
    `peaks` are the highest value of each measure, or the value that it was heading for. `measure`
    went furthest beyond its limit, to `seen`, which is `ratio` times that. `is_regular` and `gap`
    are those of its latest contact, if that is new. `last` is by the `Clock`.
    """

    number: int
    direction: str
    protocol: str
    total: Tally
    limits: list[float]
    is_new_port: bool
    is_of_youth: bool  # it began while its host was learning
    ends: list[str]
    port: int | None
    last: float = -math.inf
    is_new_peer: bool = False
    n_peers: int = 0
    top: dict[tuple[str, int], Tally] = field(default_factory=dict)
    peaks: list[float] = field(default_factory=lambda: [0.0] * len(NAMES))
    measure: int = 0
    seen: float = 0.0
    usual: float = 0.0
    ratio: float = 1.0
    is_regular: bool = False
    gap: float = 0.0
    told: str = ""  # the behaviour, as of the latest event

    @classmethod
    def of(cls, number: int, service: Baseline, flow: Flow, is_of_youth: bool) -> "Episode":
        return cls(
            number,
            service.direction,
            service.protocol,
            Tally.before(flow),
            service.limits.copy(),
            is_new_port=service.port == OTHER_PORTS,
            is_of_youth=is_of_youth,
            ends=[flow.destination] * 2,
            port=flow.port,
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
        if self.is_polling and self.total.last - self.total.first > HOUR:
            return -math.inf
        usual = max(self.gap, (self.total.last - self.total.first) / (self.total.flows or 1))
        least = LONG if self.is_wide and self.is_of_youth else HOUR  # it may be a slow poller
        return self.last + min(max((MARGIN + 1) * usual, least), APART)

    def takes(self, service: Baseline, flow: Flow) -> bool:
        """Whether a flow to one more new peer belongs to it. One that repeats itself takes none."""
        if (service.direction, service.protocol) != (self.direction, self.protocol):
            return False
        is_open = self.is_wide or self.total.flows <= RECURRENCES * self.n_peers
        is_same_peer = any(address == flow.destination for address, _ in self.top)
        return is_open and (is_same_peer or self.has_port(flow.port))

    def has_port(self, port: int) -> bool:
        return any(own == port for _, own in self.top)

    def take_whole(self, contact: Contact) -> None:
        """Take in a new contact with all its flows. It will never be known."""
        contact.known_at, tally = math.inf, contact.tally
        self._take(contact)
        self.total.absorb(tally)
        self._note_ends(tally.address, tally.port)
        if len(self.top) < MOST_KEPT:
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
            if len(self.top) >= MOST_KEPT and contact.tally.flows > RECURRENCES:
                del self.top[min(self.top, key=lambda one: self.top[one].flows)]
            if len(self.top) < MOST_KEPT:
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
            tally, self.gap = contact.tally, contact.gap
            self.is_regular = contact.regularity > 0 and contact.tally.flows > RECURRENCES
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
        busiest = sorted(self.top.values(), key=lambda one: (-one.flows, -one.sent))[:SHOWN]
        is_regular = self.n_peers == 1 and self.is_regular and behaviour != "flood"
        peaks = self.peaks.copy()
        peaks[NEW_FLOWS], peaks[NEW_SENT] = peaks[FLOWS], peaks[SENT]
        peaks[ODD], peaks[UNTIMELY] = math.inf, peaks[UNTIMELY] and math.inf
        limits = [max(MARGIN * peak, limit) for peak, limit in zip(peaks, self.limits, strict=True)]
        return Traffic(
            behaviour,
            tuple(one.peer(self.protocol, self.direction) for one in busiest),
            self.n_peers,
            covering(self.ends),
            self.port,
            *total.sums,
            self.gap if is_regular else None,
            limits=(*limits[:VISITS], *[math.inf] * len(limits[VISITS:])),
        )

    def _take(self, contact: Contact) -> None:
        contact.episode, self.n_peers = self.number, self.n_peers + 1
        self.is_new_peer |= contact.is_suspect

    def _note_ends(self, address: str, port: int) -> None:
        ordered = sorted([*self.ends, address], key=lambda one: (packed(one), one))
        self.ends, self.port = [ordered[0], ordered[-1]], port if port == self.port else None

    def _behaviour(self, host: str) -> str:
        total, is_bulk = self.total, self.total.size >= FLOORS[NEW_SENT]
        is_many = total.flows - total.failed >= MANY
        is_login = is_many and not is_bulk and all(port in LOGIN_PORTS for _, port in self.top)
        if host == PROBERS:
            return "probes"
        if self.is_wide and self.ends[0] == self.ends[1]:
            return "port scan"
        if self.is_wide and self.direction == INBOUND:
            return "guessing" if is_login else "flood"
        if self.is_wide and total.is_failing:
            return "scan"
        if self.is_wide:
            return "lateral movement" if self.direction == INSIDE else "new peer"
        if self.peaks[UNTIMELY] and total.received > total.sent:
            return "download"
        if is_login and (self.gap < MINUTE or self.direction in (INBOUND, INSIDE)):
            return "guessing"
        is_query = self.has_port(DNS_PORT) or self.protocol == "icmp"
        if is_many and is_query and total.size > QUERY_BYTES:
            return "tunnel"
        if is_bulk and any(self.peaks[k] > self.limits[k] for k in (SENT, UNTIMELY, NEW_SENT)):
            return "flood" if total.is_failing else "upload"
        if self.peaks[BURST] > FLOORS[FLOWS]:
            return "flood"
        if not self.is_new_peer:
            return "unusual flows" if self.measure == ODD else "surge"
        if self.direction != INBOUND and (self.is_regular or total.flows >= 2 * MANY):
            return "beacon"
        return "new port" if self.is_new_port else "new peer"
