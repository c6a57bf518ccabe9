import csv
import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

HEADER = "time,device,flow,level,state\n"
ROWS = [
    f"2024-03-{14 + i // 24} {i % 24:02}:30:00,pump-{i % 2},{i * 7 % 11 - 3}.25,{1500 + i % 7}.5,"
    f"{'idle' if i % 3 else 'on'}\n"
    for i in range(40)
]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
SEMICOLONS = CLEAN.replace(",", ";")
quick = settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)

SPELLINGS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(" ", "T").replace(",", "  "),
    "padding": CLEAN.replace(",", ", "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace(";150", ";1.50"),
    "thousands commas": re.sub(r",1(50\d\.5)", r',"1,\1"', CLEAN),
    "units in cells": CLEAN.replace(".25", ".25 m/s"),
    "typographic minus": CLEAN.replace(",-", ",\u2212"),
    "title": "Pumps, March\nExported,2024-04-01,,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "groups and units": ",,Water,,\n" + HEADER + ",,m/s,mm,\n" + BODY,
    "signs for units": HEADER + ",,%,°C,\n" + BODY,
    "dashes for units": HEADER + ",,-,-,\n" + BODY,
    "header before each row": "".join(HEADER + row for row in ROWS),
    "two files joined": HEADER + "".join(ROWS[:30]) + "\ufeff" + HEADER + "".join(ROWS[30:]),
    "blank lines and comments": HEADER + "\n  \n# restarted\n".join(ROWS),
    "separator ends rows": HEADER + BODY.replace("\n", ",\n"),
    "empty rows below": CLEAN + ",,,,\n" * 5,
    "totals": CLEAN + "Total,,99,60000,\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("block_size", [900, 1 << 20])
def test_a_table_reads_the_same_however_it_is_saved(read, small_blocks, spelling, block_size):
    _, expected = read(CLEAN)
    small_blocks(block_size)
    source, rows = read(SPELLINGS[spelling])
    pd.testing.assert_frame_equal(rows.readings, expected.readings, check_categorical=False)
    assert rows.times.tolist() == expected.times.tolist()
    assert list(rows.devices) == list(expected.devices)
    assert (source.problems.bad_lines, source.problems.bad_cells) == (0, {})


def test_a_clean_table_gives_its_own_values(read):
    source, rows = read(CLEAN)
    assert rows.readings.iloc[1].tolist() == [4.25, 1501.5, "idle"]
    assert (rows.times[0], rows.devices[1], rows.lines[0]) == (1710376200, "pump-1", 2)
    assert source.bytes_read == source.size == len(CLEAN)


def test_a_fraction_after_a_long_run_of_integers_is_kept(read, small_blocks):
    small_blocks()
    _, rows = read("a,b\n" + "0,5\n" * 1000 + "0.4,5\n")
    assert rows.readings["a"].iloc[-1] == 0.4


def test_a_mostly_numeric_column_stays_numeric_and_counts_its_bad_cells(read, small_blocks):
    small_blocks()
    cells = ["oops", "1.5", "n/a", "Infinity", *["2.5"] * 300, "#DIV/0!", ""]
    source, rows = read("a,b\n" + "".join(f"{cell},7\n" for cell in cells))
    np.testing.assert_equal(rows.readings["a"][:4].to_numpy(), [np.nan, 1.5, np.nan, np.inf])
    assert source.problems.describe() == [
        "2 bad cells in 'a' taken as missing (first on line 2: 'oops')"
    ]


def test_a_sensor_that_starts_offline_is_numeric(read, small_blocks):
    small_blocks()
    source, rows = read("a,b\n" + "ERR,1\n" * 300 + "2.5,1\n" * 300)
    assert "a" in source.roles.numeric
    assert rows.readings["a"].sum() == 750


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2024-03-14 05:", "1 cell instead of 5"),
        ("a,b,c,d,e,f", "6 cells instead of 5"),
        ('2024-03-14 05:30:00,"pump-1,1,1,on', "a quote is never closed"),
        ("x" * 1_000_001, "longer than the limit of 1,000,000 characters"),
    ],
    ids=["cut", "wide", "quote", "long"],
)
@pytest.mark.parametrize("position", [0, 20, 40])
def test_a_bad_line_is_reported_and_the_rest_is_read(read, line, cause, position):
    source, rows = read("".join([HEADER, *ROWS[:position], line + "\n", *ROWS[position:]]))
    assert len(rows) == 40
    assert source.problems.describe() == [f"1 bad line skipped (line {position + 2}: {cause})"]


def test_only_the_first_bad_lines_are_kept(read):
    source, _ = read(CLEAN * 6 + "cut\n" * 5000)
    assert (source.problems.bad_lines, len(source.problems.first_bad_lines)) == (5000, 5)


@quick
@given(st.lists(st.sampled_from([*ROWS[:3], "cut\n", "\n", 'a,"b\n', ",,,,\n"]), max_size=60))
def test_every_row_is_accounted_for_once(read, small_blocks, tail):
    small_blocks(200)
    lines = [HEADER, *ROWS, *tail, ROWS[0]]
    _, rows = read("".join(lines))
    assert rows.lines.tolist() == [n for n, line in enumerate(lines, 1) if line in ROWS]
    accounted = sorted([*rows.lines, *(row.line for row in rows.unread)])
    assert accounted == [n for n, line in enumerate(lines, 1) if n > 1 and line != "\n"]


@quick
@given(st.lists(st.text('ab,"\n', max_size=6).map("x{}y".format), min_size=1, max_size=30))
def test_quoted_text_survives_any_block_boundary(read, small_blocks, notes):
    small_blocks(100)
    notes = ["fine"] * 30 + notes
    text = io.StringIO()
    csv.writer(text).writerows([("a", "b", "note"), *((1.5, 2.5, note) for note in notes)])
    _, rows = read(text.getvalue())
    assert rows.readings["note"].tolist() == [note.replace("\n", " ") for note in notes]


def test_a_file_with_no_header_keeps_its_first_row_and_finds_its_label(read):
    source, rows = read("0,tcp,181,normal.\n2,udp,239,smurf.\n0,tcp,235,normal.\n")
    assert rows.readings.iloc[0].tolist() == [0, "tcp", 181]
    assert (source.roles.label, list(rows.labels)) == ("column_4", ["normal", "smurf.", "normal"])


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("value\n1.5\n2\n", {"value": [1.5, 2]}),
        ("value\n1,5\n2,25\n", {"value": [1.5, 2.25]}),
        ("1.5\n2\n", {"column_1": [1.5, 2]}),
        ("0,1\n.5,7\n.25,8\n", {"0": [0.5, 0.25], "1": [7, 8]}),
        (" a, a,\n1,2,3\n", {"a": [1], "a_2": [2], "column_3": [3]}),
        ("a;b\n1,250;2\n", {"a": [1.25], "b": [2]}),
        ('a,b\n"1,250",2\n', {"a": [1250], "b": [2]}),
        ("a;b\n1.250;2,5\n", {"a": [1250], "b": [2.5]}),
        (b"\xb0C,b\n1,2\n", {"\\xb0C": [1], "b": [2]}),
    ],
)
def test_small_tables(read, text, readings):
    assert read(text)[1].readings.to_dict("list") == readings


def test_a_header_alone_gives_no_rows(read):
    assert len(read(HEADER)[1]) == 0


def test_a_gzip_file_that_is_cut_gives_the_rows_before_the_cut(read):
    source, rows = read(gzip.compress(CLEAN.encode())[:-40])
    assert 20 < len(rows) < 40
    assert source.problems.first_bad_lines[0].cause == "the gzip data is cut short"
