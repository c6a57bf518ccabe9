from dataclasses import replace

import numpy as np
import pytest

from fedgrav.classifier.kernel_svm import KernelSvm
from fedgrav.federation.client.labelled import LabelledRows
from fedgrav.federation.messages.classifier import MAX_CLASSES, ClassifierOffer
from fedgrav.storage import codec
from tests.classifier.fleets import WIDTH, Fleet, columns, draw, gateway, through_wire

GATHER = ClassifierOffer(1, None, wants_groups=True)


@pytest.fixture(scope="module")
def offer():
    """About a candidate for classes that overlap."""
    return Fleet(gateway(gap=2, normal=300, flood=100)).run(2).offer


def test_a_small_class_stays_at_home_and_is_reported():
    site = gateway(normal=50, flood=9)
    assert site.kept_home == {"flood": 9}
    assert site.answer(None).classes == ("normal",)
    site.add(*draw(1, flood=1))
    assert site.kept_home == {}
    assert site.answer(None).classes == ("flood", "normal")


def test_every_centroid_rests_on_min_group_rows_and_is_no_row():
    vectors = draw(normal=500, flood=10, scan=23)[0]
    groups = gateway(normal=500, flood=10, scan=23).answer(None).groups
    assert groups.counts.min() >= 10
    assert np.linalg.norm(groups.centres[:, None] - vectors, axis=2).min() > 0.05


def test_the_smallest_batch_shows_no_value_of_a_row():
    centres = gateway(flood=10).answer(None).groups.centres
    assert np.abs(draw(flood=10)[0] - centres).min() > 1e-6


def test_repeating_an_offer_or_restoring_the_state_changes_no_answer(offer):
    site = gateway(1, 2, normal=300, flood=100)
    for question in GATHER, offer, GATHER, offer:
        restored = LabelledRows(through_wire(site.state))
        answers = {codec.encode(one.answer(question)) for one in (site, site, restored)}
        assert len(answers) == 1


def test_a_few_new_rows_cannot_be_found_by_subtraction(offer):
    site = gateway(1, 2, normal=300, flood=100)
    before = [codec.encode(site.answer(question)) for question in (GATHER, offer)]
    site.add(*draw(2, normal=9, flood=9))
    assert [codec.encode(site.answer(question)) for question in (GATHER, offer)] == before


def test_a_new_batch_leaves_earlier_groups_as_they_were():
    site = gateway(normal=200)
    site.answer(None)
    before = site.state.groups.vectors
    site.add(*draw(1, normal=30))
    site.answer(GATHER)
    np.testing.assert_array_equal(site.state.groups.vectors[: len(before)], before)


@pytest.mark.parametrize("usual", [0.0, np.nan])
def test_what_one_row_alone_holds_changes_no_centroid_or_gradient(offer, usual):
    def sent(marker):
        vectors, labels = draw(1, 2, normal=300, flood=100)
        vectors[:, -1] = usual
        vectors[np.flatnonzero(labels == "flood")[:2], -1] = marker
        site = gateway()
        site.add(vectors, labels)
        return codec.encode(site.answer(None).groups), codec.encode(site.answer(offer).gradient)

    assert sent(123.456) == sent(usual)


def test_a_gradient_from_few_violators_is_withheld(offer):
    rows = draw(1, normal=2000)[0]
    margins = KernelSvm(offer.candidate).scores(rows)[0] * [-1, 1]  # of "flood" and "normal"
    safe, violators = rows[margins.min(axis=1) > 1.1][0], rows[margins.max(axis=1) < 0.5]

    def gradient(n_violators):
        vectors = np.vstack([violators[:n_violators], safe + rows[:200] / 1000])
        site = gateway()
        labels = ["normal"] * len(vectors) + ["scan"] * 30
        site.add(np.vstack([vectors, draw(2, 20, scan=30)[0]]), labels)
        site.answer(None)
        return site.answer(offer).gradient

    few = gradient(8)
    assert not (few.values.any() or few.curvature.any() or few.metric.any())
    assert gradient(30).values.any()


def test_memory_is_bounded_and_a_flood_of_rows_keeps_rare_classes():
    site = LabelledRows.empty(columns(), capacity=300 * WIDTH)
    site.add(*draw(scan=40))
    for seed in range(30):
        site.add(*draw(seed, normal=1000))
        summary = site.answer(GATHER)
    assert len(site.state.training.classes) <= 300
    assert len(summary.groups.counts) <= 512
    assert dict(zip(summary.classes, summary.counts, strict=True)) == {"scan": 40, "normal": 30_000}


@pytest.mark.parametrize(("width", "n_classes"), [(2048, MAX_CLASSES), (25, 16)])
def test_a_summary_stays_under_40_kb(width, n_classes):
    rng = np.random.default_rng(0)
    names = [rng.bytes(32).hex() for _ in range(n_classes)]
    site, n_rows = LabelledRows.empty(columns(width)), 1000 if width > 100 else 12_000
    site.add(rng.normal(size=(n_rows, width)), np.resize(names, n_rows))
    fleet = Fleet(site)
    assert max(len(codec.encode(fleet.run(1).latest["gw0"])) for _ in range(3)) < 40_000


@pytest.mark.parametrize(
    ("vectors", "labels", "message"),
    [
        (np.zeros((3, WIDTH)), ["a", "b"], "3 rows but 2 labels"),
        (np.zeros((2, 2)), ["a", "b"], "rows of 6 values"),
        (np.zeros((2, WIDTH)), "ab", "one for each row"),
    ],
)
def test_bad_rows_get_a_clear_error(vectors, labels, message):
    with pytest.raises(ValueError, match=message):
        gateway().add(vectors, labels)


def test_messages_refuse_what_cannot_be(offer):
    site = gateway(1, 2, normal=300, flood=100)
    first, second = site.answer(None), site.answer(offer)
    for record, change in [
        (first, {"counts": np.array([1e12, 1])}),
        (first, {"classes": ("normal", "normal")}),
        (first.groups, {"origin": np.full(WIDTH, np.nan)}),
        (first.groups, {"classes": first.groups.classes + 0.5}),
        (second.gradient, {"values": second.gradient.values[1:]}),
        (second.validation, {"rows": second.validation.rows + 1}),
        (offer.candidate, {"weights": offer.candidate.weights + np.inf}),
        (offer.published, {"columns": columns(3)}),
    ]:
        with pytest.raises(ValueError):
            replace(record, **change)
