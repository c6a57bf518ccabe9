"""What was seen of one reading against what was expected, in the user's units."""

import math
from calendar import day_name
from typing import NamedTuple

import numpy as np

from fedgrav.detection.records import ReasonRecord
from fedgrav.features.clock import OFFSET, TIME
from fedgrav.numerics.levels import USUAL_ALARM
from fedgrav.storage.codec import stored_as
from fedgrav.streams.masking import NEW
from fedgrav.streams.schedule import EXPECTED
from fedgrav.streams.signals import ANGLE, TOTAL, TURN
from fedgrav.streams.state import ASPECTS
from fedgrav.streams.stream import Stream
from fedgrav.streams.timeline import SLOT
from fedgrav.streams.tracker import Judged
from fedgrav.streams.weekdays import weekday

GIVEN = "given the other readings"
CLEARER = 0.25  # the lead in its ratio, by which one suspect clears another
OF_VALUES = "value", "level", "stuck", "pattern"  # the other aspects are differences of values


@stored_as(ReasonRecord)
class Reason(NamedTuple):
    """One reading that was off. `low` to `high` is its usual range, which an angle's may wrap.

    A total's figures are a rate, `per` "hour" or "reading". `when` says for which times the usual
    figures hold, if not for all.
    """

    column: str
    aspect: str
    seen: float | str | None = None
    usual: float | str | None = None
    low: float | None = None
    high: float | None = None
    per: str = ""
    when: str = ""

    @property
    def excess(self) -> float:
        """How far a number lies beyond the usual range, in widths of it. NaN if it has none."""
        if not isinstance(self.seen, float) or self.low is None or self.high is None:
            return math.nan
        over, under, width = self.seen - self.high, self.low - self.seen, self.high - self.low
        beyond = max(min(over, under) if width < 0 else max(over, under), 0)
        return beyond / (width + TURN * (width < 0) or max(abs(self.high), 1) / 10)

    @property
    def departure(self) -> float:
        """How far a number is from the usual one, or 0."""
        if isinstance(self.seen, float) and isinstance(self.usual, float):
            return abs(self.seen - self.usual)
        return 0.0

    @property
    def side(self) -> float:
        """1 if it was high, -1 if it was low, and otherwise 0."""
        if (
            self.aspect != "stuck"
            and isinstance(self.seen, float)
            and isinstance(self.usual, float)
        ):
            return float(np.sign(self.seen - self.usual))
        return 0.0


def finding_reason(stream: Stream, judged: Judged, position: int, channel: int) -> Reason:
    """Why a reading is out of its bounds."""
    found, origin = judged.findings[position, channel], stream.origin[channel]
    figures = (float(found[name] + origin) for name in ("seen", "usual", "low", "high"))
    reason = Reason(stream.names[channel], ASPECTS[int(found["aspect"])], *figures)  # type: ignore[arg-type]
    lowest, highest = stream.bounds.recurred[channel]
    if lowest <= found["seen"] <= highest:
        reason = reason._replace(
            when=_when(stream, judged.stamps[position], channel, found["seen"])
        )
    return as_read(reason, stream, 0.0)


def relation_reasons(stream: Stream, judged: Judged, position: int) -> list[Reason]:
    """If the relations alarm, the readings that are furthest from what the others predict.

    Of those, one that is also far from what is expected of it alone is the likelier fault.
    """
    is_explained, fitted = judged.hidden[position].max() > NEW, stream.fitted_relations
    found = judged.unexplained if is_explained else judged.disagreement
    if not (found and fitted and len(stream.names) > 1 and found.surprises[position] > USUAL_ALARM):
        return []
    ratios, reasons = judged.ratios[position], []
    for k in (suspects := found.suspects(position)).tolist():
        if ratios[k] >= ratios[suspects].max() - CLEARER:
            seen, reach = judged.signals.item(position, k), fitted.reach(k)
            usual = seen - found.excesses.item(position, k)
            figures = seen, usual, usual - reach, usual + reach
            reasons.append(
                as_read(Reason(stream.names[k], "value", *figures, "", GIVEN), stream, 0)
            )
    return reasons


def as_read(reason: Reason, stream: Stream, move: float) -> Reason:
    """A reason in a signal's units, whose level has since had this `move`, as its sensor reads.

    No usual figure lies beyond what the signal has been.
    """
    if reason.column not in stream.names:
        return reason
    k = stream.names.index(reason.column)
    (lowest, highest), kind = stream.bounds.ranges[k] + stream.origin[k], stream.channels["kind"][k]
    lowest, highest = np.fmax(lowest, -np.inf), np.fmin(highest, np.inf)  # for NaN
    figures, step = np.array(reason[2:6], float), stream.tracks["step"][k]
    if reason.aspect in OF_VALUES:
        figures += move
        figures[1:] = np.clip(figures[1:], lowest + min(step, 0), highest + max(step, 0))
        if kind == ANGLE:
            start = -TURN / 2 * (stream.channels["lowest"][k] < 0)
            figures = (figures - start) % TURN + start
    else:
        figures[1:] = np.clip(figures[1:], lowest - highest, highest - lowest)
    per = ("hour" if stream.is_dated else "reading") if kind == TOTAL else ""
    seen, usual, low, high = figures.tolist()
    return reason._replace(seen=seen, usual=usual, low=low, high=high, per=per)


def _when(stream: Stream, stamp: np.ndarray, channel: int, seen: float) -> str:
    """What makes a value odd that is usual at other times."""
    expected, local = stream.bounds.schedule[..., channel, EXPECTED], stamp[TIME] + stamp[OFFSET]
    day, slot = int(weekday(local)) % len(expected), int(local // SLOT) % expected.shape[1]
    gaps = np.abs(expected - seen)
    if gaps[:, slot].min() < gaps[day, slot] / 2:
        return f"at this time on a {day_name[day]}"
    return "at this time of day" if gaps.min() < gaps[day, slot] / 2 else ""
