"""What is usual for one host on one service, and how far a flow takes it beyond that."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from operator import gt, mul

import numpy as np

from fedgrav.hosts import records
from fedgrav.hosts.churn import is_innocent
from fedgrav.hosts.constants import DAYS, FAR, LONG, MANY, MARGIN, WIDE
from fedgrav.hosts.contacts import Contact, Flow
from fedgrav.hosts.hours import Hours
from fedgrav.hosts.traffic import INSIDE, OUTBOUND
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import USUAL_ALARM
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import DAY, WEEK

OTHER_PORTS = -1  # the port of the service that takes all those which have none of their own
BULK = 1e6  # bytes

# Each measure's name, and the least value that alarms.
BURST, FLOWS, SENT, ODD, UNTIMELY = range(5)  # of any contact
NEW_FLOWS, NEW_SENT, VISITS, REGULARITY = range(5, 9)  # of a new one
PEERS, PROBES = range(9, 11)  # of the service
_MEASURES = (
    ("flows in a minute", FAR * MANY),
    ("flows in an hour", MARGIN * MANY),
    ("bytes sent in six hours", BULK),
    ("unusual flows in an hour", MANY),
    ("bytes at an unusual hour", BULK),
    ("flows in an hour with a new peer", MARGIN * MANY),
    ("bytes sent to a new peer", BULK / FAR),
    ("visits to a new peer", RECURRENCES),
    ("regularity", USUAL_ALARM),
    ("new peers", MANY),
    ("new peers that did not answer", WIDE - 1),
)
NAMES, FLOORS = zip(*_MEASURES, strict=True)
# Peaks start from here, since a lower one would move no limit. One lone new peer is no churn.
_SLIGHT = tuple(1.5 if k == PEERS else floor / MARGIN for k, floor in enumerate(FLOORS))


@stored_as(records.BaselineRecord)
@dataclass(slots=True)
class Baseline:
    """A service is a direction, a protocol and a port. Its `contacts` are by peer and port.

    `history` (n_days, n_measures) has the peaks of each day's calm flows, and `peaks` those since.
    `peers` and `probes` are sums, decaying over LONG, of new networks and of new addresses that
    did not answer.
    """

    direction: str
    protocol: str
    port: int
    contacts: dict[tuple[str, int], Contact] = field(default_factory=dict)
    history: Array = field(default_factory=lambda: np.zeros((1, len(NAMES)), np.float32))
    peaks: list[float] = field(default_factory=lambda: list(_SLIGHT))
    limits: list[float] = field(default_factory=list)
    hours: Hours = field(default_factory=Hours)
    peers: float = 0.0
    probes: float = 0.0
    counted_at: float = 0.0
    read_at: float = -math.inf  # when it last gave a reading for the fleet
    doubt: float = 0.0  # the highest ratio to a limit of which the fleet was asked
    _networks: dict[str, Contact] = field(init=False)  # the first contact in each

    def __post_init__(self) -> None:
        self.limits = self.limits or self._limits()
        self._index()

    @property
    def is_browsing(self) -> bool:
        """Whether its outside peers always churn, as those of a person's browser do."""
        is_web = (self.direction, self.protocol) == (OUTBOUND, "tcp")
        return is_web and self.limits[PEERS] > FLOORS[PEERS]

    def close_period(self, n_days: int) -> None:
        """Let the peaks so far count, and leave room for `n_days` that have begun since."""
        if n_days or self.peaks != list(_SLIGHT):
            np.maximum(self.history[-1], self.peaks, out=self.history[-1], casting="same_kind")
            self.limits = self._limits()
        self.doubt = 0.0
        self.hours.close_period()
        if n_days:
            idle = np.zeros((min(n_days, DAYS), len(NAMES)), np.float32)
            self.history = np.concatenate([self.history, idle])[-DAYS:]
        self.forget_peaks()

    def forget_peaks(self) -> None:
        self.peaks = list(_SLIGHT)

    def learn(self, values: Sequence[float]) -> None:
        self.peaks = [a if a > b else b for a, b in zip(self.peaks, values, strict=True)]

    def knows(self, network: str) -> bool:
        return network in self._networks

    def meet(self, key: tuple[str, int], contact: Contact, flow: Flow) -> tuple[bool, bool]:
        """Take in a new contact. Says whether it is a new peer, and whether it is a probe."""
        self.contacts[key] = contact
        first = self._networks.setdefault(contact.network, contact)
        return first is contact, flow.failed and contact.first <= first.known_at

    def count(self, now: float, is_new: bool, is_probe: bool) -> tuple[float, float]:
        """The measures PEERS and PROBES after a contact, or 0 for one that it does not add to."""
        fading, self.counted_at = math.exp(min(self.counted_at - now, 0) / LONG), now
        self.peers, self.probes = self.peers * fading + is_new, self.probes * fading + is_probe
        return self.peers * is_new, self.probes * is_probe

    def novelty(self, contact: Contact) -> list[float]:
        """The measures from NEW_FLOWS to REGULARITY, of a contact that is new."""
        values = [contact.hourly, contact.volume, contact.visits, contact.regularity - USUAL_ALARM]
        is_new_network = contact.last < self._networks[contact.network].known_at
        if not is_new_network:
            values[:-1] = 0, 0, 0
        is_notable = any(map(gt, values, self.peaks[NEW_FLOWS:PEERS])) and not contact.is_suspect
        if is_notable and is_innocent(contact, self.contacts.values(), is_new_network):
            return [0, 0, 0, 0]
        return values

    def forget(self, contacts: Sequence[Contact]) -> None:
        if gone := set(map(id, contacts)):
            self.contacts = {key: one for key, one in self.contacts.items() if id(one) not in gone}
            self._index()

    def split_off(self, port: int) -> "Baseline":
        """A service of its own for one of its ports, with the contacts so far."""
        own = {key: one for key, one in self.contacts.items() if key[1] == port}
        self.forget(list(own.values()))
        return Baseline(self.direction, self.protocol, port, own)

    def _index(self) -> None:
        self._networks = {one.network: one for one in reversed(self.contacts.values())}

    def _limits(self) -> list[float]:
        """From what one day in each week has reached, and at most RECURRENCES days."""
        rank = min(1 + int((len(self.history) - 1) * DAY // WEEK), RECURRENCES)
        usual = np.sort(self.history, axis=0)[-rank].tolist()
        # The highest of many contacts is erratic, and so are the bytes of a few days.
        margins = [float(MARGIN)] * len(NAMES)
        for measure in SENT, NEW_FLOWS, NEW_SENT, VISITS:
            margins[measure] *= max(math.log10(len(self.contacts) + 1), 1)
        for measure in SENT, NEW_SENT:
            if usual[measure] > math.ceil(_SLIGHT[measure]):
                margins[measure] *= 1 + 1 / len(self.history)
        limits = list(map(max, map(mul, margins, usual), FLOORS))
        # Where peers churn, some new ones become favourites, and in an outage all of them fail.
        if limits[PEERS] > FLOORS[PEERS]:
            limits[VISITS] = max(MARGIN * limits[VISITS], FLOORS[FLOWS])
            limits[NEW_SENT] = limits[SENT]
            limits[PROBES] = max(limits[PROBES], limits[PEERS])
        if usual[PEERS] <= _SLIGHT[PEERS] and self.port == OTHER_PORTS:
            limits[PEERS] = 0.5
        elif usual[PEERS] <= _SLIGHT[PEERS] and self.direction == INSIDE:
            limits[PEERS] = limits[PROBES]  # no cloud moves in here
        return limits


def share_limits(of_host: Collection[Baseline]) -> None:
    """A host that browses is a person's, whose rare services show too little of what it may do.

    They get the limits of its browsing: on bytes, and if outbound also on new peers.
    """
    for browsing in [one for one in of_host if one.is_browsing]:
        for one in of_host:
            if (one.direction, one.protocol) == (OUTBOUND, "tcp"):
                for k in SENT, NEW_SENT, PEERS:
                    one.limits[k] = max(one.limits[k], browsing.limits[k])
            elif one.direction == INSIDE:
                one.limits[SENT] = max(one.limits[SENT], browsing.limits[SENT])
