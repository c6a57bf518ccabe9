import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav.sources.flows import ACTIVITY, SourceActivity

START = 1_700_000_040
FLOWS = [(START + i / 2, f"10.0.0.{i % 2}", f"10.0.1.{i if i % 2 else 0}", 22) for i in range(100)]
FIELDS = ["ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "bytes", "local_orig"]


def zeek_rows():
    return [
        [time, f"C{i}x", source, 40_000 + i, host, port, i % 5 or None, i % 3 == 0]
        for i, (time, source, host, port) in enumerate(FLOWS)
    ]


def zeek_tsv(label_gap="\t"):
    def spell(cell):
        return "-" if cell is None else "FT"[cell] if isinstance(cell, bool) else str(cell)

    types = ["time", "string", "addr", "port", "addr", "port", "count", "bool"]
    rows = [(["#fields", *FIELDS], "label"), (["#types", *types], "string")]
    rows += [(row, "Benign") for row in zeek_rows()]
    body = "".join("\t".join(map(spell, row)) + f"{label_gap}{last}\n" for row, last in rows)
    return f"#separator \\x09\n#unset_field\t-\n#path\tconn\n{body}#close\t2024-01-01-00-00-00\n"


@pytest.mark.parametrize("label_gap", ["\t", "   "])
@pytest.mark.parametrize("block_size", [500, 1 << 20])
def test_zeek_reads_the_same_in_either_format_and_any_batches(
    read, small_blocks, label_gap, block_size
):
    records = [dict(zip(FIELDS, row, strict=True)) for row in zeek_rows()]
    _, expected = read("\n".join(map(json.dumps, records)))
    small_blocks(block_size)
    source, rows = read(zeek_tsv(label_gap))
    pd.testing.assert_frame_equal(rows.readings, expected.readings, check_like=True)
    assert list(rows.readings) == ["id.resp_p", "bytes", "local_orig", *ACTIVITY]
    assert (source.roles.is_flow_log, source.roles.timed) == (True, False)
    assert (rows.devices[1], set(rows.labels), rows.unread) == ("10.0.0.1", {"normal"}, [])


def test_a_scan_shows_in_the_fan_out_alone(read):
    quiet, scanner = read(zeek_tsv())[1].readings[list(ACTIVITY)].to_numpy()[-2:]
    assert quiet.tolist() == [50, 1, 1]
    assert scanner == pytest.approx([50, 50, 1], abs=2)


def test_suricata_gives_its_flows_at_their_start(read):
    ends = {"timestamp": "2024-01-01T09:00:00.0+0100", "flow_id": 7, "src_ip": "::1"}
    ends |= {"dest_ip": "fe80::2", "src_port": 999, "dest_port": 80, "proto": "TCP"}
    flow = {"start": "2024-01-01T01:00:00.5+0100", "bytes_toserver": 60, "alerted": False}
    events = [
        ends | {"event_type": "dns", "dns": {"rrname": "a.example"}},
        {"event_type": "stats", "stats": {"uptime": 8}},
        ends | {"event_type": "flow", "flow": flow, "tcp": {"tcp_flags": "02"}},
    ]
    source, rows = read("\n".join(map(json.dumps, events)))
    assert (rows.times.tolist(), rows.labels) == ([1704067200.5], None)
    assert source.roles.numeric == ["dest_port", "flow.bytes_toserver", *ACTIVITY]
    assert rows.readings["tcp.tcp_flags"][0] == "02"
    assert source.problems.describe() == ["2 rows passed over: a Suricata event other than a flow"]


def test_cicflowmeter_has_padded_and_repeated_names(read):
    source, rows = read(
        "Flow ID, Source IP, Source Port, Destination IP, Timestamp, Len, Len,Flow Bytes/s, Label\n"
        "a-b,10.0.0.1,999,10.0.0.2,7/7/2017 3:30,1,2,Infinity,BENIGN\n"
    )
    assert source.roles.numeric == ["Len", "Len_2", "Flow Bytes/s", *ACTIVITY]
    assert rows.readings["Flow Bytes/s"][0] == np.inf


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 200) | st.integers(9000, 9100), st.sampled_from("ab"), st.integers(0, 5)
        ),
        max_size=60,
    )
)
def test_activity_equals_a_plain_count_of_earlier_flows_in_any_order(flows):
    times, sources, hosts = np.array(flows, object).reshape(-1, 3).T
    ends = [pd.Categorical([*map(str, one)]) for one in (sources, hosts, [80] * len(flows))]
    activity = SourceActivity()
    halves = [
        activity.observe(times[half].astype(float), *(end[half] for end in ends))
        for half in (slice(20), slice(20, None))
    ]
    for seen, (time, source, _) in enumerate(flows, 1):
        now, before = (
            [h for t, s, h in flows[:seen] if s == source and t // 60 == time // 60 - back]
            for back in (0, 1)
        )
        overlap = 1 - time % 60 / 60
        rate, hosts, _ = np.hstack(halves)[:, seen - 1]
        assert rate == pytest.approx(len(now) + overlap * len(before))
        assert hosts == pytest.approx(len({*now}) + overlap * len({*before} - {*now}), abs=0.55)


def test_ever_new_sources_fit_in_fixed_memory_and_push_out_no_busy_one():
    sources = pd.Categorical([f"{n}" if n % 10 else "busy" for n in range(20_000)])
    rates = SourceActivity(capacity=500).observe(np.zeros(20_000), sources, sources, sources)[0]
    assert rates[sources == "busy"].tolist() == list(range(1, 2_001))
    assert set(rates[sources != "busy"]) == {1}
