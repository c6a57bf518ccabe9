import json
import math
from datetime import UTC, datetime

import numpy as np
import pytest

from fedgrav.sources import Overrides, concatenate
from fedgrav.sources.formats import payloads, senml
from fedgrav.sources.limits import MAX_KEYS, TOO_DEEP
from fedgrav.sources.records import ANNOUNCEMENT, NO_READING, RecordReader, Skipped
from fedgrav.sources.rows import MOST_CELLS
from fedgrav.sources.schema.record_keys import BAD_NAME, TOO_MANY_KEYS

NOW = 1.8e9


def publish(reader, *messages, topic="t"):
    """The rows of these payloads, or pairs of a topic and a payload, as (device, readings)."""
    for message in messages:
        where, payload = message if isinstance(message, tuple) else (topic, message)
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        reader.add_message(where, data, NOW)
    rows = [
        row
        for batch in reader.take()
        for row in zip(batch.lines, batch.devices, batch.records(), strict=True)
    ]
    return [(device, record) for _, device, record in sorted(rows)]


def readings(*messages, topic="t", **overrides):
    reader = RecordReader(Overrides(**overrides))
    return [record for _, record in publish(reader, *messages, topic=topic)]


def devices(*messages, **overrides):
    return [device for device, _ in publish(RecordReader(Overrides(**overrides)), *messages)]


def dated(payload, **overrides):
    reader = RecordReader(Overrides(**overrides))
    reader.add_message("t", json.dumps(payload).encode(), NOW)
    return concatenate(reader.take())


def restarted(reader, **overrides):
    again = RecordReader(Overrides(**overrides))
    for name, stored in reader.changed().items():
        again.restore(name, stored)
    return again


def test_labels_ids_and_addresses_are_no_readings():
    record = {"bar": "4.5", "label": "attack", "id": 7, "seq": 3, "ip": "10.0.0.1", "on": True}
    assert readings(record) == [{"bar": 4.5, "on": 1}]


@pytest.mark.parametrize(
    ("payload", "value"),
    [
        (b" 21.5\n", 21.5),
        (b'"21.5"', 21.5),
        ("21.5 °C".encode(), 21.5),
        (b"21,5", 21.5),
        (b"ON", "ON"),
        (b'"OFF"', "OFF"),
        (b"true", 1),
    ],
)
def test_a_bare_value_is_called_value(payload, value):
    assert readings(payload) == [{"value": value}]


def test_a_word_leaves_a_number_a_number_and_is_counted():
    reader = RecordReader()
    rows = publish(reader, {"bar": 4.5}, *[{"bar": "oops", "rpm": 2}] * 200, {"bar": 5})
    assert (rows[-2][1], rows[-1][1], reader.n_bad_values) == ({"rpm": 2}, {"bar": 5}, 200)


@pytest.mark.parametrize("word", ["init", "offline", "unavailable", "ERR"])
def test_a_word_for_no_value_decides_nothing(word):
    rows = readings({"bar": word, "rpm": 1}, {"bar": 20}, {"bar": "80"})
    assert rows == [{"rpm": 1}, {"bar": 20}, {"bar": 80}]


def test_a_kind_is_revised_by_the_values_that_follow():
    assert readings({"bar": "priming"}, *({"bar": 20 + n} for n in range(9)))[-1] == {"bar": 28}
    words = [{"mode": word} for word in ["eco", "boost"] * 30]
    assert readings({"mode": 0}, *words)[-1] == {"mode": "boost"}
    assert readings({"Id": 0, "Iq": 0}, {"Id": 0.5, "Iq": 1})[-1] == {"Id": 0.5, "Iq": 1}


def test_text_that_is_always_new_is_left_out():
    reader = RecordReader()
    rows = publish(reader, *({"bar": 1, "trace": f"x{n}q", "ts": NOW} for n in range(60)))
    assert (rows[-1][1], reader.left_out()) == ({"bar": 1}, {"trace": "different in every row"})


def test_codes_among_words_stay_text():
    states = [{"state": state} for state in ["idle", 1, 2, 3] * 9]
    assert readings(*states)[-1] == {"state": "3"}


def test_what_is_ignored_or_watched_is_never_stored():
    record = {"bar": 4.5, "rpm [1/s]": 2, "rpm_b": 3, "rssi": -60}
    reader = RecordReader(Overrides(ignore=["rpm [1/s]", "*_B"], watch=["rssi"]))
    assert publish(reader, record) == [("t", {"bar": 4.5, "rssi": -60})]
    assert reader.left_out() == {"rpm [1/s]": "on request", "rpm_b": "on request"}
    plain = restarted(reader)
    assert publish(plain, record) == [("t", {"bar": 4.5, "rpm [1/s]": 2, "rpm_b": 3})]
    assert publish(restarted(plain, ignore=["r*"]), record) == [("t", {"bar": 4.5})]


def test_kinds_outlast_a_restart():
    reader = RecordReader()
    publish(reader, {"temp": "20,5 kPa", "code": "E1"})
    rows = publish(restarted(reader), {"temp": "1,250 kPa", "code": 7})
    assert rows == [("t", {"temp": 1.25, "code": "7"})]


def test_the_roles_of_version_1_keep_their_readings_and_lose_what_was_ignored():
    reader = RecordReader()
    roles = {"code": "text", "bar": "ignored", "battery": "number", "ts": "time", "version": "text"}
    reader.restore("t", json.dumps(roles))
    record = {"code": 7, "bar": 4.5, "battery": 99, "ts": NOW, "device_id": "a"}
    assert publish(reader, record) == [("t", {"code": "7", "bar": 4.5})]


@pytest.mark.parametrize(
    "stamp",
    [
        NOW,
        NOW * 1000,
        int(NOW * 1000000000.0),
        str(int(NOW)),
        "2027-01-15T09:00:00.000000000+01:00",
        "15/01/2027 08:00:00 UTC",
    ],
)
def test_a_key_dates_the_record(stamp):
    assert dated({"bar": 1, "meter": {"start_time": 1e9}, "ts": stamp}).times.tolist() == [NOW]


def test_a_time_with_no_offset_is_local_unless_a_zone_is_named():
    record = {"Time": "2024-07-24T22:20:38", "bar": 1}
    assert dated(record).times[0] == datetime(2024, 7, 24, 22, 20, 38).timestamp()
    batch = dated(record, timezone="Europe/Berlin")
    assert batch.times[0] == datetime(2024, 7, 24, 20, 20, 38, tzinfo=UTC).timestamp()
    assert batch.utc_offsets[0] == 7200


def test_other_times_date_nothing_unless_they_are_named():
    record = {"bar": 1, "TotalStartTime": "2020-01-01T00:00:00Z", "ts": 4000}
    assert math.isnan(dated(record).times[0])
    assert dated(record, time="totalstarttime").times[0] == 1577836800
    assert math.isnan(dated({"bar": 1, "ts": NOW}, time="none").times[0])


@pytest.mark.parametrize("key", ["device_id", "sensorId", "node"])
def test_sensors_that_share_a_topic_are_told_apart(key):
    records = [{key: name, "bar": 1} for name in "abcab"]
    assert devices(*records) == ["t/a", "t/b", "t/c", "t/a", "t/b"]
    assert devices(*records, device="none") == ["t"] * 5
    assert devices(*records[:1] * 3) == ["t"] * 3


def test_a_vague_key_names_sensors_only_if_its_values_come_back():
    assert devices(*({"id": n % 2, "bar": 1} for n in range(4)))[2:] == ["t/0", "t/1"]
    assert devices(*({"id": n, "bar": 1} for n in range(200))) == ["t"] * 200
    assert devices({"Box": 3, "bar": 1}, {"bar": 1}, device="box") == ["t/3", "t"]


def test_a_key_that_says_what_the_value_is_tells_series_apart():
    kinds = ["temp", "hum"] * 2
    assert devices(*({"type": kind, "value": 1} for kind in kinds))[2:] == ["t/temp", "t/hum"]
    assert devices(*({"type": kind, "state": "ON"} for kind in kinds)) == ["t"] * 4


def test_a_sensor_that_was_long_alone_keeps_its_name_also_after_a_restart():
    reader = RecordReader()
    first, second = ({"device_id": name, "bar": 1} for name in "ab")
    publish(reader, *[first] * 100)
    reader = restarted(reader)
    assert [device for device, _ in publish(reader, second, first)] == ["t/b", "t"]
    assert [device for device, _ in publish(restarted(reader), first, second)] == ["t", "t/b"]


def test_senml_resolves_its_bases_and_groups_by_time():
    pack = [
        {"bn": "urn:dev:ow:1:", "bt": 1.3e9, "bv": 100, "n": "volt", "u": "V", "v": 20.5},
        {"n": "door", "vb": False},
        {"n": "volt", "t": -5, "v": 19},
    ]
    batch = dated(pack)
    assert batch.times.tolist() == [1.3e9 - 5, 1.3e9]
    assert batch.records() == [{"volt": 119}, {"volt": 120.5, "door": 0}]
    assert dated([{"n": "mode", "t": -2, "vs": "eco"}]).times[0] == NOW - 2


def test_senml_tells_readings_apart_by_unit_and_keeps_sums():
    pack = [{"bn": "urn:a", "bu": "%RH", "v": 20}, {"u": "lon", "v": 24.3}, {"u": "lat", "v": 60}]
    assert readings(pack) == [{"%RH": 20, "lon": 24.3, "lat": 60}]
    watts, volt_amperes = ([{"n": "power", "u": unit, "v": 5}] for unit in ("W", "VA"))
    reader = RecordReader()
    publish(reader, watts)
    assert publish(restarted(reader), volt_amperes) == [("t", {"power (VA)": 5})]
    sums = [{"n": "a", "v": 1, "s": 9}, {"n": "b", "s": 8}]
    assert readings(sums) == [{"a": 1, "a.sum": 9, "b": 8}]


def test_senml_base_names_are_devices():
    one, other = ({"bn": name, "n": "temp", "v": 1.5} for name in ("a:", "b:"))
    assert devices([one], [other], [one]) == ["t/a:", "t/b:", "t/a:"]
    assert devices([one, other]) == ["t/a:", "t/b:"]


def test_line_protocol_reads_as_telegrafs_json():
    line = rb'air,room=lab\ 1 temp=20.5,count=3i,on=t,note="a, \"b\"" 1800000000000000000'
    fields = {"temp": 20.5, "count": 3, "on": True, "note": 'a, "b"'}
    metric = {"fields": fields, "name": "air", "tags": {"room": "lab 1"}, "timestamp": NOW}
    rows = publish(RecordReader(), line, metric, {"metrics": [metric]})
    assert rows == [("t/air/lab 1", {f"fields.{key}": value for key, value in fields.items()})] * 3


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"a": ', payloads.UNKNOWN),
        (b"\xff\x00", payloads.UNKNOWN),
        (b"[1, 2]", payloads.UNKNOWN),
        (b"no such thing", payloads.UNKNOWN),
        (b"air temp=warm", payloads.UNKNOWN),
        (b'{"\\ud800": 1}', payloads.UNKNOWN),
        (b"1" * 40_000, payloads.TOO_LARGE),
        (b"[" * 30_000, TOO_DEEP),
        (b'{"a":' * 20 + b"1" + b"}" * 20, TOO_DEEP),
        (b'[{"n": "a", "v": "1"}]', senml.BAD_SENML),
        (b'[{"n": "a", "v": 1, "must_": 1}]', senml.BAD_SENML),
        (b'[{"bn":1,"n":2,"v":1.5,"u":"C"},{"bn":2,"n":2,"v":1}]', senml.BAD_SENML),
        ([{"n": "a", "v": 1}, {"n": "b" * 300, "v": 1, "t": 1}], BAD_NAME),
        ({"": 1}, BAD_NAME),
        (b"{}", NO_READING),
        ({f"k{n}": n for n in range(MAX_KEYS + 1)}, TOO_MANY_KEYS),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_payload_is_refused_with_its_cause_and_adds_nothing(payload, cause):
    reader = RecordReader()
    with pytest.raises(ValueError, match=cause):
        publish(reader, payload)
    assert (reader.take(), reader.line) == ([], 0)


@pytest.mark.parametrize(
    "topic",
    [
        "zigbee2mqtt/bridge/state",
        "zigbee2mqtt/lamp/set",
        "zigbee2mqtt/lamp/set/brightness",
        "tele/plug/LWT",
        "cmnd/plug/POWER",
        "lab/light/a/command",
        "lab/debug",
        "hall/lamp/set/level",
    ],
)
def test_commands_and_announcements_are_skipped(topic):
    with pytest.raises(Skipped, match=ANNOUNCEMENT):
        readings(("hall/lamp", {"level": 1}), (topic, 5))


@pytest.mark.parametrize(
    "topic",
    ["tele/plug/SENSOR", "city/bridge/strain", "plant/offset", "plant/oven/set/temperature"],
)
def test_topics_that_only_look_like_commands_are_read(topic):
    assert readings(("plant/oven", {"door": 1}), (topic, 5))[1] == {"value": 5}


def test_a_bare_value_goes_by_its_topics_name():
    with pytest.raises(Skipped, match=NO_READING):
        readings(-60, topic="lab/sensor/wifi_signal/state")
    assert readings(-60, topic="lab/sensor/wifi_signal/state", watch=["wifi*"]) == [{"value": -60}]


def test_a_name_may_be_numeric_for_some_devices_and_text_for_others():
    reader = RecordReader()
    for n in range(100):
        reader.add(f"d{n % 10}", {"state": "on" if n % 2 else n})
    numeric, text = reader.take()
    assert sorted(numeric.readings["state"]) == list(range(0, 100, 2))
    assert set(text.readings["state"]) == {"on"}
    assert all(np.diff(numeric.lines[numeric.devices == "d0"]) == 10)


def test_devices_that_share_no_keys_make_no_huge_batch():
    reader = RecordReader()
    for n in range(200):
        reader.add(str(n), {f"{n}.{k}": 1 for k in range(10)})
    batches = reader.take()
    assert max(batch.readings.size for batch in batches) <= MOST_CELLS
    assert sum(np.nansum(batch.readings) for batch in batches) == 200 * 10


def test_nothing_is_kept_of_devices_that_have_no_room_or_are_forgotten():
    reader = RecordReader(has_room=lambda _: False)
    assert (publish(reader, {"bar": 1}), reader.changed()) == ([("t", {})], {})
    reader = RecordReader()
    publish(reader, *({"device_id": name, "bar": "E1"} for name in "ab"))
    reader.forget(reader.changed())
    assert publish(reader, {"device_id": "b", "bar": 7}) == [("t", {"bar": 7})]


@pytest.mark.parametrize("spelling", ["%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_a_backlog_keeps_the_order_of_day_and_month_that_it_has_shown(spelling):
    reader, days = RecordReader(Overrides(timezone="UTC")), 1_601_251_200 + 86_400 * np.arange(75)
    for day in days.tolist():
        stamp = datetime.fromtimestamp(day, UTC).strftime(spelling)
        reader.add_message("t", json.dumps({"time": stamp, "v": 1.5}).encode(), NOW)
        assert concatenate(reader.take()).times.tolist() == [day]
        if changed := reader.changed():
            reader = RecordReader(Overrides(timezone="UTC"))
            reader.restore("t", changed["t"])
