import zlib
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from fedgrav import Detector


def flows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    packets = rng.lognormal(3, 1, n_rows).round()
    return pd.DataFrame(
        {
            "packets": packets,
            "bytes": packets * rng.normal(500, 40, n_rows),
            "seconds": rng.exponential(2, n_rows),
            "protocol": rng.choice(["tcp", "udp", "icmp"], n_rows, p=[0.7, 0.25, 0.05]),
            "is_local": rng.random(n_rows) < 0.3,
        }
    )


@pytest.fixture(scope="module")
def fitted():
    return Detector(random_state=0).fit(flows(3000))


def test_the_order_of_columns_makes_no_difference(fitted):
    rows = flows(200, seed=1)
    backward = Detector(random_state=0).fit(flows(3000).iloc[:, ::-1])
    assert (fitted.anomaly_score(rows.iloc[:, ::-1]) == fitted.anomaly_score(rows)).all()
    assert (backward.anomaly_score(rows) == fitted.anomaly_score(rows)).all()


def test_an_array_is_read_in_the_order_of_the_history(fitted):
    rows = flows(50, seed=1)
    assert (fitted.anomaly_score(rows.to_numpy()) == fitted.anomaly_score(rows)).all()


@pytest.mark.parametrize("protocol", ["gre", "sctp", "esp", "ospf", "TCP"])
def test_an_unseen_protocol_raises_the_score(fitted, protocol):
    rows = flows(100, seed=1).assign(protocol="tcp")
    unseen = fitted.anomaly_score(rows.assign(protocol=protocol))
    assert (unseen > fitted.anomaly_score(rows)).all()
    assert np.median(unseen) > 0.5


def test_endless_text_values_fit_in_fixed_memory(tmp_path):
    detector, sizes = Detector(random_state=0), []
    for seed in range(2):
        rows = flows(50_000, seed).assign(protocol=[f"{seed}-{n}" for n in range(50_000)])
        detector.partial_fit(rows).save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert len(detector.online_.reservoir) <= 24_576
    assert sizes[1] < 2 * sizes[0] < 8e6


def test_a_tiny_spread_on_a_high_level_is_not_lost():
    rng = np.random.default_rng(0)
    detector = Detector(random_state=0).fit(1e9 + rng.normal(size=(2000, 2)))
    assert detector.verdict(1e9 + np.array([[0, 0], [0, 12]])).tolist() == ["normal", "anomaly"]


@pytest.mark.parametrize(("mean", "deviation"), [(0, 0.1), (0, 100), (100, 100), (1000, 10)])
def test_a_spike_alarms_in_any_units_until_it_is_accepted(mean, deviation):
    rows = np.random.default_rng(0).normal(mean, deviation, (2200, 3))
    detector, spike = Detector(random_state=0).fit(rows[:2000]), np.array([10 * deviation, 0, 0])
    assert (detector.predict(rows[2000:] + spike) == -1).all()
    detector.accept(rows[2000:2100] + spike)
    assert np.mean(detector.predict(rows[2100:] + spike) == -1) < 0.05
    assert (detector.predict(rows[2100:] + 5 * spike) == -1).all()


def test_infinity_alarms_in_a_column_that_never_had_it(fitted):
    assert fitted.verdict(flows(1).assign(seconds=np.inf)).item() == "anomaly"


def test_a_knot_of_attacks_in_the_history_still_ranks_high():
    rng = np.random.default_rng(0)
    normal, attacks = rng.normal(size=(5000, 8)) / 4, rng.normal(1, 0.02, (400, 8))
    history, test = np.r_[normal[:4000], attacks[:200]], np.r_[normal[4000:], attacks[200:]]
    scores = [Detector(random_state=seed).fit(history).anomaly_score(test) for seed in range(5)]
    assert np.mean([roc_auc_score(np.arange(1200) >= 1000, one) for one in scores]) > 0.85


def test_the_three_verdicts_are_bands_of_one_score(fitted):
    rows = flows(30_000, seed=1)
    scores, verdicts = fitted.anomaly_score(rows), fitted.verdict(rows)
    assert scores[verdicts == "normal"].max() < scores[verdicts == "review"].min()
    assert ((scores > 0.5) == (verdicts == "anomaly")).all()
    assert 0.003 < np.mean(verdicts == "review") < 0.03


def test_dicts_score_and_learn_as_frames_do():
    rows, by_one = flows(1500), Detector(random_state=0)
    scores = []
    for record in rows.to_dict("records"):
        scores.append(by_one.score_one(record))
        by_one.learn_one(record)
    np.testing.assert_allclose(scores, np.nan_to_num(Detector(random_state=0).watch(rows)))


def test_a_detector_that_is_warming_up_says_how_many_rows_it_needs():
    detector = Detector().partial_fit(flows(10))
    with pytest.raises(NotFittedError, match="warming up: 20 more rows"):
        detector.verdict(flows(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="bytes"), "missing: 'bytes'"),
        (lambda rows: rows.assign(label=1), "unknown: 'label'"),
        (lambda rows: rows.to_numpy()[:, :3], "has 3 features.* expecting 5"),
        (lambda rows: rows[:0], "no rows"),
        (lambda rows: rows[[*rows.columns, "bytes"]], "'bytes' twice"),
    ],
)
def test_a_wrong_batch_gets_a_clear_error(fitted, change, message):
    with pytest.raises(ValueError, match=message):
        fitted.anomaly_score(change(flows(5)))


def test_a_loaded_detector_scores_and_learns_on_as_the_saved_one(tmp_path):
    saved = Detector(0.01, random_state=0).fit(flows(300)).partial_fit(flows(130, seed=1))
    saved.save(tmp_path / "model")
    loaded, rows = Detector.load(tmp_path / "model"), flows(1500, seed=2)
    assert loaded.get_params() == saved.get_params()
    assert (loaded.watch(rows) == saved.watch(rows)).all()
    assert (tmp_path / "model").stat().st_mode & 0o077 == 0


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    Detector(random_state=0).fit(flows(60)).save(path)
    return path


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_damaged_model_file_is_refused(model_file, place, is_cut):
    data, damaged = bytearray(model_file.read_bytes()), model_file.with_name("damaged")
    data[int(place * len(data))] ^= 0x55
    with suppress(zlib.error):  # a changed reference to equal bytes unpacks to the same
        whole, changed = (one.partition(b"\n") for one in (model_file.read_bytes(), data))
        is_same = zlib.decompress(changed[2]) == zlib.decompress(whole[2])
        assume(is_cut or changed[0] != whole[0] or not is_same)
    damaged.write_bytes(data[: int(place * len(data))] if is_cut else data)
    with pytest.raises(ValueError, match="damaged: "):
        Detector.load(damaged)


def test_one_disturbed_column_of_twenty_is_named_first():
    rng = np.random.default_rng(0)
    values = (
        50 + rng.normal(size=(2020, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(2020, 20))
    )
    rows = pd.DataFrame(values).add_prefix("sensor ")
    disturbed = rows[2000:] + 25 * np.eye(20)
    first = Detector(random_state=0).fit(rows[:2000]).explain(disturbed).groupby("row").first()
    assert first["column"].tolist() == rows.columns.tolist()
    np.testing.assert_allclose(first["seen"].astype(float), np.diag(disturbed))
    assert first["usual"].between(48, 52).all()
    assert (first["seen"] > first["high"]).all()


def test_a_reading_that_is_odd_only_in_context_is_set_against_like_rows():
    load = np.random.default_rng(0).uniform(10, 90, 3000)
    noise = np.random.default_rng(1).normal(0, 0.5, (3000, 3))
    rows = pd.DataFrame(np.outer(load, [1, 2, 3]) + noise, columns=["load", "flow", "power"])
    odd = pd.DataFrame([{"load": 20, "flow": 40, "power": 200}])
    reason = Detector(random_state=0).fit(rows).explain(odd).iloc[0]
    assert (reason["column"], reason["usual"]) == ("power", pytest.approx(60, abs=5))


def test_odd_text_is_set_against_the_usual_text(fitted):
    reason = fitted.explain(flows(1).assign(protocol="gre")).iloc[0]
    assert reason[["column", "seen", "usual"]].tolist() == ["protocol", "gre", "tcp"]


@pytest.mark.parametrize("values", [[False, True], [False] * 4 + [True], ["on", "off"]])
def test_a_history_of_switches_keeps_the_false_alarm_rate(values):
    for seed in range(8):
        switches = np.random.default_rng(seed).choice(values, (3000, 6))
        detector = Detector(random_state=seed).fit(switches[:1000])
        assert np.mean(detector.verdict(switches[1000:]) == "anomaly") < 0.01


def test_a_dict_may_have_numbers_for_keys():
    detector = Detector(random_state=0)
    for row in np.random.default_rng(0).normal(10, 1, (200, 2)):
        detector.learn_one(dict(enumerate(row)))
    assert detector.score_one({0: 10, 1: 10}) < 0.5 < detector.score_one({0: 10, 1: 90})
    with pytest.raises(ValueError, match="dict of columns and values, not a list"):
        detector.score_one([10, 10])


def test_a_score_does_not_depend_on_how_pandas_stores_a_value():
    rng = np.random.default_rng(0)
    lasted = pd.to_timedelta(rng.integers(900, 1100, 500), unit="ms").as_unit("ns")
    history = pd.DataFrame({"lasted": lasted, "gear": pd.Categorical(rng.integers(1, 4, 500))})
    detector = Detector(random_state=0).fit(history)
    restored = history[:20].astype({"lasted": "timedelta64[ms]", "gear": float})
    expected = pytest.approx(detector.anomaly_score(history[:20]), abs=1e-4)
    assert detector.anomaly_score(restored) == expected
    assert [detector.score_one(row) for row in restored.to_dict("records")] == expected
