"""What the user says of the columns, in place of what would be recognised."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from zoneinfo import ZoneInfo

from fedgrav.features.labels import tidy

NO_COLUMN = "none"


@dataclass(frozen=True)
class Overrides:
    """The roles of columns, by name.

    `time`, `device` and `label` may be "none". `time` may end in ":dmy" or ":mdy" to say how
    dates are written. `node` is the column that names each row's gateway. `ignore` leaves
    readings out, and `watch` keeps columns that would be left out, also by `ignore`; both take
    names or shell-style patterns. `timezone` is the IANA zone of times that have no offset.
    """

    time: str | None = None
    device: str | None = None
    label: str | None = None
    normal: str | None = None
    ignore: Sequence[str] = ()
    node: str | None = None
    watch: Sequence[str] = ()
    timezone: str | None = None

    def __post_init__(self) -> None:
        self.zone()

    def zone(self) -> ZoneInfo | None:
        try:
            return ZoneInfo(self.timezone) if self.timezone else None
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"there is no time zone {self.timezone!r}; give a name such as Europe/Berlin"
            ) from None

    def time_and_order(self) -> tuple[str, str | None]:
        """The time column's name, or "", and "dmy" or "mdy" if that was given."""
        name, _, order = (self.time or "").rpartition(":")
        return (name, order) if order in ("dmy", "mdy") else (self.time or "", None)

    def watches(self, name: str) -> bool:
        return any(matches(name, pattern) for pattern in self.watch)

    def ignores(self, name: str) -> bool:
        return any(matches(name, pattern) for pattern in self.ignore) and not self.watches(name)

    def overrules(self, name: str) -> bool:
        """Whether this column's kind depends on `ignore` or `watch`, and so is not to be stored."""
        return any(matches(name, pattern) for pattern in (*self.ignore, *self.watch))


def is_same_name(name: str, given: str) -> bool:
    return name.casefold() == tidy(given).casefold()


def matches(name: str, pattern: str) -> bool:
    """Whether it is the name itself, such as `flow [l/s]`, or a pattern that fits, in any case."""
    return is_same_name(name, pattern) or fnmatchcase(name.casefold(), tidy(pattern).casefold())
