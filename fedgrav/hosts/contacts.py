"""What a host has done with one peer on one port: totals, recent rates and the rhythm of visits."""

import math
from dataclasses import dataclass

from fedgrav.hosts import records
from fedgrav.hosts.constants import LONG, SHORT
from fedgrav.hosts.traffic import Peer
from fedgrav.storage.codec import stored_as
from fedgrav.units import HOUR, MINUTE

PAUSE = 10.0  # seconds without a flow, after which the next is another visit
MEMORY = 32  # gaps between visits
LEAST_JITTER = 0.02
FLOW_IDS = 3


@dataclass(slots=True)
class Flow:
    """One flow, as its `source` sees it. The fields are those of `Batch.flows`, and its row's."""

    source: str
    destination: str
    port: int
    protocol: str
    sent: float
    received: float
    seconds: float
    failed: bool
    is_reply: bool
    name: str
    id: str
    time: float
    line: int

    @property
    def is_bare(self) -> bool:
        """Whether it is a reply alone, which shows nothing that its source has done."""
        return self.is_reply and not self.sent

    def turn(self) -> None:
        """Make it as its destination sees it."""
        self.source, self.destination, self.name = self.destination, self.source, ""
        self.sent, self.received = self.received, self.sent


@stored_as(records.TallyRecord)
@dataclass(slots=True)
class Tally:
    """The totals of some flows, with the far end of the first. See `Peer`."""

    address: str
    port: int
    name: str
    first: float
    last: float
    flows: int = 0
    failed: int = 0
    sent: float = 0.0
    received: float = 0.0
    lines: tuple[int, ...] = ()
    ids: tuple[str, ...] = ()

    @classmethod
    def before(cls, flow: Flow) -> "Tally":
        return cls(flow.destination, flow.port, flow.name, flow.time, flow.time)

    @property
    def is_failing(self) -> bool:
        return 2 * self.failed > self.flows

    @property
    def size(self) -> float:
        """The mean bytes sent in a flow."""
        return self.sent / (self.flows or 1)

    @property
    def sums(self) -> tuple[int, int, int, int]:
        return self.flows, self.failed, round(self.sent), round(self.received)

    def add(self, flow: Flow) -> None:
        self.sent += flow.sent
        self.received += flow.received
        if flow.time > self.last:
            self.last = flow.time
        elif flow.time < self.first:
            self.first = flow.time
        if not flow.is_reply:
            self.flows += 1
            self.failed += flow.failed
        if len(self.lines) < FLOW_IDS:
            self.lines += (flow.line,)
            self.ids += (flow.id,) if flow.id else ()

    def absorb(self, other: "Tally") -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.flows, self.failed = self.flows + other.flows, self.failed + other.failed
        self.sent, self.received = self.sent + other.sent, self.received + other.received
        self.lines = (self.lines + other.lines)[:FLOW_IDS]
        self.ids = (self.ids + other.ids)[:FLOW_IDS]

    def peer(self, protocol: str, direction: str) -> Peer:
        ends = self.address, self.port, protocol, direction, self.name
        return Peer(*ends, *self.sums, self.first, self.last, self.lines, self.ids)


@stored_as(records.ContactRecord)
@dataclass(slots=True)
class Contact:
    """Its times are by the `Clock`. It is new until it is used at `known_at` or later.

    `burst`, `hourly`, `volume` and `odd` are sums that decay: of flows over a minute and over an
    hour, of the bytes by which flows sent more than they received over LONG, and of flows that the
    detector of single flows found grossly odd.
    `gap` and `gap_variance` are of the seconds between visits.
    """

    tally: Tally
    network: str
    first: float
    last: float
    known_at: float
    visited_at: float
    stayed: float = 0.0  # seconds in long connections, each SHORT of which counts as a visit
    burst: float = 0.0
    hourly: float = 0.0
    volume: float = 0.0
    odd: float = 0.0
    n_gaps: int = 0
    gap: float = 0.0
    gap_variance: float = 0.0
    has_failed: bool = False  # in its latest flow
    episode: int = 0  # the number of the one that it is part of

    @property
    def is_new(self) -> bool:
        return self.last < self.known_at

    @property
    def is_suspect(self) -> bool:
        """Whether it has alarmed while it was new, or was only let through by a permit."""
        return self.known_at == math.inf

    @property
    def visits(self) -> float:
        return 1 + self.n_gaps + self.stayed // SHORT

    @property
    def span(self) -> float:
        return max(self.last - self.first, self.stayed)

    @property
    def jitter(self) -> float:
        """The gaps' coefficient of variation, which is 1 for visits at random times."""
        return max(math.sqrt(self.gap_variance) / self.gap, LEAST_JITTER) if self.n_gaps > 1 else 1

    @property
    def regularity(self) -> float:
        """Minus the log of the chance that visits at random times would have so little jitter.

        That is the volume of a ball about the even gaps, over that of the simplex of all gaps.
        """
        n_free = min(self.n_gaps, MEMORY) - 1
        return -max(n_free, 0) * math.log(self.jitter * math.sqrt(math.tau / math.e))

    def add(self, flow: Flow, now: float, is_odd: bool) -> None:
        """A flow that is logged late counts as far as it would have decayed, but for its bytes."""
        self.tally.add(flow)
        pause, burst, hourly = now - self.last, 1.0, 1.0
        if pause >= 0:
            fading = math.exp(-pause / HOUR)
            self.last, self.hourly, self.odd = now, self.hourly * fading, self.odd * fading
            self.burst *= math.exp(-pause / MINUTE)
            self.volume *= math.exp(-pause / LONG)
        else:
            burst, hourly = math.exp(pause / MINUTE), math.exp(pause / HOUR)
        if (surplus := flow.sent - flow.received) > 0:
            self.volume += surplus if flow.seconds <= LONG else surplus * LONG / flow.seconds
        is_retry = self.has_failed and now - self.visited_at < SHORT
        if pause >= PAUSE and not is_retry:
            self._visit(now)
        self.has_failed = flow.failed
        if flow.is_reply:
            return
        self.burst += burst
        if not flow.failed:
            self.hourly += hourly
            self.odd += hourly * is_odd
            self.stayed += flow.seconds * (flow.seconds > SHORT)
        elif self.is_new:  # retries to a known peer that is down are no attack
            self.hourly += hourly

    def _visit(self, now: float) -> None:
        self.n_gaps += 1
        error, weight = now - self.visited_at - self.gap, 1 / min(self.n_gaps, MEMORY)
        self.gap, self.visited_at = self.gap + weight * error, now
        self.gap_variance = (1 - weight) * (self.gap_variance + weight * error * error)
