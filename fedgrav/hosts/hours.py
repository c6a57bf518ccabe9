"""The hours of the day at which a service moves bulk data."""

import math
from dataclasses import dataclass

from fedgrav.hosts import records
from fedgrav.hosts.constants import LONG
from fedgrav.numerics.levels import USUAL_ALARM
from fedgrav.storage.codec import stored_as
from fedgrav.units import DAY, HOUR

_HOURS = round(DAY / HOUR)


@stored_as(records.HoursRecord)
@dataclass(slots=True)
class Hours:
    """Each is a set of hours in UTC, as bits: the `usual` ones, and those seen in this period.

    `count` is the number of separate hours, on any day, that made the usual ones.
    """

    usual: int = 0
    seen: int = 0
    count: int = 0

    def is_unusual(self, time: float) -> bool:
        """Whether it is outside the usual hours, and so many would not all be inside by chance."""
        if not self.usual or self.usual & _bit(time):
            return False
        return -self.count * math.log(self.usual.bit_count() / _HOURS) > USUAL_ALARM

    def add(self, time: float) -> None:
        self.seen |= _bit(time)

    def close_period(self) -> None:
        """Let the hours seen count, each with LONG around it, which also covers summer time."""
        reach = round(LONG / HOUR / 2)
        for hour in range(self.seen.bit_length()):
            for near in range(hour - reach, hour + reach + 1) if self.seen >> hour & 1 else ():
                self.usual |= _bit(near * HOUR)
        self.count, self.seen = self.count + self.seen.bit_count(), 0


def _bit(time: float) -> int:
    return 1 << int(time // HOUR) % _HOURS
