import json
import os
import sys
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fedgrav.sources import open_source
from fedgrav.sources.formats.json_records import flatten, parse_record


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (" \n\n", "it is empty"),
        (np.random.default_rng(0).bytes(5000), "binary"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"\x1f\x8b" + b"x" * 50, "gzip data is damaged"),
        (b"PAR1\x15" + b"x" * 50, "Parquet file cannot be read"),
        ("1," * 2500 + "1\n", "limit of 2,000 columns"),
        (json_lines({f"k{i}": 1} for i in range(2500)), "limit of 2,000 columns"),
        ("x" * 1_100_000, "limit of 1,000,000 characters"),
        ('{"a":' * 20 + "1" + "}" * 20, "limit of 16 levels"),
        ('{"a":' + "[" * 100_000, "limit of 16 levels"),
        ('[{"a": 1}, {"a": 2}]', "one JSON document"),
        ("a,b,c\n1,2\n3,4\n5,6\n", "3 names, but rows have 2 cells"),
        ("#fields\n1\t2\n", "no names"),
        ("a\tb\n1,250\t2\n", "decimals or thousands"),
        ("time,label\n2024-01-01,normal\n", "no column holds readings"),
        ("time,bar\n2024-01-01,\n2024-01-02,\n", "no column holds readings"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_unreadable_input_gets_one_clear_line(read, content, message):
    with pytest.raises(ValueError, match=message) as error:
        read(content)
    assert "\n" not in str(error.value)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.csv"):
        open_source(tmp_path / "nothing.csv")
    with pytest.raises(IsADirectoryError):
        open_source(tmp_path)


def test_nested_values_get_dotted_names():
    nested = {"env": {"t": 1.5, "gone": None}, "xyz": [1, 2], "tags": ["b", "a"], "on": True}
    assert flatten(nested) == {"env.t": 1.5, "xyz.0": 1, "xyz.1": 2, "tags": "a,b", "on": True}


@pytest.mark.parametrize("payload", [b"\xff", "[1]", "{", json.dumps({"a": [0] * 3000})])
def test_a_bad_payload_raises_value_error(payload):
    with pytest.raises(ValueError, match=r"JSON|limit"):
        parse_record(payload)


def test_json_keys_may_come_and_go_and_keep_their_kind(read, small_blocks):
    small_blocks()
    early = [{"a": 1, "mode": "eco", "on": True}] * 50
    late = [{"a": "2.5", "mode": 3, "new": {"b": 4}, "label": "dos"}] * 50
    source, rows = read(json_lines(early + late) + '{"a": "oops"}\n{"a": 1\n')
    assert (source.roles.numeric, source.roles.text) == (["a", "on", "new.b"], ["mode"])
    assert rows.readings.iloc[0].tolist()[:3] == [1, "eco", 1]
    assert rows.readings.iloc[99].dropna().tolist() == [2.5, "3", 4]
    assert pd.isna(rows.labels[0])
    assert rows.labels[99] == "dos"
    assert source.problems.bad_cells["a"].line == 101
    assert [row.line for row in rows.unread] == [102]


def test_parquet_reads_as_its_csv_does(read):
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2024-03-01", periods=30, freq="s", tz="Europe/Paris"),
            "device": pd.Categorical(["a", "b"] * 15),
            "level": np.arange(30, dtype=np.float32) / 4,
            "on": [True, False, True] * 10,
            "label": [0, 0, 1] * 10,
        }
    )
    (_, ours), (_, theirs) = read(frame.to_parquet()), read(frame.to_csv(index=False))
    pd.testing.assert_frame_equal(ours.readings, theirs.readings)
    assert ours.times.tolist() == theirs.times.tolist()
    assert list(ours.labels) == list(theirs.labels)
    assert ours.lines[0] == 1


def test_nested_parquet_is_flattened(read):
    frame = pd.DataFrame({"env": [{"t": 1.5}, None], "xy": [[1, 2], [3, 4]]})
    readings = read(frame.to_parquet())[1].readings
    assert readings.iloc[0].to_dict() == {"env.t": 1.5, "xy.0": 1, "xy.1": 2}


def test_standard_input_gives_rows_while_it_is_still_open(monkeypatch):
    out, into = os.pipe()
    with os.fdopen(out) as stdin, os.fdopen(into, "wb", buffering=0) as pipe:
        # Should the reader wait for the end, the test fails rather than hangs.
        watchdog = threading.Timer(30, pipe.close)
        watchdog.start()
        monkeypatch.setattr(sys, "stdin", stdin)
        pipe.write(b"a,b\n1.5,2\n2.5,")
        with open_source("-") as source:
            batches = iter(source)
            assert next(batches).readings["a"].tolist() == [1.5]
            pipe.write(b"3\n")
            assert next(batches).readings["a"].tolist() == [2.5]
        watchdog.cancel()
    assert source.size is None


def test_memory_does_not_grow_with_the_file(tmp_path, small_blocks):
    small_blocks(20_000)

    def peak(rows):
        path = tmp_path / "long.csv"
        path.write_text("device,a\n" + "".join(f"d{i},{i % 7}.5\n" for i in range(rows)))
        tracemalloc.start()
        assert sum(map(len, open_source(path))) == rows
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(60_000) < 1.5 * peak(10_000)


def test_a_second_file_keeps_the_kinds_but_has_its_own_decimal_mark(read):
    first, _ = read("code;level\nE1;1,5\nE2;2,5\n")
    _, rows = read("code,level\n7,1.234\n8,0.5\n", like=first.roles)
    assert rows.readings.to_dict("list") == {"code": ["7", "8"], "level": [1.234, 0.5]}


def test_control_characters_never_reach_a_description(read):
    source, _ = read("level\x1b[2J,b\n1,2\n3,4\n\x1b[2J,5\n")
    assert all(line.isprintable() for line in source.describe() + source.problems.describe())
