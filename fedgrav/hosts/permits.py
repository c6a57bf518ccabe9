"""The behaviours of a host that the operator has accepted, or that have become routine."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from fedgrav.hosts import records
from fedgrav.hosts.addresses import domain_of, is_within
from fedgrav.hosts.baseline import UNTIMELY
from fedgrav.hosts.constants import APART, DAYS, MOST_KEPT, WIDE
from fedgrav.hosts.contacts import Flow
from fedgrav.hosts.traffic import NEW_HOST, SILENCE, Traffic
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import DAY


@stored_as(records.PermitRecord)
class Permit(NamedTuple):
    """Flows of one direction and protocol, within `limits`. A `port` of None is any.

    They go to the `domain`, if there is one, or else into the `network`, of which none is any.
    For a silence or a new host, `direction` is that behaviour.
    """

    direction: str
    protocol: str = ""
    port: int | None = None
    network: str = ""
    domain: str = ""
    is_wide: bool = False
    limits: tuple[float, ...] = ()

    @classmethod
    def of(cls, traffic: Traffic) -> "Permit":
        if traffic.behaviour in (SILENCE, NEW_HOST):
            return cls(traffic.behaviour, limits=traffic.limits)
        top, is_wide = traffic.peers[0], traffic.n_peers >= WIDE
        domain = domain_of(top.name) if traffic.n_peers == 1 else ""
        ends = traffic.port, "" if domain else traffic.network, domain
        return cls(top.direction, top.protocol, *ends, is_wide, traffic.limits)

    @property
    def key(self) -> str:
        """What the occurrences of one behaviour have in common."""
        peer = "" if self.is_wide and self.port is not None else self.domain or self.network
        is_untimely = math.inf in self.limits[UNTIMELY : UNTIMELY + 1]
        return f"{self.direction} {self.protocol} {self.port} {peer} {is_untimely}"

    def covers(self, direction: str, flow: Flow) -> bool:
        if (direction, flow.protocol) != self[:2] or self.port not in (None, flow.port):
            return False
        if self.domain:
            return domain_of(flow.name) == self.domain
        return not self.network or is_within(flow.destination, self.network)


@stored_as(records.HabitRecord)
class Habit(NamedTuple):
    """A behaviour that has come on so many `days`, the `last` time by the `Clock`."""

    permit: Permit
    days: int
    last: float


@stored_as(records.PermitsRecord)
@dataclass(slots=True)
class Permits:
    """`accepted` and `barred` are by their incidents' numbers. What is barred is never routine."""

    accepted: dict[int, Permit] = field(default_factory=dict)
    barred: dict[int, str] = field(default_factory=dict)
    habits: dict[str, Habit] = field(default_factory=dict)
    valid: list[Permit] = field(init=False)

    def __post_init__(self) -> None:
        barred = self.barred.values()
        routines = (one for key, one in self.habits.items() if key not in barred)
        self.valid = [one.permit for one in routines if one.days >= RECURRENCES]
        self.valid += self.accepted.values()

    def covering(self, direction: str, flow: Flow) -> Permit | None:
        """The latest that covers the flow."""
        for permit in reversed(self.valid):
            if permit.covers(direction, flow):
                return permit
        return None

    def allow_silence(self, seconds: float) -> bool:
        return any(one.direction == SILENCE and seconds <= one.limits[0] for one in self.valid)

    def has(self, permit: Permit) -> bool:
        return any(one.key == permit.key for one in self.valid)

    def decide(self, number: int, accepted: Permit | None, barred: Permit | None) -> None:
        """Set what stands of one incident, in place of what did."""
        self.accepted.pop(number, None)
        self.barred.pop(number, None)
        if accepted:
            self.accepted = dict([*self.accepted.items(), (number, accepted)][-MOST_KEPT:])
        if barred:
            self.barred = dict([*self.barred.items(), (number, barred.key)][-MOST_KEPT:])
        self.__post_init__()

    def note(self, permit: Permit, now: float, days: int = 1) -> bool:
        """Count an occurrence that is over, and say whether that has made it routine."""
        habit = self.habits.pop(permit.key, None)
        if not habit or now - habit.last > DAYS * DAY:
            habit = Habit(permit, 0, -math.inf)
        is_apart = now - habit.last >= APART or days >= RECURRENCES
        if is_apart:
            limits = tuple(map(max, permit.limits, habit.permit.limits))
            habit = Habit(permit._replace(limits=limits), habit.days + days, now)
        is_routine = is_apart and habit.days >= RECURRENCES
        was_valid = self.has(permit)
        by_worth = sorted(self.habits.items(), key=lambda pair: pair[1].days >= RECURRENCES)
        self.habits = dict([*by_worth[1 - MOST_KEPT :], (permit.key, habit)])
        self.__post_init__()
        return is_routine and not was_valid and permit.key not in self.barred.values()
