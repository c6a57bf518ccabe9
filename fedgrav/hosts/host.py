"""One host: a baseline for each of its services, and the episodes in which it has left them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from operator import gt, truediv
from typing import NamedTuple

from fedgrav.hosts import records
from fedgrav.hosts.addresses import domain_of
from fedgrav.hosts.baseline import (
    BURST,
    FLOORS,
    FLOWS,
    NEW_FLOWS,
    ODD,
    OTHER_PORTS,
    PEERS,
    PROBES,
    REGULARITY,
    SENT,
    YOUNG_FLOORS,
    Baseline,
    share_limits,
)
from fedgrav.hosts.churn import LIKE_SIZE
from fedgrav.hosts.clock import DAY, HOUR, MINUTE
from fedgrav.hosts.contacts import LONG, Contact, Flow, Tally
from fedgrav.hosts.episodes import BULK_BYTES, SHOWN_PEERS, Episode
from fedgrav.hosts.permits import Permit, Permits
from fedgrav.hosts.presence import Presence
from fedgrav.hosts.readings import Readings, reading_of
from fedgrav.hosts.traffic import OUTBOUND, PROBERS, Traffic
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES

FIRST_PERIOD = 15 * MINUTE  # of a host's life; each next one doubles its age, up to a day
SETTLING = 1.25 * HOUR  # by when all that comes hourly has come
PROBATION = 2 * DAY  # the longest that a contact is new
WEB_PORTS = 80, 443  # from which updates come, so that one call is not enough to alarm
MOST_SERVICES, MOST_CONTACTS, MOST_EPISODES = 32, 1_024, 8


class Setting(NamedTuple):
    """What a host is judged under. It learns for `learning` seconds, or takes all for normal.

    `is_unlike_its_kind` asks the fleet about a reading of a host that is learning.
    """

    learning: float
    is_teaching: bool
    is_unlike_its_kind: Callable[["Host", tuple[float, ...]], bool]


class Verdict(NamedTuple):
    """What a flow is. One that alarms has its host's address, its episode and its reading."""

    name: str
    alarm: tuple[str, Episode, tuple[float, ...]] | None = None


# A usual flow to a known peer; any other that is calm; and one that no host has judged.
KNOWN, UNKNOWN, UNHOSTED = Verdict("known"), Verdict("unknown"), Verdict("unhosted")


@stored_as(records.HostRecord)
@dataclass(slots=True)
class Host:
    """`born` and `period_end` are by the `Clock`. A host `is_taught` once it has had a history."""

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
    unanswered: int = 0  # calls to it in a row
    is_missing: bool = False
    n_days: int = 0

    @property
    def last_heard(self) -> float:
        """The date of its latest call or answer."""
        return max((one.time for one in (self.calls, self.answers) if one), default=-math.inf)

    def observe(
        self, flow: Flow, direction: str, network: str, now: float, is_odd: bool, setting: Setting
    ) -> Verdict:
        """Judge a flow, turned to come from it, with a peer in `network`. Learn it if calm."""
        if now >= self.period_end:
            self.close_period(now, setting.learning)
        service = self.services.get((direction, flow.protocol, flow.port))
        is_bare = flow.is_reply and not flow.sent
        service = service or self._service_for(flow, direction, now, is_bare, setting)
        if flow.name and direction == OUTBOUND:
            network = peer = domain_of(flow.name)
        else:
            peer = flow.destination
        if is_first := not (contact := service.contacts.get((peer, flow.port))):
            if is_bare:
                return UNKNOWN
            probation = min(max(now - self.born, 0), PROBATION)
            contact = Contact(Tally.before(flow), network, now, now, now + probation, now)
        assert contact is not None
        pause = now - contact.last
        contact.add(flow, now, is_odd and self._bears_out(contact, flow, now))
        if now >= service.read_at + HOUR and not (contact.episode or flow.is_reply):
            service.read_at = now
            self.readings.add(reading_of(flow, service, contact))
        if flow.failed and not self.is_mature and _is_dead(service, contact):
            contact.known_at = max(contact.known_at, self.born + setting.learning)
        peaks, is_known = service.peaks, contact.known_at <= now
        if (
            is_known
            and not (is_first or contact.episode)
            and contact.burst <= peaks[BURST]
            and contact.hourly <= peaks[FLOWS]
            and contact.volume <= peaks[SENT]
            and contact.odd <= peaks[ODD]
        ):
            return KNOWN
        permit = self._permit(direction, flow)
        values = [contact.burst, contact.hourly, contact.volume, contact.odd, 0, 0, 0, 0, 0, 0]
        if is_first:
            values[PEERS:] = self._meet(service, (peer, flow.port), contact, flow, permit, setting)
        if not is_known:
            values[NEW_FLOWS:PEERS] = service.novelty(contact, now)
        if episode := self._judge(service, contact, flow, values, permit, now, pause, setting):
            return Verdict(
                "alarm", (self.address, episode, reading_of(flow, service, contact, episode))
            )
        if not (permit or contact.episode or (not is_known and _is_dead(service, contact))):
            service.learn(values[:PEERS] + service.peaks[PEERS:] if self.episodes else values)
        return KNOWN if is_known or permit else UNKNOWN

    def close_period(self, now: float, learning: float) -> None:
        """Let what it has learnt count. Nothing counts sooner, or a slow attack would teach it."""
        age = max(now - self.born, 0)
        n_days, self.n_days = int(age // DAY) - self.n_days, max(int(age // DAY), self.n_days)
        for service in self.services.values():
            service.close_period(max(n_days, 0))
        share_limits(self.services.values())
        self.is_mature |= self.is_taught or age >= learning
        end = min(max(2 * age, FIRST_PERIOD), (self.n_days + 1) * DAY)
        self.period_end = self.born + (end if self.is_mature else min(end, learning))

    def finish_history(self, now: float) -> None:
        """Take all that it has been taught for known."""
        self.is_taught = True
        for contact in self._contacts():
            contact.known_at = (
                min(contact.known_at, now) if contact.known_at < math.inf else math.inf
            )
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
            if own and episode.is_wide:
                gone = {id(one) for one in own if one.known_at == math.inf}
                service.keep_only([one for one in service.contacts.values() if id(one) not in gone])

    def traffic(self, behaviour: str = "") -> Traffic:
        """Its peers so far, the busiest first."""
        pairs = [(s, one.tally) for s in self.services.values() for one in s.contacts.values()]
        pairs.sort(key=lambda pair: -pair[1].flows)
        peers = tuple(one.peer(s.protocol, s.direction) for s, one in pairs[:SHOWN_PEERS])
        total = Tally("", 0, "", 0, 0)
        for _, tally in pairs:
            total.absorb(tally)
        sums = total.flows, total.failed, round(total.sent), round(total.received)
        return Traffic(behaviour, peers, len(pairs), "", None, *sums)

    def _contacts(self) -> list[Contact]:
        return [one for service in self.services.values() for one in service.contacts.values()]

    def _bears_out(self, contact: Contact, flow: Flow, now: float) -> bool:
        """Whether an odd flow may be so in itself, and not for what else its host is doing."""
        if self.episodes and not contact.episode:
            return False
        is_usual = 1 / LIKE_SIZE < (flow.sent + 1) / (contact.tally.size + 1) < LIKE_SIZE
        return now < max(contact.known_at, HOUR) or not is_usual

    def _permit(self, direction: str, flow: Flow) -> Permit | None:
        """The latest that covers the flow."""
        for permit in reversed(self.permits.valid):
            if permit.covers(direction, flow):
                return permit
        return None

    def _service_for(
        self, flow: Flow, direction: str, now: float, is_bare: bool, setting: Setting
    ) -> Baseline:
        """While it learns, a port that answers becomes a service of its own."""
        key = direction, flow.protocol, OTHER_PORTS
        if len(self.services) >= 2 * MOST_SERVICES and key not in self.services:
            key = direction, "", OTHER_PORTS
        if not (others := self.services.get(key)):
            others = self.services[key] = Baseline(*key)
            share_limits(self.services.values())
        age = now - self.born
        is_learning = setting.is_teaching or (
            not self.is_taught and age < max(setting.learning, SETTLING)
        )
        if not is_learning or flow.failed or is_bare or len(self.services) >= MOST_SERVICES:
            return others
        if any(flow.port in episode.ports for episode in self.episodes.values()):
            return others
        if age >= SETTLING:
            others.peaks[PEERS] = max(others.peaks[PEERS], others.count(now, True, False)[0])
        self.services[direction, flow.protocol, flow.port] = own = others.split_off(flow.port)
        return own

    def _meet(
        self,
        service: Baseline,
        key: tuple[str, int],
        contact: Contact,
        flow: Flow,
        permit: Permit | None,
        setting: Setting,
    ) -> tuple[float, float]:
        """Keep a new contact, and give the measures PEERS and PROBES."""
        if not len(service.contacts) % (MOST_CONTACTS // 8):
            self._make_room(contact.first)
        is_new, is_probe = service.meet(key, contact, flow)
        is_settled = contact.first - self.born >= min(setting.learning / 2, SETTLING)
        if permit:
            return 0, 0
        return service.count(contact.first, is_new and is_settled and not flow.failed, is_probe)

    def _make_room(self, now: float) -> None:
        """Halve the largest service. Contacts that have recurred stay, so no scan flushes them."""
        if sum(len(one.contacts) for one in self.services.values()) >= MOST_CONTACTS:
            service = max(self.services.values(), key=lambda one: len(one.contacts))
            contacts = sorted(
                service.contacts.values(),
                key=lambda one: (
                    min(one.visits, RECURRENCES) * (now - one.last < 8 * DAY),
                    one.last,
                ),
            )
            service.keep_only(contacts[len(contacts) // 2 :])

    def _limits(
        self, service: Baseline, contact: Contact, now: float, is_teaching: bool
    ) -> list[float]:
        """A host that is learning has yet to show its day, so only what is plain alarms."""
        is_probers = self.address == PROBERS
        if self.is_mature and not (is_probers or is_teaching):
            return service.limits
        is_newborn = now - self.born < FIRST_PERIOD and not self.is_mature
        is_late = contact.first - self.born >= FIRST_PERIOD
        is_judged = {
            BURST: not is_newborn,
            PROBES: not (is_newborn and is_probers),
            NEW_FLOWS: not is_teaching and (not is_newborn or _is_dead(service, contact)),
            REGULARITY: not is_teaching
            and is_late
            and service.direction == OUTBOUND
            and contact.tally.size < BULK_BYTES,
            ODD: not is_probers and now < HOUR,  # no host has a baseline, so single flows must tell
        }
        return [
            max(limit, YOUNG_FLOORS[k]) if is_judged.get(k) else math.inf
            for k, limit in enumerate(service.limits)
        ]

    def _judge(
        self,
        service: Baseline,
        contact: Contact,
        flow: Flow,
        values: list[float],
        permit: Permit | None,
        now: float,
        pause: float,
        setting: Setting,
    ) -> Episode | None:
        """The episode that the flow is part of, if any."""
        is_known, is_told = contact.known_at <= now, contact.known_at == math.inf
        if not (contact.episode or is_told or permit or any(map(gt, values, service.limits))):
            return None
        limits = self._limits(service, contact, now, setting.is_teaching)
        if permit:
            limits = list(map(max, limits, permit.limits))
        elif not (self.is_mature or setting.is_teaching) and self._is_doubted(
            service, contact, flow, values, setting
        ):
            limits = service.limits
        if values[PEERS] and service.direction == OUTBOUND and flow.port in WEB_PORTS:
            limits = list(map(max, limits, FLOORS))
        ratios = list(map(truediv, values, limits))
        if episode := self.episodes.get(contact.episode):
            if is_known and not _is_rising(flow, pause, values, limits):
                return None
            episode.add(flow, contact)
        elif max(ratios) > 1 or (is_told and not permit):
            episode = self._episode_for(service, contact, flow, now, max(ratios[PEERS:]) > 1)
        else:
            if permit and not is_known:  # so that it vouches for nothing, and an undo holds
                contact.known_at = math.inf
            return None
        episode.weigh(values, limits, contact, now)
        service.peers = min(service.peers, limits[PEERS])
        service.probes = min(service.probes, limits[PROBES])
        return episode

    def _is_doubted(
        self, service: Baseline, contact: Contact, flow: Flow, values: list[float], setting: Setting
    ) -> bool:
        """Whether the fleet finds odd what would alarm in a mature host. Asked at doublings."""
        ratio = max(map(truediv, values, service.limits))
        if ratio <= max(2 * service.doubt, 1) or contact.episode:
            return False
        service.doubt = ratio
        return setting.is_unlike_its_kind(self, reading_of(flow, service, contact))

    def _episode_for(
        self, service: Baseline, contact: Contact, flow: Flow, now: float, is_spreading: bool
    ) -> Episode:
        """Put a contact that alarms, with its flow, into an episode that it fits or a new one."""
        latest = list(reversed(self.episodes.values()))
        may_join = is_spreading or contact.known_at == math.inf
        fitting = [one for one in latest if may_join and one.takes(service, flow)]
        if self.address == PROBERS or len(latest) >= MOST_EPISODES:
            fitting += [one for one in latest if one.direction == service.direction]
        if not (episode := next(iter(fitting), None)):
            self.n_episodes += 1
            episode = Episode.of(self.n_episodes, service, flow, now, not self.is_mature)
            self.episodes[episode.number] = episode
            service.forget_peaks()  # they hold its beginning
        has_past = now <= contact.known_at < math.inf
        newcomers = [contact]
        if is_spreading and not episode.is_wide:
            newcomers = [*reversed(_forerunners(service, contact, now)), contact]
        for one in newcomers:
            one.known_at = math.inf if one is not contact or has_past else one.known_at
            episode.join(one, has_past or one is not contact)
        if not has_past:
            episode.add(flow, contact)
        return episode


def _is_dead(service: Baseline, contact: Contact) -> bool:
    """Whether it is outside, and most attempts to connect to it fail."""
    return contact.tally.is_failing and (service.direction, service.protocol) == (OUTBOUND, "tcp")


def _is_rising(flow: Flow, pause: float, values: list[float], limits: list[float]) -> bool:
    """Whether a sum is above its limit, and such flows so far apart would hold it there."""
    hourly = HOUR * (not flow.failed)
    gains = {BURST: MINUTE, FLOWS: hourly, SENT: flow.sent * LONG, ODD: hourly}
    return any(
        values[k] > limits[k] and gain > limits[k] * min(pause, LONG) for k, gain in gains.items()
    )


def _forerunners(service: Baseline, contact: Contact, now: float) -> list[Contact]:
    """The contacts of the last hour that led up to this one, and are like it; the latest first."""
    own, most = contact.tally, YOUNG_FLOORS[PROBES]
    return [
        one
        for one in islice(reversed(service.contacts.values()), 1, int(most) + 1)
        if one.first > now - HOUR
        and not one.episode
        and one.visits < RECURRENCES
        and one.tally.is_failing == own.is_failing
        and (one.tally.port == own.port or one.tally.address == own.address)
    ]
