"""The time by which a network's hosts are judged, which no misdated flow or replay upsets."""

from dataclasses import dataclass

from fedgrav.hosts import records
from fedgrav.storage.codec import stored_as
from fedgrav.units import DAY, MINUTE

LULL = 5 * MINUTE  # with no flow of any host for longer, the capture itself may be down
WITNESSES = 3  # flows in a row that it takes to believe a jump of over a day


@stored_as(records.ClockRecord)
@dataclass(slots=True)
class Clock:
    """`now` is the seconds from the first flow to the latest, and `offset` makes a date of that.

    `uptime` leaves out the lulls, so that they are no host's silence.
    """

    now: float = 0.0
    offset: float = 0.0
    uptime: float = 0.0
    strays: int = WITNESSES
    is_resumed: bool = False  # the next flow may be from before the last

    def read(self, time: float) -> float:
        """A flow's `time` on this clock, which moves on to it."""
        own = time - self.offset
        step = own - self.now
        if self.is_resumed:
            self.is_resumed, self.strays = False, WITNESSES if step < -LULL else self.strays
        if abs(step) <= DAY and self.strays < WITNESSES:
            if step > 0:
                self.now, self.uptime = own, self.uptime + (step if step < LULL else LULL)
            self.strays = 0
            return own
        self.strays += 1
        if self.strays >= WITNESSES:
            self.offset, self.strays = time - self.now, 0
        return self.now
