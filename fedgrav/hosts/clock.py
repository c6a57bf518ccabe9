"""The time by which a network's hosts are judged, which no misdated flow or replay upsets."""

from dataclasses import dataclass

from fedgrav.hosts import records
from fedgrav.hosts.constants import SHORT
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.units import DAY


@stored_as(records.ClockRecord)
@dataclass(slots=True)
class Clock:
    """`now` is the seconds from the first flow to the latest, and `offset` makes a date of that.

    `uptime` leaves out lulls in all traffic, since the capture itself may have been down. A jump
    of over a day is believed once RECURRENCES `strays` in a row have shown it.
    """

    now: float = 0.0
    offset: float = 0.0
    uptime: float = 0.0
    strays: int = RECURRENCES
    is_resumed: bool = False  # the next flow may be from before the last

    @property
    def date(self) -> float:
        """The epoch seconds of the latest flow."""
        return self.now + self.offset

    def read(self, time: float) -> float:
        """A flow's `time` on this clock, which moves on to it."""
        own = time - self.offset
        step = own - self.now
        if self.is_resumed:
            self.is_resumed, self.strays = False, RECURRENCES if step < -SHORT else self.strays
        if abs(step) <= DAY and self.strays < RECURRENCES:
            if step > 0:
                self.now, self.uptime = own, self.uptime + (step if step < SHORT else SHORT)
            self.strays = 0
            return own
        self.strays += 1
        if self.strays >= RECURRENCES:
            self.offset, self.strays = time - self.now, 0
        return self.now
