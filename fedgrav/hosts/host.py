"""All that is kept of one host: a baseline for each of its services, its episodes, its presence."""

import math
from dataclasses import dataclass, field

from fedgrav.hosts import records
from fedgrav.hosts.baseline import OTHER_PORTS, PEERS, Baseline, share_limits
from fedgrav.hosts.constants import LONG, MOST_KEPT, SHORT, SHOWN
from fedgrav.hosts.contacts import Contact, Flow, Tally
from fedgrav.hosts.episodes import Episode
from fedgrav.hosts.permits import Permits
from fedgrav.hosts.presence import Presence
from fedgrav.hosts.readings import Readings
from fedgrav.hosts.traffic import Traffic
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import DAY, HOUR, WEEK

SETTLING = HOUR + SHORT  # by when all that comes hourly has come
PROBATION = 2 * DAY  # the longest that a contact is new
MOST_CONTACTS = 1_024
WELL_KNOWN = 1_024  # ports below this are never chosen for one call


@stored_as(records.HostRecord)
@dataclass(slots=True)
class Host:
    """`born` and `period_end` are by the `Clock`, and `n_days` is its age.

    It `is_mature` once its time for learning is over, or it `is_taught` by a history. `services`
    are by direction, protocol and port, and `episodes` by their numbers. `clients` has, for each
    port on which it answers, the first RECURRENCES inside hosts for which that is usual.
    """

    address: str
    born: float
    period_end: float = -math.inf
    is_taught: bool = False
    is_mature: bool = False
    services: dict[tuple[str, str, int], Baseline] = field(default_factory=dict)
    episodes: dict[int, Episode] = field(default_factory=dict)
    n_episodes: int = 0
    permits: Permits = field(default_factory=Permits)
    readings: Readings = field(default_factory=Readings)
    calls: Presence | None = None
    answers: Presence | None = None
    clients: dict[int, list[str]] = field(default_factory=dict)
    unanswered: int = 0  # calls to it in a row
    is_missing: bool = False
    n_days: int = 0

    @property
    def last_heard(self) -> float:
        """The date of its latest call or answer."""
        return max((one.time for one in (self.calls, self.answers) if one), default=-math.inf)

    @property
    def is_browsing(self) -> bool:
        return any(service.is_browsing for service in self.services.values())

    def quiet_for(self, uptime: float) -> float:
        """The seconds since its latest call or answer."""
        calls, answers = self.calls or self.answers, self.answers or self.calls
        return uptime - max(calls.heard, answers.heard) if calls and answers else 0.0

    def skip_absence(self, uptime: float, now: float) -> None:
        """A host learns only while it is there, so a visitor who returns is still learning."""
        absence = min(self.quiet_for(uptime) - LONG, now - self.born)
        if absence > 0:
            self.born, self.period_end = self.born + absence, self.period_end + absence

    def note_client(self, port: int, client: str) -> None:
        if port in self.clients or len(self.clients) < MOST_KEPT:
            known = self.clients.setdefault(port, [])
            if len(known) < RECURRENCES and client not in known:
                known.append(client)

    def service_for(
        self, flow: Flow, direction: str, network: str, now: float, learning: float
    ) -> Baseline:
        """For a port that has none. While the host learns, one that answers gets its own."""
        key, age = (direction, flow.protocol, OTHER_PORTS), now - self.born
        if len(self.services) >= 2 * MOST_KEPT and key not in self.services:
            key = direction, "", OTHER_PORTS
        if not (others := self.services.get(key)):
            others = self.services[key] = Baseline(*key)
            share_limits(self.services.values())
        if self.is_taught or age >= max(learning, SETTLING) or flow.failed or flow.is_bare:
            return others
        is_suspect = any(episode.has_port(flow.port) for episode in self.episodes.values())
        if is_suspect or len(self.services) >= MOST_KEPT or self._hops_ports(flow, network):
            return others
        if age >= SETTLING:
            others.peaks[PEERS] = max(others.peaks[PEERS], others.count(now, True, False)[0])
        self.services[direction, flow.protocol, flow.port] = own = others.split_off(flow.port)
        return own

    def new_contact(
        self, service: Baseline, flow: Flow, network: str, now: float, is_full: bool
    ) -> Contact:
        """One that is new for as long as the host had done without it."""
        if is_full or not len(service.contacts) % MOST_KEPT:
            self._make_room(now, is_full)
        probation = min(max(now - self.born, 0), PROBATION)
        return Contact(Tally.before(flow), network, now, now, now + probation, now)

    def close_period(self, now: float, learning: float) -> None:
        """Let what it has learnt count. Nothing counts sooner, or a slow attack would teach it.

        Each period doubles the host's age, up to a day at a time.
        """
        age = max(now - self.born, 0)
        n_begun = max(int(age // DAY) - self.n_days, 0)
        for service in self.services.values():
            service.close_period(n_begun)
        share_limits(self.services.values())
        self.n_days += n_begun
        self.is_mature |= self.is_taught or age >= learning
        end = min(max(2 * age, SHORT), (self.n_days + 1) * DAY)
        self.period_end = self.born + (end if self.is_mature else min(end, learning))

    def finish_history(self, now: float) -> None:
        """Take all that it has been taught for known."""
        self.is_taught = True
        for service in self.services.values():
            for contact in service.contacts.values():
                if not contact.is_suspect:
                    contact.known_at = min(contact.known_at, now)
        self.close_period(now, 0)

    def end(self, episode: Episode) -> None:
        """A lone new peer will alarm again if it returns. Those of a wide episode are forgotten."""
        del self.episodes[episode.number]
        for service in self.services.values():
            own = [one for one in service.contacts.values() if one.episode == episode.number]
            for contact in own:
                contact.episode = 0
                contact.burst = contact.hourly = contact.volume = contact.odd = 0.0
            if own:
                service.peers = service.probes = 0.0
                service.forget([one for one in own if one.is_suspect and episode.is_wide])

    def traffic(self, behaviour: str = "") -> Traffic:
        """Its peers so far, the busiest first."""
        pairs = [(s, one.tally) for s in self.services.values() for one in s.contacts.values()]
        pairs.sort(key=lambda pair: -pair[1].flows)
        peers = tuple(one.peer(s.protocol, s.direction) for s, one in pairs[:SHOWN])
        total = Tally("", 0, "", 0, 0)
        for _, tally in pairs:
            total.absorb(tally)
        return Traffic(behaviour, peers, len(pairs), "", None, *total.sums)

    def _hops_ports(self, flow: Flow, network: str) -> bool:
        """Whether it calls a network on ever new ports, as telephones and FTP clients do."""
        n_ports = sum(
            service.port >= WELL_KNOWN and service.knows(network)
            for service in self.services.values()
        )
        return flow.port >= WELL_KNOWN and n_ports >= RECURRENCES

    def _make_room(self, now: float, is_full: bool) -> None:
        """Halve the largest service at the limit, or forget one contact if the memory `is_full`.

        Contacts that have recurred stay, so no scan flushes them.
        """

        def worth(contact: Contact) -> tuple[float, float]:
            is_fresh = now - contact.last < WEEK + DAY
            return min(contact.visits, RECURRENCES) * is_fresh, contact.last

        services = self.services.values()
        if sum(len(one.contacts) for one in services) >= MOST_CONTACTS:
            service = max(services, key=lambda one: len(one.contacts))
            service.forget(
                sorted(service.contacts.values(), key=worth)[: len(service.contacts) // 2]
            )
        elif is_full and (pairs := [(s, one) for s in services for one in s.contacts.values()]):
            service, least = min(pairs, key=lambda pair: worth(pair[1]))
            if worth(least)[0] < RECURRENCES:
                service.forget([least])
