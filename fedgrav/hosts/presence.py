"""Whether a host is still there, by its own habits. Times are the `Clock`'s uptime."""

from dataclasses import dataclass

from fedgrav.hosts import records
from fedgrav.hosts.constants import LONG, MARGIN, SHORT
from fedgrav.storage.codec import stored_as
from fedgrav.units import WEEK


@stored_as(records.PresenceRecord)
@dataclass(slots=True)
class Presence:
    """Of a host's calls or answers. `since` and `time` are the dates of the first and last."""

    heard: float
    since: float
    time: float
    count: int = 0
    longest: float = 0.0

    @classmethod
    def at(cls, uptime: float, time: float) -> "Presence":
        return cls(uptime, time, time)

    @property
    def span(self) -> float:
        return abs(self.time - self.since)

    @property
    def period(self) -> float:
        return self.span / max(self.count - 1, 1)

    @property
    def limit(self) -> float:
        """The longest gap that is no silence. A host that takes nights off may take a week off."""
        return max(MARGIN * self.longest, WEEK if self.longest > LONG else MARGIN * SHORT)

    def hear(self, uptime: float, time: float) -> None:
        if uptime - self.heard > self.longest:
            self.longest = uptime - self.heard
        self.heard, self.time, self.count = uptime, time, self.count + 1
