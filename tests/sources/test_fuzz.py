"""Whatever a parser is given, it gives sound batches or a ValueError."""

import json
from contextlib import contextmanager
from linecache import getline
from traceback import walk_tb

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedgrav.sources import Overrides
from fedgrav.sources.batch import StoredBatch
from fedgrav.sources.follow import Bookmark, Follower
from fedgrav.sources.formats.line_protocol import parse_line_protocol
from fedgrav.sources.records import RecordReader
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.storage import codec
from tests.sources.test_exports import EXPORTS

seeded = settings(
    max_examples=100, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

KEYS = """n v t s u bn bt bu vs vb time ts Date Time hour year month day label id device_id
model name fields tags metrics metric value state entity_id _field battery voltage src_ip dst_ip"""
NAMES = st.sampled_from(KEYS.split()) | st.text(max_size=4)
WORDS = st.sampled_from(
    [
        *["", "NA", "init", "on", "normal", "1", "2024", "-0.5", "1,250", "1e999", "nan", "21 °C"],
        *["2024-10-27 02:30", "2024-03-01T10:00:00+01:00", "0001-01-01", "9999-12-31 23:59-23:00"],
        *["13/01/24 05", "01/02/2024", "18.00.00", "24:00", "20240131", "1700000000", "10.0.0.1"],
    ]
) | st.text(st.characters(codec="utf-8"), max_size=6)
LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | WORDS
OBJECTS = st.dictionaries(NAMES, LEAVES, max_size=5)
NESTED = st.dictionaries(
    NAMES, LEAVES | OBJECTS | st.lists(LEAVES | OBJECTS, max_size=2), max_size=5
)
PAYLOADS = (
    (NESTED | st.lists(OBJECTS, max_size=3) | LEAVES).map(json.dumps).map(str.encode)
    | st.text('ab1 ,="\\\n.i', max_size=20).map(str.encode)
    | st.binary(max_size=20)
)
ZONES = st.sampled_from([None, "Europe/Berlin"])


@contextmanager
def refusing():
    """Lets a refusal pass, but no ValueError that a library raised from our mistake."""
    try:
        yield
    except ValueError as error:
        while isinstance(error.__context__, ValueError) and "cannot be read (" not in str(error):
            error = error.__context__
        *_, (frame, line) = walk_tb(error.__traceback__)
        assert "raise" in getline(frame.f_code.co_filename, line), error
        assert frame.f_globals["__name__"].startswith("fedgrav."), error


def check(batch):
    """It has one entry for each row throughout, and is the same once stored."""
    again = codec.decode(codec.encode(StoredBatch.of(batch)), StoredBatch).batch()
    assert again.records() == batch.records()
    assert all(isinstance(name, str) for name in batch.readings)
    assert {str(dtype) for dtype in batch.readings.dtypes} <= {"float64", "category"}
    beside = batch.readings, batch.times, batch.devices, batch.labels, batch.utc_offsets
    assert {len(column) for column in beside if column is not None} == {len(batch)}


@st.composite
def tables(draw):
    """A header and rows, whose columns each hold a few distinct cells."""
    names = draw(st.lists(NAMES, min_size=1, max_size=5))
    cells = [draw(st.lists(WORDS, min_size=1, max_size=3)) for _ in names]
    return [names] + [
        [some[n % len(some)] for some in cells] for n in range(draw(st.integers(1, 70)))
    ]


@seeded
@given(st.lists(st.tuples(st.sampled_from(["a", "a/set/v", "b/battery"]), PAYLOADS)), ZONES)
def test_any_messages(messages, zone):
    reader, overrides = RecordReader(Overrides(timezone=zone)), Overrides(timezone=zone)
    for _ in range(2):
        for topic, payload in messages:
            try:
                reader.add_message(topic, payload, 1.8e9)
            except ValueError as error:
                assert str(error).startswith(("a ", "nested", "more than"))  # a cause of ours
        batches = reader.take()
        assert sorted(n for batch in batches for n in batch.lines) == [*range(1, reader.line + 1)]
        for batch in batches:
            check(batch)
        stored, reader = reader.changed(), RecordReader(overrides)
        for name, text in stored.items():
            reader.restore(name, text)


@seeded
@given(tables(), st.sampled_from([",", ";", "\t", " ", "json"]), ZONES)
def test_any_table(read, small_blocks, tmp_path, rows, separator, zone):
    small_blocks(400)
    lines = [separator.join(row) for row in rows]
    if separator == "json":
        lines = [json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]]
    with refusing():
        check(read("\n".join([*lines, ""]), timezone=zone)[1])
    follower = Follower(tmp_path / "input", Overrides(timezone=zone))
    with refusing():
        for progress in iter(follower.read, None):
            if progress.batch:
                check(progress.batch)
    follower.close()
    assert codec.decode(codec.encode(follower.bookmark), Bookmark) == follower.bookmark


@seeded
@given(st.lists(NESTED, min_size=1, max_size=5))
def test_any_json_lines(read, records):
    with refusing():
        check(read("".join(json.dumps(record) + "\n" for record in records))[1])


@seeded
@given(
    st.sampled_from(list(EXPORTS)),
    st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=3)), max_size=4),
)
def test_any_damage_to_an_export(read, export, damage):
    content = EXPORTS[export]
    data = bytearray(content if isinstance(content, bytes) else content[:4000].encode())
    for place, patch in damage:
        start = int(place**3 * len(data))
        data[start : start + 2] = patch
    with refusing():
        check(read(bytes(data))[1])


@seeded
@given(st.floats(-1e9, 1e9), st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ",")]))
def test_a_number_is_read_back_in_any_spelling(number, marks):
    grouping, decimal = marks
    text = f"{number:,.3f}".translate({ord(","): grouping, ord("."): decimal})
    assert NumberFormat(decimal).parse(text) == float(f"{number:.3f}")


@seeded
@given(st.text("ab ,=", min_size=1), st.text('ab ,="\\'))
def test_line_protocol_is_read_back_whatever_it_must_escape(name, text):
    key = name.translate({ord(mark): "\\" + mark for mark in " ,="})
    quoted = text.replace("\\", "\\\\").replace('"', '\\"')
    expected = {"name": "m", f"tags.{name}": name, f"fields.{name}": text}
    assert parse_line_protocol(f'm,{key}={key} {key}="{quoted}"') == [expected]
