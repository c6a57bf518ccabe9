"""The few scales that all of a host's rules share. Those of one rule stand beside it."""

from fedgrav.units import DAY, HOUR, MINUTE

MARGIN = 3  # a limit is so many times what is usual
FAR = 10  # two amounts that differ by this factor are of different kinds
MANY = 10  # flows or peers: enough to be no accident
WIDE = 5  # peers, from which on a behaviour is about their number

SHORT = 10 * MINUTE  # the longest that one visit, or a lull in all traffic, lasts
LONG = 6 * HOUR  # the time constant of bytes and of new peers; a longer gap is an absence
APART = DAY - LONG  # from one occurrence of a behaviour to the next that counts
DAYS = 28  # for which peaks, habits and idle hosts are remembered

MOST_KEPT = 64  # items in any list about one host, such as its services or its permits
SHOWN = 10  # items in any list of evidence
