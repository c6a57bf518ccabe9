"""What a published classifier says of encoded rows."""

from typing import NamedTuple

import numpy as np

from fedgrav.classifier.kernel_svm import KernelSvm, fold
from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.federation.messages.classifier import MARGIN_EDGES, Classifier
from fedgrav.numerics.calibration import Calibrator
from fedgrav.numerics.compiled import Array

MIN_WITNESSES = 2
LEAST_SURE_MARGIN = 0.5
FULL_MARGIN = 2.0  # scores of 1 and -1. The loss asks no more, so a wider lead proves no more.


class Prediction(NamedTuple):
    """For each row: a class or "unknown", a confidence from 0 to 1, and whether to alarm."""

    names: Array
    confidence: Array
    is_sure: Array  # of an attack, and enough so to raise an incident with no other evidence


class Predictor:
    """A published classifier, laid out for prediction."""

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self._svm = KernelSvm(classifier.machine)
        self._names = np.array([*classifier.machine.classes, UNKNOWN], object)
        self._is_normal = self._names == NORMAL

    def classify(self, vectors: Array, is_alarm: Array | bool = False) -> tuple[Array, Array]:
        """Each row's place among the classes, or -1 if it is unknown, and its scores.

        A row that a detector alarms on is not normal, so if no attack claims it, it is unknown.
        """
        scores, distances = self._svm.scores(fold(vectors))
        best, strangeness = likeliest(scores, distances)
        is_unknown = (strangeness > self.classifier.reach[best]) | is_alarm & self._is_normal[best]
        return np.where(is_unknown, -1, best), scores

    def name(
        self,
        vectors: Array,
        false_alarm_rate: float,
        margin: float | None = None,
        is_alarm: Array | bool = False,
    ) -> Prediction:
        """Name the rows. Of normal ones, at most `false_alarm_rate` are sure to be an attack."""
        best, scores = self.classify(vectors, is_alarm)
        is_known = best >= 0
        confidence = probabilities(scores)[np.arange(len(best)), best] * is_known
        margins = attack_margins(scores, self.classifier.machine.classes)
        is_witnessed = is_known & (self.classifier.witnesses[best] >= MIN_WITNESSES)
        is_sure = is_witnessed & (margins >= (margin or self._sure_margin(false_alarm_rate)))
        return Prediction(self._names[best], confidence, is_sure)

    def sure_margin_among(self, normal: Array, false_alarm_rate: float) -> float:
        """The margin that rows like these `normal` ones seldom reach, or infinity.

        The fleet's counts cannot vouch for a rate below one over their sum, nor for a device that
        is unlike the others, so a device that has rows of its own fits a tail to their margins.
        """
        classes, witnesses = self.classifier.machine.classes, self.classifier.witnesses
        is_attack = np.array(classes) != NORMAL
        if is_attack.all() or witnesses[is_attack].max() < MIN_WITNESSES:
            return np.inf
        if not len(normal):
            return self._sure_margin(false_alarm_rate)
        scores = self.classify(normal)[1]
        curve = Calibrator.fit(scores[:, is_attack].max(axis=1) - scores[:, classes.index(NORMAL)])
        margin = curve.score_at(-np.log(false_alarm_rate))
        return max(margin, LEAST_SURE_MARGIN) if margin < FULL_MARGIN else np.inf

    def _sure_margin(self, false_alarm_rate: float) -> float:
        """The least margin that the next normal row is unlikely enough to reach."""
        counts = self.classifier.normal_margins
        beyond = counts.sum() - np.cumsum(counts)[:-1]
        is_rare = beyond + 1 <= false_alarm_rate * (counts.sum() + 1)
        return float(MARGIN_EDGES[is_rare].min(initial=np.inf))


def likeliest(scores: Array, distances: Array) -> tuple[Array, Array]:
    """Each row's best class and its strangeness: its gap from the basis, more at a low score."""
    best = scores.argmax(axis=1)
    return best, distances * 3 ** -scores[np.arange(len(best)), best].clip(-1, 1)


def probabilities(scores: Array) -> Array:
    """Under this loss a score estimates `2p - 1`. What no class claims is shared equally."""
    claimed = (np.clip(scores, -1, 1, dtype=float) + 1) / 2 + 1e-9 * (np.arctan(scores) + 2)
    total = claimed.sum(axis=1, keepdims=True)
    return (claimed + np.maximum(1 - total, 0) / scores.shape[1]) / np.maximum(total, 1)


def attack_margins(scores: Array, classes: tuple[str, ...]) -> Array:
    """How far the best class leads "normal": 0 if that is the best, or is not among them."""
    if NORMAL not in classes:
        return np.zeros(len(scores))
    return scores.max(axis=1) - scores[:, classes.index(NORMAL)]
