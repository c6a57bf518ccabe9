"""What an honest but curious server could learn from the bytes that a gateway sends."""

import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedgrav.features.encoding import Table, buckets_of
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import MIN_GROUP
from fedgrav.federation.privacy.clipping import clip_outliers
from fedgrav.federation.privacy.grouping import form_groups
from fedgrav.federation.server.rounds import FleetState, advance
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.sources import Batch
from fedgrav.storage import codec

MARKER, SECRET = 73_219.4371, "s3cret-token"
NOISE = [f"noise {n}" for n in range(12)]


def history(n_rows, seed, planted=None, at=5):
    """One row may be rare three times over: in a column of zeros, in its size, and in its text."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(0, 0.3, (n_rows, len(NOISE))), columns=NOISE)
    rows = rows.assign(errors=0.0, size=rng.normal(5, 0.5, n_rows), user="guest")
    if planted:
        rows.loc[at, ["errors", "size", "user"]] = planted, planted, SECRET
    return rows


def taught(rows, window="none"):
    pipeline = Pipeline(Settings(window=window))
    pipeline.teach(Batch(rows, np.arange(len(rows))))
    pipeline.finish_teaching(timed=False)
    return pipeline


def label(pipeline, rows):
    columns = next(pipeline.detectors()).profile.columns
    labels = np.where(rows["noise 0"] + rows["noise 1"] > 0.3, "probe", "normal")
    pipeline.member.teach(columns, Table(rows, columns).encode(), labels)


def summaries(pipeline, n_rounds, between=lambda number: None):
    state, sent = FleetState(0), []
    for number in range(n_rounds):
        sent.append(pipeline.exchange(state.model_for(state.audience("gw"))))
        state = advance(state, {"gw": codec.encode(sent[-1])})
        between(number)
    return sent


def leaves(value):
    if is_dataclass(value):
        for field in fields(value):
            yield field.name, getattr(value, field.name)
            yield from leaves(getattr(value, field.name))
    elif isinstance(value, tuple):
        for item in value:
            yield from leaves(item)


@pytest.fixture(scope="module")
def sent():
    """Each round's summary from a gateway that learns, and labels, more rows between rounds."""
    pipeline = taught(rows := history(300, 0, MARKER))
    label(pipeline, rows)

    def learn_on(number):
        rows = history(700, number + 1, MARKER if number == 2 else None)
        pipeline.feed(Batch(rows, np.arange(len(rows))))
        label(pipeline, rows)

    return summaries(pipeline, 6, learn_on)


@pytest.mark.parametrize("at", [204, 205, 220], ids="row {}".format)  # held out, and not
@pytest.mark.parametrize("is_labelled", [False, True])
@pytest.mark.parametrize("window", ["none", "16"])
def test_the_size_of_one_extreme_reading_changes_no_byte_in_any_round(window, is_labelled, at):
    rounds = []
    for planted in 4321.0, 1e6, 1e12:
        pipeline = taught(rows := history(1000, 0, planted, at), window)
        if is_labelled:
            label(pipeline, rows)
        rounds.append(summaries(pipeline, 4))
    assert any(part.scores for part in rounds[0][-1].profiles)
    assert (
        any(part.classes and part.classes.gradient for part in rounds[0][-1].profiles)
        == is_labelled
    )
    first, *others = ([codec.encode(summary) for summary in sent] for sent in rounds)
    assert all(other == first for other in others)


@pytest.mark.parametrize("window", ["none", "16"])
def test_a_reading_of_any_size_moves_each_mean_within_the_stated_bound(window):
    def shared(planted, at):
        rows = history(1000, 0)[["size"]]
        rows.loc[at, "size"] = planted
        pipeline = taught(rows, window)
        return pipeline.exchange(FleetModel(0)).profiles[0].groups[0], next(pipeline.detectors())

    plain, detector = shared(5.0, 0)
    bound = 2 * 3 * np.ptp(detector.sample(), axis=0) / plain.n_rows
    for at in range(200, 224, 3):
        for planted in 7.0, 40.0, -4321.0, 1e300:
            assert (np.abs(shared(planted, at)[0].moments.mean - plain.moments.mean) <= bound).all()


@pytest.mark.parametrize("every", [1, 4], ids=["always", "in one row of four"])
@pytest.mark.parametrize("planted", [0.3, 4321.0])
def test_a_meters_one_reading_shows_in_no_window_feature(planted, every):
    meter = np.where(np.arange(12_000) % every, np.nan, 0)
    meter[200] = planted
    pipeline = taught(pd.DataFrame({"meter": meter, "other": 1.0}), "16")
    (groups,) = pipeline.exchange(FleetModel(0)).profiles[0].groups
    is_meter = [name == "meter" for name, _ in next(pipeline.detectors()).profile.items]
    assert groups.moments.known[is_meter].all()
    assert not groups.centres[:, is_meter].any() and not groups.limits[:, is_meter].any()
    assert not groups.moments.deviation.any()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(arrays(float, (30, 2), elements=st.floats(-50, 50)), st.floats(), st.floats())
def test_no_two_values_get_further_than_a_range_from_the_others(rows, first, second):
    low, high = rows[2:].min(axis=0), rows[2:].max(axis=0)
    rows[:2] = [[first], [second]]
    with np.errstate(over="ignore"):
        clipped = clip_outliers(rows)
    assert not ((clipped < 2 * low - high) | (clipped > 2 * high - low)).any()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(10, 400), st.integers(1, 30), st.integers(1, 50), st.integers(0, 99))
def test_groups_are_never_too_small_or_too_many(n_rows, n_groups, n_values, seed):
    rows = np.random.default_rng(seed).integers(n_values, size=(n_rows, 3)).astype(np.float32)
    sizes = np.bincount(form_groups(rows, n_groups, MIN_GROUP))
    assert sizes.min() >= MIN_GROUP and len(sizes) <= n_groups


def test_no_byte_holds_a_marker(sent):
    numbers = [np.array(x, kind).tobytes() for x in (MARKER, np.arcsinh(MARKER)) for kind in "fd"]
    for summary in sent:
        body = zlib.decompress(codec.encode(summary).split(b"\n", 1)[1])
        assert b"noise 3" in body  # names do travel, so the search can find things
        assert not any(m in body for m in [*numbers, b"73219", SECRET.encode(), b"guest"])


def test_a_rare_value_leaves_no_trace_in_any_summary_or_difference(sent):
    for summary in sent:
        (part,) = summary.profiles
        names, width, (groups,) = part.profile.columns.numeric, part.profile.width, part.groups
        buckets = np.arange(width - 32, width)[buckets_of(SECRET) > buckets_of("guest")]
        rare = [names.index("errors"), *buckets]
        assert not groups.centres[:, rare].any()
        assert not groups.moments.deviation[rare].any()
        assert not groups.factors[:, rare].any()
        assert groups.limits[1, names.index("size")] < np.arcsinh(10)
        if part.classes.groups:
            assert not part.classes.groups.centres[:, rare].any()
            assert part.classes.groups.centres[:, names.index("size")].max() < np.arcsinh(10)


def test_every_group_and_every_change_rests_on_enough_rows(sent):
    groups = [summary.profiles[0].groups[0] for summary in sent]
    steps = np.diff([0] + [one.n_rows for one in groups])
    assert all(one.counts.min() >= MIN_GROUP for one in groups)
    assert all(step == 0 or step >= 2 * MIN_GROUP for step in steps)
    assert np.count_nonzero(steps) > 2


def test_one_more_row_changes_nothing_that_is_sent_of_readings():
    pipeline = taught(history(300, 0))
    before = codec.encode(pipeline.exchange(FleetModel(0)).profiles[0].groups[0])
    pipeline.feed(Batch(history(1, 1), np.arange(1)))
    assert codec.encode(pipeline.exchange(FleetModel(0)).profiles[0].groups[0]) == before


def test_a_rare_row_cannot_be_rebuilt():
    """Without clipping, a rare column of the scatter would be the row."""
    likeness = []
    for seed in range(8):
        rows = history(300, seed, MARKER)
        row = np.arcsinh(rows.loc[5, NOISE].to_numpy(float))
        (part,) = taught(rows).exchange(FleetModel(0)).profiles
        names, factors = part.profile.columns.numeric, part.groups[0].factors.astype(float)
        guess = (factors.T @ factors)[names.index("size"), [names.index(n) for n in NOISE]]
        likeness.append(guess @ row / np.linalg.norm(guess) / np.linalg.norm(row))
    assert np.mean(likeness) < 0.4


def test_the_rebuilding_works_on_a_plain_scatter():
    rows = np.arcsinh(history(100, 0, MARKER)[[*NOISE, "size"]].to_numpy())
    guess, row = np.cov(rows.T)[-1, :-1], rows[5, :-1]
    assert guess @ row / np.linalg.norm(guess) / np.linalg.norm(row) > 0.9


def test_the_docs_list_every_field_that_leaves_a_gateway(sent):
    page = (Path(__file__).parents[1] / "docs/privacy.md").read_text()
    names = {name for summary in sent for name, _ in leaves(summary)}
    assert {"factors", "sum_p", "values", "open_incidents"} < names
    assert {name for name in names if f"`{name}`" not in page} == set()
