"""What must hold for a stream with a clock, whatever its rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav import Detector
from fedgrav.storage import codec
from tests.streams.plant import (
    ROWS_A_DAY,
    alarms,
    assert_found,
    clock,
    during,
    fitted,
    office,
    room,
)

HISTORY = 5 * ROWS_A_DAY
few = settings(max_examples=4)


def eventful():
    """Ten days with each kind of column, gaps, a reset, a short fault and a lasting step."""
    rng, frame = np.random.default_rng(0), office(10)
    frame["energy"] = rng.uniform(1, 2, len(frame)).cumsum() % 1500
    frame["heading"] = rng.normal(0, 10, len(frame)) % 360
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    frame["mode"] = rng.choice(["auto", "hand"], len(frame))
    frame.loc[during(frame, 6, 2, 8), "pressure"] += 1
    frame.loc[during(frame, 7, 12, 24 * 5), "temp"] += 8
    return frame.reset_index(names="time")


FRAME = eventful()
LATER = FRAME[HISTORY:]
cuts = st.integers(1, len(LATER) - 1)


def started(is_fitted):
    detector = Detector(window="auto", random_state=0)
    return detector.fit(FRAME[:HISTORY]) if is_fitted else detector.partial_fit(FRAME[:HISTORY])


@pytest.fixture(scope="module")
def unbroken():
    return {is_fitted: started(is_fitted).watch(LATER) for is_fitted in (False, True)}


@few
@given(st.sets(cuts, min_size=1, max_size=20), st.booleans())
def test_batches_make_no_difference(unbroken, places, is_fitted):
    detector, starts = started(is_fitted), [0, *sorted(places)]
    parts = [detector.watch(LATER[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True)]
    np.testing.assert_array_equal(np.concatenate(parts), unbroken[is_fitted])


def test_dicts_one_at_a_time_score_as_a_frame_does_from_the_first_row():
    detector, scores = Detector(window="auto", random_state=0), []
    for row in FRAME.to_dict("records"):
        scores.append(detector.score_one(row))
        detector.learn_one(row)
    whole = Detector(window="auto", random_state=0).watch(FRAME)
    np.testing.assert_allclose(scores, np.nan_to_num(whole), atol=1e-6)


@few
@given(cuts, st.booleans())
def test_it_can_be_saved_and_loaded_at_any_row(unbroken, tmp_path_factory, cut, is_fitted):
    path = tmp_path_factory.mktemp("saved") / "model"
    started(is_fitted).partial_fit(LATER[:cut]).save(path)
    np.testing.assert_array_equal(Detector.load(path).watch(LATER[cut:]), unbroken[is_fitted][cut:])


@pytest.mark.parametrize("cut", [5, 130, 390])
def test_it_can_be_saved_and_loaded_while_it_warms_up(unbroken, tmp_path, cut):
    Detector(window="auto", random_state=0).partial_fit(FRAME[:cut]).save(tmp_path / "model")
    scores = Detector.load(tmp_path / "model").watch(FRAME[cut:])
    np.testing.assert_array_equal(scores[HISTORY - cut :], unbroken[False])


@few
@given(cuts, st.booleans())
def test_no_score_depends_on_a_later_row(unbroken, cut, is_fitted):
    changed = LATER.copy()
    changed.iloc[cut:, 1:-1] = 1e6
    scores = started(is_fitted).watch(changed)
    np.testing.assert_array_equal(scores[:cut], unbroken[is_fitted][:cut])


def test_scoring_and_explaining_change_nothing():
    detector = started(True).partial_fit(LATER[:170])
    before = codec.encode(detector.online_)
    detector.anomaly_score(LATER[170:])
    detector.explain(LATER[170:200])
    detector.score_one(LATER.iloc[170].to_dict())
    assert codec.encode(detector.online_) == before


def test_a_history_longer_than_its_memory_takes_no_more_room():
    frame, detector = room(400), Detector(window="auto", random_state=0)
    first, second = (
        len(codec.encode(detector.partial_fit(half).online_))
        for half in (frame[: len(frame) // 2], frame[len(frame) // 2 :])
    )
    assert second < 1.5 * first < 1e6


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-6, 0), (1e-3, 1), (-1, 0), (1, -4), (1, 1e9), (1e9, 0), (1e30, 0)]
)
def test_a_fault_is_found_at_any_scale_and_offset(scale, offset):
    frame = room(18)
    is_fault = during(frame, 16, 2, 6)
    frame.loc[is_fault, "pressure"] += 0.6
    assert_found(alarms(frame * scale + offset, 14), is_fault)


@pytest.mark.parametrize(
    "beside",
    [np.nan, np.inf, 0.0, 7.0, "text", True],
    ids=["empty", "infinite", "zero", "constant", "text", "true"],
)
def test_a_column_that_says_nothing_hides_no_fault(beside):
    frame = room(18).assign(other=beside)
    is_fault = during(frame, 16, 2, 6)
    frame.loc[is_fault, "pressure"] += 0.6
    assert_found(alarms(frame, 14), is_fault)


@pytest.mark.parametrize("width", [1, 500])
def test_a_fault_is_found_and_named_at_any_width(width):
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 1, (8 * ROWS_A_DAY, width)), clock(8))
    frame.iloc[-10:, -1] += 12
    detector = fitted(frame, 7)
    assert (detector.watch(frame[-ROWS_A_DAY:-10]) > 0.5).sum() <= 2
    assert (detector.predict(frame[-10:]) == -1).all()
    assert set(detector.explain(frame[-10:])["column"]) == {str(width - 1)}


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("learn", [Detector.fit, Detector.partial_fit])
def test_wild_values_anywhere_get_finite_scores(value, learn):
    frame, numbers = FRAME.copy(), FRAME.columns[1:-1]
    shares = np.geomspace(0.5, 0.002, len(numbers))
    is_wild = np.random.default_rng(0).random((len(frame), len(numbers))) < shares
    frame[numbers] = frame[numbers].mask(is_wild, value)
    scores = learn(Detector(window="auto", random_state=0), frame[:HISTORY]).watch(frame[HISTORY:])
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize("day", [3, 15], ids=["in the history", "later"])
@pytest.mark.parametrize(
    "wrong",
    [
        lambda times: times[[0] * len(times)],
        lambda times: times[::-1],
        lambda times: times - pd.Timedelta(days=2),
        lambda times: times + pd.Timedelta(days=365),
        lambda times: times - (times[0] - pd.Timestamp(0)),
        lambda times: times.where(np.zeros(len(times), bool)),
    ],
    ids=["repeated", "backward", "late", "a year ahead", "1970", "missing"],
)
def test_after_wrong_times_good_rows_are_still_judged(wrong, day):
    frame = room(20).assign(energy=np.random.default_rng(0).uniform(1, 2, 2880).cumsum())
    is_wrong, is_fault = during(frame, day, 2, 4), during(frame, 18, 4, 8)
    frame.loc[is_fault, "temp"] -= 3.5  # as cold as each evening is
    times = frame.index.to_numpy().copy()
    times[is_wrong] = wrong(frame.index[is_wrong])
    raised = alarms(frame.set_axis(times), 14)
    assert_found(raised[16 * ROWS_A_DAY :], is_fault[16 * ROWS_A_DAY :])


def test_rows_that_all_have_one_time_are_still_judged():
    frame = room(18)[["pressure"]]
    is_fault = during(frame, 16, 2, 6)
    frame.loc[is_fault, "pressure"] += 0.6
    assert_found(alarms(frame.set_axis(frame.index[[0] * len(frame)]), 14), is_fault)
