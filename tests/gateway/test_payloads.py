import json
import math
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.sources.formats import payloads
from fedgrav.sources.limits import TOO_DEEP
from fedgrav.sources.readings import MOST_CELLS, Reading, Rows, readings_of, tabulate
from fedgrav.sources.schema import keys
from fedgrav.storage import codec

NOW = 1.8e9


def read(payload, roles=None):
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    roles = {} if roles is None else roles
    return [keys.to_reading("d", *timed, roles)[0] for timed in payloads.parse_payload(data, NOW)]


def test_zigbee2mqtt_gives_its_measurements_and_last_seen():
    (reading,) = read(
        {"temperature": 21.5, "occupancy": True, "state": "ON", "action": None, "energy": 7.1}
        | {"last_seen": 1_700_000_000_500, "update": {"installed_version": 5}}
    )
    assert reading[1:] == (1_700_000_000.5, {"temperature": 21.5, "occupancy": 1}, {"state": "ON"})


def test_tasmota_is_nested_in_local_time_and_without_its_totals():
    meter = {"TotalStartTime": "2020-01-01T00:00:00", "Total": 3.1, "Power": [40, 2]}
    (reading,) = read({"Time": "2024-02-24T22:20:38", "Uptime": "0T00:10:11", "ENERGY": meter})
    assert reading.time == datetime(2024, 2, 24, 22, 20, 38).timestamp()
    assert (reading.numbers, reading.text) == ({"ENERGY.Power.0": 40, "ENERGY.Power.1": 2}, {})


def test_senml_resolves_its_bases_and_groups_by_time():
    first, second = read(
        [
            {"bn": "urn:dev:ow:1:", "bt": 1.3e9, "bv": 100, "n": "volt", "u": "V", "v": 20.5},
            {"n": "door", "vb": False},
            {"n": "volt", "t": -5, "v": 19},
        ]
    )
    assert first[1:3] == (1.3e9 - 5, {"volt": 119})
    assert second[1:3] == (1.3e9, {"volt": 120.5, "door": 0})
    assert read([{"n": "mode", "t": -2, "vs": "eco"}])[0][1:] == (NOW - 2, {}, {"mode": "eco"})


def test_senml_keeps_base_names_where_they_tell_sensors_apart():
    pack = [{"bn": "a/", "n": "t", "v": 1.5}, {"bn": "b/", "n": "t", "v": 2.5}]
    assert read(pack)[0].numbers == {"a/t": 1.5, "b/t": 2.5}


def test_a_bare_number_is_called_value():
    (reading,) = read(b" 21.5\n")
    assert reading.numbers == {"value": 21.5} and math.isnan(reading.time)


def test_labels_ids_and_addresses_are_no_readings():
    record = {"bar": "4.5", "label": "attack", "id": 7, "seq": 3, "ip": "10.0.0.1"}
    assert read(record)[0][2:] == ({"bar": 4.5}, {})


def test_a_numeric_key_stays_numeric():
    roles = {}
    read({"bar": "unavailable", "rpm": 1}, roles)
    read({"bar": 4.5}, roles)
    reading, n_bad = keys.to_reading("d", 0, {"bar": "oops", "rpm": 2.0}, roles)
    assert (reading.numbers, reading.text, n_bad) == ({"rpm": 2}, {}, 1)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"a": ', payloads.UNKNOWN),
        (b"\xff\x00", payloads.UNKNOWN),
        (b"[1, 2]", payloads.UNKNOWN),
        (b"1" * 40_000, payloads.TOO_LARGE),
        (b"[" * 30_000, TOO_DEEP),
        (b'{"a":' * 20 + b"1" + b"}" * 20, TOO_DEEP),
        (b'[{"n": "a", "v": "1"}]', payloads.BAD_SENML),
        (b'[{"n": "a", "v": 1, "must_": 1}]', payloads.BAD_SENML),
        (b'[{"n": "a", "v": 1}, 5]', payloads.BAD_SENML),
        (b'{"\\ud800": 1}', payloads.UNKNOWN),
        ({"": 1}, keys.BAD_NAME),
        ({"bar": 10**400}, keys.NO_READING),
        (b"{}", keys.NO_READING),
        ({f"k{n}": n for n in range(keys.MAX_KEYS + 1)}, keys.TOO_MANY_KEYS),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_payload_is_refused_with_its_cause(payload, cause):
    with pytest.raises(ValueError, match=cause):
        read(payload)


@pytest.mark.parametrize(
    ("topic", "is_housekeeping"),
    [
        *[
            (f"zigbee2mqtt/{end}", True)
            for end in ("bridge/state", "lamp/set", "lamp/availability")
        ],
        *[(topic, True) for topic in ("tele/plug/LWT", "cmnd/plug/POWER")],
        *[(topic, False) for topic in ("tele/plug/SENSOR", "city/bridge/strain", "plant/offset")],
    ],
)
def test_commands_and_announcements_are_told_from_readings(topic, is_housekeeping):
    assert bool(payloads.HOUSEKEEPING.search(topic)) == is_housekeeping


NAMES = st.sampled_from(["n", "v", "t", "bn", "bt", "vs", "time", "label", "id"]) | st.text()
LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters())
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner))


@given(st.dictionaries(NAMES, JSON) | st.lists(st.dictionaries(NAMES, LEAVES)))
def test_any_json_is_refused_or_can_be_stored_and_scored(value):
    try:
        readings = read(value)
    except ValueError:
        return
    tables = [codec.decode(codec.encode(t), Rows) for t in tabulate(list(enumerate(readings)))]
    assert sum(len(table.batch()) for table in tables) == len(readings)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.floats(0, 9)), min_size=1))
def test_tables_hold_every_reading_in_its_devices_order(rows):
    readings = [
        Reading(
            device,
            n,
            {"x": value} | ({} if is_text else {"state": 1.0}),
            {"state": "on"} if is_text else {},
        )
        for n, (device, is_text, value) in enumerate(rows)
    ]
    tables = tabulate(list(enumerate(readings)))
    again = [reading for table in tables for reading in readings_of(table.batch(), "")]
    assert sorted(again, key=lambda r: r.device) == sorted(readings, key=lambda r: r.device)


def test_devices_that_share_no_keys_make_no_huge_table():
    readings = [Reading(str(n), 0, {f"{n}.{k}": 1 for k in range(20)}, {}) for n in range(500)]
    tables = list(tabulate(list(enumerate(readings))))
    assert max(table.numbers.size for table in tables) <= MOST_CELLS
    assert sum(np.nansum(table.numbers) for table in tables) == 500 * 20
