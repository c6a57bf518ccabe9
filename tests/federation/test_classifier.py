from dataclasses import replace

import numpy as np
import pytest

from fedgrav.federation.client.labelled import LabelledRows
from fedgrav.federation.messages.classifier import Confusion
from fedgrav.federation.server.classifier import advance
from tests.classifier.fleets import Fleet, columns, draw, gateway


def mixed_fleet():
    """Two have seen floods and one scans; one has only normal rows, and one nothing."""
    return Fleet(
        gateway(0, normal=400, flood=60),
        gateway(1, normal=400, flood=60),
        gateway(2, normal=400, scan=60),
        gateway(3, normal=400),
        gateway(),
    )


def even_fleet(n_gateways=5):
    return Fleet(*(gateway(seed, 3, normal=200, flood=100) for seed in range(n_gateways)))


@pytest.fixture(scope="module")
def trained():
    return mixed_fleet().run(5)


def test_an_attack_labelled_at_one_gateway_is_named_within_five_rounds(trained):
    assert min(map(trained.recall, ["normal", "flood", "scan"])) > 0.95


def test_only_a_class_that_two_gateways_have_seen_is_ever_sure(trained):
    assert trained.name(draw(9, flood=200)[0], 0.01).is_sure.mean() > 0.95
    assert not trained.name(draw(9, scan=200)[0], 0.01).is_sure.any()


def test_nothing_is_sure_until_enough_normal_rows_have_been_held_out(trained):
    assert not trained.name(draw(9, flood=200)[0], 0.0001).is_sure.any()


def test_sure_false_alarms_keep_to_the_rate_asked_for():
    fleet = Fleet(*(gateway(seed, 2, normal=2000, flood=2000) for seed in range(2))).run(3)
    found = fleet.name(draw(9, normal=20_000)[0], 0.01)
    assert 0 < found.is_sure.mean() < 0.02 < 0.1 < np.mean(found.names == "flood")


def test_an_attack_that_nobody_has_seen_is_unknown(trained):
    assert np.mean(trained.name(draw(9, 30, spoof=200)[0]).names == "unknown") > 0.95


def test_no_basis_point_is_a_row(trained):
    machine = trained.offer.published.machine
    rows = np.vstack([site.state.training.vectors for site in trained.sites.values()])
    points = machine.basis * machine.scale + machine.centre
    assert np.linalg.norm(points[:, None] - rows, axis=2).min() > 0.05


def test_with_one_class_nothing_is_published_and_no_more_centroids_travel():
    fleet = Fleet(gateway(0, normal=100), gateway()).run(3)
    assert fleet.offer.published is None
    assert fleet.latest["gw0"].groups is None
    fleet.sites["gw1"].add(*draw(1, flood=40))
    assert fleet.run(6).recall("flood") > 0.9


def test_training_ends_and_new_labels_set_it_off_again():
    fleet = mixed_fleet().run(16)
    settled = fleet.offer
    assert fleet.run(2).offer.number == settled.number
    assert settled.candidate is None
    fleet.sites["gw4"].add(*draw(5, spoof=40))
    assert fleet.run(5).offer.published.version > settled.published.version
    assert min(map(fleet.recall, ["normal", "flood", "scan", "spoof"])) > 0.9


def test_a_worse_candidate_is_not_published():
    fleet = even_fleet().run(3)
    version = fleet.offer.published.version
    ruined = replace(fleet.offer.candidate, weights=-fleet.offer.candidate.weights)
    fleet.offer = replace(fleet.offer, candidate=ruined)
    descent = replace(fleet.state.descent, machine=ruined)
    fleet.state = replace(fleet.state, offer=fleet.offer, descent=descent)
    assert fleet.run(1).offer.published.version == version


def test_an_absent_gateway_neither_stalls_training_nor_loses_its_class():
    fleet = mixed_fleet().run(1).run(17, absent=["gw2"])
    assert fleet.offer.candidate is None
    assert fleet.recall("scan") > 0.8


def test_gateways_that_answer_a_round_late_get_a_classifier_within_five_rounds():
    fleet, heard = mixed_fleet(), [None, None]
    for _ in range(5):
        summaries = {name: site.answer(heard[-2]) for name, site in fleet.sites.items()}
        fleet.state = advance(fleet.state, summaries)
        fleet.offer = fleet.state.offer
        heard.append(fleet.offer)
    assert fleet.recall("scan") > 0.9


def test_rounds_with_no_new_answer_count_nothing_twice(trained):
    state = trained.state
    for summaries in [trained.latest] * 5 + [{}]:
        state = advance(state, summaries)
        assert state.offer is trained.offer


def test_a_gateway_that_joins_late_or_is_removed_changes_the_classes():
    fleet = mixed_fleet().run(3)
    fleet.sites["gw5"] = gateway(5, normal=100, spoof=60)
    assert fleet.run(8).recall("spoof") > 0.9
    del fleet.sites["gw5"], fleet.latest["gw5"]
    assert "spoof" not in fleet.run(8).offer.published.machine.classes


def test_a_summary_of_the_wrong_shape_is_refused_by_name():
    fleet = mixed_fleet()
    fleet.sites["gw4"] = LabelledRows.empty(columns(3))
    fleet.sites["gw4"].add(np.ones((20, 3)), ["spoof"] * 20)
    assert fleet.run(1).state.refused == ("gw4",)
    assert "spoof" not in fleet.run(2, absent=["gw4"]).offer.published.machine.classes


def scaled_up(summary):
    groups = summary.groups and replace(summary.groups, counts=summary.groups.counts * 1e6)
    gradient = summary.gradient and replace(summary.gradient, size=summary.gradient.size * 1e9)
    return replace(summary, groups=groups, gradient=gradient)


def far_away(summary):
    groups = summary.groups and replace(summary.groups, origin=summary.groups.origin + 1e5)
    return replace(summary, groups=groups)


def praising_every_candidate(summary):
    report = summary.validation
    if not report or not report.published:
        return summary
    claims = report.candidate.claims * 1e6
    verdicts = {"candidate": Confusion(claims, claims), "published": Confusion(0 * claims, claims)}
    return replace(summary, validation=replace(report, rows=report.rows * 1e6, **verdicts))


@pytest.mark.parametrize("lie", [scaled_up, far_away, praising_every_candidate])
def test_a_lying_gateway_with_flipped_labels_cannot_ruin_the_classifier(lie):
    fleet = even_fleet(9)
    vectors, labels = draw(9, 3, normal=200, flood=100)
    fleet.sites["liar"] = gateway()
    fleet.sites["liar"].add(vectors, np.where(labels == "normal", "flood", "normal"))
    fleet.run(15, tamper=lambda name, summary: lie(summary) if name == "liar" else summary)
    assert fleet.recall("normal", 3) > 0.9
    assert fleet.recall("flood", 3) > 0.8
