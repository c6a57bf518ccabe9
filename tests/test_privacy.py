"""What an honest but curious server could learn from the bytes that a gateway sends."""

import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedgrav import Detector
from fedgrav.features.encoding import Table, buckets_of
from fedgrav.federation.client.client import FederationClient
from fedgrav.federation.messages.summary import MIN_GROUP
from fedgrav.federation.server.rounds import FleetState, advance
from fedgrav.pipeline import Pipeline
from fedgrav.sources import Batch
from fedgrav.storage import codec

MARKER, SECRET = 73_219.4371, "s3cret-token"
NOISE = [f"noise {n}" for n in range(12)]


def history(n_rows, seed, planted=True):
    """One row is rare three times over: in a column of zeros, in its size, and in its text."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(0, 0.3, (n_rows, len(NOISE))), columns=NOISE)
    rows = rows.assign(errors=0.0, size=rng.normal(5, 0.5, n_rows), user="guest")
    if planted:
        rows.loc[[4, 5, 6], ["errors", "size", "user"]] = MARKER, MARKER, SECRET
        rows.loc[[5, 6], NOISE] = rows.loc[
            4, NOISE
        ].to_numpy()  # one of them is surely not held out
    return rows


def summaries(seed, planted=True, n_rounds=6):
    """Each round's summary from a gateway that learns, and labels, more rows between rounds."""
    detector, member, state = Detector(random_state=seed), FederationClient(seed), FleetState(0)
    sent = []
    for number in range(n_rounds):
        rows = history(300, 100 * seed + number, planted and number % 3 == 0)
        columns = detector.partial_fit(rows).online_.profile.columns
        labels = np.where(rows["noise 0"] + rows["noise 1"] > 0.3, "probe", "normal")
        member.teach(columns, Table(rows, columns).encode(), labels)
        sent.append(member.exchange(state.model_for(state.audience("gw")), [detector.online_]))
        state = advance(state, {"gw": codec.encode(sent[-1])})
    return sent


def leaves(value):
    if is_dataclass(value):
        for field in fields(value):
            yield field.name, getattr(value, field.name)
            yield from leaves(getattr(value, field.name))
    elif isinstance(value, tuple):
        for item in value:
            yield from leaves(item)


def centres(groups):
    return groups.mean + groups.centres.astype(float) * groups.deviation


@pytest.fixture(scope="module")
def sent():
    return summaries(0)


def test_no_byte_holds_a_marker(sent):
    numbers = [np.array(x, kind).tobytes() for x in (MARKER, np.arcsinh(MARKER)) for kind in "fd"]
    for summary in sent:
        body = zlib.decompress(codec.encode(summary).split(b"\n", 1)[1])
        assert b"noise 3" in body  # names do travel, so the search can find things
        assert not any(m in body for m in [*numbers, b"73219", SECRET.encode(), b"guest"])


def test_a_rare_value_leaves_no_trace_in_any_summary_or_difference(sent):
    for summary in sent:
        part = summary.profiles[0]
        names, width = part.profile.columns.numeric, part.profile.width
        buckets = np.arange(width - 32, width)[buckets_of(SECRET) > buckets_of("guest")]
        rare = [names.index("errors"), *buckets]
        assert not centres(part.groups)[:, rare].any()
        assert not part.groups.deviation[rare].any()
        assert not part.groups.factors[:, rare].any()
        assert centres(part.groups)[:, names.index("size")].max() < np.arcsinh(10)
        if part.classes.groups:
            assert not part.classes.groups.centres[:, rare].any()
            assert part.classes.groups.centres[:, names.index("size")].max() < np.arcsinh(10)


def test_every_group_and_every_change_rests_on_enough_rows(sent):
    totals = [0] + [summary.profiles[0].groups.counts.sum() for summary in sent]
    assert all(summary.profiles[0].groups.counts.min() >= MIN_GROUP for summary in sent)
    assert all(step == 0 or step >= MIN_GROUP for step in np.diff(totals))
    assert np.count_nonzero(np.diff(totals)) > 2


def test_one_more_row_changes_nothing_that_is_sent():
    detector, member = Detector(random_state=0).fit(history(300, 0)), FederationClient()
    model = FleetState(0).model_for(FleetState(0).audience(None))
    before = codec.encode(member.exchange(model, [detector.online_]))
    assert (
        codec.encode(member.exchange(model, [detector.partial_fit(history(1, 1, False)).online_]))
        == before
    )


def test_a_rare_row_cannot_be_rebuilt():
    """Without flattening, a rare column of the scatter would be the row."""
    likeness = []
    for seed in range(8):
        row = np.arcsinh(history(300, 100 * seed).loc[4, NOISE].to_numpy(float))
        first, second = summaries(seed, n_rounds=2)
        part, groups = first.profiles[0], first.profiles[0].groups
        names = part.profile.columns.numeric
        wanted, local = [names.index(n) for n in NOISE], groups.local_deviation * groups.deviation
        scatter = (groups.factors.T.astype(float) @ groups.factors) * np.outer(local, local)
        assert not scatter[names.index("errors")].any()
        assert second.profiles[0].classes.gradient.metric[names.index("errors")] == 0
        guess = scatter[names.index("size"), wanted]
        likeness.append(guess @ row / np.linalg.norm(guess) / np.linalg.norm(row))
    assert np.mean(likeness) < 0.4


def test_the_rebuilding_works_on_a_plain_scatter():
    rows = np.arcsinh(history(300, 0)[[*NOISE, "size"]].to_numpy())
    guess, row = np.cov(rows.T)[-1, :-1], rows[4, :-1]
    assert guess @ row / np.linalg.norm(guess) / np.linalg.norm(row) > 0.9


def test_the_docs_list_every_field_that_leaves_a_gateway(sent):
    pipeline = Pipeline()
    pipeline.feed(Batch(history(5, 0, False), np.arange(5)))
    health = pipeline.exchange(FleetState(0).model_for(FleetState(0).audience(None)))
    page = (Path(__file__).parents[1] / "docs/privacy.md").read_text()
    names = {name for summary in [*sent, health] for name, _ in leaves(summary)}
    assert {"factors", "sum_p", "values", "open_incidents"} < names
    assert {name for name in names if f"`{name}`" not in page} == set()
