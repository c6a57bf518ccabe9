from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedgrav import Detector
from fedgrav.detection.fleet import FleetView
from fedgrav.detection.online import OnlineDetector
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import Summary
from fedgrav.federation.server.rounds import FleetState, advance
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.wording import describe
from fedgrav.sources import Batch
from fedgrav.storage import codec
from tests.classifier.fleets import gateway

ATTACK = np.array([0.9, -0.9, 0.9, -0.9])


def readings(n_rows, seed, centre=0.0):
    values = centre + np.random.default_rng(seed).normal(0, 0.1, (n_rows, 4))
    return pd.DataFrame(values, columns=list("abcd"))


class Gateway:
    def __init__(self, rows):
        self.pipeline = Pipeline()
        self.pipeline.teach(Batch(rows, np.arange(len(rows))))
        self.pipeline.finish_teaching(timed=False)

    @property
    def detector(self):
        (online,) = self.pipeline.detectors()
        self.pipeline.member.equip(online)
        return Detector.from_online(online, tuple("abcd"))

    def answer(self, state, name):
        return self.pipeline.exchange(state.model_for(state.audience(name)))


def federate(gateways, lie=lambda name, summary: summary, rounds=3, state=None):
    state = state or FleetState(seed=0)
    for _ in range(rounds):
        answers = {name: lie(name, one.answer(state, name)) for name, one in gateways.items()}
        state = advance(state, {name: codec.encode(summary) for name, summary in answers.items()})
    return state


def newcomer(state, name="0"):
    (model,) = state.model_for(state.audience(name)).profiles
    online = OnlineDetector(model.profile, 0)
    online.adopt([FleetView(one, model.profile.n_numeric) for one in model.published])
    return Detector.from_online(online, model.profile.columns.names)


def honest(n_gateways=10):
    return {str(n): Gateway(readings(600, n)) for n in range(n_gateways)}


def forged(record, **changes):
    """A copy that skips the checks that a message makes of itself."""
    copy = object.__new__(type(record))
    copy.__dict__.update(vars(record) | changes)
    return copy


def with_groups(summary, **changes):
    part = summary.profiles[0]
    (groups,) = part.groups

    def changed(record):
        own = {
            name: f(getattr(record, name)) for name, f in changes.items() if name in vars(record)
        }
        return forged(record, **own)

    groups = forged(changed(groups), moments=changed(groups.moments))
    return Summary((forged(part, groups=(groups,)),))


@pytest.fixture(scope="module")
def clean():
    return federate(honest())


def test_a_round_of_empty_gateways_leaves_the_last_model(clean):
    after = advance(clean, dict.fromkeys(clean.summaries, codec.encode(Summary())))
    assert after.profiles[0].published is clean.profiles[0].published


def test_a_repeated_summary_counts_once(clean):
    again = advance(clean, {"0": codec.encode(clean.summaries["0"])})
    assert again.profiles[0].candidates[0].field.counts.sum() == pytest.approx(10 * 480, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"offsets": lambda offsets: offsets * np.nan}, "offsets must be finite"),
        ({"offsets": lambda offsets: offsets[:, :2]}, "offsets has the shape"),
        ({"counts": lambda counts: counts * 1e12}, "counts must be finite and lie between"),
        ({"mean": lambda mean: mean[:3]}, "shape"),
    ],
)
def test_a_broken_summary_is_refused_and_its_gateway_named(clean, changes, cause):
    after = advance(clean, {"3": codec.encode(with_groups(clean.summaries["3"], **changes))})
    assert list(after.refused) == ["3"]
    assert cause in after.refused["3"]
    assert after.summaries["3"] is clean.summaries["3"]


def test_a_gateway_whose_centroids_do_not_fit_its_columns_is_named(clean):
    classes = gateway(normal=50, flood=50).answer(None)  # of six columns, not four
    part = replace(clean.summaries["3"].profiles[0], classes=classes)
    assert list(advance(clean, {"3": codec.encode(Summary((part,)))}).refused) == ["3"]


def test_a_gateways_say_is_capped():
    def boast(name, summary):
        return with_groups(summary, counts=lambda c: c * 1000) if name == "0" else summary

    state = federate(honest(), boast).profiles[0].published[0]
    counts = state.field.counts
    assert state.sources["0"] @ counts / counts.sum() == pytest.approx(2 / 11, abs=0.01)


@pytest.mark.parametrize("n_infected", [1, 3])
def test_infected_gateways_are_named_and_their_attack_stays_an_attack(n_infected):
    gateways = honest()
    for n in range(n_infected):
        gateways[str(n)] = Gateway(pd.concat([readings(600, n), readings(900, 50 + n, ATTACK)]))
    state = federate(gateways)
    assert set(state.suspects) == {str(n) for n in range(n_infected)}
    for detector in newcomer(state), gateways["9"].detector:
        assert (detector.predict(readings(200, 99, ATTACK)) == -1).all()
        assert np.mean(detector.predict(readings(5000, 99)) == -1) < 0.004


def infected_fleet():
    gateways = honest(5)
    history = pd.concat([readings(540, 0), readings(60, 50, ATTACK)]).sample(frac=1, random_state=0)
    gateways["0"] = Gateway(history)
    assert np.mean(gateways["0"].detector.predict(readings(200, 99, ATTACK)) == -1) < 0.1
    return gateways, federate(gateways, rounds=4)


def test_a_gateway_hears_what_no_like_one_has_and_stops_counting_it_as_normal():
    gateways, state = infected_fleet()
    assert not state.suspects
    for one in gateways.values():
        assert (one.detector.predict(readings(200, 99, ATTACK)) == -1).all()
        assert np.mean(one.detector.predict(readings(5000, 99)) == -1) < 0.006
    ((change, incident),) = (event for one in gateways.values() for event in one.pipeline.tick(0))
    assert (change, incident.kind) == ("opened", "unsupported")
    assert 60 <= incident.alarms < 65
    assert "no longer count as normal" in describe(incident)[0]
    assert np.abs(np.median(incident.samples[0].numbers, axis=0) - ATTACK).max() < 0.1
    assert {reason.column for reason in incident.reasons} <= set("abcd")


def test_accept_keeps_an_honest_oddity_for_good_and_at_that_gateway_alone():
    gateways, state = infected_fleet()
    odd = gateways["0"]
    (event,) = odd.pipeline.tick(0)
    odd.pipeline = codec.decode(codec.encode(odd.pipeline), Pipeline)
    assert [change for change, _ in odd.pipeline.accept(event.incident.id)] == ["closed"]
    federate(gateways, state=state)
    assert not odd.pipeline.tick(0)
    assert np.mean(odd.detector.predict(readings(200, 99, ATTACK)) == -1) < 0.1
    assert (gateways["1"].detector.predict(readings(200, 99, ATTACK)) == -1).all()


def test_labelling_what_was_outvoted_teaches_the_classifier_and_closes_the_incident():
    pipeline = infected_fleet()[0]["0"].pipeline
    pipeline.label(pipeline.tick(0)[0].incident.id, "flood")
    assert [change for change, _ in pipeline.tick(0)] == ["closed"]
    assert "flood" in pipeline.exchange(FleetModel(9)).profiles[0].classes.classes


@pytest.mark.parametrize("n_floods", [60, 600, 3000])
def test_of_two_gateways_one_that_takes_a_flood_for_normal_does_not_blind_the_other(n_floods):
    gateways = honest(2)
    gateways["0"] = Gateway(pd.concat([readings(600, 0), readings(n_floods, 50, ATTACK)]))
    state = federate(gateways)
    assert (gateways["1"].detector.predict(readings(200, 99, ATTACK)) == -1).all()
    assert not state.suspects and not gateways["0"].pipeline.tick(0)


def test_a_gateway_of_another_version_is_named_with_the_side_to_upgrade(clean):
    for version, behind in (1, "the gateway"), (3, "the server"):
        sent = codec.encode(Summary()).replace(b"Summary 2", b"Summary %d" % version)
        assert f"until {behind} is upgraded" in advance(clean, {"3": sent}).refused["3"]


@pytest.mark.parametrize(
    "changes",
    [
        {"deviation": lambda d: d * 1e5},
        {"deviation": lambda d: d * 0},
        {"mean": lambda mean: mean + 1e5},
        {"spread_codes": lambda s: s * 0 + 32, "factors": lambda f: np.ones((1, 4), "f2")},
        {"spread_codes": lambda s: s * 0 + 63, "masses": np.ones_like},
        {"reach": lambda r: r * 100},
    ],
)
def test_a_liar_bends_neither_the_metric_nor_g1_nor_the_bandwidth(clean, changes):
    def lie(name, summary):
        if name != "0":
            return summary
        part = with_groups(summary, **changes).profiles[0]
        scores = tuple(replace(one, sum_p=1e90, sum_p_log_p=7e92) for one in part.scores)
        return Summary((replace(part, scores=scores),))

    bent, true = (s.profiles[0].published[0].field for s in (federate(honest(), lie), clean))
    lengths = [np.linalg.svd(f.whitener / f.deviation[:, None])[1] for f in (bent, true)]
    np.testing.assert_allclose(*lengths, rtol=0.35)
    assert (bent.g1, bent.bandwidth) == pytest.approx((true.g1, true.bandwidth), rel=0.25)
    assert np.all(np.abs(bent.limits * bent.deviation) < 2.5 * np.abs(true.limits * true.deviation))


def test_g1_and_the_bandwidth_change_how_a_gateway_scores(clean):
    state, rows = clean.profiles[0], readings(100, 99)
    (kind,) = state.published
    for name in "g1", "bandwidth":
        field = replace(kind.field, **{name: 2 * getattr(kind.field, name)})
        changed = replace(state, published=(replace(kind, field=field),))
        scores = newcomer(replace(clean, profiles=(changed,))).anomaly_score(rows)
        assert np.abs(scores - newcomer(clean).anomaly_score(rows)).max() > 0.01


def test_nearer_gateways_particles_weigh_more():
    sides = {str(n): 1 if n < 4 else -1 for n in range(8)}
    gateways = {
        name: Gateway(
            pd.concat(
                [readings(500, int(name), side / 2), readings(100, 20 + int(name), -side / 2)]
            )
        )
        for name, side in sides.items()
    }
    positions = {name: (50.0 + int(name) / 100, 10.0 * side) for name, side in sides.items()}
    state = federate(gateways, state=FleetState(0, positions=positions))
    for name in "0", "7":
        detector = newcomer(state, name)
        near, far = (detector.surprise(readings(500, 9, k * sides[name] / 2)) for k in (1, -1))
        assert near.mean() < 0.95 * far.mean()


def test_a_removed_gateway_leaves_the_model():
    gateways = honest(4)
    state = federate(gateways).without("3")
    del gateways["3"]
    assert set(federate(gateways, rounds=2, state=state).profiles[0].published[0].sources) == {
        "0",
        "1",
        "2",
    }


def test_the_servers_state_can_be_stored(clean):
    stored = codec.decode(codec.encode(clean), FleetState)
    assert codec.encode(advance(stored, {})) == codec.encode(advance(clean, {}))


def test_attacks_too_scattered_to_fill_a_group_blind_no_newcomer():
    def attacks(n_rows, seed):
        """Each is far off in one column."""
        directions = np.vstack([np.eye(4), -np.eye(4)])
        return readings(n_rows, seed) + 0.7 * directions[np.arange(n_rows) % 8]

    infected = pd.concat([readings(560, 9), attacks(40, 10)]).sample(frac=1, random_state=0)
    states = federate(honest()), federate(honest(9) | {"9": Gateway(infected)})
    clean, dirty = (np.mean(newcomer(one).predict(attacks(800, 11)) == -1) for one in states)
    assert dirty > clean - 0.1 > 0.8
