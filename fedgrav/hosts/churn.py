"""Two innocent reasons for a new peer: a server has moved, or it is one more of a pool."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fedgrav.hosts.constants import FAR, LONG, MARGIN, MOST_KEPT
from fedgrav.hosts.contacts import PAUSE, Contact
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import DAY, HOUR

SAME_SIZE = 1.2  # the most by which the flows of a pool differ in bytes, as a factor


class Use(NamedTuple):
    """Of one peer: its times by the `Clock`, flows a second, and bytes in all and in a flow."""

    first: float
    end: float
    rate: float
    sent: float
    size: float

    @classmethod
    def of(cls, contacts: Sequence[Contact], is_new: bool = False) -> "Use":
        """A new peer's first few flows may come close together by chance, and do not count."""
        first = min(one.first for one in contacts)
        end = max(one.first + one.span for one in contacts)
        tallies = [one.tally for one in contacts]
        n_calls = sum(max(one.visits, one.tally.flows - one.tally.failed) for one in contacts)
        rate = max(n_calls - (MARGIN if is_new else 1), 0) / max(end - first, PAUSE)
        if len(contacts) == 1 and contacts[0].gap and not is_new:
            rate = max(rate, 1 / contacts[0].gap)  # its idle nights are no part of its pace
        sent = sum(one.sent for one in tallies)
        return cls(first, end, rate, sent, 1 + sent / (sum(one.flows for one in tallies) or 1))


def is_innocent(contact: Contact, contacts: Iterable[Contact], by_network: bool) -> bool:
    """Whether a new one of a service's `contacts` is. A peer is a network, or else an address."""
    peers = defaultdict(list)
    for one in contacts:
        if not one.is_suspect:
            peers[one.network if by_network else id(one)].append(one)
        if len(peers) > MOST_KEPT:  # some have always just stopped, so its churn must judge it
            return False
    new = Use.of(peers.pop(contact.network if by_network else id(contact)), is_new=True)
    earlier = [use for use in map(Use.of, peers.values()) if use.first < new.first]
    return _is_successor(new, earlier, contact.last) or _is_of_pool(new, earlier, contact.last)


def _is_successor(new: Use, earlier: Sequence[Use], now: float) -> bool:
    """Whether it has only taken the place of others.

    Those were called about as often, and for a fair part as long. They fell out of use about when
    it came, and nothing else had taken their place. One that is not yet overdue must also have
    been sent about as much.
    """
    lost, lost_since, in_use = 0.0, new.first, []
    for old in (one for one in earlier if one.rate):
        patience, has_lasted = MARGIN / old.rate, MARGIN * (old.end - old.first) > now - new.first
        is_alike = new.size <= FAR * old.size or new.sent <= MARGIN * old.sent
        if now - old.end < patience and (old.end >= new.first or not is_alike):
            in_use.append(old)
        elif has_lasted and -LONG - patience < old.end - new.first < HOUR + patience:
            lost, lost_since = lost + old.rate, min(lost_since, old.end)
    taken = sum(one.rate for one in in_use if lost_since < one.first + HOUR < new.first)
    return MARGIN * (lost - taken) > new.rate


def _is_of_pool(new: Use, earlier: Sequence[Use], now: float) -> bool:
    """Whether the service has lately used several peers alike, and it is no busier than those."""
    recent = [old for old in earlier if now - old.end < DAY]
    same = [old for old in recent if 1 / SAME_SIZE < old.size / new.size < SAME_SIZE]
    is_pool = len(same) >= max(MARGIN * (len(recent) - len(same)), RECURRENCES)
    return is_pool and new.rate <= SAME_SIZE * max(old.rate for old in same)
