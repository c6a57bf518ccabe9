"""Consecutive rows of a stream that one model has scored, as incidents are made of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedgrav.detection.fusion import least_ratio
from fedgrav.detection.reasons import Reason, finding_reason, relation_reasons
from fedgrav.detection.scored import Scored
from fedgrav.detection.stream_detector import StreamDetector
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.attacks import AttackPrediction
from fedgrav.pipeline.cusum import SURE_ROWS, Cusum
from fedgrav.pipeline.reasons import MOST_REASONS, plain, reasons_of
from fedgrav.pipeline.rows import BatchView, Sample
from fedgrav.streams.state import STAYED, VALUE
from fedgrav.streams.stream import Stream
from fedgrav.streams.tracker import Judged
from fedgrav.streams.tracking import MOVE


@dataclass(frozen=True)
class StreamBlock:
    """A position counts among its `rows`, which are the view's."""

    view: BatchView
    rows: Array
    detector: StreamDetector
    scored: Scored
    judged: Judged
    surprises: Array
    unexplained: Array  # the surprise that readings out of bounds do not account for
    rule: Cusum
    opinion: AttackPrediction | None

    @classmethod
    def of(
        cls,
        view: BatchView,
        rows: Array,
        detector: StreamDetector,
        scored: Scored,
        rate: float,
        opinion: AttackPrediction | None,
    ) -> "StreamBlock":
        assert scored.judged is not None
        stream, surprises, unexplained = detector.stream, scored.surprises, scored.unexplained
        rule = Cusum.for_stream(rate, stream.window, stream.bounds.period, stream.past.n_rows)
        if opinion:
            surprises = opinion.joined_with(surprises, rule.alarm)
            unexplained = opinion.joined_with(unexplained, rule.alarm)
        return cls(
            view, rows, detector, scored, scored.judged, surprises, unexplained, rule, opinion
        )

    @property
    def stream(self) -> Stream:
        return self.detector.stream

    @cached_property
    def is_beyond(self) -> Array:
        """Which readings (n_rows, n_channels) are out of bounds, but for a level that stays."""
        is_beyond: Array = self.judged.ratios > least_ratio(self.rule.alarm)
        if is_beyond.any():
            is_beyond &= self.judged.findings["aspect"] != STAYED
        return is_beyond

    def order(self, position: int) -> int:
        """A row's place among all the pipeline's."""
        return self.view.first_row + int(self.rows[position])

    def weight(self, position: int, channel: int) -> float:
        """The share of an incident's evidence that a reading out of bounds is."""
        finding, (lowest, highest) = (
            self.judged.findings[position, channel],
            self.stream.bounds.recurred[channel],
        )
        if finding["aspect"] != VALUE:
            return 1.0
        is_new = not lowest <= finding["seen"] <= highest
        return 1 / SURE_ROWS + 2 * (float(self.judged.ratios[position, channel]) - 1) * is_new

    def reason(self, position: int, channel: int) -> Reason:
        return plain(finding_reason(self.stream, self.judged, position, channel))

    def explain(self, position: int) -> tuple[Reason, ...]:
        """The relations' reasons, or else the field's."""
        if reasons := relation_reasons(self.stream, self.judged, position):
            return tuple(map(plain, reasons[:MOST_REASONS]))
        vector, moves = (
            self.detector.shown(self.scored, position),
            self.judged.moves[MOVE, position],
        )
        return reasons_of(self.detector, self.sample([position]), vector, moves)

    def sample(self, positions: list[int]) -> Sample:
        """These rows, with signals for their readings."""
        rows, signals = self.view.sample(self.rows[positions]), self.judged.signals[positions]
        text = {name: cells for name, cells in rows.text.items() if name not in self.stream.names}
        return replace(rows, numeric=self.stream.names, numbers=np.array(signals), text=text)
