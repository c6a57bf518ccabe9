"""How a page shows times: as the site's clocks have them, or as plain counts."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from fedgrav.features.clock import EARLIEST_DATE, LATEST_DATE, utc_offsets
from fedgrav.numerics.compiled import Array
from fedgrav.pages import figures
from fedgrav.pipeline.wording import moment
from fedgrav.sources import Roles
from fedgrav.units import DAY


@dataclass(frozen=True)
class Clock:
    """Dates in the `timezone`, or numbers of whatever `counts` names.

    With no zone, dates are in UTC if `is_utc`, and otherwise as the input wrote them.
    """

    counts: str = ""
    timezone: str = ""
    is_utc: bool = True

    @classmethod
    def of(cls, times: Array, timezone: str = "", is_utc: bool = True) -> "Clock":
        """Times that are mostly no dates count in units that are not known."""
        known = times[~np.isnan(times)]
        is_dated = not len(known) or EARLIEST_DATE <= np.median(known) < LATEST_DATE
        return cls("" if is_dated else "time", timezone, is_utc)

    @property
    def zone(self) -> str:
        return self.timezone or "UTC" * self.is_utc

    def local(self, place: float) -> float:
        """The seconds that a clock in the zone shows, or else the place itself."""
        if self.counts or not self.timezone or not EARLIEST_DATE <= place < LATEST_DATE:
            return place
        offset = datetime.fromtimestamp(place, UTC).astimezone(ZoneInfo(self.timezone)).utcoffset()
        return place + (offset.total_seconds() if offset else 0)

    def text(self, place: float) -> str:
        if self.counts:
            return f"{place:,.10g}"
        return f"{moment(place, self.timezone)} {self.zone}".rstrip()

    def values(self, places: Array, is_local: bool = False) -> list[Any]:
        """For a chart."""
        if self.counts:
            return figures.numbers(places, 13)
        if self.timezone and not is_local:
            places = places + utc_offsets(places, self.timezone)
        # As text, since plotly.js would shift numbers to the browser's time zone.
        ticks = np.round(places.clip(0, LATEST_DATE) * 1000).astype("datetime64[ms]")
        return [text.removesuffix(".000") for text in np.datetime_as_string(ticks).tolist()]

    def axis(self, **settings: Any) -> dict[str, Any]:
        title = self.counts or "time" + f" ({self.zone})" * bool(self.zone)
        kind = {"type": "linear", "tickformat": ",~f"} if self.counts else {"type": "date"}
        ticks = {"showgrid": False, "ticks": "outside", "tickcolor": figures.GRID}
        return figures.axis(title, **ticks, **kind, **settings)


def counts_from_epoch(roles: Roles) -> bool:
    """Whether a table's times are in UTC though they have no offsets."""
    return bool(roles.time_format.numbers) and roles.time_format.tick != DAY
