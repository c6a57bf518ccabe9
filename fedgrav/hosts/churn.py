"""Two innocent reasons for a new peer: a server has moved, or it is one more of a pool."""

from collections.abc import Sequence

from fedgrav.hosts.clock import DAY, HOUR
from fedgrav.hosts.contacts import LONG, Contact
from fedgrav.streams.ranks import RECURRENCES

SLACK = 3  # gaps that a contact may miss, and the factor by which rates and ages may differ
LIKE_SIZE, SAME_SIZE = 10, 1.2  # factors between the bytes of two contacts' flows
POOL_SHARE = 0.75


def is_successor(new: Contact, earlier: Sequence[Contact]) -> bool:
    """Whether it has only taken the place of some of a service's `earlier` contacts.

    Those had flows of at least about its size and rate, for a fair part as long. They fell out of
    use about when it came, and nothing else had taken their place.
    """
    now, lost, lost_since, in_use = new.last, 0.0, new.first, []
    least = (new.tally.size + 1) / LIKE_SIZE - 1
    for old in earlier:
        if not (old.span and old.tally.size >= least and (rate := old.rate)):
            continue
        end, patience = old.end, SLACK / rate
        if end >= new.first and now - end < patience:
            in_use.append(old)
        elif (
            -LONG - patience < end - new.first < HOUR + patience
            and SLACK * old.span > now - new.first
        ):
            lost, lost_since = lost + rate, min(lost_since, end)
    taken = sum(one.rate for one in in_use if lost_since < one.first + HOUR < new.first)
    return SLACK * (lost - taken) > new.rate


def is_of_pool(new: Contact, earlier: Sequence[Contact]) -> bool:
    """Whether the service lately used several networks alike, and it is no busier than those."""
    recent = [old for old in earlier if new.last - old.last < DAY]
    same = [
        old
        for old in recent
        if 1 / SAME_SIZE < (old.tally.size + 1) / (new.tally.size + 1) < SAME_SIZE
    ]
    if len(same) < POOL_SHARE * len(recent) or len({old.network for old in same}) < RECURRENCES:
        return False
    return new.rate <= SAME_SIZE * max(old.rate for old in same)
