"""One flow against its host's baseline: it is learnt, or it is part of an episode."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from operator import gt
from typing import NamedTuple

from fedgrav.hosts.addresses import domain_of
from fedgrav.hosts.baseline import (
    BULK,
    BURST,
    FLOORS,
    FLOWS,
    NAMES,
    NEW_FLOWS,
    NEW_SENT,
    ODD,
    PEERS,
    PROBES,
    REGULARITY,
    SENT,
    UNTIMELY,
    Baseline,
)
from fedgrav.hosts.constants import FAR, LONG, MANY, SHORT
from fedgrav.hosts.contacts import Contact, Flow
from fedgrav.hosts.episodes import Episode
from fedgrav.hosts.host import SETTLING, Host
from fedgrav.hosts.permits import Permit
from fedgrav.hosts.readings import reading_of
from fedgrav.hosts.traffic import INSIDE, OUTBOUND, PROBERS
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import HOUR, MINUTE

WEB_PORTS = 80, 443  # from which updates come


class Terms(NamedTuple):
    """A host learns for `learning` seconds, or for as long as it `is_teaching` by a history.

    `is_unlike_its_kind` asks the fleet about a reading of a host that is learning.
    """

    learning: float
    is_teaching: bool
    is_unlike_its_kind: Callable[[Host, tuple[float, ...]], bool]
    is_full: bool = False  # whether the memory has no room for more contacts


class Verdict(NamedTuple):
    """What a flow is. One that alarms has its host's address, its episode and its reading."""

    name: str
    alarm: tuple[str, Episode, tuple[float, ...]] | None = None


# A flow that its host vouches for; any other that is calm; and one that no host has judged.
KNOWN, UNKNOWN, UNHOSTED = Verdict("known"), Verdict("unknown"), Verdict("unhosted")


def judge(
    host: Host,
    flow: Flow,
    direction: str,
    network: str,
    server: Host | None,
    now: float,
    is_odd: bool,
    terms: Terms,
) -> Verdict:
    """The flow is turned to come from the host. Its peer is in `network`, and may be a `server`.

    It `is_odd` if the detector of single flows says so.
    """
    if now >= host.period_end:
        host.close_period(now, terms.learning)
    peer = flow.destination
    if flow.name and direction == OUTBOUND:
        network = peer = domain_of(flow.name)
    service = host.services.get((direction, flow.protocol, flow.port)) or host.service_for(
        flow, direction, network, now, math.inf if terms.is_teaching else terms.learning
    )
    known, surplus = service.contacts.get((peer, flow.port)), flow.sent - flow.received
    if not known and (flow.is_bare or (surplus < -BULK and _is_web(service, flow))):
        return UNKNOWN
    contact = known or host.new_contact(service, flow, network, now, terms.is_full)
    peaks, pause = service.peaks, now - contact.last
    contact.add(flow, now, is_odd and _is_odd_in_itself(host, contact, flow))
    if now >= service.read_at + HOUR and not (contact.episode or flow.is_reply):
        service.read_at = now
        host.readings.add(reading_of(flow, service, contact))
    if flow.failed and not host.is_mature and _is_dead(service, contact):
        contact.known_at = max(contact.known_at, host.born + terms.learning)
    # What comes from an inside server is the site's own data, unlike an update from outside.
    is_bulk = surplus > BULK or (surplus < -BULK and direction == INSIDE)
    # Nearly every flow ends here, within what has been learnt today.
    if (
        known
        and contact.known_at <= contact.last
        and not (contact.episode or is_bulk)
        and contact.burst <= peaks[BURST]
        and contact.hourly <= peaks[FLOWS]
        and contact.volume <= peaks[SENT]
        and contact.odd <= peaks[ODD]
    ):
        return KNOWN
    permit = host.permits.covering(direction, flow)
    case = _Case(host, service, contact, flow, pause, is_bulk, server, permit, terms)
    case.measure(None if known else (peer, flow.port), now)
    return case.settle()


def _is_web(service: Baseline, flow: Flow) -> bool:
    return service.direction == OUTBOUND and flow.port in WEB_PORTS


def _is_odd_in_itself(host: Host, contact: Contact, flow: Flow) -> bool:
    """And not only for what else its host is doing, which that detector is also shown."""
    if host.episodes and not contact.episode:
        return False
    is_usual = 1 / FAR < (flow.sent + 1) / (contact.tally.size + 1) < FAR
    return contact.is_new or contact.last < HOUR or not is_usual


def _is_dead(service: Baseline, contact: Contact) -> bool:
    """Whether it is outside, and most attempts to connect to it fail. That is never learnt."""
    return contact.tally.is_failing and (service.direction, service.protocol) == (OUTBOUND, "tcp")


@dataclass(slots=True)
class _Case:
    """A flow that is new, bulk or a peak, with the `pause` before it and each measure's value."""

    host: Host
    service: Baseline
    contact: Contact
    flow: Flow
    pause: float
    is_bulk: bool
    server: Host | None
    permit: Permit | None
    terms: Terms
    values: list[float] = field(default_factory=lambda: [0.0] * len(NAMES))

    def measure(self, new_key: tuple[str, int] | None, now: float) -> None:
        """Fill in the values. A contact that the service has yet to take in has a `new_key`."""
        host, service, contact, flow = self.host, self.service, self.contact, self.flow
        self.values[:UNTIMELY] = contact.burst, contact.hourly, contact.volume, contact.odd
        if self.is_bulk and service.hours.is_unusual(flow.time):
            self.values[UNTIMELY] = abs(flow.sent - flow.received)
        # People come to use what their colleagues do, such as another printer. Devices do not.
        is_shared = contact.is_new and len(self._other_clients()) >= RECURRENCES
        is_shared = is_shared and host.is_browsing
        if new_key:
            is_new, is_probe = service.meet(new_key, contact, flow)
            is_settled = now - host.born >= min(self.terms.learning / 2, SETTLING)
            is_new &= is_settled and not (flow.failed or is_shared)
            self.values[PEERS:] = (0, 0) if self.permit else service.count(now, is_new, is_probe)
        if contact.is_new and not is_shared:
            self.values[NEW_FLOWS:PEERS] = service.novelty(contact)

    def settle(self) -> Verdict:
        """Put the flow in an episode, or else learn it."""
        host, service, contact, values = self.host, self.service, self.contact, self.values
        is_open = contact.episode or contact.is_suspect or any(map(gt, values, service.limits))
        if is_open and (episode := self._alarm()):
            reading = reading_of(self.flow, service, contact, episode)
            return Verdict("alarm", (host.address, episode, reading))
        if self.permit:
            if contact.is_new:  # so that it vouches for nothing, and an undo holds
                contact.known_at = math.inf
            return KNOWN
        if not (contact.episode or (contact.is_new and _is_dead(service, contact))):
            values[FLOWS] *= not self._is_intruding()
            service.learn(values[:PEERS] + service.peaks[PEERS:] if host.episodes else values)
            if self.is_bulk:
                service.hours.add(self.flow.time)
        # A new outside peer that answers, within the limits, is a cloud's or a browser's next.
        is_plain = service.direction == OUTBOUND and not (self.flow.failed or self.is_bulk)
        return KNOWN if is_plain or not contact.is_new else UNKNOWN

    def _other_clients(self) -> list[str]:
        clients = self.server.clients.get(self.flow.port, []) if self.server else []
        return [one for one in clients if one != self.host.address]

    def _is_intruding(self) -> bool:
        """Whether a learning host calls a settled one, on a port that no other host uses."""
        if self.host.is_mature or self.terms.is_teaching or not self.server:
            return False
        is_settled = self.contact.last - self.server.born >= self.terms.learning
        return is_settled and not self._other_clients()

    def _alarm(self) -> Episode | None:
        """The episode that has taken the flow, if any has."""
        service, contact, values, limits = self.service, self.contact, self.values, self._limits()
        is_over = list(map(gt, values, limits))
        if episode := self.host.episodes.get(contact.episode):
            if not (contact.is_new or self._is_rising(limits)):
                return None
            episode.add(self.flow, contact)
        elif any(is_over) or (contact.is_suspect and not self.permit):
            episode = self._join(is_spreading=any(is_over[PEERS:]))
        else:
            return None
        episode.weigh(values, limits, contact)
        service.peers = min(service.peers, limits[PEERS])
        service.probes = min(service.probes, limits[PROBES])
        return episode

    def _limits(self) -> list[float]:
        host, service = self.host, self.service
        is_learning = not host.is_mature or self.terms.is_teaching or host.address == PROBERS
        limits = self._plain_limits() if is_learning and not self._is_doubted() else service.limits
        if self.permit:
            limits = list(map(max, limits, self.permit.limits))
        if _is_web(service, self.flow):  # one call is not enough
            limits = list(map(max, limits, FLOORS))
        return limits

    def _plain_limits(self) -> list[float]:
        """A host that is learning has yet to show its day, so only plain attacks alarm."""
        host, service, contact = self.host, self.service, self.contact
        is_live, is_probers = not self.terms.is_teaching, host.address == PROBERS
        is_newborn = contact.last - host.born < SHORT and not host.is_mature
        is_late = contact.first - host.born >= SHORT and service.direction == OUTBOUND
        factors = {  # of each measure's floor, or 0 if it is not judged
            BURST: FAR * (not is_newborn),
            FLOWS: self._is_intruding(),
            PROBES: FAR * (not (is_newborn and is_probers)),
            NEW_FLOWS: FAR * (is_live and (not is_newborn or _is_dead(service, contact))),
            REGULARITY: is_live and is_late and contact.tally.size < FLOORS[NEW_SENT],
            ODD: is_live and not is_probers and contact.last < HOUR,  # before any baseline
        }
        limits = [
            max(limit, factors[k] * FLOORS[k]) if factors.get(k) else math.inf
            for k, limit in enumerate(service.limits)
        ]
        if service.direction == INSIDE:  # most of a poller's targets answer
            limits[PROBES] = max(limits[PROBES], len(service.contacts) / 2)
        return limits

    def _is_doubted(self) -> bool:
        """Whether the fleet finds odd what would alarm in a mature host. Asked at doublings."""
        host, service = self.host, self.service
        if self.terms.is_teaching or self.contact.episode or host.address == PROBERS:
            return False
        ratio = max(value / limit for value, limit in zip(self.values, service.limits, strict=True))
        if ratio <= max(2 * service.doubt, 1):
            return False
        service.doubt = ratio
        return self.terms.is_unlike_its_kind(host, reading_of(self.flow, service, self.contact))

    def _is_rising(self, limits: list[float]) -> bool:
        """Whether a sum is above its limit, and such flows so far apart would hold it there."""
        hourly, pause = HOUR * (not self.flow.failed), min(self.pause, LONG)
        gains = {BURST: MINUTE, FLOWS: hourly, SENT: self.flow.sent * LONG, ODD: hourly}
        is_held = any(self.values[k] > limits[k] and gains[k] > limits[k] * pause for k in gains)
        return is_held or self.values[UNTIMELY] > limits[UNTIMELY]

    def _join(self, is_spreading: bool) -> Episode:
        """Put the contact, with its flow, into an episode that it fits or into a new one."""
        host, service, contact, flow = self.host, self.service, self.contact, self.flow
        latest = list(reversed(host.episodes.values()))
        may_join = is_spreading or contact.is_suspect
        fitting = [one for one in latest if may_join and one.takes(service, flow)]
        if host.address == PROBERS or len(latest) >= MANY:
            fitting += [one for one in latest if one.direction == service.direction]
        if not (episode := next(iter(fitting), None)):
            host.n_episodes += 1
            episode = Episode.of(host.n_episodes, service, flow, not host.is_mature)
            host.episodes[episode.number] = episode
            service.forget_peaks()  # they hold its beginning
        for earlier in self._forerunners() if is_spreading and not episode.is_wide else ():
            episode.take_whole(earlier)
        if contact.known_at >= contact.last and not contact.is_suspect:
            episode.take_whole(contact)
        else:
            episode.take_from(flow, contact)
        return episode

    def _forerunners(self) -> list[Contact]:
        """The contacts of the last hour that led up to this one, and are like it."""
        own, since = self.contact.tally, self.contact.last - HOUR
        latest = islice(reversed(self.service.contacts.values()), 1, FAR * FLOORS[PROBES] + 1)
        return [
            one
            for one in reversed(list(latest))
            if one.first > since
            and not one.episode
            and one.visits < RECURRENCES
            and one.tally.is_failing == own.is_failing
            and (one.tally.port == own.port or one.tally.address == own.address)
        ]
