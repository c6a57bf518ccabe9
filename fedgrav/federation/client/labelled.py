"""A gateway's side of training: its labelled rows, and its answers to the server."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.classifier.kernel_svm import KernelSvm, fold
from fedgrav.classifier.sample import Sample, places
from fedgrav.classifier.weights import fuzzy_weights
from fedgrav.features.labels import UNKNOWN, to_label
from fedgrav.features.profile import Columns
from fedgrav.features.scaling import Scaling
from fedgrav.federation.client.records import LabelledStateRecord, SampleRecord
from fedgrav.federation.client.validation import validate
from fedgrav.federation.messages.classifier import (
    GROUP_BYTES,
    MAX_GROUPS,
    MAX_ROWS,
    ClassCentroids,
    ClassifierOffer,
    ClassSummary,
    Gradient,
    SvmParameters,
    check_classes,
    folded_width,
)
from fedgrav.federation.privacy.clipping import clip_outliers
from fedgrav.federation.privacy.labelled import grouped
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.products import nearest
from fedgrav.storage.codec import stored_as

CAPACITY = 1 << 20  # values in each sample of rows: 8 MB
MAX_SAMPLE_ROWS = 1 << 17
HELD_OUT_EVERY = 5


stored_as(SampleRecord)(Sample)


@stored_as(LabelledStateRecord)
@dataclass(frozen=True)
class LabelledState:
    """All that a gateway keeps of its labels. It holds rows, and never leaves the gateway."""

    columns: Columns
    min_group: int
    capacity: int
    seed: int
    classes: tuple[str, ...]
    waiting: Sample  # in no answer yet
    training: Sample
    held_out: Sample
    groups: Sample
    scatter: Array  # of rows around their groups, by column
    admitted: Array  # rows of each class that are no longer waiting


class LabelledRows:
    """Takes labelled rows at any time, in bounded memory, and answers the server's offers.

    New rows wait until the server asks for centroids, and are then let in by whole batches. So
    all answers about a candidate rest on the same rows, and a repeated offer gets the same answer.
    """

    def __init__(self, state: LabelledState) -> None:
        self.state = state

    @classmethod
    def empty(
        cls, columns: Columns, min_group: int = 10, seed: int = 0, capacity: int = CAPACITY
    ) -> "LabelledRows":
        """With no labels yet. `capacity` bounds the values in each of its three samples."""
        if min_group < 1:
            raise ValueError(f"min_group must be at least 1, not {min_group}")
        width = folded_width(columns)
        rows, nothing = min(capacity // width, MAX_SAMPLE_ROWS), Sample.empty(width)
        samples = nothing, nothing, nothing, nothing
        sums = np.zeros(width), np.zeros(0)
        return cls(LabelledState(columns, min_group, rows, seed, (), *samples, *sums))

    @property
    def kept_home(self) -> dict[str, int]:
        """The classes of which nothing is sent, not even the name, and their too few rows."""
        pairs = zip(self.state.classes, self.state.waiting.totals(self._n_classes), strict=True)
        sent = self._counts() > 0
        return {name: round(rows) for k, (name, rows) in enumerate(pairs) if not sent[k]}

    def add(self, vectors: Array, labels: Any) -> None:
        """Take encoded rows, each only once. Those with no label, or "unknown", are skipped."""
        state, (which, names) = self.state, class_names(labels)
        if np.shape(vectors)[1:] != (state.columns.width,):
            raise ValueError(
                f"rows of {state.columns.width} values are needed: {np.shape(vectors)}"
            )
        if len(which) != len(vectors):
            raise ValueError(f"there are {len(vectors)} rows but {len(which)} labels")
        classes = state.classes + tuple(sorted(set(names) - {UNKNOWN, *state.classes}))
        check_classes(classes)
        numbers = places(names, classes)[which]
        folded = fold(np.asarray(vectors, float)[numbers >= 0])
        folded[np.isinf(folded)] = np.nan
        waiting = state.waiting.join(Sample(folded, numbers[numbers >= 0], np.ones(len(folded))))
        waiting = waiting.thinned(state.capacity, self._rng(waiting))
        self.state = replace(state, classes=classes, waiting=waiting)

    def remove(self, vectors: Array, label: str) -> None:
        """Take back encoded rows that were added with `label`. Its other rows wait anew."""
        state, name = self.state, class_names([label])[1][0]
        if name not in state.classes:
            return
        k, samples = state.classes.index(name), (state.waiting, state.training, state.held_out)
        own = np.concatenate([sample.vectors[sample.classes == k] for sample in samples])
        # Rows have been shuffled and clipped, so those go that are nearest to the ones given.
        stored, given = (np.nan_to_num(x, posinf=0, neginf=0) for x in (own, fold(vectors)))
        gaps = nearest(stored, given.astype(np.float32))[1]
        rest = own[np.sort(np.argsort(gaps)[len(given) :])]
        waiting, training, held_out, groups = (_without(one, k) for one in (*samples, state.groups))
        classes = state.classes[:k] + state.classes[k + 1 :]
        self.state = replace(
            state,
            classes=classes + (name,) * bool(len(rest)),
            waiting=waiting.join(
                Sample(rest, np.full(len(rest), len(classes)), np.ones(len(rest)))
            ),
            training=training,
            held_out=held_out,
            groups=groups,
            scatter=state.scatter * groups.weights.sum() / max(state.groups.weights.sum(), 1),
            admitted=state.admitted[np.arange(len(state.admitted)) != k],
        )

    def answer(self, offer: ClassifierOffer | None) -> ClassSummary:
        """The reply to `offer`, which is None until the server has been heard."""
        offer = offer or ClassifierOffer(0, None, wants_groups=True)
        if offer.wants_groups:
            self._admit()
        state, counts = self.state, self._counts()
        sent = np.flatnonzero(counts)
        names = tuple(state.classes[k] for k in sent)
        summary = ClassSummary(offer.number, names, counts[sent].clip(max=MAX_ROWS))
        if not len(state.groups.classes):
            return summary
        if offer.wants_groups:
            classes = np.searchsorted(sent, state.groups.classes)
            weights = state.groups.weights.clip(1, MAX_ROWS)
            spread = np.sqrt(state.scatter / weights.sum())
            groups = ClassCentroids.of(state.groups.vectors, classes, weights, spread)
            return replace(summary, groups=groups)
        if offer.candidate is None:
            return summary
        published = self._svm(offer.published.machine) if offer.published else None
        svm = self._svm(offer.candidate)
        held_out = replace(state.held_out, classes=np.searchsorted(sent, state.held_out.classes))
        validation = validate(held_out, names, svm, published)
        return replace(summary, gradient=self._gradient(svm), validation=validation)

    @property
    def _n_classes(self) -> int:
        return len(self.state.classes)

    def _is_ready(self) -> Array:
        """Whether each class has enough waiting rows to let them in."""
        waiting = np.bincount(self.state.waiting.classes, minlength=self._n_classes)
        return waiting >= self.state.min_group

    def _counts(self) -> Array:
        state, n = self.state, self._n_classes
        admitted = np.pad(state.admitted, (0, n - len(state.admitted)))
        return np.rint(admitted + self._is_ready() * state.waiting.totals(n))

    def _admit(self) -> None:
        """Let in each class that is ready. A row enters one group once; groups only merge."""
        state, is_ready = self.state, self._is_ready()
        if not is_ready.any():
            return
        rng, is_admitted = self._rng(state.waiting), is_ready[state.waiting.classes]
        batch = state.waiting[rng.permutation(np.flatnonzero(is_admitted))]
        if state.min_group > 1:  # or else nothing leaves this process
            batch = replace(batch, vectors=clip_outliers(batch.vectors))
        is_held = np.zeros(len(batch.classes), bool)
        for k in np.flatnonzero(is_ready):
            members = np.flatnonzero(batch.classes == k)
            is_held[members[state.min_group :][: len(members) // HELD_OUT_EVERY]] = True
        self.state = replace(
            _with_training_rows(state, batch[~is_held], rng),
            admitted=self._counts(),
            waiting=state.waiting[~is_admitted],
            held_out=state.held_out.join(batch[is_held]).thinned(state.capacity // 4, rng),
        )

    def _gradient(self, svm: KernelSvm) -> Gradient:
        training = self.state.training
        classes = places(self.state.classes, svm.machine.classes)[training.classes]
        weights = (training.weights * (classes >= 0))[:, None]
        return Gradient.of(*svm.sums(training.vectors, classes, weights, self.state.min_group))

    def _svm(self, machine: SvmParameters) -> KernelSvm:
        if len(machine.centre) != folded_width(self.state.columns):
            raise ValueError("the offer is for other columns than this gateway has")
        return KernelSvm.shared(machine)

    def _rng(self, waiting: Sample) -> np.random.Generator:
        seen = waiting.weights.sum() + self.state.admitted.sum()
        return np.random.default_rng([self.state.seed, round(seen)])


def _without(sample: Sample, k: int) -> Sample:
    """Without class `k`, into whose place the later ones move."""
    rest = sample[sample.classes != k]
    return replace(rest, classes=rest.classes - (rest.classes > k))


def _with_training_rows(
    state: LabelledState, batch: Sample, rng: np.random.Generator
) -> LabelledState:
    """Give each row its fuzzy weight, and make groups of those whose label is not in doubt."""
    scaling = Scaling.fit(batch.join(state.training).vectors, len(state.columns.numeric))
    weights = fuzzy_weights(replace(batch, vectors=scaling.apply(batch.vectors)), rng)
    is_trusted = weights > 0.5
    is_trusted |= np.bincount(batch.classes, is_trusted)[batch.classes] < state.min_group
    room = min(GROUP_BYTES // (2 * folded_width(state.columns) + 5), MAX_GROUPS)
    groups, scatter = grouped(batch[is_trusted], room, state.min_group, scaling, rng)
    training = state.training.join(replace(batch, weights=batch.weights * weights))
    return replace(
        state,
        training=training.thinned(state.capacity, rng),
        groups=state.groups.join(groups).merged(room, scaling, rng),
        scatter=state.scatter + scatter,
    )


def class_names(labels: Any) -> tuple[Array, tuple[str, ...]]:
    """Each label's place among the names: "normal", "unknown" for no label, or its own text."""
    if np.ndim(labels) != 1:
        raise ValueError("the labels must be a list, with one for each row")
    which, values = pd.factorize(pd.Series(labels))  # a missing label gets place -1
    return which, (*(to_label(str(value)) or UNKNOWN for value in values), UNKNOWN)
