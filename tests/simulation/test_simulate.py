import numpy as np
import pandas as pd
import pytest

from fedgrav import Detector, simulate


def readings(n_rows, seed, mode=0):
    rng = np.random.default_rng(seed)
    level = rng.normal(20 + 30 * mode, 1, n_rows)
    return pd.DataFrame(
        {
            "temperature": level,
            "power": 3 * level + rng.normal(0, 1, n_rows),
            "state": rng.choice(["idle", "busy"], n_rows),
        }
    )


def alarms(detector, rows):
    return np.mean(detector.predict(rows) == -1)


@pytest.fixture(scope="module")
def histories():
    return {f"gw{n}": readings(900, n, mode=n % 2) for n in range(6)}


@pytest.fixture(scope="module")
def fleet(histories):
    return simulate(histories | {"tiny": readings(5, 7), "empty": readings(0, 8)}, random_state=0)


def test_a_member_learns_what_like_gateways_have_seen(histories):
    both = {
        name: pd.concat([readings(600, n), readings(300, n, mode=1)])
        for n, name in enumerate("abc")
    }
    fleet, elsewhere = (
        simulate(both | {"d": histories["gw0"]}, random_state=0),
        readings(2000, 99, mode=1),
    )
    assert alarms(Detector(random_state=0).fit(histories["gw0"]), elsewhere) > 0.99
    assert alarms(fleet.detectors["d"], elsewhere) < 0.01
    assert alarms(fleet.detectors["d"], elsewhere.assign(power=60.0)) > 0.99


def test_an_unlike_gateway_vouches_for_nothing(fleet):
    assert not fleet.results.suspects
    for detector in fleet.detectors["gw0"], fleet.detectors["tiny"], fleet.newcomer(like="gw0"):
        assert alarms(detector, readings(2000, 99, mode=1)) > 0.99
        assert alarms(detector, readings(20_000, 99)) < 0.003


def test_a_gateway_with_little_or_no_history_scores_at_once(fleet):
    normal = pd.concat([readings(20_000, 98), readings(20_000, 99, mode=1)])
    for detector in fleet.newcomer(), fleet.detectors["empty"]:
        assert 0 < alarms(detector, normal) < 0.003
        assert alarms(detector, readings(100, 9).assign(power=150.0)) == 1


def test_a_short_history_does_not_unsettle_the_fleets_threshold(histories):
    short = {f"short{n}": readings(30, 20 + n, mode=n % 2) for n in range(6)}
    fleet = simulate(histories | short, rounds=2, random_state=0)
    for n, name in enumerate(short):
        normal = readings(20_000, 99, mode=n % 2)
        assert alarms(fleet.detectors[name], normal) < 0.008
        assert alarms(fleet.detectors[name], normal[:100].assign(power=100.0)) == 1


def test_a_newcomer_can_be_saved_explain_and_learn_on(fleet, tmp_path):
    fleet.newcomer().save(tmp_path / "model")
    detector, odd = Detector.load(tmp_path / "model"), readings(1, 9).assign(power=900.0)
    assert detector.explain(odd)["column"][0] == "power"
    assert detector.partial_fit(readings(2000, 9)).online_.ensemble.model is not None
    assert detector.verdict(odd).item() == "anomaly"


def test_the_order_of_columns_does_not_change_the_fleets_model(histories):
    turned = {name: X.iloc[:, ::-1] if name < "gw3" else X for name, X in histories.items()}
    first, second = (simulate(h, rounds=2, random_state=0).newcomer() for h in (histories, turned))
    assert (first.anomaly_score(readings(50, 9)) == second.anomaly_score(readings(50, 9))).all()


def test_gateways_with_other_columns_get_a_model_of_their_own(histories):
    meters = {f"meter{n}": readings(300, n)[["power"]] for n in range(2)}
    fleet = simulate(histories | meters, rounds=1, random_state=0)
    assert fleet.newcomer().n_features_in_ == 3
    assert fleet.newcomer(like="meter0").predict([[60], [600]]).tolist() == [1, -1]


def test_gaps_and_infinities_reach_no_summary(histories):
    holed = {
        name: X.mask(np.random.default_rng(0).random(X.shape) < 0.02)
        for name, X in histories.items()
    }
    holed["gw0"].loc[::100, "power"], holed["gw1"]["power"] = np.inf, np.nan
    assert alarms(simulate(holed, rounds=2, random_state=0).newcomer(), readings(5000, 9)) < 0.003


@pytest.mark.parametrize(("width", "window"), [(600, None), (38, "auto")])
def test_a_summary_keeps_to_its_budget(width, window):
    rng = np.random.default_rng(0)
    gateways = {name: rng.normal(size=(1600, width)) for name in "ab"}
    labels = {name: np.where(X[:, 0] > 1, "attack", "normal") for name, X in gateways.items()}
    assert 10_000 < simulate(gateways, labels, 2, 0, window=window).bytes_up < 100_000


def test_an_attack_labelled_at_one_gateway_is_named_at_another(histories):
    def floods(n_rows, seed):
        return readings(n_rows, seed).assign(power=lambda rows: 5 * rows["power"])

    gateways = histories | {"gw0": pd.concat([histories["gw0"], floods(80, 7), readings(3, 8, 9)])}
    labels = {"gw0": ["benign"] * 900 + ["flood"] * 80 + ["rare"] * 3, "gw1": [0] * 900}
    with pytest.warns(UserWarning, match="'rare' stays on gateway 'gw0'"):
        fleet = simulate(gateways, labels, random_state=0)
    assert np.mean(fleet.classifier.predict(floods(200, 9)) == "flood") > 0.95
    assert np.mean(fleet.classifier.predict(readings(200, 9, mode=1)) == "normal") > 0.95
    assert alarms(fleet.detectors["gw0"], floods(200, 9)) == 1


def test_an_unseen_attack_that_the_fleet_alarms_on_is_never_called_normal():
    def rows(n_rows, seed, shift):
        return np.random.default_rng(seed).normal(shift, 1, (n_rows, 3))

    gateways = {n: np.r_[rows(900, ord(n), 10), rows(100, ord(n), [30, 10, 10])] for n in "abc"}
    fleet = simulate(gateways, dict.fromkeys("abc", ["normal"] * 900 + ["flood"] * 100), 8, 0)
    unseen = rows(300, 9, [10, 10, 16])
    is_alarm = fleet.newcomer().predict(unseen) == -1
    assert is_alarm.mean() > 0.5
    assert "normal" not in fleet.classifier.predict(unseen)[is_alarm]
    assert "normal" not in set(fleet.classifier.identify(unseen)["name"][is_alarm])
    assert np.mean(fleet.classifier.predict(rows(2000, 9, 10)) == "normal") > 0.99


def test_without_labels_there_is_no_classifier(fleet):
    assert fleet.classifier is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({},), "at least one gateway"),
        (({"a": readings(50, 0)}, {"b": [0]}), "'b', which is not a gateway"),
        (({"a": readings(50, 0)}, {"a": [0]}), "gateway 'a': there are 50 rows but 1 labels"),
        (({"a": readings(50, 0)}, {"a": ["scan"] * 50}), "one class"),
        (({"a": readings(50, 0)}, None, 0), "rounds must be"),
    ],
)
def test_bad_arguments_get_a_clear_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        simulate(*arguments)


def test_a_fleet_with_no_rows_says_that_it_has_no_model():
    with pytest.raises(ValueError, match="no model"):
        simulate({"a": readings(3, 0)}).newcomer()


@pytest.mark.parametrize(("one", "other"), [([False, True], [False, True]), ([0, 1], [0.0, 1.0])])
def test_labels_may_be_flags_or_numbers(one, other):
    rows = pd.concat([readings(300, 0), readings(100, 1, mode=2)])
    labels = {"a": np.repeat(one, [300, 100]), "b": np.repeat(other, [300, 100])}
    fleet = simulate({"a": rows, "b": rows}, labels, random_state=0)
    assert set(fleet.classifier.classes_) == {"normal", "1"}
    assert alarms(fleet.detectors["a"], readings(100, 2, mode=2)) == 1


def test_labels_with_no_normal_class_are_told_to_teach_no_detector():
    with pytest.warns(UserWarning, match="No detector learnt a row"):
        simulate({"a": readings(200, 0)}, {"a": ["ok", "bad"] * 100}, rounds=1)


def test_a_newcomer_must_be_like_a_known_gateway(fleet):
    with pytest.raises(ValueError, match="'gw9' is not a gateway"):
        fleet.newcomer(like="gw9")


def test_gateways_with_the_same_switches_are_not_suspect():
    for seed in range(4):
        switches = np.random.default_rng(seed).random((3, 1500, 2)) < 0.2
        fleet = simulate(dict(zip("abc", switches, strict=True)), rounds=2, random_state=seed)
        assert not fleet.results.suspects


@pytest.mark.parametrize("nothing", [[], pd.DataFrame(), np.array([])])
def test_a_gateway_with_not_even_columns_takes_those_of_another(nothing):
    fleet = simulate({"new": nothing, "old": readings(500, 0)}, rounds=2, random_state=0)
    assert alarms(fleet.detectors["new"], readings(50, 1, mode=1)) == 1


def test_the_fleet_does_not_vouch_for_infinity(fleet):
    assert alarms(fleet.detectors["gw0"], readings(20, 9).assign(power=np.inf)) == 1
