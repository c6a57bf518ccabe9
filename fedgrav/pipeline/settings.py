"""The few things that a user may choose about a pipeline."""

import math
import re
from dataclasses import dataclass

from fedgrav.detection import rules, stream_rules
from fedgrav.features.clock import check_timezone
from fedgrav.features.profile import WINDOW_RANGE, check_window, window_length
from fedgrav.hosts.addresses import parse_networks
from fedgrav.numerics.levels import MIN_ROWS, alarm_level
from fedgrav.pipeline import records
from fedgrav.storage.codec import stored_as
from fedgrav.streams.signals import check_overrules
from fedgrav.units import DAY

MAX_DEVICES = 2_000

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})")


@stored_as(records.SettingsRecord)
@dataclass(frozen=True)
class Settings:
    """The defaults suit all data.

    `window` is a number of rows, a duration such as "5min", "auto" or "none". Left empty, it is
    "auto" for timed readings and "none" for other rows. With `flows`, every batch is taken
    for flows, whether or not it says so itself. `warm_up` is
    how many of a device's first rows are assumed normal. `profiles` pairs MQTT topic patterns
    with the profile name of the devices that match. `timezone`, such as "Europe/Berlin", is the
    one that the site's schedules keep to, and in which times are shown. `kinds` pairs patterns of
    column names with what those are: "level", "total", "angle" or "state". `inside` names the
    networks whose hosts are watched, in place of the private ranges, and `learning` is the seconds
    for which a host takes all but plain attacks for normal.
    """

    false_alarm_rate: float = 0.001
    window: str = ""
    flows: bool = False
    warm_up: int | None = None
    seed: int = 0
    max_devices: int = MAX_DEVICES
    profiles: tuple[tuple[str, str], ...] = ()
    timezone: str = ""
    kinds: tuple[tuple[str, str], ...] = ()
    inside: tuple[str, ...] = ()
    learning: float = DAY

    def __post_init__(self) -> None:
        alarm_level(self.false_alarm_rate)
        check_overrules(self.kinds)
        parse_networks(self.inside)
        if self.timezone:
            check_timezone(self.timezone)
        if self.window.isdecimal():
            check_window(int(self.window))
        elif self.window not in ("", "auto", "none") and not _DURATION.fullmatch(self.window):
            raise ValueError(
                'a window is a number of rows, a duration such as 5min, "auto" or "none",'
                f" not {self.window!r}"
            )
        if self.flows and self.window not in ("", "none"):
            raise ValueError("the rows of a flow log are independent, so they take no window")

    @property
    def is_window_a_duration(self) -> bool:
        return bool(_DURATION.fullmatch(self.window))

    def profile_name(self, device: str) -> str:
        """That of the first pattern to match, or none."""
        return next((name for pattern, name in self.profiles if _matches(pattern, device)), "")

    def window_for(self, timed: bool, period: float) -> int | str | None:
        """The detector's window, for a device that reports every `period` seconds."""
        if self.window.isdecimal():
            return int(self.window)
        if self.window == "none" or self.flows or not (timed or self.window):
            return None
        if math.isfinite(period) and (duration := _DURATION.fullmatch(self.window)):
            rows = round(float(duration[1]) * _SECONDS[duration[2]] / period)
            return min(max(rows, WINDOW_RANGE[0]), WINDOW_RANGE[1])
        return "auto"

    def history_for(self, window: int | str | None) -> int:
        """How many rows a detector with this window is first fitted to."""
        if self.warm_up:
            return max(self.warm_up, fewest_history(window))
        return stream_rules.warm_up_rows(window_length(window)) if window else rules.WARM_UP_ROWS


def _matches(pattern: str, topic: str) -> bool:
    """`+` stands for one level of a topic, and a last `#` for any number of them."""
    wanted, levels = pattern.split("/"), topic.split("/")
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    pairs = zip(wanted, levels, strict=False)
    return len(wanted) == len(levels) and all(part in ("+", level) for part, level in pairs)


def fewest_history(window: int | str | None) -> int:
    """The rows that any fit needs."""
    return max(MIN_ROWS, 2 * window if isinstance(window, int) else 0)
